"""A function whose later statements have become a new function, just below it."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from patchkit.authoring.derive.align import Pair, gaps
from patchkit.authoring.derive.quoting import quoted_lines
from patchkit.authoring.derive.site import Site, Unplaceable, anchors_of
from patchkit.authoring.derive.spot import Spot
from patchkit.authoring.derive.structure import pair_up
from patchkit.edits.split import Split
from patchkit.host.ast_walk import Function, Run, bound_names
from patchkit.host.errors import PatchkitError
from patchkit.syntax.blocks import top_line


class Halves(NamedTuple):
    """`pairs` index the old function's body, and the two new bodies as one."""

    old: Function
    first: Function
    second: Function
    pairs: list[Pair]

    @property
    def joined(self) -> list[ast.stmt]:
        return self.first.body + self.second.body


def split_functions(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> Iterator[Halves]:
    known = {name: it for it in old for name in bound_names(it)}
    for first, second in pairwise(new):
        if not (isinstance(first, Function) and isinstance(second, Function)):
            continue
        was, is_coarse = known.get(first.name), site.inside(first.name).address.names in site.coarse
        if second.name in known or not isinstance(was, Function) or is_coarse:
            continue
        if len(site.new.code(first)) < len(site.old.code(was)) + len(site.new.code(second)):
            pairs = pair_up(site, was.body, first.body + second.body)
            moved = (site.old.code(was.body[a]) for a, b in pairs if b >= len(first.body))
            if 2 * sum(map(len, moved)) > len(site.new.code(second)):
                yield Halves(was, first, second, pairs)


def spots_beside(site: Site, halves: Halves) -> tuple[list[Spot], Spot]:
    """What else came and went in the body, and the spot where it is cut."""
    old, new, cut = halves.old.body, halves.joined, len(halves.first.body)
    spots = [Spot.of(site, old, new, gap) for gap in gaps(halves.pairs, len(old), len(new))]
    for spot in spots:
        if spot.new.start < cut <= spot.new.stop and not spot.removed:
            return [it for it in spots if it is not spot], spot
    raise Unplaceable


def split(spot: Spot, halves: Halves) -> Split:
    site, new, cut, second = spot.site, spot.site.new, len(halves.first.body), halves.second
    assert spot.below
    pattern, aim = site.locate(site.lasting(*spot.below), anchors_of, spot.below[1])
    ending = spot.code(Run(spot.new.block, spot.new.start, cut))
    below = top_line(new, Run.at(second.body, spot.new.stop - cut))
    head = quoted_lines(new, new.first_line(second), below - 1, [second])
    with suppress(PatchkitError):
        return Split(str(site), pattern, ending=ending, into=f"{head}\n{new.indent_unit}...", **aim)
    raise Unplaceable
