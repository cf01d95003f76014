"""Statements that now stand inside a new block."""

import ast
from typing import NamedTuple

from patchkit.authoring.derive.align import Pair
from patchkit.authoring.derive.pairing import pair_up
from patchkit.authoring.derive.quoting import quoted_lines
from patchkit.authoring.derive.site import Unplaceable, anchors_of
from patchkit.authoring.derive.spot import Spot
from patchkit.edits.wrap import Wrap
from patchkit.errors import PatchkitError
from patchkit.syntax.clauses import is_elif
from patchkit.syntax.source import last_line
from patchkit.syntax.walk import Definition, Run, child_blocks, statements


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
    site, block = spot.site, spot.old.block
    (first, new_first), (last, new_last) = (
        (block[a], nested.inner[b]) for a, b in (nested.pairs[0], nested.pairs[-1])
    )
    pattern, aim = site.locate(site.lasting(first, new_first), anchors_of, new_first)
    through = None
    if last is not first:
        later = block[nested.pairs[0][0] :]
        patterns = site.lasting(last, new_last)
        for through in patterns:
            found = site.matches(through, anchors_of, (), new_last)
            if not found.added and sum(it in later for it in found.old) == 1:
                break
        else:
            raise Unplaceable
    top, bottom = spot.new_lines()
    inside = Run(nested.inner, nested.pairs[0][1], nested.pairs[-1][1] + 1)
    lines = quoted_lines(site.new, top, bottom, spot.added).split("\n")
    start, stop = site.new.first_line(inside.first) - top, last_line(inside.last) + 1 - top
    indent = lines[start][: len(lines[start]) - len(lines[start].lstrip())]
    site.note_added(spot.added)
    try:
        into = "\n".join([*lines[:start], f"{indent}...", *lines[stop:]])
        return Wrap(str(site), pattern, into, through=through, **aim)
    except PatchkitError:
        raise Unplaceable from None
