"""libcst changes a list with commas, and lays new items out like the others."""

from collections.abc import Sequence
from typing import TypeVar

import libcst as cst

from patchkit.syntax.fragment import cst_of

Item = TypeVar("Item", bound=cst.CSTNode)
Gap = cst.BaseParenthesizableWhitespace

_SPACE, _NOTHING = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")
# Where libcst keeps the white space after an item that has no comma.
_TAILS = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}


def with_items(start: int, stop: int, code: str, module: cst.Module) -> cst.Module:
    """Give the call, collection or import that `module` is the items of `code`, for these."""
    holder = _holder(module)
    field, opening = _layout(holder)
    items = list(map(_bracket_generator, getattr(holder, field)))
    donor = _holder(cst_of(code))
    new = getattr(donor, _layout(donor)[0])
    for index, item in enumerate(new, stop):
        bare = item.with_changes(comma=cst.MaybeSentinel.DEFAULT)
        items = insert_item(items, index, bare, opening)
    if start and stop == len(items) > start:  # the new last item ends as the old one did
        has_comma = isinstance(items[-1].comma, cst.Comma)
        bare = items[start - 1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
        items[start - 1] = _ending(bare, _gap_after(items[-1]), comma=has_comma)
    return module.with_deep_changes(holder, **{field: items[:start] + items[stop:]})


def _holder(module: cst.Module) -> cst.CSTNode:
    statement = cst.ensure_type(module.body[0], cst.SimpleStatementLine).body[0]
    return statement.value if isinstance(statement, cst.Expr) else statement


def _layout(holder: cst.CSTNode) -> tuple[str, Gap]:
    """The field with the items, and the white space before the first."""
    match holder:
        case cst.Call(whitespace_before_args=gap):
            return "args", gap
        case cst.ImportFrom(lpar=bracket):
            return "names", bracket.whitespace_after if bracket else _SPACE
        case cst.List(lbracket=opening) | cst.Set(lbrace=opening) | cst.Dict(lbrace=opening):
            return "elements", opening.whitespace_after
    return "elements", cst.ensure_type(holder, cst.Tuple).lpar[-1].whitespace_after


def _bracket_generator(item: Item) -> Item:
    """A generator can go without brackets only while it is the sole argument."""
    value = getattr(item, "value", None)
    if isinstance(value, cst.GeneratorExp) and not value.lpar:
        value = value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        return item.with_changes(value=value)
    return item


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
