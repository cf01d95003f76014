"""Code as a patch's author types it."""

import ast
import textwrap
from functools import cached_property

from patchkit.host.errors import refusal
from patchkit.syntax.compare import is_hole, mark_literal_ellipses
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.source import parse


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
            mark_literal_ellipses(self.body)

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
