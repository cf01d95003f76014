"""Putting one expression in the place of another without changing how it binds."""

import ast

from patchkit.host.ast_walk import Expression
from patchkit.syntax.render import parenthesized
from patchkit.syntax.source import Source, Splice

_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.Await)
_NEVER_BARE = (ast.Tuple, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_TAKE_OPERANDS = (*_OPERATORS, ast.Attribute, ast.Starred, ast.comprehension)


def needs_parentheses(new: ast.expr, old: ast.expr, parent: ast.AST) -> bool:
    """Whether `new`, written where `old` stands in `parent`, could be read another way."""
    if isinstance(new, _NEVER_BARE):
        return not isinstance(parent, ast.stmt) or isinstance(new, ast.NamedExpr)
    if isinstance(parent, ast.Attribute) and isinstance(new, ast.Constant):
        return isinstance(new.value, int)  # 1.real is a syntax error
    if not isinstance(new, _OPERATORS):
        return False
    match parent:
        case ast.Call(func=head) | ast.Subscript(value=head):
            return head is old
        case ast.Dict(keys=keys, values=values):
            return any(key is None and it is old for key, it in zip(keys, values, strict=True))
    return isinstance(parent, _TAKE_OPERANDS)


def replace_expression(source: Source, old: Expression, new: ast.expr, code: str) -> Splice:
    start, end = source.start(old.node), source.end(old.node)
    if needs_parentheses(new, old.node, old.parent):
        code = parenthesized(code)
    if isinstance(old.parent, ast.Call) and source.end(old.parent) == end:
        code = f"({code})"  # the position of the generator in f(x for x in y) takes in the brackets
    # `return(a, b)` and `not"x"` need a space once a word follows the keyword.
    lead = " " if source.text[start - 1 : start].isalnum() and code[0] not in "([{" else ""
    tail = " " if source.text[end : end + 1].isalnum() and code[-1] not in ")]}" else ""
    return Splice(start, end, lead + code + tail)
