"""An Insert for added statements, with the sturdiest landmarks that their neighbours offer."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from patchkit.authoring.derive.patterns import outlines
from patchkit.authoring.derive.site import Unplaceable, anchors_of
from patchkit.authoring.derive.spot import Kept, Spot
from patchkit.edits.insert import Insert
from patchkit.host.ast_walk import is_docstring
from patchkit.host.errors import PatchkitError
from patchkit.syntax.anchors import between
from patchkit.syntax.flow import doing_the_like
from patchkit.syntax.gaps import Gap, start_of
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet

End = Literal["start", "end"] | None


def insertion(spot: Spot) -> Insert:
    code = spot.code()
    for candidates in (_two_sided, _adjacent, _one_sided):
        with suppress(Mismatch, PatchkitError):
            for edit in candidates(spot, code):
                spot.site.note_added(spot.added)
                return replace(edit, lookalikes=_lookalikes(spot))
    raise Unplaceable


def _lookalikes(spot: Spot) -> int:
    """The most that the block has while the patch is being made."""
    others = [node for node in spot.new.block if node not in spot.added]
    return max(len(doing_the_like(spot.added, block)) for block in (spot.old.block, others))


def _two_sided(spot: Spot, code: str) -> Iterator[Insert]:
    """Each landmark is alone of its kind in the branch, so either will do."""
    site, at = spot.site, _end(spot)
    after = _landmark(spot, spot.above) if at != "start" else None
    before = _landmark(spot, spot.below) if at != "end" else None
    is_whole = len([*filter(None, (after, before, at))]) == 2
    if is_whole and _fits(spot, site.search(), after, before, code):
        stay = bool(after and before) and not _fits(spot, site.around(), after, before, code)
        yield Insert(str(site), code, after=after, before=before, at=at, **site.aim(stay=stay))


def _landmark(spot: Spot, kept: Kept | None) -> str | None:
    for pattern in _patterns(spot, kept):
        if spot.site.matches(pattern, anchors_of, (), kept and kept[1]).is_one:
            return pattern
    return None


def _adjacent(spot: Spot, code: str) -> Iterator[Insert]:
    """A neighbour is not alone of its kind, but the two meet nowhere else."""
    site, at = spot.site, _edge(spot)
    after, before = (
        _landmark(spot, kept) or max(_patterns(spot, kept), key=len, default=None)
        for kept in (spot.above, spot.below)
    )
    after = None if at == "start" else after
    is_whole = len([*filter(None, (after, before, at))]) == 2
    if is_whole and _fits(spot, site.search(), after, before, code):
        aim = site.aim(stay=True)
        yield Insert(str(site), code, after=after, before=before, at=at, strict=True, **aim)


def _one_sided(spot: Spot, code: str) -> Iterator[Insert]:
    site = spot.site
    if site.search().copies(Snippet(code)):  # one might pass for the insertion
        return
    if after := _landmark(spot, spot.above):
        yield Insert(str(site), code, after=after, **site.aim())
    if before := _landmark(spot, spot.below):
        yield Insert(str(site), code, before=before, **site.aim())
    if at := _end(spot):
        yield Insert(str(site), code, at=at, **site.aim())


def _patterns(spot: Spot, kept: Kept | None) -> Iterator[str]:
    if kept and not is_docstring(kept[0]):
        patterns = [*spot.site.lasting(*kept)] or [*outlines(spot.site.old, kept[0])]
        # A landmark may have to serve alone, and `x = f(...)` is a better witness than `x = ...`.
        yield from sorted(patterns, key=lambda it: "...)" not in it)


def _end(spot: Spot) -> End:
    """The end of its block that the spot is at, if no other block has the same headers."""
    return _edge(spot) if len(spot.site.search().blocks) == 1 else None


def _edge(spot: Spot) -> End:
    if spot.old.start == start_of(spot.old.block).at:
        return "start"
    return None if spot.below else "end"


def _fits(spot: Spot, search: Search, after: str | None, before: str | None, code: str) -> bool:
    left, right = (Snippet(it) if it else None for it in (after, before))
    with suppress(Mismatch):
        if place := between(search, left, right, Snippet(code), strict=True):
            side, run = place
            gap = Gap(run.block, run.stop if side == "after" else run.start)
            return gap.meets(Gap(spot.old.block, spot.old.start))
    return False
