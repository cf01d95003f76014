"""Selecting the releases for a matrix, and unpacking one for a job."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.version import Version

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import silent
from patchkit.host.tree.distribution import has_hash
from patchkit.host.tree.tree import Kind, Tree
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.lock import Pin, in_order, pins
from patchkit.snapshots.ranges import Range, covers, require_pinned
from patchkit.workspace import ParseCache


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    pinned: bool
    fetched: Fetched | PatchkitError
    data_files: Mapping[str, bytes] = field(default_factory=dict)
    """The kernels and other files that the patches change. A snapshot has only `.py` files."""


def fetch_releases(
    packages: Sequence[str], ranges: Sequence[Range], latest: bool, fetcher: Fetcher
) -> tuple[list[Release], list[str]]:
    """Fetch these packages' releases in the ranges. Return them sorted, with notes for the user."""
    known, notes = in_order(pins()), []
    if ranges:
        packages = [name for name in packages if name in {wanted.package for wanted in ranges}]
    if unused := [str(wanted) for wanted in ranges if wanted.package not in packages]:
        raise refusal(f"none of these patches is for {unused[0]}", "remove that range")
    if not latest:
        require_pinned(ranges or [Range.parse(name) for name in packages], known)
    chosen = [
        pin for pin in known if pin.package in packages and covers(ranges, pin.package, pin.version)
    ]
    newer = []
    for package in packages if latest else ():
        versions = _newer_versions(package, known, fetcher)
        notes.append(f"{package} releases newer than the lock: {', '.join(versions) or 'none'}")
        newer += [(package, version) for version in versions if covers(ranges, package, version)]
    found = [*((pin.package, pin.version) for pin in chosen), *newer]
    for wanted in ranges:  # a range may be empty, but an exact version must exist
        if wanted.exact and not any(wanted.has(*release) for release in found):
            raise refusal(
                f"{wanted} is neither pinned nor a release newer than the lock",
                f"check the version; `patchkit snapshot add '{wanted}'` pins an older one",
            )
    releases = []
    for pin, fetched in zip(chosen, fetcher.fetch_pinned(chosen), strict=True):
        releases.append(Release(pin.package, pin.version, pinned=True, fetched=fetched))
    for (package, version), fetched in zip(newer, fetcher.fetch_unpinned(newer), strict=True):
        releases.append(Release(package, version, pinned=False, fetched=fetched))
    notes += [
        f"{release.fetched.pin} was damaged in the cache, and was fetched again"
        for release in releases
        if isinstance(release.fetched, Fetched) and release.fetched.outcome == "repaired"
    ]
    return sorted(releases, key=lambda release: (release.package, Version(release.version))), notes


def with_data_files(release: Release, paths: Collection[str], fetcher: Fetcher) -> Release:
    """Download those of the files that the release's wheel has and its snapshot lacks."""
    fetched = release.fetched
    if not (paths and isinstance(fetched, Fetched) and fetched.pin.wheel):
        return release
    with closing(Snapshot(fetched.pin, fetched.file)) as snapshot:
        hashes = snapshot.manifest.hashes
    if not (wanted := [path for path in paths if path in hashes and not path.endswith(".py")]):
        return release
    from patchkit.snapshots.wheel import read_members  # late: HTTP is slow to import

    try:
        found = read_members(fetcher.index, release.package, release.version, wanted, silent)
        if wrong := [path for path in wanted if not has_hash(found.get(path, b""), hashes[path])]:
            raise refusal(
                f"{wrong[0]} in the index's wheel of {fetched.pin} is not the pinned file",
                "check which index pip uses (`pip config list`), then try again",
            )
    except PatchkitError as error:
        return replace(release, fetched=error)
    return replace(release, data_files=found)


@dataclass(frozen=True)
class SparseTree(Tree):
    """A tree on disk whose files are unpacked on first access.

    A patch reads about a dozen of several thousand files, and unpacking them all would take most of
    a job's time.
    """

    snapshot: Snapshot = field(compare=False)
    _unpacked: dict[str, bytes] = field(default_factory=dict, compare=False)
    _parses: ParseCache = field(default_factory=lambda: ParseCache(keep_all=True), compare=False)

    @classmethod
    def create(
        cls, root: Path, snapshot: Snapshot, data_files: Mapping[str, bytes]
    ) -> "SparseTree":
        tree = cls(root / snapshot.manifest.package, snapshot)
        tree._unpacked[snapshot.record_path] = snapshot.extract(snapshot.record_path, root)
        tree.is_folder(tree.package)  # creates the folder
        tree._unpack(f"{tree.package}/__init__.py")
        for path, content in data_files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
            tree._unpacked[path] = content
        return tree

    @property
    def kind(self) -> Kind:
        return "scratch"

    def is_missing_from_copy(self, path: str) -> bool:
        return path not in self._unpacked and super().is_missing_from_copy(path)

    def read(self, path: str) -> bytes | None:
        self._unpack(path)
        return super().read(path)

    def read_unchecked(self, path: str) -> bytes | None:
        is_packed = path in self.snapshot.manifest.hashes and path not in self._unpacked
        return self.snapshot.read(path) if is_packed else super().read_unchecked(path)

    def cache(self, factory: Callable[[], Any]) -> Any:
        """Share parsed files across the job, since the second apply reads the same bytes."""
        return self._parses if factory is ParseCache else factory()

    def is_folder(self, path: str) -> bool:
        if path in self.snapshot.manifest.folders:
            (self.root / path).mkdir(parents=True, exist_ok=True)
        return super().is_folder(path)

    def scan_modules(self) -> Iterator[tuple[str, bytes]]:
        packed = [path for path in self.snapshot.manifest.sources if path not in self._unpacked]
        yield from super().scan_modules()
        for path in packed:
            yield path, self.snapshot.read(path)

    def differences(self) -> dict[str, bytes | None]:
        """Return the files on disk that differ from the release. A deleted file is None."""
        found = {
            file.relative_to(self.root).as_posix(): file.read_bytes()
            for file in self.root.rglob("*")
            if file.is_file()
        }
        # Reversed, so that the package's files come before those in `.patchkit/`.
        paths = sorted({*found, *self._unpacked}, reverse=True)
        return {
            path: found.get(path) for path in paths if found.get(path) != self._unpacked.get(path)
        }

    def _unpack(self, path: str) -> None:
        is_source = path.endswith(".py") and path in self.snapshot.manifest.hashes
        if is_source and path not in self._unpacked:
            self._unpacked[path] = self.snapshot.extract(path, self.root)


def _newer_versions(package: str, known: Sequence[Pin], fetcher: Fetcher) -> list[str]:
    locked = [pin.version for pin in known if pin.package == package and pin.wheel]
    if not locked:
        raise refusal(
            f"no release of {package} is pinned, so none is newer",
            f"pin one first: `patchkit snapshot add {package}==VERSION`",
        )
    fetcher.index.require_full_listing(package)
    versions = fetcher.index.versions(Range.parse(f"{package}>={locked[-1]}"))
    return [version for version in versions if version != locked[-1]]
