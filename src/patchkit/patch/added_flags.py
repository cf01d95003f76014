"""Finding the catalogue patch that adds a command-line flag."""

import ast
from collections.abc import Iterator

from patchkit.edits.add_argument import AddArgument
from patchkit.edits.base import Edit
from patchkit.edits.insert import Insert
from patchkit.edits.members import AddField
from patchkit.host.ast_walk import declared_flags
from patchkit.patch.load import catalogue
from patchkit.syntax.snippet import Snippet


def flags_added(package: str) -> dict[str, str]:
    """Map each flag that the catalogue adds to a package to the first patch that adds it."""
    found: dict[str, str] = {}
    for patch in catalogue():
        for variant in patch.variants:
            if variant.package != package:
                continue
            for edit in variant.edits:
                for flag in _flags(edit):
                    found.setdefault(flag.replace("_", "-"), patch.name)
    return found


def _flags(edit: Edit) -> Iterator[str]:
    if isinstance(edit, AddArgument):
        yield edit.flag
    elif isinstance(edit, AddField | Insert):
        for statement in Snippet(edit.new_code()).body:
            yield from declared_flags(statement)
            match statement:  # SGLang makes a flag of each field with such an annotation
                case ast.AnnAssign(ast.Name(name), ast.Subscript(ast.Name("A" | "Annotated"))):
                    yield f"--{name}"
