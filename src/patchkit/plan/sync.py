"""Planning the first half of `sync`: reverting what a manifest no longer declares."""

from collections.abc import Collection

from patchkit.host.store.ledger import Ledger, Record
from patchkit.plan.apply import ApplyPlan, Request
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


def out_of_order(plan: ApplyPlan, ledger: Ledger) -> set[str]:
    """Return the applied patches that must be applied again, to follow the plan's order.

    A file can depend on that order, as when two patches insert lines at the same place. `ledger`
    is the one that the plan gives.
    """
    ranks = {record.name: rank for rank, record in enumerate(ledger.records)}
    ordered = [record for patch in plan.patches if (record := ledger.get(patch.name))]
    names: set[str] = set()
    for index, record in enumerate(ordered):
        for earlier in ordered[:index]:
            is_late = ranks[earlier.name] > ranks[record.name] or earlier.name in names
            if is_late and (
                earlier.name in record.requires or earlier.changes.keys() & record.changes
            ):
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
