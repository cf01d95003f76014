"""Planning the first half of `sync`: reverting what a manifest no longer declares."""

from collections.abc import Collection

from patchkit.host.errors import PatchkitError
from patchkit.host.store.ledger import Record
from patchkit.plan.apply import Request, plan_all
from patchkit.plan.revert import RevertPlan, plan_revert
from patchkit.state.patch_locations import is_unchanged
from patchkit.state.tree_state import TreeState
from patchkit.state.unapply import with_dependents


def revert_undeclared(tree_state: TreeState, request: Request) -> RevertPlan:
    """Revert the patches that are not in the request, and the old versions of changed files.

    Patches that build on those are reverted too, and planning the request puts them back.
    """
    records = tree_state.ledger.records
    return revert_with_dependents(
        tree_state, {record.name for record in records if _is_undeclared(record, request)}
    )


def out_of_order(tree_state: TreeState, request: Request, elsewhere: Collection[str]) -> set[str]:
    """Return the applied patches that must be applied again, to follow the request's order.

    A file can depend on that order, as when two patches insert lines at the same place.
    """
    if len(request.patches) < 2 or not tree_state.ledger.records:
        return set()
    with tree_state.trial():
        try:
            plan = plan_all(request, tree_state, elsewhere)
        except PatchkitError:  # the real run reports it
            return set()
        ledger = tree_state.ledger
    ordered = [record for patch in plan.patches if (record := ledger.get(patch.name))]
    names: set[str] = set()
    for index, record in enumerate(ordered):
        for earlier in ordered[:index]:
            is_swapped = ledger.records.index(earlier) > ledger.records.index(record)
            is_related = earlier.name in record.requires or earlier.changes.keys() & record.changes
            if is_related and (is_swapped or earlier.name in names):
                names.add(record.name)
    return names.intersection(plan.in_place)


def revert_with_dependents(tree_state: TreeState, patches: Collection[str]) -> RevertPlan:
    """Revert these patches, and those that require them or changed their lines."""
    records, names = tree_state.ledger.records, set(patches)
    if not names:
        return RevertPlan((), ())
    for record in records:  # a patch comes after those that it requires
        if names.intersection(record.requires):
            names.add(record.name)
    names = with_dependents(names, tree_state)
    leaving = [record for record in records if record.name in names]
    return plan_revert(tree_state, leaving, force=False, is_final=False)


def _is_undeclared(record: Record, request: Request) -> bool:
    if all(patch.name != record.name for patch in request.patches):
        return True
    file = request.files.get(record.name)
    return file is not None and not is_unchanged(file, record)
