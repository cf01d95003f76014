"""Which releases a matrix runs on."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from patchkit.host.errors import PatchkitError, refusal
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.lock import Pin, pins
from patchkit.snapshots.ranges import Range, covers, in_order, require_pinned


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    pinned: bool
    fetched: Fetched | PatchkitError


def gather(
    packages: Sequence[str], ranges: Sequence[Range], latest: bool, fetcher: Fetcher
) -> tuple[list[Release], list[str]]:
    """The releases of these packages in the ranges, in order and fetched, and notes on them."""
    known, notes = in_order(pins()), []
    if ranges:
        packages = [it for it in packages if it in {wanted.package for wanted in ranges}]
    if unused := [str(wanted) for wanted in ranges if wanted.package not in packages]:
        raise refusal(f"none of these patches is for {unused[0]}", "leave that range out")
    if not latest:
        require_pinned(ranges or [Range.parse(it) for it in packages], known)
    chosen = [
        it for it in known if it.package in packages and covers(ranges, it.package, it.version)
    ]
    newer = []
    for package in packages if latest else ():
        versions = _newer(package, known, fetcher)
        notes.append(f"{package} releases newer than the lock: {', '.join(versions) or 'none'}")
        newer += [(package, it) for it in versions if covers(ranges, package, it)]
    found = [*((it.package, it.version) for it in chosen), *newer]
    for wanted in ranges:  # a range may wait for its first release, but a named one must exist
        if wanted.exact and not any(wanted.has(*it) for it in found):
            raise refusal(
                f"{wanted} is neither pinned nor a release newer than the lock",
                f"check the version; `patchkit snapshot add '{wanted}'` pins an older one",
            )
    releases = [
        *(
            Release(pin.package, pin.version, True, fetched)
            for pin, fetched in zip(chosen, fetcher.pinned(chosen), strict=True)
        ),
        *(
            Release(*release, False, fetched)
            for release, fetched in zip(newer, fetcher.unpinned(newer), strict=True)
        ),
    ]
    notes += [
        f"{it.fetched.pin} was damaged in the cache, and was fetched again"
        for it in releases
        if isinstance(it.fetched, Fetched) and it.fetched.outcome == "repaired"
    ]
    return sorted(releases, key=lambda it: (it.package, Version(it.version))), notes


def _newer(package: str, known: Sequence[Pin], fetcher: Fetcher) -> list[str]:
    locked = [pin.version for pin in known if pin.package == package and pin.wheel]
    if not locked:
        raise refusal(
            f"no release of {package} is pinned, so none is newer",
            f"pin one first: `patchkit snapshot add {package}==VERSION`",
        )
    fetcher.index.require_full_listing(package)
    versions = fetcher.index.versions(Range.parse(f"{package}>={locked[-1]}"))
    return [version for version in versions if version != locked[-1]]
