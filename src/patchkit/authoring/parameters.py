"""Where a new last parameter or field goes once upstream has added one of its own.

Before upstream's, it would shift their callers, and behind it, those of the patch. So it may go
last only if the patch passes it by name.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from patchkit.edits.add_field import AddField
from patchkit.edits.add_item import AddItem
from patchkit.edits.add_module import AddModule
from patchkit.edits.add_parameter import AddParameter
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.replace_item import ReplaceItem
from patchkit.syntax.items import name_of, parsed


def with_parameters_settled(edits: Sequence[Edit]) -> list[Edit]:
    calls = [_brings(it) for it in edits if isinstance(it, SyntaxEdit)]
    settled = list(edits)
    for index, edit in enumerate(edits):
        if isinstance(edit, AddParameter):
            settled[index] = _settled(edit, calls)
        elif isinstance(edit, AddField) and edit.strict and edit.or_last:
            settled[index] = _settled_field(edit, edits)
    return settled


def _settled_field(field: AddField, edits: Sequence[Edit]) -> AddField:
    owner = field.where.names[-1]
    if any(_passes_by_position(edit, owner) for edit in edits):
        return replace(field, or_last=False)
    if field.before:
        return replace(field, strict=False)
    return replace(field, after=None, or_last=False, strict=False)


def _passes_by_position(edit: Edit, owner: str) -> bool:
    if isinstance(edit, AddItem | ReplaceItem) and f"{owner}(" in edit.holder:
        return not all(map(name_of, parsed(edit.new_code(), ast.Call)))
    code = edit.new_code() if isinstance(edit, SyntaxEdit) else ""
    code = edit.content().decode(errors="replace") if isinstance(edit, AddModule) else code
    return re.search(rf"\b{owner}\((?!\s*(\)|\*\*|\w+=[^=]))", code) is not None


def _brings(edit: SyntaxEdit) -> str:
    holder = edit.holder if isinstance(edit, AddItem | ReplaceItem) else ""
    return f"{holder} {edit.new_code()}"


def _settled(edit: AddParameter, calls: list[str]) -> AddParameter:
    if not (edit.strict and edit.or_last):
        return edit
    *owners, function = edit.where.names
    callees = [function, *owners[-1:]] if function == "__init__" else [function]
    ours = [it for it in calls if any(f"{callee}(" in it for callee in callees)]
    by_name = re.compile(rf"\b{re.split(r'[:=]', edit.parameter)[0].strip()}=")
    if all(map(by_name.search, ours)):
        return replace(edit, after=None, or_last=False, strict=False)
    return replace(edit, or_last=False)
