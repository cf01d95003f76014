"""The items of a call, a list, a set, a tuple or a dict, and the operands of `and` or `or`."""

import ast
import re
from functools import partial
from itertools import pairwise

from patchkit.host.ast_walk import region
from patchkit.host.errors import PatchkitError
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.render import render
from patchkit.syntax.snippet import Snippet, dedented, same_value
from patchkit.syntax.source import Source, Splice

Holder = ast.Call | ast.List | ast.Set | ast.Tuple | ast.Dict | ast.BoolOp
Item = list[ast.expr | ast.keyword]
"""One node, or a dict's key and value."""

LOOSER_THAN_NOT = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_TO_THE_OPERATOR = re.compile(r"(?:[\s)\\]|#[^\r\n]*)*")


def items(holder: Holder) -> list[Item]:
    if isinstance(holder, ast.Dict):
        pairs = zip(holder.keys, holder.values, strict=True)
        return [[key, value] if key else [value] for key, value in pairs]
    if isinstance(holder, ast.Call):
        arguments: list[Item] = [[it] for it in holder.args]
        arguments += [[it] for it in holder.keywords]
        return sorted(arguments, key=region)
    return [[it] for it in (holder.values if isinstance(holder, ast.BoolOp) else holder.elts)]


def name_of(item: Item) -> str | None:
    """The keyword or the key, which a holder can have only once."""
    if isinstance(item[0], ast.keyword):
        return item[0].arg
    return ast.unparse(item[0]) if len(item) == 2 else None


def taken_number(holder: Holder, new: list[Item]) -> ast.expr | None:
    """In a dict that numbers its keys, the value that one of the new entries has too."""
    if not isinstance(holder, ast.Dict):
        return None
    values = (value for *_, value in new if isinstance(value, ast.expr))
    found = (same_value(value, holder.values, are_unique=False) for value in values)
    return next(filter(None, found), None)


def enclosed(code: str, kind: type) -> str:
    """Items inside brackets of their kind."""
    brackets = {ast.Call: "f(%s)", ast.Dict: "{%s}"}.get(kind, "[%s]")
    return brackets % dedented(code)


def parsed(code: str, kind: type) -> list[Item]:
    """No items if the code cannot stand in that kind of holder."""
    try:
        holder = Snippet(enclosed(code, kind)).expression
    except PatchkitError:
        return []
    is_of_the_kind = isinstance(holder, Holder) and (
        kind is not ast.Dict or isinstance(holder, kind)
    )
    return items(holder) if is_of_the_kind and isinstance(holder, Holder) else []


def spliced(source: Source, holder: Holder, start: int, stop: int, code: str = "") -> Splice:
    """Put the items of `code` in place of the holder's from `start` to `stop`."""
    from patchkit.syntax.commas import with_items  # late: listing a patch needs no libcst
    from patchkit.syntax.fragment import rewrite

    if isinstance(holder, ast.BoolOp):
        return _with_operands(source, holder, start, stop, enclosed(code, ast.List))
    line = max([holder.lineno, *(it[0].lineno for it in items(holder))])
    new = render(enclosed(code, type(holder)), source, line, source.indent(line))
    change = partial(with_items, start, stop, new.strip().replace(source.newline(line), "\n"))
    text = rewrite(
        source.code(holder), source.newline(holder.lineno), change, before="(", after=")"
    )
    return Splice(source.start(holder), source.end(holder), text)


def operator_of(condition: ast.BoolOp) -> str:
    return "and" if isinstance(condition.op, ast.And) else "or"


def _with_operands(
    source: Source, condition: ast.BoolOp, start: int, stop: int, new: str
) -> Splice:
    """Put the entries of the list `new` in place of the operands from `start` to `stop`."""
    word, begin, end = operator_of(condition), source.start(condition), source.end(condition)
    # Cut before each operator, every piece keeps its own brackets and comments.
    gaps = (_TO_THE_OPERATOR.match(source.text, source.end(it)) for it in condition.values[:-1])
    cuts = [begin, *(it.end() for it in gaps if it), end]
    pieces = [f"{word} " * (a == begin) + source.text[a:b] for a, b in pairwise(cuts)]
    space = re.split(r"[^\r\n ]", pieces[0])[-1]
    pieces[-1] += space
    entries: list[ast.expr] = vars(ast.parse(new, mode="eval").body)["elts"]
    pieces[start:stop] = [f"{word} {_operand(new, it)}{space or ' '}" for it in entries]
    if not pieces:
        raise Mismatch("the condition would be left empty", line=condition.lineno)
    text = "".join(it if it[-1].isspace() else it + " " for it in pieces).removeprefix(word).strip()
    if "#" in text.splitlines()[-1] and stop == len(condition.values) and not entries:
        text += space  # a comment must not swallow what follows
    return Splice(begin, end, text)


def _operand(code: str, node: ast.expr) -> str:
    text = (
        ast.get_source_segment(code, node) if node.lineno == node.end_lineno else ast.unparse(node)
    )
    return f"({text})" if isinstance(node, LOOSER_THAN_NOT) else f"{text}"
