"""Which pinned releases a diff fits."""

import time
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing import TimeoutError as StillWaiting
from multiprocessing.pool import ThreadPool

from patchkit.authoring.diffs.apply_hunks import Read, Replay
from patchkit.authoring.diffs.hunks import BadLine, Section
from patchkit.authoring.diffs.reading import Elsewhere, Reading
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, Step, silent
from patchkit.snapshots import cache
from patchkit.snapshots.cache import Corrupt
from patchkit.snapshots.fetch import Fetcher
from patchkit.snapshots.lock import Pin, in_order, pins

_AT_ONCE = 4
_PATIENCE_SECONDS = 20


def elsewhere(reading: Reading, progress: Progress) -> Elsewhere:
    """Every cached release is tried, and only if none fits, the others on the index."""
    tree = reading.base.tree
    known = in_order(it for it in pins() if it.package == tree.package)
    modules = [
        it
        for it in reading.sections
        if it.old_path.startswith(f"{tree.package}/") and it.old_path.endswith(".py")
    ]
    if not any(it.old_path in reading.replay.misfits for it in modules):
        return Elsewhere()
    # What does not fit here is the likeliest to rule a release out.
    modules.sort(key=lambda it: (it.mail, it.old_path not in reading.replay.misfits))
    progress(Step("trying the diff on the pinned releases"))
    verdicts = {pin: fit for pin in known if (fit := _fits_cached(modules, pin)) is not None}
    if not any(verdicts.values()):
        versions = [pin.version for pin in known]
        here = versions.index(tree.version) if tree.version in versions else len(known)
        nearest = sorted(known, key=lambda pin: abs(known.index(pin) - here))
        verdicts |= _on_the_index(
            modules, [it for it in nearest if it.wheel and it not in verdicts]
        )
    fitting = [str(pin) for pin in known if verdicts.get(pin)]
    return Elsewhere(fitting, len(verdicts), len(known) - len(verdicts))


def _fits(sections: Sequence[Section], read: Read) -> bool:
    try:
        return not Replay.of(sections, read, stop_at_misfit=True).misfits
    except BadLine:
        return False


def _fits_cached(sections: Sequence[Section], pin: Pin) -> bool | None:
    """The zip is not hashed whole, since each file that is read is checked."""
    for file in cache.entries(pin):
        with (
            suppress(Corrupt, zipfile.BadZipFile, zlib.error, KeyError, OSError, EOFError),
            closing(cache.Snapshot(pin, file)) as snapshot,
        ):
            listed = snapshot.manifest.hashes
            return _fits(sections, lambda path: snapshot.read(path) if path in listed else None)  # noqa: B023
    return None


def _on_the_index(sections: Sequence[Section], wanted: Sequence[Pin]) -> dict[Pin, bool]:
    """Reads only the diff's files of each wheel, until one fits, one fails or time is up."""
    if not wanted:
        return {}
    from patchkit.snapshots.wheel import read_members  # late: HTTP takes long to load

    paths = [path for it in sections for path in (it.old_path, it.new_path)]
    verdicts, deadline = {}, time.monotonic() + _PATIENCE_SECONDS

    def fits(pin: Pin) -> bool:
        return _fits(
            sections, read_members(fetcher.index, pin.package, pin.version, paths, silent).get
        )

    with (
        closing(Fetcher(silent)) as fetcher,
        ThreadPool(_AT_ONCE) as pool,
        suppress(PatchkitError, StillWaiting),
    ):
        pending = pool.imap(fits, wanted)
        for pin in wanted:
            verdicts[pin] = pending.next(max(deadline - time.monotonic(), 0))
            if verdicts[pin]:
                break
    return verdicts
