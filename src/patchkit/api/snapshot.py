"""Listing, fetching, adding and removing pinned releases."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError, explaining_os_errors, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.snapshots import cache, lock
from patchkit.snapshots.checkout import Checkout
from patchkit.snapshots.fetch import Fetched, Fetcher, require_all_fetched
from patchkit.snapshots.lock import Pin
from patchkit.snapshots.ranges import Range, pinned
from patchkit.snapshots.scratch import unpacker


@dataclass(frozen=True)
class PinnedRelease:
    pin: Pin
    shipped: bool
    """False for a release that the user added."""
    cached: bool
    """False if the cached copy is missing or damaged."""


@explaining_os_errors()
def list_snapshots(*releases: str) -> list[PinnedRelease]:
    """Return the pinned releases in these ranges, or all of them."""
    shipped = lock.read(lock.shipped_lock())
    return [
        PinnedRelease(pin, pin in shipped, bool(cache.intact_file(pin)))
        for pin in pinned(*releases)
    ]


@explaining_os_errors()
def fetch_snapshots(*releases: str, progress: Progress = silent) -> list[Fetched]:
    """Download the pinned releases in these ranges, or all of them, to the cache."""
    with closing(Fetcher(progress)) as fetcher:
        return require_all_fetched(fetcher.fetch_pinned(pinned(*releases)))


@explaining_os_errors()
def add_snapshots(
    *releases: str, vendor: bool = False, progress: Progress = silent
) -> list[Fetched]:
    """Pin and fetch the index's releases in these ranges. Existing pins are never changed.

    The pins go in the user's lock file, or with `vendor` in the one that patchkit ships.
    """
    ranges = [Range.parse(text) for text in releases]
    file = lock.shipped_lock() if vendor else lock.user_lock()
    known = {str(pin) for pin in (lock.read(file) if vendor else lock.pins())}
    with closing(Fetcher(progress)) as fetcher:
        progress(Step("asking the index"))
        found: list[tuple[str, str]] = []
        for wanted in ranges:
            if str(wanted) not in known:
                found += _releases_on_index(fetcher, wanted)
        new = [release for release in dict.fromkeys(found) if "==".join(release) not in known]
        added = require_all_fetched(fetcher.fetch_unpinned(new))
    if added:
        lock.update(file, add=[fetched.pin for fetched in added])
    return added


@explaining_os_errors()
def add_git_snapshot(
    ref: str, checkout: str | os.PathLike[str], *, progress: Progress = silent
) -> Fetched:
    """Pin the commit that `ref` names now, in the user's lock."""
    progress(Step(f"reading {ref} from git"))
    folder, packages = Path(checkout).expanduser().resolve(), list(FRAMEWORKS)
    with suppress(PatchkitError):  # the commit may have a framework that the working tree lacks
        packages = [any_tree(TargetSpec(folder), unpacker(progress)).package]
    pin = Checkout(folder).pin_ref(ref, packages)
    lock.update(lock.user_lock(), add=[pin])
    return Fetched(pin, cache.entries(pin)[0], "fetched")


@explaining_os_errors()
def remove_snapshots(*releases: str) -> list[Pin]:
    """Remove the user's own pins in these ranges from the lock file and the cache."""
    own = lock.read(lock.user_lock())
    removed = [pin for pin in pinned(*releases) if pin in own] if releases else []
    if not removed:
        raise refusal(
            "none of these releases was added by you",
            "`patchkit snapshot list` shows which were; the others ship with patchkit",
        )
    lock.update(lock.user_lock(), remove=removed)
    for pin in removed:
        for file in cache.entries(pin):
            file.unlink()
    return removed


def _releases_on_index(fetcher: Fetcher, wanted: Range) -> Sequence[tuple[str, str]]:
    if versions := fetcher.index.versions(wanted):
        return [(wanted.package, version) for version in versions]
    raise fetcher.index.not_found_error(f"wheel of {wanted}")
