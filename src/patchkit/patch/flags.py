"""Which patch adds a command-line flag."""

import ast
from collections.abc import Iterable, Iterator

from patchkit.edits.add_argument import AddArgument
from patchkit.edits.add_field import AddField
from patchkit.edits.base import Edit
from patchkit.edits.insert import Insert
from patchkit.patch.load import catalogue
from patchkit.patch.model import Patch
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.walk import declared_flags


def patch_adding(flag: str, package: str, patches: Iterable[Patch] | None = None) -> str | None:
    """The name of the first patch, by default of the catalogue, that gives a package this flag.

    The flag may be as it was typed: with underscores, or with `=value`.
    """
    return flags_added(package, patches).get(_dashed(flag.partition("=")[0]))


def flags_added(package: str, patches: Iterable[Patch] | None = None) -> dict[str, str]:
    """Each flag that these patches give a package, with the first patch that does."""
    found: dict[str, str] = {}
    for patch in catalogue() if patches is None else patches:
        edits = (edit for it in patch.variants if it.package == package for edit in it.edits)
        for flag in (flag for edit in edits for flag in _flags(edit)):
            found.setdefault(_dashed(flag), patch.name)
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


def _dashed(flag: str) -> str:
    return flag.replace("_", "-")
