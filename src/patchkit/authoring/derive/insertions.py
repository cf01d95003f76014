"""An Insert for added statements, with the sturdiest landmarks that their neighbours offer."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from patchkit.authoring.derive.outlines import outlines
from patchkit.authoring.derive.site import Unplaceable, Within, aim, anchors_of
from patchkit.authoring.derive.spot import Kept, Spot
from patchkit.edits.insert import Insert
from patchkit.errors import PatchkitError
from patchkit.syntax.gaps import Gap, start_of, unconditional
from patchkit.syntax.landmarks import between
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.walk import is_docstring

End = Literal["start", "end"] | None


def insertion(spot: Spot) -> Insert:
    site, code = spot.site, spot.code()
    for candidates in (_two_sided, _one_sided, _adjacent):
        for within in site.narrowings(least=1):
            with suppress(Mismatch, PatchkitError):
                for edit in candidates(spot, code, within):
                    site.note_added(spot.added)
                    return edit
    raise Unplaceable


def _two_sided(spot: Spot, code: str, within: Within) -> Iterator[Insert]:
    """Each landmark is alone of its kind in the block, so either will do."""
    search, at = spot.site.search(within), _end(spot, within)
    near = {id(it) for outer in search.blocks for block in unconditional(outer) for it in block}

    def landmark(kept: Kept | None) -> str | None:
        for pattern in _patterns(spot, kept):
            found = spot.site.matches(pattern, anchors_of, within, kept and kept[1])
            if not found.added and len([it for it in found.old if id(it) in near]) == 1:
                return pattern
        return None

    after = landmark(spot.above) if at != "start" else None
    before = landmark(spot.below) if at != "end" else None
    if len([*filter(None, (after, before, at))]) == 2 and _fits(spot, search, after, before, code):
        stay = bool(after and before) and not _fits(spot, spot.site.around(), after, before, code)
        yield Insert(str(spot.site), code, after=after, before=before, at=at, **aim(within, stay))


def _one_sided(spot: Spot, code: str, within: Within) -> Iterator[Insert]:
    if spot.site.search(within).copies(Snippet(code)):  # one might pass for the insertion
        return
    for kept in filter(None, (spot.above, spot.below)):
        for pattern in _patterns(spot, kept):
            if spot.site.matches(pattern, anchors_of, within, kept[1]).is_one:
                is_above = kept[0] is spot.old.previous
                after, before = (pattern, None) if is_above else (None, pattern)
                yield Insert(str(spot.site), code, after=after, before=before, **aim(within))
    if at := _end(spot, within):
        yield Insert(str(spot.site), code, at=at, **aim(within))


def _adjacent(spot: Spot, code: str, within: Within) -> Iterator[Insert]:
    """Neither neighbour is alone of its kind, but they meet nowhere else."""
    at: End = None
    if spot.site.is_named and not (spot.above and spot.below):
        at = "end" if spot.above else "start"
    after, before = (
        max(_patterns(spot, it), key=len, default=None) for it in (spot.above, spot.below)
    )
    is_whole = len([*filter(None, (after, before, at))]) == 2
    if is_whole and _fits(spot, spot.site.search(within), after, before, code):
        yield Insert(
            str(spot.site),
            code,
            after=after,
            before=before,
            at=at,
            strict=True,
            **aim(within, True),
        )


def _patterns(spot: Spot, kept: Kept | None) -> Iterator[str]:
    if kept and not is_docstring(kept[0]):
        patterns = [*spot.site.lasting(*kept)] or [*outlines(spot.site.old, kept[0])]
        # A landmark may have to serve alone, and `x = f(...)` is a better witness than `x = ...`.
        yield from sorted(patterns, key=lambda it: "...)" not in it)


def _end(spot: Spot, within: Within) -> End:
    """The end of its block that the spot is at, if `within` names that block alone."""
    if not spot.site.is_named or len(spot.site.search(within).blocks) != 1:
        return None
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
