"""The arguments that would make a patch, a variant or an edit again."""

import ast
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from patchkit.edits.add_file import AddFile
from patchkit.edits.add_module import AddModule
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.reword import Reword
from patchkit.edits.script import read_script
from patchkit.patch.model import Check, Patch, Variant
from patchkit.syntax.snippet import dedented
from patchkit.syntax.source import parse

# The arguments of syntax edits that are dedented when they are read.
_CODE = {"code", "old", "new", "into", "item", "keyword"}
_CODE |= {"pattern", "holder", "call", "through", "leaves", "ending", "after", "before", "within"}
_SAID_LAST = {"under", "within", "stay", "exact", "edits", "variants"}


class Code(str):
    """Text to which its indentation as a whole means nothing."""


@dataclass(frozen=True)
class CarriedFile:
    """A `source`, and the path under which it is best kept."""

    path: str
    content: bytes


def arguments(call: Any) -> Iterator[tuple[str, object, bool]]:
    """Each argument that is not the default, and whether it needs its keyword."""
    after_gap = False
    for field in sorted(fields(call), key=lambda it: (it.kw_only is True, it.name in _SAID_LAST)):
        value = getattr(call, field.name)
        if (
            _is_implied(call, field.name)
            or value == field.default
            or (value == [] and field.default == ())
            or (value == {} and field.default_factory is dict)
        ):
            after_gap = True
            continue
        if field.name == "source":
            content = call.content() if isinstance(call, AddFile) else read_script(value)
            value = CarriedFile(_file_name(call), content)
        elif field.name in _CODE and isinstance(call, SyntaxEdit) and not isinstance(call, Reword):
            value = _as_code(value)
        yield field.name, value, after_gap or field.kw_only is True or field.name == "sha256"


def meaning(value: object) -> object:
    """Equal for values that differ only in how their code is indented, or where it is kept."""
    if is_dataclass(value):
        return type(value), [(name, meaning(it)) for name, it, _ in arguments(value)]
    return list(map(meaning, value)) if isinstance(value, list | tuple) else value


def _is_implied(call: object, name: str) -> bool:
    if isinstance(call, Patch | Variant) and name == "package":
        return any(edit.package for edit in call.edits)
    return isinstance(call, Patch) and name == "variants" and bool(call.edits)


def _as_code(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_as_code, value))
    if not (isinstance(value, str) and "\n" in value):
        return value
    # Dedenting empties blank lines, which matters only inside a string.
    code = dedented(value)
    tidy = textwrap.dedent(code)
    with suppress(SyntaxError):
        if tidy == code or ast.dump(parse(tidy)) == ast.dump(parse(code)):
            return Code(tidy)
    return code


def _file_name(owner: Edit | Check) -> str:
    if isinstance(owner, Check):
        return f"checks/{owner.module}.py"
    if isinstance(owner, AddModule):
        return f"{owner.subject.replace('.', '/')}.py"
    return owner.subject
