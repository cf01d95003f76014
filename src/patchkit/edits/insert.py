"""The edit that inserts statements."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import StatementRange
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.anchors import between, start_of, with_same_effect
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import headline, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Insert(SyntaxEdit):
    """Insert statements `after` or `before` a pattern, or `at` the start or end of the block.

    Given an anchor on each side, the edit still applies when one of them has changed, unless it is
    `strict`.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    at: Literal["start", "end"] | None = None
    strict: bool = False
    lookalikes: int = 0
    """How many statements of the block already do the same. With `under`, more are refused."""

    def validate(self) -> None:
        Snippet(self.code)
        upper_anchors = [self.after is not None, self.at == "start"].count(True)
        lower_anchors = [self.before is not None, self.at == "end"].count(True)
        if max(upper_anchors, lower_anchors) != 1 or self.at not in (None, "start", "end"):
            raise refusal(
                "Insert needs one position", 'give `after`, `before`, at="start" or at="end"'
            )
        for pattern in (self.after, self.before):
            if pattern is not None:
                Snippet(pattern)

    def describe(self) -> str:
        sides = {"after": self.after, "before": self.before}
        beside = " and ".join(f"{side} `{shorten(text)}`" for side, text in sides.items() if text)
        place = f"{beside} in" if beside else f"at the {self.at} of"
        return f"insert `{headline(Snippet(self.code).body[0])}` {place} {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        code = Snippet(self.code)
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        if len([anchor for anchor in (self.after, self.before, self.at) if anchor]) == 1:
            place = self._beside_one(search, search.copies(code))
        else:
            after, before = (Snippet(text) if text else None for text in (self.after, self.before))
            place = between(search, after, before, code, self.strict)
        if place and self.under is not None:
            alike = with_same_effect(code.body, place[1].block)
            if len(alike) > self.lookalikes:
                nearest = min(alike, key=lambda node: abs(node.lineno - place[1].first.lineno))
                raise superseded("code that does the same", nearest, nearest.lineno)
        return place and blocks.insert(search.source, place[1], place[0], code)

    def looks_done(self, search: Search) -> bool:
        patterns = [Snippet(text) for text in (self.after, self.before) if text]
        candidates = [stmts.block for pattern in patterns for stmts in search.anchors(pattern)]
        if self.at:
            candidates += search.blocks
        copies = search.copies(Snippet(self.code))
        return any(copy.block is block for copy in copies for block in candidates)

    def sought(self) -> str:
        return f"{self.after or ''} {self.before or ''} {self.within or ''}"

    def new_code(self) -> str:
        return self.code

    def without_scope(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), strict=True) if self.after and self.before else None

    def with_strict_anchor(self) -> SyntaxEdit | None:
        return replace(self, strict=True) if self.after or self.before else None

    def _beside_one(
        self, search: Search, copies: list[StatementRange]
    ) -> tuple[Side, StatementRange] | None:
        """The place beside the edit's only anchor, or None if one of `copies` is already there."""
        side, anchor = self._anchor(search, copies)
        is_there = any(self._is_in_place(copy, side, anchor) for copy in copies)
        return None if is_there else (side, anchor)

    def _anchor(self, search: Search, copies: list[StatementRange]) -> tuple[Side, StatementRange]:
        if text := self.after or self.before:
            found = search.anchors(pattern := Snippet(text))
            # The inserted code may itself mention the anchor.
            upstream = [
                stmts for stmts in found if not any(copy.holds(stmts.first) for copy in copies)
            ]
            return "after" if self.after else "before", search.only(upstream or found, pattern)
        if self.at == "end":
            return "after", StatementRange.at(search.block, len(search.block) - 1)
        return start_of(search.block).anchor("before")

    def _is_in_place(self, copy: StatementRange, side: Side, anchor: StatementRange) -> bool:
        if copy.block is not anchor.block:
            return False
        if side == "after":
            return anchor.stop == (copy.stop if self.at else copy.start)
        return anchor.start == (copy.start if self.at else copy.stop)
