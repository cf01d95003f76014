"""Statements that now stand inside a new block."""

import ast
from typing import NamedTuple

from patchkit.authoring.derive.align import Pair
from patchkit.authoring.derive.patterns import outlines
from patchkit.authoring.derive.quoting import quoted, quoted_lines
from patchkit.authoring.derive.site import Aim, Unplaceable, anchors_of, statements_of
from patchkit.authoring.derive.spot import Spot
from patchkit.authoring.derive.structure import pair_up
from patchkit.edits.wrap import Wrap
from patchkit.host.ast_walk import Definition, Run, child_blocks, statements
from patchkit.host.errors import PatchkitError
from patchkit.syntax.clauses import is_elif
from patchkit.syntax.source import Source, last_line


class Nesting(NamedTuple):
    """`pairs` index the old block and `inner`."""

    inner: list[ast.stmt]
    pairs: list[Pair]


def nesting(spot: Spot) -> Nesting:
    """The new block that has most of the old statements."""
    owners = (it.first for it in statements(ast.Module(spot.added, []), nested=False))
    blocks = [
        block for it in owners if not isinstance(it, Definition) for block in child_blocks(it)
    ]
    options = (
        Nesting(it, pair_up(spot.site, spot.removed, it))
        for it in blocks
        if not is_elif(spot.site.new, it[0])
    )

    def weight(option: Nesting) -> int:
        return sum(len(spot.site.old.code(spot.removed[a])) for a, _ in option.pairs)

    best = max(options, key=weight, default=None)
    if not best or not best.pairs:
        raise Unplaceable
    return Nesting(best.inner, [(a + spot.old.start, b) for a, b in best.pairs])


def wrap(spot: Spot, nested: Nesting) -> Wrap:
    """It is made after the edits of the statements that it wraps."""
    site = spot.site
    inside = Run(nested.inner, nested.pairs[0][1], nested.pairs[-1][1] + 1)
    pattern, aim = _wrapped(spot, nested)
    top, bottom = spot.new_lines()
    lines = quoted_lines(site.new, top, bottom, spot.added).split("\n")
    start, stop = site.new.first_line(inside.first) - top, last_line(inside.last) + 1 - top
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    site.note_added(spot.added)
    try:
        into = "\n".join([*lines[:start], f"{indent}...", *lines[stop:]])
        return Wrap(str(site), pattern, into, **aim)
    except PatchkitError:
        raise Unplaceable from None


def _wrapped(spot: Spot, nested: Nesting) -> tuple[str, Aim]:
    """A pattern with every statement that is wrapped, so that no new one of upstream's is."""
    site, old, (inner, pairs) = spot.site, spot.old.block, nested
    (first, new_first), (last, new_last) = pairs[0], pairs[-1]
    if first == last:
        return site.locate(site.lasting(old[first], inner[new_first]), anchors_of, inner[new_first])
    was = _outlines(site.old, old[first : last + 1])
    now = _outlines(site.new, inner[new_first : new_last + 1])
    pattern, aim = site.locate(was, statements_of, inner[new_first])
    return now[was.index(pattern)], aim


def _outlines(source: Source, run: list[ast.stmt]) -> list[str]:
    """The loosest pattern for a run of statements, and the most exact."""
    each = [list(outlines(source, node)) or [quoted(source, [node])] for node in run]
    return ["\n".join(patterns[index] for patterns in each) for index in (0, -1)]
