import ast
from dataclasses import dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.compare import same
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.operands import replace_expression
from patchkit.syntax.render import render
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice
from patchkit.syntax.walk import encloses


@dataclass(frozen=True)
class Replace(SyntaxEdit):
    """Replace the expression or the statements that match `old` with `new`."""

    old: str
    new: str

    def validate(self) -> None:
        if all([Snippet(self.old).holes, Snippet(self.new).holes]):
            raise refusal(
                "Replace does not carry what `...` matched over into the new code",
                "write the new code in full, or use Wrap, AddKeyword or a narrower pattern",
            )

    def describe(self) -> str:
        return f"replace `{shorten(self.old)}` with `{shorten(self.new)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        old, new = Snippet(self.old), Snippet(self.new)
        if old.expression is None or new.expression is None:
            return _replace_statements(search, old, new)
        return _replace_expression(search, old, new, new.expression)


def _replace_statements(search: Search, old: Snippet, new: Snippet) -> Splice | None:
    copies = search.copies(new)
    found = [
        run
        for run in search.runs(old)
        if not any(copy.holds(run.first) and copy.holds(run.last) for copy in copies)
    ]
    if not found and len(copies) == 1:
        return None
    return blocks.replace(search.source, search.only(found, old), new)


def _replace_expression(
    search: Search, old: Snippet, new: Snippet, node: ast.expr
) -> Splice | None:
    # A bare name or constant somewhere in the scope is no sign that this edit was made.
    copies = [] if isinstance(node, ast.Name | ast.Constant) else search.expressions(new, same)
    found = [
        match
        for match in search.expressions(old)
        if not any(encloses(copy.node, match.node) for copy in copies)
    ]
    if not found and len(copies) == 1:
        return None
    match, source = search.only(found, old), search.source
    line = match.node.lineno
    code = render(new.code_alone, source, line, source.indent(line)).strip()
    return replace_expression(source, match, node, code)
