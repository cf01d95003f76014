"""New code as the file that gets it would write it: indented, and with the parentheses it needs."""

import ast
import io
import tokenize
from collections.abc import Iterator
from itertools import accumulate

from patchkit.host.ast_walk import Expression, is_docstring, statements
from patchkit.syntax.mismatch import parse_piece
from patchkit.syntax.source import Source, Splice, last_line

_BREAKS = (tokenize.NL, tokenize.NEWLINE)

_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.Await)
_NEVER_BARE = (ast.Tuple, ast.NamedExpr, ast.Yield, ast.YieldFrom)
_TAKE_OPERANDS = (*_OPERATORS, ast.Attribute, ast.Starred, ast.comprehension)


def render(code: str, source: Source, line: int, indent: str) -> str:
    """`code` as whole lines that can stand at `line`, indented by `indent`."""
    return _indented(code, indent, source.indent_unit).replace("\n", source.newline(line))


def parenthesized(code: str) -> str:
    """An expression inside one pair of parentheses, which may be a pair that it already has."""
    parse_piece(wrapped := f"({code})")
    words = [it.string for it in _tokens(wrapped) if it.type != tokenize.COMMENT]
    inner = [it for it in words if it.strip()][1:-1]
    depths = [*accumulate((it == "(") - (it == ")") for it in inner)]
    return code if len(depths) > 1 and all(depths[:-1]) else wrapped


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


def _indented(code: str, indent: str, unit: str) -> str:
    """Indented by `indent`, and by `unit` for each level within. Of strings, only docstrings."""
    nodes = (run.first for run in statements(parse_piece(code)))
    docstrings = {(it.lineno, last_line(it)) for it in nodes if is_docstring(it)}
    lines, tokens = io.StringIO(code + "\n", newline=None).readlines(), _tokens(code)
    typed_unit = next((it.string for it in tokens if it.type == tokenize.INDENT), "    ")

    def converted(line: str) -> str:
        text = line.lstrip(" \t")
        return line.removesuffix(text).replace(typed_unit, unit) + text

    following = [""]
    for token, margins in reversed([*_line_starts(tokens)]):
        row, is_comment = token.start[0] - 1, token.type == tokenize.COMMENT
        following = following if is_comment else margins
        # A comment belongs to the next statement, or to a block that ends above that.
        margins = max(margins, following, key=len)
        depths = range(len(following) - 1, len(margins))
        fitting = [it for it in depths if lines[row].startswith(margins[it])]
        lead = indent + unit * fitting[-1] if fitting else ""
        rest = lines[row].removeprefix(margins[fitting[-1] if fitting else 0])
        lines[row] = lead + (rest if is_comment else converted(rest))
    for token in tokens:
        first, last = token.start[0], token.end[0]
        if token.type == tokenize.NL and not token.line.strip():
            lines[first - 1] = "\n"
        elif token.type == tokenize.STRING and (first, last) in docstrings:
            lines[first:last] = [indent * (it != "\n") + converted(it) for it in lines[first:last]]
    return "".join(lines)


def _line_starts(
    tokens: list[tokenize.TokenInfo],
) -> Iterator[tuple[tokenize.TokenInfo, list[str]]]:
    """The first token of each line, with the indentation of each block that is open there."""
    margins, is_first = [""], True
    for token in tokens[:-1]:
        if token.type == tokenize.INDENT:
            margins = [*margins, token.string]
        elif token.type == tokenize.DEDENT:
            margins = margins[:-1]
        else:
            if is_first and token.type not in _BREAKS:
                yield token, margins
            is_first = token.type in _BREAKS


def _tokens(code: str) -> list[tokenize.TokenInfo]:
    return [*tokenize.generate_tokens(io.StringIO(code + "\n", newline=None).readline)]
