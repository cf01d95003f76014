"""Deriving the edits that a person would write from two versions of a module.

The module is compared block by block, and the smallest edits that can be anchored are chosen.
"""

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from patchkit.authoring.derive.comparison import Comparison, Names, frame, rewords
from patchkit.authoring.derive.flags import flag_edits
from patchkit.authoring.derive.members import import_edits, member_edits, parameter_edits
from patchkit.authoring.derive.site import ChangedSpan, Pair, Site, Unplaceable, gaps
from patchkit.authoring.derive.statements import header_replacement, insertion, replacement
from patchkit.authoring.derive.structure import (
    Halves,
    branch_edits,
    is_kept,
    nesting,
    pair_branches,
    pair_up,
    spans_around_split,
    split,
    split_functions,
    wrap,
)
from patchkit.authoring.derive.values import value_edits
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.imports import NeedImports, RemoveImport
from patchkit.edits.insert import Insert
from patchkit.edits.replace import Remove, Replace
from patchkit.host.ast_walk import COMPOUND, Definition, Function, StatementRange, bound_names
from patchkit.plan.already_applied import traces
from patchkit.plan.editor import Draft
from patchkit.plan.moved_code import fits_under_other_guards
from patchkit.plan.surroundings import Surroundings
from patchkit.syntax.address import Address
from patchkit.syntax.branches import branches, clauses, exits
from patchkit.syntax.imports import Import, imports_of, names_used
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import same
from patchkit.syntax.source import Source

Block = list[ast.stmt]


class Derived(NamedTuple):
    edits: list[SyntaxEdit]
    result: bytes
    """What the edits make of the old module. Its layout may differ from the new one's."""


def derive_edits(
    module: str,
    old: Source,
    new: Source,
    has_lookalike: Callable[[SyntaxEdit], bool] = lambda edit: False,
) -> Derived | None:
    """Return edits that give the tree, docstrings and comments of `new`, or None.

    `has_lookalike` says whether code in another module could be mistaken for an edit's.
    """
    with suppress(SyntaxError, RecursionError, Unplaceable):
        edits, result = _derived(module, old, new)
        edits = [replace(edit, stay=True) if has_lookalike(edit) else edit for edit in edits]
        return Derived(edits, result)
    return None


def _derived(module: str, old: Source, new: Source) -> Derived:
    """Derive edits and check them. Scopes that come out wrong are retried with larger edits."""
    coarse: frozenset[Names] = frozenset()
    while True:
        edits = _code_edits(Site(old, new, Address(module), coarse))
        made, wrong, recorded = _made(old, edits, new)
        comparison = Comparison(made, new)
        if not (wrong := wrong or comparison.differing_scopes):
            break
        coarse |= {_coarser(names, coarse) for names in wrong}
    if prose := list(rewords(module, comparison)):
        comparison = Comparison(_made(made, prose, new)[0], new)
    if not comparison.is_equivalent:
        raise Unplaceable
    counted = [_with_lookalikes(_with_exact(edit, old), edits, new) for edit in recorded]
    imports = _needed_imports(module, old, new, edits)
    return Derived([*imports, *counted, *prose], comparison.actual.data)


def _with_exact(edit: SyntaxEdit, old: Source) -> SyntaxEdit:
    may_have_duplicates = edit.under is not None and (edit.stay or not edit.without_scope())
    is_exact = may_have_duplicates and fits_under_other_guards(edit, old)
    return replace(edit, exact=True) if is_exact else edit


def _with_lookalikes(edit: SyntaxEdit, edits: list[SyntaxEdit], new: Source) -> SyntaxEdit:
    with suppress(Mismatch):
        if isinstance(edit, Replace | Remove):
            search = Search(new, edit.where, edit.steps)
            return replace(edit, lookalikes=len(traces(edit, edits, search)))
    return edit


def _needed_imports(
    module: str, old: Source, new: Source, edits: list[SyntaxEdit]
) -> list[SyntaxEdit]:
    """Return an edit that keeps the imports that the new code uses, should upstream drop them."""
    was = [node for node in old.tree.body if isinstance(node, Import)]
    now = [node for node in new.tree.body if isinstance(node, Import)]
    used = {name for edit in edits for name in names_used(edit.new_code())}
    kept = {name for node in was for name in bound_names(node)}
    code = imports_of(now, used & kept)
    return [NeedImports(module, code)] if code else []


