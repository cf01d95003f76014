"""Modules as an import would find them, with nothing imported."""

import ast
import os
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.interpreter import Interpreter, probe, serving
from patchkit.host.tree.tree import Tree


class Unparsable(PatchkitError):
    """The module is broken, or is written for a newer Python than this one."""


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    """Its source, its compiled file, or the folder of a namespace package."""
    folder: Path | None = None
    """A package's."""

    @property
    def is_compiled(self) -> bool:
        return self.path.suffix == ".so"

    @cached_property
    def syntax(self) -> ast.Module:
        source = self.path.read_bytes() if self.path.suffix == ".py" else b""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError) as error:
            cause = "Python {}.{} cannot read {}: {}".format(
                *sys.version_info[:2], self.name, error
            )
            next_step = (
                "correct the file, or install patchkit under a Python as new as the server's"
            )
            raise Unparsable(Problem(cause, next_step, str(self.path))) from None

    def absolute(self, name: str | None, level: int) -> str:
        """The module that a relative import means here."""
        parts = self.name.split(".") + ["__init__"] * bool(self.folder)
        return ".".join(filter(None, [*(parts[:-level] if level else ()), name]))

    def submodules(self) -> set[str]:
        entries = self.folder.iterdir() if self.folder else ()
        files = (it for it in entries if it.suffix in (".py", ".so") or _has_modules(it))
        return {it.name.partition(".")[0] for it in files if not it.name.startswith(("__", "."))}


class Modules:
    """The tree's own, and those of other packages as its serving interpreter has them."""

    def __init__(self, tree: Tree, where: Where) -> None:
        self.tree, self._where = tree, where
        self._found: dict[str, Module | None] = {}

    @cached_property
    def interpreter(self) -> Interpreter | None:
        return serving(self.tree, self._where)

    def get(self, name: str) -> Module | None:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def is_known(self, name: str) -> bool:
        """Whether it can be told that this module is not there."""
        return name.partition(".")[0] == self.tree.package or self.interpreter is not None

    def _find(self, name: str) -> Module | None:
        parent, _, last = name.rpartition(".")
        if parent:
            package = self.get(parent)
            folders = [package.folder] if package and package.folder else []
        else:
            folders = self._roots(name)
        found = next(filter(None, (_in(folder / last, name) for folder in folders)), None)
        if not found and parent and name.startswith(f"{self.tree.package}."):
            # A scratch copy has no compiled files, but knows of them.
            place = self.tree.root / f"{self.tree.path_of(name)}.so"
            return Module(name, place) if self.tree.is_compiled(name) else None
        return found

    def _roots(self, package: str) -> list[Path]:
        if package == self.tree.package:
            return [self.tree.folder.parent]
        if self.interpreter is None:
            return [Path(os.__file__).parent]
        trees = probe(self.interpreter.executable, [package]).trees  # which may be editable
        return [*(it.folder.parent for it in trees), *self.interpreter.search_path]


def _in(stem: Path, name: str) -> Module | None:
    """In the order of Python's own search."""
    for base, folder in ((stem / "__init__", stem), (stem, None)):
        patterns = (f"{base.name}.*.so", f"{base.name}.so", f"{base.name}.py")
        for file in (it for pattern in patterns for it in base.parent.glob(pattern)):
            return Module(name, file, folder)
    return Module(name, stem, stem) if _has_modules(stem) else None


def _has_modules(folder: Path) -> bool:
    """What an upgrade leaves of a package is a folder of bytecode."""
    return any(it.suffix in (".py", ".so") for it in folder.rglob("*"))
