"""From two versions of a block to the edits between them: the finest that can be placed."""

import ast
from contextlib import suppress

from patchkit.authoring.derive.align import Pair, gaps
from patchkit.authoring.derive.chains import branch_edits, pair_branches
from patchkit.authoring.derive.comparison import frame
from patchkit.authoring.derive.insertions import insertion
from patchkit.authoring.derive.members import import_edits, member_edits
from patchkit.authoring.derive.outlines import header
from patchkit.authoring.derive.pairing import is_kept, pair_up
from patchkit.authoring.derive.replacements import header_replacement, replacement
from patchkit.authoring.derive.signatures import parameter_edits
from patchkit.authoring.derive.site import Site, Unplaceable
from patchkit.authoring.derive.splits import Halves, split, split_functions, spots_beside
from patchkit.authoring.derive.spot import Spot
from patchkit.authoring.derive.values import value_edits
from patchkit.authoring.derive.wraps import nesting, wrap
from patchkit.edits.base import SyntaxEdit
from patchkit.syntax.clauses import branches, list_of
from patchkit.syntax.compare import same
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.walk import COMPOUND, Definition, Function, Run, child_blocks

Block = list[ast.stmt]


def block_edits(site: Site, old: Block, new: Block) -> list[SyntaxEdit]:
    splits, done = [], []
    for halves in split_functions(site, old, new) if not site.clauses else ():
        with suppress(Unplaceable):
            splits += _split_edits(site.inside(halves.old.name), halves)
            new = [it for it in new if it is not halves.second]
            done.append(halves.old)
    pairs = pair_up(site, old, new)
    spots = [Spot.of(site, old, new, gap) for gap in gaps(pairs, len(old), len(new))]
    return _edits(site, old, new, [it for it in pairs if old[it[0]] not in done], spots) + splits


def _split_edits(site: Site, halves: Halves) -> list[SyntaxEdit]:
    spots, cut = spots_beside(site, halves)
    edits = _edits(site, halves.old.body, halves.joined, halves.pairs, spots)
    return [*edits, split(cut, halves), *header_replacement(site, halves.old, halves.first)]


def _edits(
    site: Site, old: Block, new: Block, pairs: list[Pair], spots: list[Spot]
) -> list[SyntaxEdit]:
    """Additions come first, while their neighbours are still as the base has them."""
    edits = [edit for it in spots if not it.removed for edit in _spot_edits(it)]
    for a, b in (it for it in pairs if not is_kept(site, old[it[0]], new[it[1]])):
        try:
            edits += _statement_edits(site, old[a], new[b])
        except Unplaceable:
            edits.append(_whole(Spot(site, Run.at(old, a), Run.at(new, b))))
    return edits + [edit for it in spots if it.removed for edit in _spot_edits(it)]


def _spot_edits(spot: Spot) -> list[SyntaxEdit]:
    with suppress(Unplaceable):
        return member_edits(spot)
    with suppress(Unplaceable):
        return _wrap_edits(spot) if spot.removed else [insertion(spot)]
    return [_whole(spot)]


def _whole(spot: Spot) -> SyntaxEdit:
    """A statement that is too common to be found by itself takes a neighbour along."""
    with suppress(Unplaceable):
        if spot.removed:
            return replacement(spot)
    for neighbour, up, down in (spot.above, 1, 0), (spot.below, 0, 1):
        if neighbour and not isinstance(neighbour[0], COMPOUND) and same(*neighbour):
            old, new = (Run(it.block, it.start - up, it.stop + down) for it in (spot.old, spot.new))
            with suppress(Unplaceable):
                return replacement(Spot(spot.site, old, new))
    raise Unplaceable


def _wrap_edits(spot: Spot) -> list[SyntaxEdit]:
    site, old = spot.site, spot.old.block
    inner, pairs = nested = nesting(spot)
    spots = [Spot.of(site, old, inner, gap) for gap in gaps(pairs, len(old), len(inner))]
    between = [it for it in spots if pairs[0][0] < it.old.start <= pairs[-1][0]]
    nothing = Run(inner, 0, 0)
    around = [Run(old, spot.old.start, pairs[0][0]), Run(old, pairs[-1][0] + 1, spot.old.stop)]
    removals = [replacement(Spot(site, it, nothing)) for it in around if it.start < it.stop]
    return [*_edits(site, old, inner, pairs, between), *removals, wrap(spot, nested)]


def _statement_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    if isinstance(old, Definition) and isinstance(new, Definition):
        return _definition_edits(site, old, new)
    if isinstance(old, ast.If) and isinstance(new, ast.If):
        return _if_edits(site, old, new)
    if isinstance(old, ast.ImportFrom) and isinstance(new, ast.ImportFrom):
        return import_edits(site, old, new)
    if not isinstance(old, COMPOUND):
        return value_edits(site, old, new)
    if not same(frame(old), frame(new)):
        raise Unplaceable
    edits = []
    for was, now in zip(child_blocks(old), child_blocks(new), strict=True):
        is_named = was is list_of(old, "body") and not hasattr(old, "handlers")
        edits += block_edits(_under(site, old, new) if is_named else site.under(None), was, now)
    return edits + _header_edits(site, old, new)


def _header_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    with suppress(Unplaceable):
        return value_edits(site, old, new)
    return header_replacement(site, old, new)


def _under(site: Site, old: ast.stmt, new: ast.stmt) -> Site:
    return site.under(next(site.lasting(old, new), None) or header(site.old, old))


def _if_edits(site: Site, old: ast.If, new: ast.If) -> list[SyntaxEdit]:
    was, now = branches(site.old, old), branches(site.new, new)
    pairs, edits = pair_branches(site, was, now), []
    for a, b in pairs:
        edits += block_edits(site.under(header(site.old, was[a])), was[a].body, now[b].body)
    if was[-1].orelse:
        clause = f"{header(site.old, was[-1])}\nelse: ..."
        edits += block_edits(site.under(clause), was[-1].orelse, now[-1].orelse)
    edits += branch_edits(site, was, now, pairs)
    return edits + [edit for a, b in pairs for edit in _header_edits(site, was[a], now[b])]


def _definition_edits(site: Site, old: Definition, new: Definition) -> list[SyntaxEdit]:
    inner = site.inside(old.name)
    try:
        is_addressed = [inner.address.scope(it.tree) for it in (site.old, site.new)] == [old, new]
    except Mismatch:
        is_addressed = False
    if not is_addressed:  # a property with a setter, say
        edits = block_edits(site.under(header(site.old, old)), old.body, new.body)
        return edits + header_replacement(site, old, new)
    if inner.address.names in site.coarse and isinstance(old, Function):
        raise Unplaceable
    edits = block_edits(inner, old.body, new.body)
    with suppress(Unplaceable):
        if isinstance(old, Function) and isinstance(new, Function):
            return edits + parameter_edits(inner, old, new)
    return edits + header_replacement(inner, old, new)
