from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Run
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.anchors import between, doing_the_like, start_of
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import headline, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Insert(SyntaxEdit):
    """Insert statements `after` or `before` a pattern, or `at` the start or end of the block.

    Given a landmark on each side, it outlives a change to one of them, unless it is `strict`.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    at: Literal["start", "end"] | None = None
    strict: bool = False
    lookalikes: int = 0
    """How many statements of the block do the like already. With `under`, one more is refused."""

    def validate(self) -> None:
        Snippet(self.code)
        lefts = (self.after is not None) + (self.at == "start")
        rights = (self.before is not None) + (self.at == "end")
        if max(lefts, rights) != 1 or self.at not in (None, "start", "end"):
            raise refusal(
                "Insert needs one place", 'give `after`, `before`, at="start" or at="end"'
            )
        for pattern in (self.after, self.before):
            if pattern is not None:
                Snippet(pattern)

    def describe(self) -> str:
        sides = {"after": self.after, "before": self.before}
        beside = " and ".join(f"{side} `{shorten(it)}`" for side, it in sides.items() if it)
        place = f"{beside} in" if beside else f"at the {self.at} of"
        return f"insert `{headline(Snippet(self.code).body[0])}` {place} {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        code = Snippet(self.code)
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        if len([*filter(None, (self.after, self.before, self.at))]) == 1:
            place = self._beside_one(search, search.copies(code))
        else:
            after, before = (Snippet(it) if it else None for it in (self.after, self.before))
            place = between(search, after, before, code, self.strict)
        if place and self.under is not None:
            alike = doing_the_like(code.body, place[1].block)
            if len(alike) > self.lookalikes:
                nearest = min(alike, key=lambda node: abs(node.lineno - place[1].first.lineno))
                raise superseded("code that does the like", nearest, nearest.lineno)
        return place and blocks.insert(search.source, place[1], place[0], code)

    def looks_done(self, search: Search) -> bool:
        patterns = [Snippet(it) for it in (self.after, self.before) if it]
        homes = [run.block for it in patterns for run in search.anchors(it)]
        homes += search.blocks if self.at else []
        return any(it.block is home for it in search.copies(Snippet(self.code)) for home in homes)

    def sought(self) -> str:
        return f"{self.after or ''} {self.before or ''} {self.within or ''}"

    def new_code(self) -> str:
        return self.code

    def unmoored(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), strict=True) if self.after and self.before else None

    def witnessed(self) -> SyntaxEdit | None:
        return replace(self, strict=True) if self.after or self.before else None

    def _beside_one(self, search: Search, copies: list[Run]) -> tuple[Side, Run] | None:
        side, anchor = self._anchor(search, copies)
        is_there = any(self._is_in_place(copy, side, anchor) for copy in copies)
        return None if is_there else (side, anchor)

    def _anchor(self, search: Search, copies: list[Run]) -> tuple[Side, Run]:
        if text := self.after or self.before:
            found = search.anchors(pattern := Snippet(text))
            # The inserted code may itself mention the anchor.
            upstream = [run for run in found if not any(it.holds(run.first) for it in copies)]
            return "after" if self.after else "before", search.only(upstream or found, pattern)
        if self.at == "end":
            return "after", Run.at(search.block, len(search.block) - 1)
        return start_of(search.block).anchor("before")

    def _is_in_place(self, copy: Run, side: Side, anchor: Run) -> bool:
        if copy.block is not anchor.block:
            return False
        if side == "after":
            return anchor.stop == (copy.stop if self.at else copy.start)
        return anchor.start == (copy.start if self.at else copy.stop)
