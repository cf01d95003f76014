import ast
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from patchkit.edits.base import SyntaxEdit, neighbour
from patchkit.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import headline, shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice
from patchkit.syntax.walk import Run, is_docstring


@dataclass(frozen=True)
class Insert(SyntaxEdit):
    """Insert statements `after` or `before` a pattern, or `at` the start or end of the scope."""

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    at: Literal["start", "end"] | None = None

    def validate(self) -> None:
        Snippet(self.code)
        beside = neighbour(self.after, self.before)
        if self.at not in ((None,) if beside else ("start", "end")):
            raise refusal(
                "Insert needs one place", 'give `after`, `before`, at="start" or at="end"'
            )
        if beside:
            Snippet(beside[1])

    def describe(self) -> str:
        beside = neighbour(self.after, self.before)
        place = f"{beside[0]} `{shorten(beside[1])}` in" if beside else f"at the {self.at} of"
        return f"insert `{headline(Snippet(self.code).body[0])}` {place} {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        code = Snippet(self.code)
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        copies = search.copies(code)
        side, anchor = self._anchor(search, copies)
        if any(self._is_in_place(copy, side, anchor) for copy in copies):
            return None
        return blocks.insert(search.source, anchor, side, code)

    def looks_done(self, search: Search) -> bool:
        return bool(search.copies(Snippet(self.code)))

    def sought(self) -> str:
        return self.after or self.before or ""

    def _anchor(self, search: Search, copies: list[Run]) -> tuple[Side, Run]:
        if beside := neighbour(self.after, self.before):
            pattern = Snippet(beside[1])
            found = search.anchors(pattern)
            # The inserted code may itself mention the anchor.
            upstream = [run for run in found if not any(it.holds(run.first) for it in copies)]
            return beside[0], search.only(upstream or found, pattern)
        body = search.scope.body
        if self.at == "end":
            return "after", Run.at(body, len(body) - 1)
        start = _preamble_length(body)
        if start == len(body):
            return "after", Run.at(body, start - 1)
        return "before", Run.at(body, start)

    def _is_in_place(self, copy: Run, side: Side, anchor: Run) -> bool:
        if copy.block is not anchor.block:
            return False
        if side == "after":
            return anchor.stop == (copy.stop if self.at else copy.start)
        return anchor.start == (copy.start if self.at else copy.stop)


def _preamble_length(body: list[ast.stmt]) -> int:
    """How many statements have to stay first: the docstring and `__future__` imports."""
    futures = sum(isinstance(it, ast.ImportFrom) and it.module == "__future__" for it in body)
    return is_docstring(body[0]) + futures
