"""Planning the first half of `sync`: reverting what a manifest no longer declares."""

from patchkit.host.store.ledger import Record
from patchkit.plan.apply import Request
from patchkit.plan.revert import RevertPlan, plan_revert
from patchkit.state.patch_locations import is_unchanged
from patchkit.state.tree_state import TreeState
from patchkit.state.unapply import with_dependents


def revert_undeclared(tree_state: TreeState, request: Request) -> RevertPlan:
    """Revert the patches that are not in the request, and the old versions of changed files.

    Patches that build on those are reverted too, and planning the request puts them back.
    """
    records = tree_state.ledger.records
    names = {record.name for record in records if _is_undeclared(record, request)}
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
