"""The files that a patch is made of."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from patchkit.patch.model import Patch


def code_of(file: Path) -> set[Path]:
    """A patch's file, and the neighbours that loading it would run. Nothing runs here."""
    found, waiting = set(), [file]
    while waiting:
        if (one := waiting.pop()) not in found and one.is_file():
            found.add(one)
            waiting += _imported(one) if one.suffix.lower() == ".py" else ()
    return found


def data_of(patch: Patch) -> set[Path]:
    """The files that its edits and checks name."""
    parts = (it for variant in patch.variants for it in (*variant.edits, *variant.checks))
    return {it.absolute() for part in parts for it in vars(part).values() if isinstance(it, Path)}


def _imported(file: Path) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError, RecursionError):  # loading it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and 0 < node.level <= len(file.parents):
                stems = [file.parents[node.level - 1]]
                for name in node.module.split(".") if node.module else ():
                    stems.append(stems[-1] / name)
                for stem in [*stems[1:], *(stems[-1] / it.name for it in node.names)]:
                    yield from (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
