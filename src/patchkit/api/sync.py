"""`sync`: make an environment have exactly the patches of a manifest."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import explaining_os_errors
from patchkit.host.progress import Progress, silent
from patchkit.host.store.ledger import Record
from patchkit.host.tree.find import patched_in_target
from patchkit.host.tree.tree import Tree
from patchkit.patch.manifest import DEFAULT_NAME
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.references import PatchReference, declared_in
from patchkit.resolve.unchanged import unchanged_patches
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction
from patchkit.workspace import gc_paused

if TYPE_CHECKING:
    from patchkit.api.apply import ApplyResult, VerifyMode
    from patchkit.plan.apply import ApplyPlan, PatchOutcome, Request
    from patchkit.plan.revert import RevertPlan

Action = Literal["applied", "restored", "updated", "reverted", "unchanged", "already there"]


@dataclass(frozen=True)
class SyncResult:
    """What `sync` did, or would do with `check` or `dry_run`."""

    trees: Sequence[Tree]
    actions: Mapping[str, Action]
    """The action for each patch. `restored` means that an upgrade or git had removed it."""
    applied: "ApplyResult | None" = None
    """The files, checks and notes. None if a check found nothing to plan."""

    @property
    def was_in_sync(self) -> bool:
        has_changes = self.applied is not None and bool(self.applied.files)
        return not has_changes and set(self.actions.values()) <= {"unchanged", "already there"}


@explaining_os_errors()
@gc_paused()
def sync(
    manifest: str | os.PathLike[str] = DEFAULT_NAME,
    *,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    check: bool = False,
    dry_run: bool = False,
    verify: "VerifyMode" = "auto",
    progress: Progress = silent,
) -> SyncResult:
    """Apply, update and revert patches until the target has those of the manifest, all or none.

    `check` only compares: it writes nothing and imports nothing. With no target, this is the
    active environment.
    """
    references = declared_in(Path(manifest).expanduser(), progress)
    with connect(target, python, host, progress) as where:
        trees = patched_in_target(where, unpacker(progress))
        if check and trees:
            transactions = [Transaction(tree, progress) for tree in trees]
            if (names := unchanged_patches(references, transactions)) is not None:
                return SyncResult(trees, dict.fromkeys(names, "unchanged"))
        mode = "static" if check else verify
        return _sync(references, trees, where, check or dry_run, mode, progress)


def _sync(
    references: Sequence[PatchReference],
    patched: Sequence[Tree],
    where: TargetSpec,
    dry_run: bool,
    verify: "VerifyMode",
    progress: Progress,
) -> SyncResult:
    from patchkit.api.apply import apply_loaded  # late: a check that passes plans nothing
    from patchkit.plan.sync import revert_undeclared
    from patchkit.resolve.requested import Loading

    loaded = Loading(where, None, progress, is_complete=True).open(references) if references else []
    opened = [transaction.tree for _, transaction in loaded]
    loaded += [
        (Loading(where, None, progress), Transaction(tree, progress))
        for tree in patched
        if tree not in opened
    ]
    if not loaded:
        return SyncResult((), {})

    lost = {
        record.name
        for _, transaction in loaded
        for record in transaction.ledger.records
        if transaction.state(record) == "lost"
    }
    for loading, transaction in loaded:
        _note_revert(transaction, revert_undeclared(transaction, loading.request))
    moved: set[str] = set()
    result = apply_loaded(loaded, dry_run, verify, partial(_plan_in_order, moved))

    before = [record for _, transaction in loaded for record in transaction.stored.ledger.records]
    after = [record for _, transaction in loaded for record in transaction.ledger.records]
    actions: dict[str, Action] = {record.name: "reverted" for record in before}
    for patch in result.patches:
        actions.pop(patch.name, None)  # so that the reverted ones come first
        changed = () if patch.name in moved else result.files
        actions[patch.name] = _action(patch, before, after, lost, changed)
    return SyncResult([transaction.tree for _, transaction in loaded], actions, result)


def _plan_in_order(
    moved: set[str], request: "Request", transaction: Transaction, elsewhere: Collection[str]
) -> "ApplyPlan":
    """Plan the request. Patches that are out of order are applied again, and added to `moved`."""
    from patchkit.plan.apply import plan_all
    from patchkit.plan.sync import out_of_order, revert_with_dependents

    restore = transaction.checkpoint()
    plan = plan_all(request, transaction, elsewhere)
    if not (names := out_of_order(plan, transaction.ledger)):
        return plan
    restore()
    _note_revert(transaction, revert_with_dependents(transaction, names))
    transaction.notes += [
        f"{name} is applied again, to keep the manifest's order" for name in sorted(names)
    ]
    moved |= names
    return plan_all(request, transaction, elsewhere)


def _note_revert(transaction: Transaction, plan: "RevertPlan") -> None:
    transaction.to_save += plan.to_save
    transaction.notes += plan.notes


def _action(
    patch: "PatchOutcome",
    before: Sequence[Record],
    after: Sequence[Record],
    lost: Collection[str],
    changed: Collection[str],
) -> Action:
    name = patch.name
    old = [path for record in before if record.name == name for path in record.changes]
    new = [path for record in after if record.name == name for path in record.changes]
    if not new:
        return "reverted" if old and name not in lost else "already there"
    if not old:
        return "applied"
    if name in lost:
        return "restored"
    is_untouched = patch.outcome == "already applied" or {*old, *new}.isdisjoint(changed)
    return "unchanged" if is_untouched else "updated"
