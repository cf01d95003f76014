"""Which releases a matrix runs on, and a release on disk for one cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import Version

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.tree.tree import Kind, Tree
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.lock import Pin, in_order, pins
from patchkit.snapshots.ranges import Range, covers, require_pinned
from patchkit.workspace import Parses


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


@dataclass(frozen=True)
class SparseTree(Tree):
    """A real tree in which a file is unpacked when it is first asked for.

    A patch looks at a dozen of some thousand files, and unpacking all would be most of a cell.
    """

    snapshot: Snapshot = field(compare=False)
    _unpacked: dict[str, bytes] = field(default_factory=dict, compare=False)
    _parses: Parses = field(default_factory=lambda: Parses(keep_all=True), compare=False)

    @classmethod
    def create(cls, root: Path, snapshot: Snapshot) -> "SparseTree":
        tree = cls(root / snapshot.manifest.package, snapshot)
        tree._unpacked[snapshot.record_path] = snapshot.extract(snapshot.record_path, root)
        tree.is_folder(tree.package)
        tree._unpack(f"{tree.package}/__init__.py")
        return tree

    @property
    def kind(self) -> Kind:
        return "scratch"

    def read(self, path: str) -> bytes | None:
        self._unpack(path)
        return super().read(path)

    def skim(self, path: str) -> bytes | None:
        is_packed = path in self.snapshot.manifest.hashes and path not in self._unpacked
        return self.snapshot.read(path) if is_packed else super().skim(path)

    def cache(self, kind: Callable[[], Any]) -> Any:
        """The same for the whole cell: the second apply plans on the same bytes as the first."""
        return self._parses if kind is Parses else kind()

    def is_folder(self, path: str) -> bool:
        if path in self.snapshot.manifest.folders:
            (self.root / path).mkdir(parents=True, exist_ok=True)
        return super().is_folder(path)

    def modules_mentioning(self, names: set[str]) -> list[str]:
        for path in self.snapshot.manifest.sources if names else ():
            self._unpack(path)
        return super().modules_mentioning(names)

    def differences(self) -> dict[str, bytes | None]:
        """What lies on disk now, wherever that is not what the release has."""
        found = {
            it.relative_to(self.root).as_posix(): it.read_bytes()
            for it in self.root.rglob("*")
            if it.is_file()
        }
        paths = sorted({*found, *self._unpacked}, reverse=True)  # the package before the state
        return {it: found.get(it) for it in paths if found.get(it) != self._unpacked.get(it)}

    def _unpack(self, path: str) -> None:
        is_source = path.endswith(".py") and path in self.snapshot.manifest.hashes
        if is_source and path not in self._unpacked:
            self._unpacked[path] = self.snapshot.extract(path, self.root)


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
