from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, Where
from patchkit.host.errors import explaining_os_errors
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.find import require_own_copy
from patchkit.host.tree.interpreter import serving
from patchkit.host.tree.processes import made_stale
from patchkit.host.tree.tree import Tree
from patchkit.plan.revert import plan_revert
from patchkit.remote.connect import HostReference, reaching
from patchkit.resolve.applied import records_to_revert, tree_of
from patchkit.state.transaction import Transaction
from patchkit.workspace import Fate

if TYPE_CHECKING:
    from patchkit.resolve.patches import PatchReference


@dataclass(frozen=True)
class RevertResult:
    """After a dry run, what would have happened. `tree` is None where no tree has patches."""

    tree: Tree | None
    reverted: Sequence[str] = ()
    files: Mapping[str, Fate] = field(default_factory=dict)
    saved: Path | None = None
    """Where copies are of the files that `force` overrode, or that a branch may still need."""
    dry_run: bool = False
    notes: Sequence[str] = ()


@explaining_os_errors()
def revert(
    *patches: "PatchReference",
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    force: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> RevertResult:
    """Take the named patches out, or all of them. Later hand edits elsewhere in a file stay."""
    with reaching(target, python, host, progress) as where:
        return _revert(patches, where, force, dry_run, progress)


def _revert(
    patches: "Sequence[PatchReference]",
    where: Where,
    force: bool,
    dry_run: bool,
    progress: Progress,
) -> RevertResult:
    tree = tree_of(patches, where, progress)
    transaction = Transaction(tree, progress) if tree else None
    records = records_to_revert(patches, transaction)
    if transaction is None or not records:
        return RevertResult(tree, dry_run=dry_run, notes=transaction.notes if transaction else ())
    tree, workspace = transaction.tree, transaction.workspace
    interpreter = serving(tree, where) if where.python else None
    plan = plan_revert(transaction, records, force)
    changed = workspace.changed()
    if changed and (where.target or where.python):
        with transaction.noted_in_dry_run(dry_run):
            require_own_copy(tree, where)
    transaction.require_writable(dry_run)

    saved = None
    if not dry_run:
        transaction.notes += made_stale(tree, changed)
        saved = transaction.commit(interpreter.pycache_prefix if interpreter else None, plan.keep)
    names = [record.name for record in records]
    files = {path: workspace.fate(path) for path in changed}
    notes = list(dict.fromkeys([*transaction.notes, *plan.notes]))
    return RevertResult(tree, names, files, saved, dry_run, notes)
