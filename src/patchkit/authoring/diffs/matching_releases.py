"""Finding the pinned releases that a diff applies to, to suggest one as its base."""

import time
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing import TimeoutError as PoolTimeout
from multiprocessing.pool import ThreadPool

from patchkit.authoring.diffs.hunks import InvalidDiff, Section
from patchkit.authoring.diffs.reading import MatchingReleases, Reading
from patchkit.authoring.diffs.replay import Read, Replay
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, Step, silent
from patchkit.snapshots import cache
from patchkit.snapshots.cache import Corrupt
from patchkit.snapshots.fetch import Fetcher
from patchkit.snapshots.lock import Pin, in_order, pins

_PARALLEL_DOWNLOADS = 4
_TIMEOUT_SECONDS = 20


def matching_releases(reading: Reading, progress: Progress, download: bool) -> MatchingReleases:
    """Try every cached release. If none matches and `download` is set, try those on the index."""
    tree, rejects = reading.base.tree, reading.replay.rejects
    pinned = in_order(pin for pin in pins() if pin.package == tree.package)
    modules = [
        section
        for section in reading.sections
        if section.old_path.startswith(f"{tree.package}/") and section.old_path.endswith(".py")
    ]
    if not any(section.old_path in rejects for section in modules):
        return MatchingReleases()
    # The files that were rejected here are the most likely to rule a release out.
    modules.sort(key=lambda section: (section.mail_number, section.old_path not in rejects))
    progress(Step("trying the diff on the pinned releases"))
    results = {pin: result for pin in pinned if (result := _try_cached(modules, pin)) is not None}
    if download and not any(results.values()):
        versions = [pin.version for pin in pinned]
        current = versions.index(tree.version) if tree.version in versions else len(pinned)
        nearest = sorted(pinned, key=lambda pin: abs(pinned.index(pin) - current))
        results |= _try_index(modules, [pin for pin in nearest if pin.wheel and pin not in results])
    names = [str(pin) for pin in pinned if results.get(pin)]
    return MatchingReleases(names, len(results), len(pinned) - len(results))


def _applies(sections: Sequence[Section], read: Read) -> bool:
    try:
        return not Replay.of(sections, read, stop_at_reject=True).rejects
    except InvalidDiff:
        return False


def _try_cached(sections: Sequence[Section], pin: Pin) -> bool | None:
    """Return None if the release is not cached. Each file's hash is checked as it is read."""
    for file in cache.entries(pin):
        with (
            suppress(Corrupt, zipfile.BadZipFile, zlib.error, KeyError, OSError, EOFError),
            closing(cache.Snapshot(pin, file)) as snapshot,
        ):
            return _applies(sections, partial(_read_cached, snapshot))
    return None


def _read_cached(snapshot: cache.Snapshot, path: str) -> bytes | None:
    return snapshot.read(path) if path in snapshot.manifest.hashes else None


def _try_index(sections: Sequence[Section], wanted: Sequence[Pin]) -> dict[Pin, bool]:
    """Download only the diff's files from each wheel, until one matches or fails, or time is up."""
    if not wanted:
        return {}
    from patchkit.snapshots.wheel import read_members  # late: HTTP is slow to import

    paths = [path for section in sections for path in (section.old_path, section.new_path)]
    results, deadline = {}, time.monotonic() + _TIMEOUT_SECONDS

    def applies_to(pin: Pin) -> bool:
        files = read_members(fetcher.index, pin.package, pin.version, paths, silent)
        return _applies(sections, files.get)

    with (
        closing(Fetcher(silent)) as fetcher,
        ThreadPool(_PARALLEL_DOWNLOADS) as pool,
        suppress(PatchkitError, PoolTimeout),
    ):
        pending = pool.imap(applies_to, wanted)
        for pin in wanted:
            results[pin] = pending.next(max(deadline - time.monotonic(), 0))
            if results[pin]:
                break
    return results