def _code_edits(site: Site) -> list[SyntaxEdit]:
    old, new = site.old.tree.body, site.new.tree.body
    if new and not old:
        code = site.new.text[site.new.start(new[0]) : site.new.end(new[-1])]
        return [Insert(str(site), code, at="end")]
    # Outer scopes go first: their patterns look into the inner ones, as the base has them.
    edits = _block_edits(site, old, new)
    return sorted(
        edits, key=lambda edit: (len(edit.where.names), not isinstance(edit, Remove | RemoveImport))
    )


def _made(
    source: Source, edits: Iterable[SyntaxEdit], wanted: Source
) -> tuple[Source, set[Names], list[SyntaxEdit]]:
    """Make the edits.

    Return the result, the scopes of the edits that did not fit, and the edits with their
    surroundings recorded.
    """
    wrong = set()
    recorded: list[SyntaxEdit] = []

    def parse(data: bytes) -> Source:
        known = [version for version in (source, wanted) if version.data == data]
        return known[0] if known else Source(data)

    def record(surroundings: Surroundings) -> None:
        recorded[-1] = surroundings.record(wanted)

    draft = Draft(source.data, parse, check=record)
    for edit in edits:
        recorded.append(edit)
        try:
            # With `repeats` set, the edit sees the effects that earlier edits add.
            is_made = draft.make(replace(edit, repeats=0))
        except (Mismatch, LeftOut):
            is_made = False
        if not is_made:
            wrong.add(edit.where.names)
    draft.flush()
    return draft.source, wrong, recorded


def _coarser(names: Names, coarse: frozenset[Names]) -> Names:
    for depth in range(len(names), -1, -1):
        if names[:depth] not in coarse:
            return names[:depth]
    raise Unplaceable


def _block_edits(site: Site, old: Block, new: Block) -> list[SyntaxEdit]:
    """Return the smallest edits that turn one version of a block into the other."""
    splits, done = [], []
    for halves in split_functions(site, old, new) if not site.is_nested else ():
        with suppress(Unplaceable):
            splits += _split_edits(site.inside(halves.old.name), halves)
            new = [node for node in new if node is not halves.second]
            done.append(halves.old)
    pairs = pair_up(site, old, new)
    spans = [ChangedSpan.of(site, old, new, gap) for gap in gaps(pairs, len(old), len(new))]
    remaining = [(a, b) for a, b in pairs if old[a] not in done]
    return _edits(site, old, new, remaining, spans) + splits


def _split_edits(site: Site, halves: Halves) -> list[SyntaxEdit]:
    spans, cut = spans_around_split(site, halves)
    edits = _edits(site, halves.old.body, halves.joined, halves.pairs, spans)
    return [*edits, split(cut, halves), *header_replacement(site, halves.old, halves.first)]


def _edits(
    site: Site, old: Block, new: Block, pairs: list[Pair], spans: list[ChangedSpan]
) -> list[SyntaxEdit]:
    """Return a block's edits. Additions go first, while their anchors are still unchanged."""
    sites = _sites(site, old, new, pairs)
    spans = [replace(span, site=sites[span.old.start]) for span in spans]
    edits = [edit for span in spans if not span.removed for edit in _span_edits(span)]
    for a, b in (pair for pair in pairs if not is_kept(site, old[pair[0]], new[pair[1]])):
        try:
            edits += _statement_edits(sites[a], old[a], new[b])
        except Unplaceable:
            edits.append(
                _whole(ChangedSpan(sites[a], StatementRange.at(old, a), StatementRange.at(new, b)))
            )
    return edits + [edit for span in spans if span.removed for edit in _span_edits(span)]


