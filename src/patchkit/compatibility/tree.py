"""A release on disk for one cell."""

from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host.tree.package import Kind
from patchkit.host.tree.tree import Tree
from patchkit.parses import Parses
from patchkit.snapshots.cache import Snapshot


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

    def parses(self) -> Parses:
        """The same for the whole cell: the second apply plans on the same bytes as the first."""
        return self._parses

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
