"""From two versions of a module to the edits that a person would write.

The syntax trees are compared from the top down, and each difference gets the finest edit whose
pattern matches once. The edits are then made, and a scope that comes out wrong gets coarser ones.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from patchkit.authoring.derive.blocks import block_edits
from patchkit.authoring.derive.comparison import Comparison, Names
from patchkit.authoring.derive.prose import rewords
from patchkit.authoring.derive.site import Site, Unplaceable
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.insert import Insert
from patchkit.edits.need_imports import NeedImports
from patchkit.edits.remove import Remove
from patchkit.edits.remove_import import RemoveImport
from patchkit.edits.replace import Replace
from patchkit.host.ast_walk import bound_names
from patchkit.plan.changed_guards import fits_under_other_guards
from patchkit.plan.draft import Draft
from patchkit.plan.traces import traces
from patchkit.syntax.address import Address
from patchkit.syntax.imports import Import, imports_of, names_used
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source


def derive_edits(
    module: str, old: bytes, new: bytes, twins: Callable[[SyntaxEdit], bool] = lambda edit: False
) -> list[Edit] | None:
    """Edits that were seen to give the tree, docstrings and comments of `new`, or None.

    `twins` says whether another module of the base has a look-alike of an edit's code.
    """
    with suppress(SyntaxError, RecursionError, Unplaceable):
        edits = _derived(module, Source(old), Source(new))
        return [replace(edit, stay=True) if twins(edit) else edit for edit in edits]
    return None


def _derived(module: str, old: Source, new: Source) -> list[SyntaxEdit]:
    coarse: frozenset[Names] = frozenset()
    while True:
        edits = _code_edits(Site(old, new, Address(module), coarse))
        made, wrong = _made(old, edits)
        comparison = Comparison(made, new)
        if not (wrong := wrong or comparison.wrong):
            break
        coarse |= {_coarser(names, coarse) for names in wrong}
    if prose := list(rewords(module, comparison)):
        comparison = Comparison(_made(made, prose)[0], new)
    if not comparison.is_faithful:
        raise Unplaceable
    counted = [_with_lookalikes(_with_exact(edit, old), edits, new) for edit in edits]
    return [*_needs(module, old, new, edits), *counted, *prose]


def _with_exact(edit: SyntaxEdit, old: Source) -> SyntaxEdit:
    may_have_twins = edit.under is not None and (edit.stay or not edit.unmoored())
    return replace(edit, exact=may_have_twins and fits_under_other_guards(edit, old))


def _with_lookalikes(edit: SyntaxEdit, edits: list[SyntaxEdit], new: Source) -> SyntaxEdit:
    with suppress(Mismatch):
        if isinstance(edit, Replace | Remove):
            search = Search(new, edit.where, edit.steps)
            return replace(edit, lookalikes=len(traces(edit, edits, search)))
    return edit


def _needs(module: str, old: Source, new: Source, edits: list[SyntaxEdit]) -> list[SyntaxEdit]:
    """Upstream drops an import when its own last use goes."""
    was, now = ([it for it in side.tree.body if isinstance(it, Import)] for side in (old, new))
    used = {name for edit in edits for name in names_used(edit.new_code())}
    kept = {name for it in was for name in bound_names(it)}
    code = imports_of(now, used & kept)
    return [NeedImports(module, code)] if code else []


def _code_edits(site: Site) -> list[SyntaxEdit]:
    old, new = site.old.tree.body, site.new.tree.body
    if new and not old:
        code = site.new.text[site.new.start(new[0]) : site.new.end(new[-1])]
        return [Insert(str(site), code, at="end")]
    # Outer scopes go first: their patterns look into the inner ones, as the base has them.
    edits = block_edits(site, old, new)
    return sorted(
        edits, key=lambda it: (len(it.where.names), not isinstance(it, Remove | RemoveImport))
    )


def _made(source: Source, edits: Iterable[SyntaxEdit]) -> tuple[Source, set[Names]]:
    """The result, and the scopes of the edits that did not fit."""
    draft = Draft(source.data, lambda data: source if data == source.data else Source(data))
    wrong = set()
    for edit in edits:
        try:
            is_made = draft.make(edit)
        except (Mismatch, LeftOut):
            is_made = False
        wrong |= set() if is_made else {edit.where.names}
    draft.flush()
    return draft.source, wrong


def _coarser(names: Names, coarse: frozenset[Names]) -> Names:
    for depth in range(len(names), -1, -1):
        if names[:depth] not in coarse:
            return names[:depth]
    raise Unplaceable
