"""A Replace or a Remove for whole statements. Both give the old code in full, so that a change
of upstream's in it is never written over."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from patchkit.authoring.derive.patterns import header, outlines
from patchkit.authoring.derive.quoting import quoted
from patchkit.authoring.derive.site import Site, Unplaceable, code_of, statements_of
from patchkit.authoring.derive.spot import Spot
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.remove import Remove
from patchkit.edits.replace import Replace
from patchkit.host.errors import PatchkitError
from patchkit.syntax.compare import same, same_header
from patchkit.syntax.headers import headers
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, last_line

_FEW_WORDS = 3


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


def _with_evidence(edit: Remove, spot: Spot) -> Remove:
    """With the neighbours as they are left, if the base has them so nowhere."""
    neighbours = [kept for kept in (spot.above, spot.below) if kept]
    patterns = [text for kept in neighbours for text in islice(spot.site.lasting(*kept), 1)]
    if not patterns or len(patterns) < len(neighbours):
        return edit
    shown = replace(edit, leaves="\n".join(patterns))
    if len(patterns) == 1:
        shown = replace(shown, at="end" if spot.above else "start")
    return edit if shown.has_left_its_neighbours(spot.site.search()) else shown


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


def _rest_of_line(source: Source, node: ast.stmt) -> str:
    return source.text[source.end(node) : source.line_start(last_line(node) + 1)].strip()
