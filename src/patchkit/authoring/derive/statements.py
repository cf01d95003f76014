"""Deriving `Insert`, `Replace` and `Remove` edits for whole statements.

The last two quote the old code in full, so that they never overwrite a change by upstream.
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
    patterns_for,
    quoted,
    short_patterns,
)
from patchkit.authoring.derive.site import (
    ChangedSpan,
    Kept,
    Site,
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
from patchkit.syntax.anchors import Gap, between, start_of, with_same_effect
from patchkit.syntax.blocks import headers
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search, is_distinctive
from patchkit.syntax.snippet import Snippet, same, same_header
from patchkit.syntax.source import Source, last_line

End = Literal["start", "end"] | None

_FEW_WORDS = 3


def insertion(span: ChangedSpan) -> Insert:
    code = span.code()
    for candidates in (_two_sided, _adjacent, _one_sided):
        with suppress(Mismatch, PatchkitError):
            for edit in candidates(span, code):
                span.site.note_added(span.added)
                return replace(edit, lookalikes=_lookalikes(span))
    raise Unplaceable


def replacement(span: ChangedSpan) -> SyntaxEdit:
    site, old = span.site, quoted(span.site.old, span.removed)
    is_common = len(re.findall(r"\w+", old)) <= _FEW_WORDS
    try:
        if not span.added:
            untouched = replace(site, added=[])  # removals are made first
            _, placement = untouched.locate([old], statements_of, is_common=is_common)
            return _with_leaves(Remove(str(site), old, **placement), span)
        code = span.code()
        if _rest_of_line(site.old, span.old.last):  # that comment stays, and must not be doubled
            code = code.removesuffix(_rest_of_line(site.new, span.new.last)).rstrip()
        find = code_of if Snippet(code).expression else statements_of
        _, placement = site.locate([old], find, is_common=is_common, new_code=code)
        site.note_added(span.added)
        return Replace(str(site), old, code, **placement)
    except PatchkitError:
        raise Unplaceable from None


def header_replacement(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    decorators_differ = not same(*(getattr(node, "decorator_list", []) for node in (old, new)))
    if same_header(old, new) and not decorators_differ:
        return []
    was, now = header(site.old, old, decorators_differ), header(site.new, new, decorators_differ)
    if same_header(old, new):  # so the parameters can be left open
        name = next(patterns_for(site.old, old))
        was = was.removesuffix(header(site.old, old)) + name
        now = now.removesuffix(header(site.new, new)) + name
    with suppress(PatchkitError):

        def find(search: Search, pattern: Snippet) -> list[ast.stmt]:
            other = Snippet(now if pattern.text == was else was)
            return [stmts.first for stmts in headers(search, pattern, other)]

        _, placement = site.locate([was], find, new, new_code=now)
        return [Replace(str(site), was, now, **placement)]
    raise Unplaceable


def _lookalikes(span: ChangedSpan) -> int:
    """Return the most statements with the same effect that the block has, before or after."""
    others = [node for node in span.new.block if node not in span.added]
    return max(len(with_same_effect(span.added, block)) for block in (span.old.block, others))


def _two_sided(span: ChangedSpan, code: str) -> Iterator[Insert]:
    """Yield an edit with two anchors that are each unique in the branch, so either is enough."""
    site, at = span.site, _unambiguous_edge(span)
    after = _unique_anchor(span, span.above) if at != "start" else None
    before = _unique_anchor(span, span.below) if at != "end" else None
    has_both_sides = sum(map(bool, (after, before, at))) == 2
    if has_both_sides and _fits(span, site.search(), after, before, code):
        wider = site.around(after, before) if after and before else ()
        stay = not all(_fits(span, search, after, before, code) for search in wider)
        yield Insert(
            str(site), code, after=after, before=before, at=at, **site.placement(stay=stay)
        )


def _unique_anchor(span: ChangedSpan, kept: Kept | None) -> str | None:
    """Return a pattern that matches only this neighbour."""
    for pattern in _patterns(span, kept):
        if span.site.matches(pattern, anchors_of, (), kept and kept[1]).is_one:
            return _shortened(span.site, kept, pattern) if kept else pattern
    return None


def _shortened(site: Site, kept: Kept, pattern: str) -> str:
    """A short form of a long anchor, if it matches only this statement in the scope."""
    for short in short_patterns(site.old, kept[0]) if len(pattern) > LONG_PATTERN else ():
        searches = [Search(source, site.address) for source in (site.old, site.new)]
        found = [anchors_of(search, Snippet(short)) for search in searches]
        if found == [[kept[0]], [kept[1]]] and is_distinctive(short) and len(short) < len(pattern):
            return short
    return pattern


def _adjacent(span: ChangedSpan, code: str) -> Iterator[Insert]:
    """Yield an edit with two anchors that are not unique, but are adjacent only here."""
    site, at = span.site, _edge(span)
    after, before = (
        _unique_anchor(span, kept) or max(_patterns(span, kept), key=len, default=None)
        for kept in (span.above, span.below)
    )
    after = None if at == "start" else after
    has_both_sides = sum(map(bool, (after, before, at))) == 2
    if has_both_sides and _fits(span, site.search(), after, before, code):
        placement = site.placement(stay=True)
        yield Insert(str(site), code, after=after, before=before, at=at, strict=True, **placement)


def _one_sided(span: ChangedSpan, code: str) -> Iterator[Insert]:
    """Yield edits with a single anchor."""
    site = span.site
    if site.search().copies(Snippet(code)):  # a copy could be mistaken for the insertion
        return
    if after := _unique_anchor(span, span.above):
        yield Insert(str(site), code, after=after, **site.placement())
    if before := _unique_anchor(span, span.below):
        yield Insert(str(site), code, before=before, **site.placement())
    if at := _unambiguous_edge(span):
        yield Insert(str(site), code, at=at, **site.placement())


def _patterns(span: ChangedSpan, kept: Kept | None) -> Iterator[str]:
    if kept and not is_docstring(kept[0]):
        patterns = [*span.site.stable_patterns(*kept)] or [*patterns_for(span.site.old, kept[0])]
        # An anchor may be the only one left, and `x = f(...)` is more specific than `x = ...`.
        yield from sorted(patterns, key=lambda pattern: "...)" not in pattern)


def _unambiguous_edge(span: ChangedSpan) -> End:
    """Return which end of its block the change is at, if no other block has the same headers."""
    return _edge(span) if len(span.site.search().blocks) == 1 else None


def _edge(span: ChangedSpan) -> End:
    if span.old.start == start_of(span.old.block).at:
        return "start"
    return None if span.below else "end"


def _fits(
    span: ChangedSpan, search: Search, after: str | None, before: str | None, code: str
) -> bool:
    left, right = (Snippet(text) if text else None for text in (after, before))
    with suppress(Mismatch):
        if place := between(search, left, right, Snippet(code), strict=True):
            side, stmts = place
            gap = Gap(stmts.block, stmts.stop if side == "after" else stmts.start)
            return gap.meets(Gap(span.old.block, span.old.start))
    return False


def _with_leaves(edit: Remove, span: ChangedSpan) -> Remove:
    """Set `leaves` to the statements around the removal, unless it matches the base too."""
    above = None if span.old.start == start_of(span.old.block).at else span.above
    neighbours = [kept for kept in (above, span.below) if kept]
    patterns = [text for kept in neighbours for text in islice(span.site.stable_patterns(*kept), 1)]
    if not patterns or len(patterns) < len(neighbours):
        return edit
    with_leaves = replace(edit, leaves="\n".join(patterns))
    if len(patterns) == 1:
        with_leaves = replace(with_leaves, at="end" if above else "start")
    return edit if with_leaves.leaves_pattern_matches(span.site.search()) else with_leaves


def _rest_of_line(source: Source, node: ast.stmt) -> str:
    return source.text[source.end(node) : source.line_start(last_line(node) + 1)].strip()
