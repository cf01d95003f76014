"""The tree that a command works on."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from patchkit.host import files
from patchkit.host.dispatch import on_host
from patchkit.host.errors import refusal
from patchkit.host.tree.package import Package

if TYPE_CHECKING:
    from patchkit.parses import Parses

_MOST_READ = 64 * 2**20  # above the limit for edits, so that a revert can still read a grown module


@dataclass(frozen=True)
class Tree(Package):
    """A package, and the reading of its files, on this machine or another."""

    def expect(self, modules: Iterable[str] = (), paths: Iterable[str] = ()) -> None:
        """These will be asked about. Another machine answers for all of them in one round trip."""
        if self.host is None:
            return
        names = set(modules)
        stems = [*map(self.path_of, names)]
        wanted = {*paths, *(it + end for it in stems for end in (".py", "/__init__.py"))}
        around = {*stems, *(str(it) for path in wanted for it in PurePosixPath(path).parents[:-1])}
        asked = (Tree.read, Tree.is_folder, Tree.is_link, Tree.mode)
        self.host.ask_ahead(
            [
                *((question, (self, path)) for path in wanted | around for question in asked),
                *((Tree.is_compiled, (self, name)) for name in names),
            ]
        )

    @on_host
    def is_link(self, path: str) -> bool:
        """Whether a link leads elsewhere. An installer's links into its cache count as files."""
        file = self.root / path
        is_cached = self.kind == "installed" and file.is_file()
        return os.path.realpath(file.parent) != str(file.parent) or (
            file.is_symlink() and not is_cached
        )

    @on_host
    def mode(self, path: str) -> int | None:
        file = self.root / path
        return files.Access.of(file).mode if file.exists() else None

    @on_host
    def read(self, path: str) -> bytes | None:
        file = self.store.file(path)
        if path.endswith(".py") and file.is_file() and file.stat().st_size > _MOST_READ:
            cause = f"the module is larger than {_MOST_READ // 2**20} MiB, and is not read"
            raise refusal(cause, "split it up, or leave it out of the patch", place=str(file))
        return files.read(file)

    def skim(self, path: str) -> bytes | None:
        """A module, on the tree's own machine. For searching hundreds, `read` is too slow."""
        file = f"{self.root}/{path}"
        if not os.path.isfile(file) or os.path.getsize(file) > _MOST_READ:
            return None
        with open(file, "rb", buffering=0) as stream:
            return stream.read()

    def parses(self) -> "Parses":
        """New for each command, or a caller that keeps its result would keep them all."""
        from patchkit.parses import Parses

        return self.host.parses() if self.host else Parses()

    @on_host
    def is_folder(self, path: str) -> bool:
        return (self.root / path).is_dir()

    @on_host
    def is_compiled(self, module: str) -> bool:
        stem = self.root / self.path_of(module)
        if self.kind == "scratch" and self.dist_info:  # it has only .py files; RECORD has all
            listed = rf"\n{re.escape(self.path_of(module))}\.[^/,]*so,".encode()
            return bool(re.search(listed, b"\n" + self.distributions[0].record))
        return any(stem.parent.glob(f"{stem.name}.*so"))

    @on_host
    def modules_mentioning(self, names: set[str]) -> list[str]:
        """The paths of the package's modules that have one of these words."""
        if not names:
            return []
        word = re.compile(rf"(?:{'|'.join(map(re.escape, names))})\b".encode())
        found = (file for file, content in _modules(self.folder) if word.search(content))
        return [os.path.relpath(it, self.root) for it in found]


def _modules(folder: os.PathLike[str]) -> Iterator[tuple[str, bytes]]:
    """Each file and its content. Of thousands, pathlib would take as long as the reading."""
    for parent, _, names in os.walk(folder):
        for file in (f"{parent}/{it}" for it in names if it.endswith(".py")):
            if os.path.isfile(file):
                with open(file, "rb", buffering=0) as stream:
                    yield file, stream.read()
