"""A tree's files in memory, with the changes planned so far laid over them."""

from typing import Literal, Protocol

from patchkit.syntax.parses import Parses
from patchkit.syntax.source import Source

Fate = Literal["added", "changed", "removed"]


class Files(Protocol):
    """What planning needs of a tree. Paths are relative to its root."""

    @property
    def package(self) -> str: ...
    def path_of(self, module: str) -> str: ...
    def module_of(self, path: str) -> str: ...
    def place(self, path: str, line: int | None = None) -> str: ...
    def read(self, path: str) -> bytes | None: ...
    def parses(self) -> Parses: ...
    def is_folder(self, path: str) -> bool: ...
    def modules_mentioning(self, names: set[str]) -> list[str]: ...
    def is_compiled(self, module: str) -> bool: ...


class Workspace:
    """None stands for a file that does not exist."""

    def __init__(self, tree: Files) -> None:
        self.tree = tree
        self._live: dict[str, bytes | None] = {}
        self._planned: dict[str, bytes | None] = {}
        self._parsed = tree.parses()

    def branch(self) -> "Workspace":
        """A copy to try things on."""
        other = self.as_live()
        other._planned.update(self._planned)
        return other

    def as_live(self) -> "Workspace":
        """The tree with nothing planned."""
        other = Workspace(self.tree)
        other._live, other._parsed = self._live, self._parsed
        return other

    def live(self, path: str) -> bytes | None:
        if path not in self._live:
            self._live[path] = self.tree.read(path)
        return self._live[path]

    def __getitem__(self, path: str) -> bytes | None:
        return self._planned[path] if path in self._planned else self.live(path)

    def __setitem__(self, path: str, content: bytes | None) -> None:
        self._planned[path] = content

    def changed(self) -> list[str]:
        return sorted(path for path, content in self._planned.items() if content != self.live(path))

    def fate(self, path: str) -> Fate:
        return (
            "added" if self.live(path) is None else "removed" if self[path] is None else "changed"
        )

    def parse(self, path: str, content: bytes) -> Source:
        return self._parsed.of(path, content)

    def module_file(self, module: str) -> str | None:
        stem = self.tree.path_of(module)
        paths = (f"{stem}/__init__.py", f"{stem}.py")
        return next((path for path in paths if self[path] is not None), None)
