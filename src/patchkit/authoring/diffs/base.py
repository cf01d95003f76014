"""The files that a diff is applied to. Paths are as `FileChange` has them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from patchkit.host.tree.listing import files_named
from patchkit.host.tree.tree import Tree
from patchkit.workspace import Workspace


@dataclass(frozen=True)
class Base:
    tree: Tree
    workspace: Workspace

    @property
    def package(self) -> str:
        return self.tree.package

    def __str__(self) -> str:
        version = self.tree.version
        return f"{self.package} {version}" if version else str(self.tree.folder)

    def changed(self, contents: Mapping[str, bytes | None]) -> "Base":
        workspace = self.workspace.branch()
        for path, content in contents.items():
            if located := self.tree.locate(path):
                workspace[located] = content
        return Base(self.tree, workspace)

    def expect(self, paths: Iterable[str]) -> None:
        """These will be asked about."""
        self.tree.expect(paths=filter(None, map(self.tree.locate, paths)))

    def read(self, path: str) -> bytes | None:
        located = self.tree.locate(path)
        return self.workspace[located] if located and not self.is_folder(path) else None

    def is_folder(self, path: str) -> bool:
        located = self.tree.locate(path) if path != self.package else self.tree.path_of(path)
        return located is not None and self.tree.is_folder(located)

    def has(self, path: str) -> bool:
        """Any part of a path may be asked for, so a link that leads elsewhere is no error."""
        located = self.tree.locate(path)
        if located is None or self.tree.is_link(located):
            return False
        return self.read(path) is not None or self.tree.withholds(located)

    def cannot_show(self, path: str) -> str | None:
        """Why this tree lacks a file that the diff's author may well have had."""
        if (located := self.tree.locate(path)) is None:
            return "it lies outside the package, and this tree is not a repository"
        if self.tree.withholds(located) and self.read(path) is None:
            return "a release is unpacked with its .py files only"
        return None

    def named(self, name: str) -> list[str]:
        """The package's files of that name, in any folder."""
        return files_named(self.tree, name)
