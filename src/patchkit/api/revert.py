from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, Where
from patchkit.host.errors import PatchkitError, explaining_os_errors, refusal
from patchkit.host.progress import Progress, ignore, silent
from patchkit.host.store.ledger import Record
from patchkit.host.tree.find import require_own_copy
from patchkit.host.tree.interpreter import serving
from patchkit.host.tree.processes import made_stale
from patchkit.host.tree.tree import Tree
from patchkit.plan.revert import (
    InGit,
    require_history,
    require_not_required,
    require_not_stashed,
    require_not_used,
)
from patchkit.remote.connect import HostReference, reaching
from patchkit.resolve.applied import is_unknown_name, meant_by, tree_of
from patchkit.state.transaction import Transaction
from patchkit.workspace import Fate

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference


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
    records = _records(patches, transaction)
    if transaction is None or not records:
        return RevertResult(tree, dry_run=dry_run, notes=transaction.notes if transaction else ())
    tree, workspace = transaction.tree, transaction.workspace
    interpreter = serving(tree, where) if where.python else None
    names = [record.name for record in records]
    if not force:
        require_not_required(names, transaction.ledger.records)
    in_git = InGit(tree, transaction.ledger, records, workspace)
    takeout = transaction.take_out(names, force=force)
    if takeout.outdated:
        raise PatchkitError(*takeout.outdated)
    if not force:
        require_history(transaction)
        require_not_stashed(tree, records, takeout)
        require_not_used(takeout)
        transaction.notes += in_git.spare_modules()
    if workspace.changed():
        with transaction.noted_in_dry_run(dry_run):
            require_own_copy(tree, where, interpreter.search_path if interpreter else ())
    transaction.require_writable(dry_run)
    changed, keep = workspace.changed(), list(takeout.overridden)
    committed = in_git.names()
    if transaction.health.lacks_history:
        keep += [path for path in changed if workspace.live(path) is not None]
    if committed or (takeout.lost and tree.kind == "checkout"):  # the hooks may live on in git
        keep += [path for path in changed if workspace[path] is None]
    saved = None
    if not dry_run:
        transaction.notes += made_stale(tree, changed)
        saved = transaction.commit(interpreter.pycache_prefix if interpreter else None, keep)
    notes = [
        *transaction.notes,
        *(f"{path} no longer has the patch, and stays as it is" for path in takeout.lost),
        *(f"--force overrides the hand edits in {path}" for path in takeout.overridden),
        *(f"git has {name} staged or committed, so `git add` the revert too" for name in committed),
    ]
    files = {path: workspace.fate(path) for path in changed}
    return RevertResult(tree, names, files, saved, dry_run, list(dict.fromkeys(notes)))


def _records(patches: "Sequence[PatchReference]", transaction: Transaction | None) -> list[Record]:
    """A recorded name needs neither the patch's file nor libcst. Anything else is loaded."""
    recorded = {it.name: it for it in transaction.ledger.records} if transaction else {}
    others = [it for it in patches if not (isinstance(it, str) and it in recorded)]
    for reference in others:
        _require_known(reference, recorded)
    found = meant_by(others, transaction, transaction.notes.append if transaction else ignore)
    for meant in found:
        if meant.is_unclear:
            raise refusal(
                f"the {meant.name} that is applied came from another file, with other changes",
                f"to take it out, name it: `patchkit revert {meant.name}`",
                place=str(meant.file),
            )
    whole = [meant.patch for meant in found if meant.patch]
    if transaction and (whole or not recorded) and (stranded := transaction.unrecorded(whole)):
        raise refusal(
            f"{', '.join(stranded)} is in this tree, but there is no record to revert it from",
            "copy the state folder from the tree that was patched, or restore the package",
            place=str(transaction.tree.store.folder),
        )
    wanted = [*patches, *(meant.name for meant in found)]
    return [record for name, record in recorded.items() if name in wanted or not patches]


def _require_known(reference: "PatchReference", recorded: Mapping[str, Record]) -> None:
    if is_unknown_name(reference):
        raise refusal(
            f"unknown patch {reference!r}: it is not applied, not in the catalogue and not a path",
            f"name one that is applied: {', '.join(recorded)}"
            if recorded
            else "`patchkit status` shows what is applied",
        )
