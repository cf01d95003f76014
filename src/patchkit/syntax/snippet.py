"""Parse the code and patterns in a patch, and compare code ignoring layout, quotes and comments."""

import ast
import textwrap
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from patchkit.host.ast_walk import is_docstring
from patchkit.host.caching import cached_property
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.source import parse

_IRRELEVANT = frozenset({"ctx", "kind", "type_comment"})
BELOW_THE_HEADER = {"body", "orelse", "handlers", "finalbody", "cases", "decorator_list"}


def dedented(code: str) -> str:
    code = code.replace("\r\n", "\n")
    return (textwrap.dedent(code) if code[:1].isspace() else code).strip()


class Snippet:
    """Statements or one expression, parsed at once to report a typo when the patch loads."""

    def __init__(self, code: str) -> None:
        if not isinstance(code, str):
            raise refusal(f"{code!r} is not code", "give the code as a string")
        self.text = dedented(code)
        try:
            self.body = list(_statements(self.text))
        except SyntaxError as error:
            raise refusal(
                f"{shorten(code)!r} is not valid Python: {error.msg}", "correct that code"
            ) from None
        if not self.body:
            raise refusal(f"{code!r} holds no code", "give a statement or an expression")

    @property
    def expression(self) -> ast.expr | None:
        """The expression, if that is all the snippet is."""
        match self.body:
            case [ast.Expr(value=value)]:
                return value
        return None

    @property
    def code_alone(self) -> str:
        """The first statement without its comments, so that it can go in the middle of a line."""
        return ast.get_source_segment(self.text, self.body[0]) or self.text

    @cached_property
    def longest_name(self) -> str:
        """The longest variable or attribute name in the first statement."""
        nodes = ast.walk(self.body[0])
        names = (getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes)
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
    """Like `same`, but ignoring docstrings. It empties them, in both trees."""
    for node in filter(is_docstring, (*ast.walk(one), *ast.walk(other))):
        vars(node)["value"] = ast.Constant("")
    return same(one, other)


def same_value(value: ast.expr, others: Sequence[ast.expr], are_unique: bool) -> ast.expr | None:
    """Find this literal among `others`, if they must be unique or are consecutive numbers."""
    numbers = [getattr(other, "value", None) for other in others]
    if not are_unique:
        integers = sorted(number for number in numbers if type(number) is int)
        if len(integers) < len(numbers) or len(integers) < 2:
            return None
        if integers != list(range(integers[0], integers[-1] + 1)):
            return None
    is_computed = any(isinstance(node, ast.Call | ast.Name) for node in ast.walk(value))
    return None if is_computed else next((other for other in others if same(value, other)), None)


def same_header(one: object, other: object) -> bool:
    """Whether two statements are the same but for their blocks and decorators."""
    if not isinstance(one, ast.stmt) or type(one) is not type(other):
        return False
    fields = (name for name in one._fields if name not in _IRRELEVANT | BELOW_THE_HEADER)
    return all(same(getattr(one, name, None), getattr(other, name, None)) for name in fields)


@lru_cache(maxsize=256)
def _statements(text: str) -> list[ast.stmt]:
    """An edit reads its patterns many times. Their nodes are shared, so copy one to change it."""
    body = parse(text).body
    if "..." in text:
        _mark_literal_ellipses(body)
    return body


def _mark_literal_ellipses(body: list[ast.stmt]) -> None:
    """Mark the dots in `x[..., 0]` as real code, and not as a hole."""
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
    if is_docstring(pattern) and is_docstring(node):  # formatters change their indentation
        return _words(pattern) == _words(node)
    if holes and isinstance(pattern, ast.Call) and any(map(is_hole, pattern.args)):
        return (
            fits(pattern.func, node.func)
            and fits(pattern.args, node.args)
            and all(
                any(fits(ours, theirs) for theirs in node.keywords) for ours in pattern.keywords
            )
        )
    # `if x: ...` matches with any `else` branch, and `def f(): ...` with any parameters.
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
