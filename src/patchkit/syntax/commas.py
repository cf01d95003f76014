"""The libcst transformers for items: arguments, parameters, entries, imported names and operands.

A new item is laid out like its neighbours: on their line, or on a line of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import libcst as cst

from patchkit.syntax.transformers import Shallow, add_parentheses, parenthesized

Item = TypeVar("Item", bound=cst.CSTNode)
Gap = cst.BaseParenthesizableWhitespace

_SPACE, _NOTHING = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")
# Where libcst keeps the white space after an item that has no comma.
_TRAILING_FIELDS = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}
_MARKERS: dict[type, str] = {cst.ParamStar: "*", cst.ParamSlash: "/"}
# The fields of `cst.Parameters` in their order, and those of them that are lists.
_GROUPS = ("posonly_params", "posonly_ind", "params", "star_arg", "kwonly_params", "star_kwarg")
_LIST_GROUPS = ("posonly_params", "params", "kwonly_params")


@dataclass
class ReplaceItems(Shallow):
    """In a call, a collection or an import, put `new` in place of `items[start:stop]`."""

    start: int
    stop: int
    new: Sequence[cst.CSTNode] = ()

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        return updated_node.with_changes(value=self._change(updated_node.value))

    def leave_ImportFrom(
        self, original_node: cst.ImportFrom, updated_node: cst.ImportFrom
    ) -> cst.ImportFrom:
        return self._change(updated_node)

    def _change(self, holder: Item) -> Item:
        start, stop = self.start, self.stop
        field, opening = _layout(holder)
        items = [_parenthesize_generator(item) for item in getattr(holder, field)]
        for index, item in enumerate(self.new, stop):
            items = _insert(items, index, _without_comma(item), opening)
        if start and stop == len(items) > start:  # the new last item ends as the old one did
            last = items[-1]
            new_last = _without_comma(items[start - 1])
            items[start - 1] = _with_ending(new_last, _gap_after(last), comma=_has_comma(last))
        return holder.with_changes(**{field: items[:start] + items[stop:]})


def items_of(holder: cst.CSTNode) -> Sequence[Any]:
    items: Sequence[Any] = getattr(holder, _layout(holder)[0])
    return items


@dataclass
class InsertParameter(Shallow):
    """Add a parameter after the one named `after`, or else as the last before `**kwargs`."""

    new: cst.Module
    """A function with that one parameter."""
    after: str | None

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        groups, items = _flatten_parameters(updated_node.params)
        names = [_MARKERS.get(type(item)) or item.name.value for item in items]
        index = len(items) - groups.count("star_kwarg")
        if self.after in names:
            index = min(index, names.index(self.after) + 1)
        if "star_arg" in groups[:index]:
            groups.insert(index, "kwonly_params")
        elif "posonly_ind" in groups[index:]:
            groups.insert(index, "posonly_params")
        else:
            groups.insert(index, "params")
        [new] = cst.ensure_type(self.new.body[0], cst.FunctionDef).params.params
        items = _insert(items, index, new, updated_node.whitespace_before_params)

        changes: dict[str, Any] = {group: [] for group in _LIST_GROUPS}
        for group, item in zip(groups, items, strict=True):
            changes[group] = [*changes[group], item] if group in _LIST_GROUPS else item
        return updated_node.with_changes(params=updated_node.params.with_changes(**changes))


class _Operand(NamedTuple):
    gap_before: Gap
    value: cst.BaseExpression
    gap_after: Gap


@dataclass
class ReplaceOperands(Shallow):
    """In a chain of `and` or of `or`, put `new` in place of `operands[start:stop]`."""

    start: int
    stop: int
    new: Sequence[cst.Element] = ()

    def leave_BooleanOperation(
        self, original_node: cst.BooleanOperation, updated_node: cst.BooleanOperation
    ) -> cst.BaseExpression:
        operands, operator = _flatten_operands(updated_node), updated_node.operator
        # A formatter breaks the line before each operator, or before none.
        separator = _without_comments(operands[0].gap_after)
        operands[-1] = operands[-1]._replace(gap_after=separator)
        operands[self.start : self.stop] = [
            _Operand(_SPACE, element.value, separator) for element in self.new
        ]
        result, gap = operands[0].value, operands[0].gap_after
        for operand in operands[1:]:
            spaced = operator.with_changes(
                whitespace_before=_SPACE if gap.empty else gap, whitespace_after=operand.gap_before
            )
            result, gap = cst.BooleanOperation(result, spaced, operand.value), operand.gap_after
        result = add_parentheses(result)
        if gap.deep_equals(_without_comments(gap)) or gap.empty:
            return result
        # The operand that is now the last keeps its comment.
        return result.with_changes(rpar=[*result.rpar[:-1], cst.RightParen(gap)])


def _flatten_operands(node: cst.BooleanOperation) -> list[_Operand]:
    """libcst nests `a and b and c` as `(a and b) and c`."""
    left, operator = node.left, node.operator
    is_chain = isinstance(left, cst.BooleanOperation) and type(left.operator) is type(operator)
    if is_chain and not left.lpar:
        operands = _flatten_operands(cst.ensure_type(left, cst.BooleanOperation))
    else:
        operands = [_Operand(_SPACE, left, _SPACE)]
    operands[-1] = operands[-1]._replace(gap_after=operator.whitespace_before)
    return [*operands, _Operand(operator.whitespace_after, node.right, _SPACE)]


def _flatten_parameters(parameters: cst.Parameters) -> tuple[list[str], list[Any]]:
    """Each parameter and marker in order, and the field that each is in."""
    groups, items = [], []
    for group in _GROUPS:
        value = getattr(parameters, group)
        for item in value if group in _LIST_GROUPS else [value]:
            if isinstance(item, cst.CSTNode):
                groups.append(group)
                items.append(item)
    return groups, items


def _layout(holder: cst.CSTNode) -> tuple[str, Gap]:
    """The name of the field that has the items, and the white space before the first item."""
    match holder:
        case cst.Call(whitespace_before_args=gap):
            return "args", gap
        case cst.Subscript(lbracket=square_bracket):
            return "slice", square_bracket.whitespace_after
        case cst.ImportFrom(lpar=bracket):
            return "names", bracket.whitespace_after if bracket else _SPACE
        case cst.List(lbracket=opening) | cst.Set(lbrace=opening) | cst.Dict(lbrace=opening):
            return "elements", opening.whitespace_after
    return "elements", cst.ensure_type(holder, cst.Tuple).lpar[-1].whitespace_after


def _parenthesize_generator(item: Item) -> Item:
    """A generator can go without parentheses only while it is the sole argument."""
    value = getattr(item, "value", None)
    if isinstance(value, cst.GeneratorExp):
        return item.with_changes(value=parenthesized(value))
    return item


def _insert(items: Sequence[Item], index: int, new: Item, opening: Gap) -> list[Item]:
    """`items` with `new` at `index`. `opening` is the white space after the opening bracket."""
    if not items:
        return [new]
    if index == 0:
        return [_with_ending(new, _without_comments(opening), comma=True), *items]
    previous = items[index - 1]
    gap = _gap_after(previous)
    if index < len(items):
        separator = _without_comments(gap)
    elif index > 1:
        separator = _without_comments(_gap_after(items[index - 2]))
    else:
        separator = _without_comments(opening) if _has_comma(previous) else _SPACE
    if isinstance(gap, cst.ParenthesizedWhitespace) and isinstance(
        separator, cst.ParenthesizedWhitespace
    ):
        # A comment at the end of the line stays with the item that it is about.
        separator = separator.with_changes(first_line=gap.first_line)
        gap = gap.with_changes(first_line=cst.TrailingWhitespace())
    return [
        *items[: index - 1],
        _with_ending(previous, separator, comma=True),
        _with_ending(new, gap, comma=_has_comma(previous)),
        *items[index:],
    ]


def _has_comma(item: cst.CSTNode) -> bool:
    return isinstance(getattr(item, "comma", None), cst.Comma)


def _without_comma(item: Item) -> Item:
    return item.with_changes(comma=cst.MaybeSentinel.DEFAULT)


def _gap_after(item: cst.CSTNode) -> Gap:
    comma = getattr(item, "comma", None)
    if isinstance(comma, cst.Comma) and not comma.whitespace_after.empty:
        return comma.whitespace_after
    return getattr(item, _TRAILING_FIELDS.get(type(item), ""), _NOTHING)


def _without_comments(gap: Gap) -> Gap:
    """A line break like `gap` if that is one, and otherwise a space."""
    if isinstance(gap, cst.ParenthesizedWhitespace):
        return gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    return _SPACE


def _with_ending(item: Item, gap: Gap, *, comma: bool) -> Item:
    """The item, followed by a comma if one is asked for, and then by `gap`."""
    changes: dict[str, object] = {}
    if field := _TRAILING_FIELDS.get(type(item)):
        changes[field] = _NOTHING if comma else gap
    if comma:
        old = getattr(item, "comma", None)
        mark = old if isinstance(old, cst.Comma) else cst.Comma()
        changes["comma"] = mark.with_changes(whitespace_after=gap)
    return item.with_changes(**changes)
