"""`Insert`, `Replace` and `Remove` edits for whole statements.

The last two give the old code in full, so that a change of upstream's is never overwritten.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal

from patchkit.authoring.derive.patterns import (
    LONG_PATTERN,
    header,
    outlines,
    quoted,
    short_outlines,
)
from patchkit.authoring.derive.site import (
    Kept,
    Site,
    Spot,
    Unplaceable,
    anchors_of,
    code_of,
    statements_of,
)
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.insert import Insert
from patchkit.edits.replace import Remove, Replace
from patchkit.host.ast_walk import is_docstring
from patchkit.host.errors import PatchkitError
from patchkit.syntax.anchors import Gap, between, doing_the_like, start_of
from patchkit.syntax.blocks import headers
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search, is_telling
from patchkit.syntax.snippet import Snippet, same, same_header
from patchkit.syntax.source import Source, last_line

End = Literal["start", "end"] | None

_FEW_WORDS = 3


def insertion(spot: Spot) -> Insert:
    code = spot.code()
    for candidates in (_two_sided, _adjacent, _one_sided):
        with suppress(Mismatch, PatchkitError):
            for edit in candidates(spot, code):
                spot.site.note_added(spot.added)
                return replace(edit, lookalikes=_lookalikes(spot))
    raise Unplaceable


def replacement(spot: Spot) -> SyntaxEdit:
    site, old = spot.site, quoted(spot.site.old, spot.removed)
    is_common = len(re.findall(r"\w+", old)) <= _FEW_WORDS
    try:
        if not spot.added:
            untouched = replace(site, added=[])  # removals are made first
            _, aim = untouched.locate([old], statements_of, is_common=is_common)
            return _with_evidence(Remove(str(site), old, **aim), spot)
        code = spot.code()
        if _rest_of_line(site.old, spot.old.last):  # that comment stays, and would come twice
            code = code.removesuffix(_rest_of_line(site.new, spot.new.last)).rstrip()
        find = code_of if Snippet(code).expression else statements_of
        _, aim = site.locate([old], find, is_common=is_common, news=code)
        site.note_added(spot.added)
        return Replace(str(site), old, code, **aim)
    except PatchkitError:
        raise Unplaceable from None


def header_replacement(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    decorators = not same(*(getattr(it, "decorator_list", []) for it in (old, new)))
    if same_header(old, new) and not decorators:
        return []
    was, now = header(site.old, old, decorators), header(site.new, new, decorators)
    if same_header(old, new):  # so the parameters can be left open
        name = next(outlines(site.old, old))
        was = was.removesuffix(header(site.old, old)) + name
        now = now.removesuffix(header(site.new, new)) + name
    with suppress(PatchkitError):

        def find(search: Search, pattern: Snippet) -> list[ast.stmt]:
            other = Snippet(now if pattern.text == was else was)
            return [run.first for run in headers(search, pattern, other)]

        _, aim = site.locate([was], find, new, news=now)
        return [Replace(str(site), was, now, **aim)]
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
            return _shortened(spot.site, kept, pattern) if kept else pattern
    return None


def _shortened(site: Site, kept: Kept, pattern: str) -> str:
    """A short form of a long anchor, if that names the statement alone in all of its scope."""
    for short in short_outlines(site.old, kept[0]) if len(pattern) > LONG_PATTERN else ():
        searches = [Search(source, site.address) for source in (site.old, site.new)]
        found = [anchors_of(search, Snippet(short)) for search in searches]
        if found == [[kept[0]], [kept[1]]] and is_telling(short) and len(short) < len(pattern):
            return short
    return pattern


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


def _with_evidence(edit: Remove, spot: Spot) -> Remove:
    """With the neighbours as they are left, if the base has them so nowhere."""
    above = None if spot.old.start == start_of(spot.old.block).at else spot.above
    neighbours = [kept for kept in (above, spot.below) if kept]
    patterns = [text for kept in neighbours for text in islice(spot.site.lasting(*kept), 1)]
    if not patterns or len(patterns) < len(neighbours):
        return edit
    shown = replace(edit, leaves="\n".join(patterns))
    if len(patterns) == 1:
        shown = replace(shown, at="end" if above else "start")
    return edit if shown.has_left_its_neighbours(spot.site.search()) else shown


def _rest_of_line(source: Source, node: ast.stmt) -> str:
    return source.text[source.end(node) : source.line_start(last_line(node) + 1)].strip()
