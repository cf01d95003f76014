"""Finding the place between two landmarks, where upstream may have changed one of them."""

import ast
from collections.abc import Sequence

from patchkit.host.ast_walk import Definition, Run, child_blocks
from patchkit.syntax.blocks import Side
from patchkit.syntax.flow import why_order_matters
from patchkit.syntax.gaps import Gap, start_of, unconditional
from patchkit.syntax.mismatch import Contested, Mismatch, ambiguous, headline, shorten
from patchkit.syntax.resemblance import may_have_become
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet


def between(
    search: Search, after: Snippet | None, before: Snippet | None, code: Snippet, strict: bool
) -> tuple[Side, Run] | None:
    """Where `code` goes, or None if it is there. A landmark of None is that end of the block."""
    marks = _Landmarks(search, after, before, code)
    both = [left for left in marks.lefts if any(map(left.meets, marks.rights))]
    done = [it for it in marks.copies if all(_touching(it, marks.lefts, marks.rights))]
    if len(both) + len(done) > 1:
        places = [*(it.anchor("after")[1] for it in both), *done]
        raise ambiguous(marks.sought, search.address.label, [it.first for it in places])
    if both or done:
        return both[0].anchor("after") if both else None
    if strict:
        raise marks.parted()
    return marks.by_one_of_them()


class _Landmarks:
    def __init__(
        self, search: Search, after: Snippet | None, before: Snippet | None, code: Snippet
    ) -> None:
        self.search, self.after, self.before, self.code = search, after, before, code
        self.sought = " / ".join(it.text for it in (after, before) if it)
        self.copies = search.copies(code)
        self.lefts = [Gap(it.block, it.stop) for it in self._found(after)]
        self.rights = [Gap(it.block, it.start) for it in self._found(before)]
        self.lefts += [] if after else map(start_of, search.blocks)
        self.rights += [] if before else [Gap(it, len(it)) for it in search.blocks]

    def by_one_of_them(self) -> tuple[Side, Run] | None:
        """A landmark by itself is trusted only under the very conditions that the edit names."""
        near = {id(it) for block in self.search.blocks for it in unconditional(block)}
        left, right = (
            [it for it in side if id(it.block) in near] for side in (self.lefts, self.rights)
        )
        # A block always has two ends, so those say nothing against a statement found further in.
        is_by_an_end = not (self.after and left) and not (self.before and right)
        if max(len(left), len(right)) != 1 or (
            is_by_an_end
            and self._is_further_in(self.after or self.before, [*left, *right][0].block)
        ):
            raise self.parted()
        for these, those in (left, self.rights), (self.lefts, right):
            if these and those and not any(a.position <= b.position for a in these for b in those):
                raise self._misfit("have changed places", these[0])
        for copy in (it for it in self.copies if id(it.block) in near):
            start = Gap(copy.block, copy.start)
            is_between = left and right and left[0].position <= start.position <= right[0].position
            if is_between or any(_touching(copy, left, right)):
                return None
            raise self._misfit("have parted, and the code stands elsewhere", start)
        if left and (self.after or not right):
            place = left[0].anchor("after")
        else:
            place = right[0].anchor("before")
        if left and right and left[0].block is right[0].block:
            self._require_unrelated(left[0].block[left[0].at : right[0].at])
        elif left:
            self._require_unrelated(self._up_to(self.before, left[0], "before"))
        else:
            self._require_unrelated(self._up_to(self.after, right[0], "after"))
        return place

    def _up_to(self, lost: Snippet | None, gap: Gap, side: Side) -> list[ast.stmt]:
        """All that upstream may have put between a gap and the landmark that is not in its block.

        That ends at the farthest statement that the landmark may have become, or else with the
        block: less evidence must not let more through.
        """
        onward = gap.block[gap.at :] if side == "before" else gap.block[: gap.at][::-1]
        if lost is None:
            return onward
        found = [run.first for run in self.search.in_any_branch().anchors(lost)]
        pattern = lost.body[0]

        def passed(block: list[ast.stmt]) -> list[ast.stmt] | None:
            for index, node in reversed([*enumerate(block)]):
                if node in found or may_have_become(pattern, node):
                    return block[:index]
                for inner in () if isinstance(node, Definition) else child_blocks(node):
                    if (rest := passed(inner if side == "before" else inner[::-1])) is not None:
                        return [*block[:index], *rest]
            return None

        if (between := passed(onward)) is not None:
            return between
        if self._is_further_in(lost, gap.block):  # and so on the wrong side
            raise self._misfit("have changed places", gap)
        return onward

    def _require_unrelated(self, neighbours: Sequence[ast.stmt]) -> None:
        """Upstream has put code of its own there. Either may go first, unless that shows."""
        for statement in neighbours:
            if why := why_order_matters(self.code.body, statement):
                raise Contested(
                    f"upstream has changed the code at that place in {self.search.address.label}, "
                    "and the order matters",
                    f"found: {shorten(headline(statement))} (line {statement.lineno})",
                    why,
                    line=statement.lineno,
                )

    def parted(self) -> Mismatch:
        anywhere = self.search.in_any_branch()
        patterns = filter(None, (self.after, self.before))
        # One that is gone says more than one that is in another branch.
        for pattern in sorted(patterns, key=lambda pattern: bool(anywhere.anchors(pattern))):
            self.search.only(self._found(pattern), pattern)
        return self._misfit("no longer stand together", [*self.lefts, *self.rights][0])

    def _found(self, pattern: Snippet | None) -> list[Run]:
        """The inserted code may itself mention a landmark."""
        runs = self.search.anchors(pattern) if pattern else []
        return [run for run in runs if not any(it.holds(run.first) for it in self.copies)]

    def _is_further_in(self, pattern: Snippet | None, block: list[ast.stmt]) -> bool:
        runs = self.search.in_any_branch().anchors(pattern) if pattern else []
        return any(Run(block, 0, len(block)).holds(run.first) for run in runs)

    def _misfit(self, what: str, gap: Gap) -> Mismatch:
        found = gap.anchor("after")[1].first
        return Mismatch(
            f"the two anchors {what} in {self.search.address.label}",
            f"sought: {shorten(self.sought)}",
            f"found: {shorten(headline(found))} (line {found.lineno})",
            line=found.lineno,
        )


def _touching(run: Run, lefts: list[Gap], rights: list[Gap]) -> tuple[bool, bool]:
    start, stop = Gap(run.block, run.start), Gap(run.block, run.stop)
    return any(map(start.meets, lefts)), any(map(stop.meets, rights))
