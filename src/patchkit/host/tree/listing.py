"""Questions about a whole package, answered where it lies. Paths are as RECORD gives them."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from patchkit.host import git
from patchkit.host.dispatch import on_host
from patchkit.host.tree.tree import Tree

_DEFINITION = re.compile(rb"\n(?:class|def|async def) +(\w+)")


@on_host
def package_files(tree: Tree) -> list[str]:
    """Everything but real folders."""
    return _paths(tree, (it for it in tree.folder.rglob("*") if it.is_symlink() or not it.is_dir()))


@on_host
def files_named(tree: Tree, name: str) -> list[str]:
    return _paths(tree, tree.folder.rglob(glob.escape(name)))


@on_host
def definitions(tree: Tree) -> dict[str, list[str]]:
    """The names of each module's top-level classes and functions."""
    start = len(str(tree.folder)) - len(tree.package)
    return {
        str(file)[start:]: [it.decode() for it in _DEFINITION.findall(b"\n" + file.read_bytes())]
        for file in tree.folder.rglob("*.py")
        if file.is_file()
    }


@on_host
def uncommitted(tree: Tree) -> set[str]:
    """The files of a checkout that are not as in its commit, by their paths from the root."""
    return git.uncommitted(tree.root)


def _paths(tree: Tree, files: Iterable[Path]) -> list[str]:
    return sorted(it.relative_to(tree.folder.parent).as_posix() for it in files)
