"""Changing the operands of `and` or `or`."""

import ast
import re
from itertools import pairwise

from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.source import Source, Splice

LOOSER_THAN_NOT = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_TO_THE_OPERATOR = re.compile(r"(?:[\s)\\]|#[^\r\n]*)*")


def operator_of(condition: ast.BoolOp) -> str:
    return "and" if isinstance(condition.op, ast.And) else "or"


def with_operands(source: Source, condition: ast.BoolOp, start: int, stop: int, new: str) -> Splice:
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
