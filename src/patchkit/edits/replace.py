import ast
from dataclasses import KW_ONLY, dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import encloses
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.compare import same
from patchkit.syntax.headers import are_headers, headers, replace_header
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.operands import replace_expression
from patchkit.syntax.render import render
from patchkit.syntax.resemblance import is_telling
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Replace(SyntaxEdit):
    """Replace the expression or the statements that match `old` with `new`.

    Two headers, as `if a: ...` and `if a and b: ...`, change the header and keep its blocks.
    """

    old: str
    new: str
    _: KW_ONLY
    lookalikes: int = 0
    """How many other statements of the scope are like `old`, and so are no sign that it stayed."""

    def validate(self) -> None:
        old, new = Snippet(self.old), Snippet(self.new)
        if old.holes and new.holes and not are_headers(old, new):
            raise refusal(
                "Replace does not carry what `...` matched over into the new code",
                "write the new code in full, or use Wrap, AddKeyword or a narrower pattern",
            )

    def describe(self) -> str:
        return f"replace `{shorten(self.old)}` with `{shorten(self.new)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        old, new = Snippet(self.old), Snippet(self.new)
        if are_headers(old, new):
            return replace_header(search, old, new)
        if old.expression is None or new.expression is None:
            return _replace_statements(search, old, new)
        found = search.expressions(old)
        # `new` may hold `old`.
        for copy in search.expressions(new, same) if found else ():
            if all(encloses(copy.node, match.node) for match in found):
                return None
        match, source = search.only(found, old), search.source
        if isinstance(match.parent, ast.Expr) and new.text != new.code_alone:
            return blocks.replace(source, match.statement, new)  # there is room for its comments
        line = match.node.lineno
        code = render(new.code_alone, source, line, source.indent(line)).strip()
        return replace_expression(source, match, new.expression, code)

    def looks_done(self, search: Search) -> bool:
        old, new = Snippet(self.old), Snippet(self.new)
        if are_headers(old, new):
            return bool(headers(search, new, old)) and not headers(search, old, new)
        if old.expression is None or new.expression is None:
            return bool(search.copies(new)) and not search.runs(old)
        return bool(search.expressions(new, same)) and not search.expressions(old)

    def new_code(self) -> str:
        return self.new

    def old_code(self) -> str:
        return self.old

    def unmoored(self) -> SyntaxEdit | None:
        return self.without_frames() if is_telling(self.old) else None


def _replace_statements(search: Search, old: Snippet, new: Snippet) -> Splice | None:
    found = search.runs(old)
    for copy in search.copies(new) if found else ():
        if all(copy.holds(run.first) and copy.holds(run.last) for run in found):
            return None
    # Decorators that neither side mentions stay.
    keep = all(getattr(code.body[0], "decorator_list", None) == [] for code in (old, new))
    return blocks.replace(search.source, search.only(found, old), new, keep_decorators=keep)
