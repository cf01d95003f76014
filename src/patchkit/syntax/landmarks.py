"""Finding the place between two landmarks, where upstream may have changed one of them."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from patchkit.syntax.blocks import Side
from patchkit.syntax.flow import shared_names
from patchkit.syntax.mismatch import Mismatch, ambiguous, headline, shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.walk import COMPOUND, Definition, Run, child_blocks, is_docstring, region

BRANCHING = ast.If | ast.For | ast.AsyncFor | ast.While


class Gap(NamedTuple):
    """The place before `block[index]`."""

    block: list[ast.stmt]
    at: int

    def meets(self, other: "Gap") -> bool:
        return self.block is other.block and self.at == other.at

    @property
    def position(self) -> tuple[int, int]:
        return region([self.block[self.at - 1]])[1] if self.at else region(self.block)[0]

    def anchor(self, side: Side) -> tuple[Side, Run]:
        if self.at == len(self.block) or (side == "after" and self.at):
            return "after", Run.at(self.block, self.at - 1)
        return "before", Run.at(self.block, self.at)


def start_of(block: list[ast.stmt]) -> Gap:
    """Below what has to stay first: the docstring and `__future__` imports."""
    futures = sum(isinstance(it, ast.ImportFrom) and it.module == "__future__" for it in block)
    return Gap(block, is_docstring(block[0]) + futures)


def unconditional(block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """A block, and those in it that no `if` or loop stands over."""
    yield block
    for statement in block:
        if isinstance(statement, COMPOUND) and not isinstance(statement, BRANCHING | Definition):
            for inner in child_blocks(statement):
                yield from unconditional(inner)


def between(
    search: Search, after: Snippet | None, before: Snippet | None, code: Snippet, strict: bool
) -> tuple[Side, Run] | None:
    """Where `code` goes, or None if it is there. A landmark of None is that end of the block."""
    copies = search.copies(code)

    def found(pattern: Snippet) -> list[Run]:
        runs = search.anchors(pattern)
        return [run for run in runs if not any(it.holds(run.first) for it in copies)]

    lefts = [Gap(it.block, it.stop) for it in found(after)] if after else []
    rights = [Gap(it.block, it.start) for it in found(before)] if before else []
    lefts += [] if after else map(start_of, search.blocks)
    rights += [] if before else [Gap(it, len(it)) for it in search.blocks]
    sought = " / ".join(it.text for it in (after, before) if it)

    both = [left for left in lefts if any(map(left.meets, rights))]
    done = [
        it
        for it in copies
        if any(map(Gap(it.block, it.start).meets, lefts))
        and any(map(Gap(it.block, it.stop).meets, rights))
    ]
    if len(both) + len(done) > 1:
        places = [*(it.anchor("after")[1] for it in both), *done]
        raise ambiguous(sought, search.address.label, [it.first for it in places])
    if both or done:
        return both[0].anchor("after") if both else None

    # One landmark alone is trusted only under the conditions that the edit names.
    near = {id(it) for block in search.blocks for it in unconditional(block)}
    left, right = ([it for it in side if id(it.block) in near] for side in (lefts, rights))
    if strict or not (len(left) == 1 or len(right) == 1) or max(len(left), len(right)) > 1:
        for pattern in filter(None, (after, before)):
            search.only(found(pattern), pattern)
        raise _misfit("no longer stand together", search, sought, [*lefts, *rights][0])
    if not all(any(a.position <= b.position for a in lefts) for b in right if lefts) or not all(
        any(a.position <= b.position for b in rights) for a in left if rights
    ):
        raise _misfit("have changed places", search, sought, [*left, *right][0])
    for copy in (it for it in copies if id(it.block) in near):
        start, stop = Gap(copy.block, copy.start), Gap(copy.block, copy.stop)
        is_between = left and right and left[0].position <= start.position <= right[0].position
        if is_between or any(map(start.meets, left)) or any(map(stop.meets, right)):
            return None
        raise _misfit("have parted, and the code stands elsewhere", search, sought, stop)
    if left and right and left[0].block is right[0].block:
        _require_unrelated(left[0].block[left[0].at : right[0].at], code, search)
    return left[0].anchor("after") if left and (after or not right) else right[0].anchor("before")


def _require_unrelated(newcomers: Sequence[ast.stmt], code: Snippet, search: Search) -> None:
    """Upstream has put code of its own there. Either may go first, unless that shows."""
    for statement in newcomers:
        if names := shared_names(code.body, statement):
            raise Mismatch(
                f"upstream has put code at that place in {search.address.label}, and the order "
                "matters",
                f"found: {shorten(headline(statement))} (line {statement.lineno})",
                f"both use: {', '.join(sorted(names))}",
                line=statement.lineno,
            )


def _misfit(what: str, search: Search, sought: str, gap: Gap) -> Mismatch:
    found = gap.anchor("after")[1].first
    return Mismatch(
        f"the two anchors {what} in {search.address.label}",
        f"sought: {shorten(sought)}",
        f"found: {shorten(headline(found))} (line {found.lineno})",
        line=found.lineno,
    )