def _sites(site: Site, old: Block, new: Block, pairs: list[Pair]) -> list[Site]:
    """Return a site for each position in the block, with the unchanged early exits above it."""
    sites, partners = [site], dict(pairs)
    for index, statement in enumerate(old):
        kept = set(exits(new[partners[index]])) if index in partners else set()
        passed = [header for header in exits(statement) if header in kept]
        sites.append(sites[-1].past(passed) if passed else sites[-1])
    return sites


def _span_edits(span: ChangedSpan) -> list[SyntaxEdit]:
    with suppress(Unplaceable):
        return member_edits(span)
    with suppress(Unplaceable):
        return flag_edits(span)
    with suppress(Unplaceable):
        return _wrap_edits(span) if span.removed else [insertion(span)]
    return [_whole(span)]


def _whole(span: ChangedSpan) -> SyntaxEdit:
    """Replace statements as a whole, together with a neighbour if they are not unique."""
    with suppress(Unplaceable):
        if span.removed:
            return replacement(span)
    for neighbour, up, down in (span.above, 1, 0), (span.below, 0, 1):
        if neighbour and not isinstance(neighbour[0], COMPOUND) and same(*neighbour):
            old, new = (
                StatementRange(stmts.block, stmts.start - up, stmts.stop + down)
                for stmts in (span.old, span.new)
            )
            with suppress(Unplaceable):
                return replacement(ChangedSpan(span.site, old, new))
    raise Unplaceable


def _wrap_edits(span: ChangedSpan) -> list[SyntaxEdit]:
    site, old = span.site, span.old.block
    inner, pairs = nested = nesting(span)
    spans = [ChangedSpan.of(site, old, inner, gap) for gap in gaps(pairs, len(old), len(inner))]
    between = [span for span in spans if pairs[0][0] < span.old.start <= pairs[-1][0]]
    nothing = StatementRange(inner, 0, 0)
    around = [
        StatementRange(old, span.old.start, pairs[0][0]),
        StatementRange(old, pairs[-1][0] + 1, span.old.stop),
    ]
    removals = [
        replacement(ChangedSpan(site, stmts, nothing))
        for stmts in around
        if stmts.start < stmts.stop
    ]
    return [*_edits(site, old, inner, pairs, between), *removals, wrap(span, nested)]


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
    for was, now in zip(clauses(old), clauses(new), strict=True):
        inner = site.under(was.headers)
        own = _block_edits(inner, was.block, now.block)
        # Only its body tells the handlers of one `try` from those of another.
        if own and was.headers[:-1] == ("try",) and len(inner.search().blocks) > 1:
            raise Unplaceable
        edits += own
    return edits + _header_edits(site, old, new)


def _header_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    with suppress(Unplaceable):
        return value_edits(site, old, new)
    return header_replacement(site, old, new)


def _if_edits(site: Site, old: ast.If, new: ast.If) -> list[SyntaxEdit]:
    was, now = branches(site.old, old), branches(site.new, new)
    pairs, edits = pair_branches(site, was, now), []
    sites = [site.under(clause.headers) for clause in clauses(old)]
    for a, b in pairs:
        edits += _block_edits(sites[a], was[a].body, now[b].body)
    if was[-1].orelse:
        edits += _block_edits(sites[-1], was[-1].orelse, now[-1].orelse)
    edits += branch_edits(site, was, now, pairs)
    return edits + [edit for a, b in pairs for edit in _header_edits(site, was[a], now[b])]


def _definition_edits(site: Site, old: Definition, new: Definition) -> list[SyntaxEdit]:
    inner = site.inside(old.name)
    try:
        scopes = [inner.address.scope(source.tree) for source in (site.old, site.new)]
        is_addressed = scopes == [old, new]
    except Mismatch:
        is_addressed = False
    if not is_addressed:  # a property with a setter, say
        edits = _block_edits(site.under(next(clauses(old)).headers), old.body, new.body)
        return edits + header_replacement(site, old, new)
    if inner.address.names in site.coarse and isinstance(old, Function):
        raise Unplaceable
    edits = _block_edits(inner, old.body, new.body)
    with suppress(Unplaceable):
        if isinstance(old, Function) and isinstance(new, Function):
            return edits + parameter_edits(inner, old, new)
    return edits + header_replacement(inner, old, new)
