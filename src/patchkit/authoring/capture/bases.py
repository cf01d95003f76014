"""Where pristine files come from: a release, a wheel or another tree.

Paths begin with the package's name, as in RECORD.
"""

import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchkit.host.dispatch import Where
from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.find import tree_to_patch
from patchkit.host.tree.listing import package_files
from patchkit.host.tree.tree import Tree
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetcher, cached_file
from patchkit.snapshots.lock import pins
from patchkit.snapshots.manifest import Manifest
from patchkit.snapshots.ranges import Range, pinned


@dataclass(frozen=True)
class Release:
    package: str
    version: str
    project: str
    """Its name on the index."""
    progress: Progress

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    def manifest(self) -> Manifest:
        with self._snapshot() as snapshot:
            return snapshot.manifest

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        """The cache has a pinned release's `.py` files. The others are asked of the index."""
        found = {}
        if str(self) in map(str, pins()) and any(path.endswith(".py") for path in paths):
            with self._snapshot() as snapshot:
                found = {it: snapshot.read(it) for it in {*paths} & {*snapshot.manifest.sources}}
            paths = [path for path in paths if not path.endswith(".py")]
        if paths:
            found |= self._download(paths)
        return found

    def _download(self, paths: Sequence[str]) -> dict[str, bytes]:
        from patchkit.snapshots.wheel import read_members  # late: HTTP takes long to load

        with closing(Fetcher(self.progress)) as fetcher:
            version = self.version
            if version not in fetcher.index.releases(self.project):
                version = version.partition("+")[0]  # a local build has much of its release
            return read_members(fetcher.index, self.project, version, paths, self.progress)

    def _snapshot(self) -> closing[Snapshot]:
        pin = pinned(str(self))[0]
        return closing(Snapshot(pin, cached_file(pin, self.progress)))


@dataclass(frozen=True)
class AsInstalled:
    """The release that the tree's metadata names. A namespace package may have several."""

    tree: Tree
    progress: Progress

    def __str__(self) -> str:
        return ", ".join(f"{it.name} {it.version}" for it in self.tree.distributions)

    def manifest(self) -> Manifest:
        records = (it.record for it in self.tree.distributions)
        return Manifest(self.tree.package, b"\n".join(records))

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for it in self.tree.distributions:
            release = Release(self.tree.package, it.version, it.name, self.progress)
            found |= release.read([path for path in paths if path in it.hashes])
        return found


@dataclass(frozen=True)
class Wheel:
    package: str
    file: Path

    def __str__(self) -> str:
        return str(self.file)

    def manifest(self) -> Manifest:
        with self._archive() as archive:
            files = (it for it in archive.infolist() if not it.is_dir())
            return Manifest.of(self.package, ((it.filename, archive.read(it)) for it in files))

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        with self._archive() as archive:
            return {it: archive.read(it) for it in {*paths} & {*archive.namelist()}}

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.file) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise refusal(
                f"{self.file} is not a wheel that can be read: {error}",
                "give --base a wheel, a tree or a release; unpack any other archive first",
            ) from error


@dataclass(frozen=True)
class OtherTree:
    tree: Tree

    def __str__(self) -> str:
        return str(self.tree.root)

    def manifest(self) -> Manifest:
        if self.tree.distributions:
            return AsInstalled(self.tree, silent).manifest()
        files = (it for path in package_files(self.tree) for it in self.read([path]).items())
        return Manifest.of(self.tree.package, files)

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        files = {path: self.tree.folder.parent / path for path in paths}
        return {path: file.read_bytes() for path, file in files.items() if file.is_file()}


Base = Release | AsInstalled | Wheel | OtherTree


def named_base(base: str | os.PathLike[str], package: str, progress: Progress) -> Base:
    path = Path(os.path.expanduser(base))
    if path.is_file():
        return Wheel(package, path)
    if path.is_dir():
        return OtherTree(tree_to_patch(Where(path), [package], silent))
    if "==" in str(base) and (wanted := Range.parse(str(base))).exact and wanted.package == package:
        return Release(package, str(wanted.exact), package, progress)
    raise refusal(
        f"the base {str(base)!r} is neither a path nor a release of {package}",
        f"give --base a wheel, a pristine tree, or a release such as {package}==VERSION",
    )
