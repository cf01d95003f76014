"""Adding an argument or a parameter to a list, laid out like the others."""

from collections.abc import Sequence
from typing import TypeVar

import libcst as cst

Item = TypeVar("Item", bound=cst.CSTNode)
Gap = cst.BaseParenthesizableWhitespace

_SPACE, _NOTHING = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")
# Where libcst keeps the white space after an item that has no comma.
_TAILS = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}


def insert_item(items: Sequence[Item], index: int, new: Item, opening: Gap) -> list[Item]:
    """`items` with `new` at `index`. `opening` is the white space after the bracket."""
    if not items:
        return [new]
    if index == 0:
        return [_ending(new, _bare(opening), comma=True), *items]
    previous = items[index - 1]
    gap, has_comma = _gap_after(previous), isinstance(getattr(previous, "comma", None), cst.Comma)
    if index < len(items):
        separator = _bare(gap)
    elif index > 1:
        separator = _bare(_gap_after(items[index - 2]))
    else:
        separator = _bare(opening) if has_comma else _SPACE
    if isinstance(gap, cst.ParenthesizedWhitespace) and isinstance(
        separator, cst.ParenthesizedWhitespace
    ):
        # A comment at the end of the line stays with the item that it is about.
        separator = separator.with_changes(first_line=gap.first_line)
        gap = gap.with_changes(first_line=cst.TrailingWhitespace())
    return [
        *items[: index - 1],
        _ending(previous, separator, comma=True),
        _ending(new, gap, comma=has_comma),
        *items[index:],
    ]


def _gap_after(item: cst.CSTNode) -> Gap:
    comma = getattr(item, "comma", None)
    if isinstance(comma, cst.Comma) and not comma.whitespace_after.empty:
        return comma.whitespace_after
    return getattr(item, _TAILS.get(type(item), ""), _NOTHING)


def _bare(gap: Gap) -> Gap:
    """A separator like `gap`, without its comments."""
    if isinstance(gap, cst.ParenthesizedWhitespace):
        return gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    return _SPACE


def _ending(item: Item, gap: Gap, *, comma: bool) -> Item:
    tail = _TAILS.get(type(item))
    changes: dict[str, object] = {tail: _NOTHING if comma else gap} if tail else {}
    if comma:
        old = getattr(item, "comma", None)
        mark = old if isinstance(old, cst.Comma) else cst.Comma()
        changes["comma"] = mark.with_changes(whitespace_after=gap)
    return item.with_changes(**changes)
