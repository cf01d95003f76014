"""Finding the files that Python imports in place of a module's source."""

import os
import re
from collections.abc import Sequence

from patchkit.host.dispatch import on_host
from patchkit.host.tree.tree import Tree


@on_host
def shadowing_files(tree: Tree, paths: Sequence[str], python: str | None) -> dict[str, list[str]]:
    """For each module that has any, the compiled modules and packages that take its name.

    `python` is never run. Only its version is used, to ignore modules built for another one.
    """
    version = _version_tag(python) if python else None
    found = {}
    for path in paths:
        stem = path.removesuffix(".py")
        files = [f"{stem}/__init__.py"] if (tree.root / stem / "__init__.py").is_file() else []
        if tree.is_compiled(tree.as_installed(stem).replace("/", ".")):
            files += _compiled_files(tree, stem, version)
        if files:
            found[path] = files
    return found


def _compiled_files(tree: Tree, stem: str, version: str | None) -> list[str]:
    if tree.kind == "scratch":  # its RECORD lists the file, but only sources are unpacked
        return [f"{stem}.so"]
    folder, name = os.path.split(stem)
    tag = rf"cpython-{version}\D[^.]*" if version else "[^.]+"
    pattern = re.compile(rf"{re.escape(name)}(\.abi3|\.{tag})?\.so")
    files = filter(pattern.fullmatch, sorted(os.listdir(tree.root / folder)))
    return [f"{folder}/{file}" for file in files]


def _version_tag(python: str) -> str | None:
    """`312` for an executable that leads to python3.12."""
    name = re.match(r"python(\d)\.(\d+)", os.path.basename(os.path.realpath(python)))
    return name[1] + name[2] if name else None
