"""Replace or wrap an expression, with the parentheses that keep its meaning."""

import ast
from dataclasses import replace

from patchkit.host.ast_walk import Expression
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
            return old in values and keys[values.index(old)] is None  # as in {**old}
    return isinstance(parent, _TAKE_OPERANDS)


def replace_expression(
    source: Source,
    old: Expression,
    new: ast.expr,
    code: str,
    *,
    hole: str | None = None,
    parenthesize_old: bool = False,
) -> Splice:
    """Put `code`, which parses to `new`, in place of `old`.

    If `hole` is given, the old expression takes the place of that name in `code`.
    """
    from patchkit.syntax import fragment, transformers

    indent = source.indent(old.node.lineno)
    value = transformers.new_expression(code, indent, source.indent_unit)
    if needs_parentheses(new, old.node, old.parent):
        value = transformers.parenthesized(value)
    if isinstance(old.parent, ast.Call) and source.end(old.parent) == source.end(old.node):
        # In f(x for x in y), `ast` counts the call's parentheses as part of the generator.
        value = transformers.add_parentheses(value)
    found = fragment.Fragment.of_expression(source, old.node, indent, opaque=[old.node])
    splice = found.transform(transformers.ReplaceExpression(value, hole, parenthesize_old))
    return _apart_from_keywords(source, splice)


def _apart_from_keywords(source: Source, splice: Splice) -> Splice:
    """`return[a]` and `"a"if b` need a space once the expression begins or ends with a word."""
    text = splice.text
    if source.text[splice.start - 1 : splice.start].isalnum() and text[0] not in "([{":
        text = f" {text}"
    if source.text[splice.end : splice.end + 1].isalnum() and text[-1] not in ")]}":
        text = f"{text} "
    return replace(splice, text=text)
