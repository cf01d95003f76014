"""Where a new last parameter goes once upstream has added one of its own.

Before upstream's, it would shift their callers, and behind it, those of the patch. So it may go
last only if the patch passes it by name.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from patchkit.edits.add_item import AddItem
from patchkit.edits.add_parameter import AddParameter
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.replace_item import ReplaceItem


def with_parameters_settled(edits: Sequence[Edit]) -> list[Edit]:
    calls = [_brings(it) for it in edits if isinstance(it, SyntaxEdit)]
    return [_settled(it, calls) if isinstance(it, AddParameter) else it for it in edits]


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
