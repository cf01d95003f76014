"""The items of a call, a collection or a subscript, and the operands of `and` or `or`."""

import ast
from collections.abc import Sequence
from typing import Any

from patchkit.host.ast_walk import region
from patchkit.host.errors import PatchkitError
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.snippet import Snippet, dedented, same_value
from patchkit.syntax.source import Source, Splice

Holder = ast.Call | ast.List | ast.Set | ast.Tuple | ast.Dict | ast.Subscript | ast.BoolOp
Item = list[ast.expr | ast.keyword]
"""One node, or a dict's key and value."""

LOOSER_THAN_NOT = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.NamedExpr, ast.Yield, ast.YieldFrom)


def items(holder: Holder) -> list[Item]:
    if isinstance(holder, ast.Dict):
        pairs = zip(holder.keys, holder.values, strict=True)
        return [[key, value] if key else [value] for key, value in pairs]
    if isinstance(holder, ast.Call):
        arguments: list[Item] = [[argument] for argument in holder.args]
        arguments += [[keyword] for keyword in holder.keywords]
        return sorted(arguments, key=region)
    if isinstance(holder, ast.Subscript):
        return items(holder.slice) if isinstance(holder.slice, ast.Tuple) else [[holder.slice]]
    nodes = holder.values if isinstance(holder, ast.BoolOp) else holder.elts
    return [[node] for node in nodes]


def name_of(item: Item) -> str | None:
    """The keyword or the key, which a holder can have only once."""
    if isinstance(item[0], ast.keyword):
        return item[0].arg
    return ast.unparse(item[0]) if len(item) == 2 else None


def taken_number(holder: Holder, new: list[Item]) -> ast.expr | None:
    """If a dict's values are consecutive numbers, find one that a new entry would repeat."""
    if not isinstance(holder, ast.Dict):
        return None
    values = (value for *_, value in new if isinstance(value, ast.expr))
    found = (same_value(value, holder.values, are_unique=False) for value in values)
    return next(filter(None, found), None)


def enclosed(code: str, kind: type) -> str:
    """Put items inside the brackets of this kind of holder, so that they parse."""
    brackets = {ast.Call: "f(%s)", ast.Dict: "{%s}", ast.Subscript: "_[%s]"}.get(kind, "[%s]")
    return brackets % dedented(code)


def parsed(code: str, kind: type) -> list[Item]:
    """Parse items. The list is empty if they are not valid in this kind of holder."""
    try:
        holder = Snippet(enclosed(code, kind)).expression
    except PatchkitError:
        return []
    if not isinstance(holder, Holder) or (kind is ast.Dict and not isinstance(holder, ast.Dict)):
        return []
    return items(holder)


def replace_items(source: Source, holder: Holder, start: int, stop: int, code: str = "") -> Splice:
    """Put the items of `code` in place of the holder's items from `start` to `stop`."""
    from patchkit.syntax import commas, fragment, transformers

    match holder:
        case ast.Subscript(slice=ast.Tuple() as inner) if source.code(inner).startswith("("):
            holder = inner  # in x[(a, b)], libcst sees one item
    present = items(holder)
    is_condition = isinstance(holder, ast.BoolOp)
    if is_condition and not code and stop - start == len(present):
        raise Mismatch("the condition would be left empty", line=holder.lineno)
    code = _as_operands(code) if is_condition else code
    indent = source.indent(present[-1][0].lineno if present else holder.lineno)
    new: Sequence[Any] = ()
    if code:
        bracketed = enclosed(code, type(holder))
        new = commas.items_of(transformers.new_expression(bracketed, indent, source.indent_unit))
    kind = commas.ReplaceOperands if is_condition else commas.ReplaceItems
    found = fragment.Fragment.of_expression(source, holder, indent, opaque=_values(present))
    return found.transform(kind(start, stop, new))


def operator_of(condition: ast.BoolOp) -> str:
    return "and" if isinstance(condition.op, ast.And) else "or"


def _as_operands(code: str) -> str:
    """The same items, each on one line, and in parentheses if it binds too loosely."""
    operands = []
    for [node] in parsed(code, ast.List):
        is_one_line = node.lineno == node.end_lineno
        text = ast.get_source_segment(enclosed(code, ast.List), node) if is_one_line else None
        text = text or ast.unparse(node)
        operands.append(f"({text})" if isinstance(node, LOOSER_THAN_NOT) else text)
    return ", ".join(operands)


def _values(present: list[Item]) -> list[ast.expr]:
    """The expressions in these items, less generators, which may share the call's brackets."""
    nodes = [node for item in present for node in item]
    values = [node.value if isinstance(node, ast.keyword | ast.Starred) else node for node in nodes]
    return [value for value in values if not isinstance(value, ast.GeneratorExp)]
