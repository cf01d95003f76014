"""Code as a patch's author types it, and comparing it without layout, quotes or comments."""

import ast
import textwrap
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from patchkit.host.ast_walk import is_docstring
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.source import parse

_IRRELEVANT = frozenset({"ctx", "kind", "type_comment"})
BELOW_THE_HEADER = {"body", "orelse", "handlers", "finalbody", "cases", "decorator_list"}


def dedented(code: str) -> str:
    code = code.replace("\r\n", "\n")
    return (textwrap.dedent(code) if code[:1].isspace() else code).strip()


class Snippet:
    """Statements or one expression, parsed at once so that a typo shows when the patch loads."""

    def __init__(self, code: str) -> None:
        if not isinstance(code, str):
            raise refusal(f"{code!r} is not code", "give the code as a string")
        self.text = dedented(code)
        try:
            self.body = parse(self.text).body
        except SyntaxError as error:
            raise refusal(
                f"{shorten(code)!r} is not valid Python: {error.msg}", "correct that code"
            ) from None
        if not self.body:
            raise refusal(f"{code!r} holds no code", "give a statement or an expression")
        if "..." in self.text:
            _mark_literal_ellipses(self.body)

    @property
    def expression(self) -> ast.expr | None:
        """The expression, if that is all the snippet is."""
        match self.body:
            case [ast.Expr(value=value)]:
                return value
        return None

    @property
    def code_alone(self) -> str:
        """The first statement without the comments around it, which would swallow a line's rest."""
        return ast.get_source_segment(self.text, self.body[0]) or self.text

    @cached_property
    def longest_name(self) -> str:
        nodes = ast.walk(self.body[0])
        names = (getattr(it, "id", None) or getattr(it, "attr", "") for it in nodes)
        return max(names, key=len, default="")

    @property
    def holes(self) -> list[ast.expr]:
        """Each `...` in the code."""
        nodes = (node for statement in self.body for node in ast.walk(statement))
        return [node for node in nodes if isinstance(node, ast.expr) and is_hole(node)]


def is_hole(node: object) -> bool:
    """Whether a node is `...`, as an expression or as a statement."""
    if isinstance(node, ast.Expr):
        node = node.value
    return isinstance(node, ast.Constant) and node.value is Ellipsis and node.kind != "literal"


def same(one: object, other: object) -> bool:
    """Whether two nodes, or two lists of nodes, are the same code."""
    return _equal(one, other, holes=False)


def fits(pattern: object, node: object) -> bool:
    """Like `same`, but `...` in the pattern stands for any code."""
    return _equal(pattern, node, holes=True)


def same_but_for_docstrings(one: ast.AST, other: ast.AST) -> bool:
    """For trees that are thrown away afterwards: it empties their docstrings."""
    for node in filter(is_docstring, (*ast.walk(one), *ast.walk(other))):
        vars(node)["value"] = ast.Constant("")
    return same(one, other)


def same_value(value: ast.expr, others: Sequence[ast.expr], are_unique: bool) -> ast.expr | None:
    """The one of `others` that has this value, if they are to be unique or are a numbering."""
    numbers = [getattr(other, "value", None) for other in others]
    if not are_unique:
        whole = sorted(number for number in numbers if type(number) is int)
        if len(whole) < max(len(numbers), 2) or whole != [*range(whole[0], whole[-1] + 1)]:
            return None
    is_computed = any(isinstance(node, ast.Call | ast.Name) for node in ast.walk(value))
    return None if is_computed else next((other for other in others if same(value, other)), None)


def same_header(one: object, other: object) -> bool:
    """Whether two statements are the same but for their blocks and decorators."""
    if not isinstance(one, ast.stmt) or type(one) is not type(other):
        return False
    fields = (it for it in one._fields if it not in _IRRELEVANT | BELOW_THE_HEADER)
    return all(same(getattr(one, it, None), getattr(other, it, None)) for it in fields)


def _mark_literal_ellipses(body: list[ast.stmt]) -> None:
    """In `x[..., 0]` the dots are meant as they stand."""
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
            for index in filter(is_hole, node.slice.elts):
                vars(index)["kind"] = "literal"


def _equal(pattern: Any, node: Any, holes: bool) -> bool:
    if holes and is_hole(pattern):
        return node is not None
    if type(pattern) is not type(node):
        return False
    if isinstance(pattern, list):
        return _equal_lists(pattern, node, holes)
    if not isinstance(pattern, ast.AST):
        return bool(pattern == node)
    if is_docstring(pattern) and is_docstring(node):  # formatters indent these anew
        return _words(pattern) == _words(node)
    if holes and isinstance(pattern, ast.Call) and any(map(is_hole, pattern.args)):
        return (
            fits(pattern.func, node.func)
            and fits(pattern.args, node.args)
            and all(any(fits(ours, it) for it in node.keywords) for ours in pattern.keywords)
        )
    # `if x: ...` says nothing of an else branch, nor `def f(): ...` of parameters.
    body = getattr(pattern, "body", None)
    header_only = holes and isinstance(body, list) and all(map(is_hole, body))
    return all(
        _equal(value, getattr(node, field, None), holes)
        for field, value in ast.iter_fields(pattern)
        if field not in _IRRELEVANT and not (header_only and _is_omitted(value))
    )


def _equal_lists(patterns: Sequence[Any], nodes: Sequence[Any], holes: bool) -> bool:
    for index, pattern in enumerate(patterns):
        if holes and is_hole(pattern):
            rest = patterns[index + 1 :]
            return not rest or any(
                _equal_lists(rest, nodes[skip:], holes) for skip in range(index, len(nodes) + 1)
            )
        if index == len(nodes) or not _equal(pattern, nodes[index], holes):
            return False
    return len(patterns) == len(nodes)


def _is_omitted(value: object) -> bool:
    return not ast.unparse(value) if isinstance(value, ast.arguments) else not value


def _words(docstring: Any) -> list[str]:
    return str(docstring.value.value).split()
