"""The edits that replace or remove code."""

import ast
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import encloses
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.anchors import start_of
from patchkit.syntax.blocks import are_headers, headers, replace_header
from patchkit.syntax.expressions import replace_expression
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search, is_distinctive
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Replace(SyntaxEdit):
    """Replace the expression or the statements that match `old` with `new`.

    If both are headers, such as `if a: ...` and `if a and b: ...`, the blocks below are kept.
    """

    old: str
    new: str
    _: KW_ONLY
    lookalikes: int = 0
    """How many other statements resemble `old`. With more, the edit never counts as applied."""

    def validate(self) -> None:
        old, new = Snippet(self.old), Snippet(self.new)
        if old.holes and new.holes and not are_headers(old, new):
            raise refusal(
                "Replace cannot copy the code that `...` matched into the new code",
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
        # `new` may contain `old`.
        for copy in search.expressions(new, same) if found else ():
            if all(encloses(copy.node, match.node) for match in found):
                return None
        match, source = search.only(found, old), search.source
        if isinstance(match.parent, ast.Expr) and new.text != new.code_alone:
            return blocks.replace(source, match.statement, new)  # to keep the new code's comments
        return replace_expression(source, match, new.expression, new.code_alone)

    def looks_done(self, search: Search) -> bool:
        old, new = Snippet(self.old), Snippet(self.new)
        if are_headers(old, new):
            return bool(headers(search, new, old)) and not headers(search, old, new)
        if old.expression is None or new.expression is None:
            return bool(search.copies(new)) and not search.ranges(old)
        return bool(search.expressions(new, same)) and not search.expressions(old)

    def new_code(self) -> str:
        return self.new

    def old_code(self) -> str:
        return self.old

    def without_scope(self) -> SyntaxEdit | None:
        return self.without_frames() if is_distinctive(self.old) else None


@dataclass(frozen=True)
class Remove(SyntaxEdit):
    """Remove the whole statements that match `pattern`. If none do, that is an error.

    `leaves` is a pattern for the two neighbours, side by side: where it matches, upstream has made
    the removal. With `at`, it is the only neighbour, which is then at that end of the block.
    """

    pattern: str
    _: KW_ONLY
    leaves: str | None = None
    at: Literal["start", "end"] | None = None
    lookalikes: int = 0
    """How many other statements resemble `pattern`. With more, it never counts as applied."""

    def validate(self) -> None:
        Snippet(self.pattern)
        Snippet(self.leaves or self.pattern)

    def describe(self) -> str:
        return f"remove `{shorten(self.pattern)}` from {self.where.label}"

    def splice(self, search: Search) -> Splice:
        pattern = Snippet(self.pattern)
        return blocks.remove(search.source, search.only(search.ranges(pattern), pattern))

    def looks_done(self, search: Search) -> bool:
        return not search.ranges(Snippet(self.pattern))

    def leaves_pattern_matches(self, search: Search) -> bool:
        """Whether `leaves` matches, which shows that the statements were removed from there."""
        ranges = search.ranges(Snippet(self.leaves)) if self.leaves else []
        if self.at == "start":
            return any(stmts.start <= start_of(stmts.block).at for stmts in ranges)
        if self.at == "end":
            return any(not stmts.following for stmts in ranges)
        return bool(ranges)

    def old_code(self) -> str:
        return self.pattern

    def without_scope(self) -> SyntaxEdit | None:
        return self.without_frames() if is_distinctive(self.pattern) else None


def _replace_statements(search: Search, old: Snippet, new: Snippet) -> Splice | None:
    found = search.ranges(old)
    for copy in search.copies(new) if found else ():
        if all(copy.holds(stmts.first) and copy.holds(stmts.last) for stmts in found):
            return None
    # Decorators that neither side mentions stay.
    keep = all(getattr(code.body[0], "decorator_list", None) == [] for code in (old, new))
    return blocks.replace(search.source, search.only(found, old), new, keep_decorators=keep)
