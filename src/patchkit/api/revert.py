"""`revert`: remove applied patches, from one package or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Progress, silent
from patchkit.host.store.ledger import Record
from patchkit.host.tree.find import names_environment, packages_in, require_own_copy
from patchkit.host.tree.interpreter import serving_interpreter
from patchkit.host.tree.processes import notes_on_what_becomes_stale
from patchkit.host.tree.tree import Tree
from patchkit.plan.revert import plan_revert, require_unused_by_other_packages
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.applied import records_to_revert, trees_of
from patchkit.state.transaction import Transaction, commit_all
from patchkit.workspace import ChangeKind

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference


@dataclass(frozen=True)
class RevertResult:
    """What `revert` did, or would do in a dry run. `tree` is None if no tree has patches."""

    tree: Tree | None
    reverted: Sequence[str] = ()
    files: Mapping[str, ChangeKind] = field(default_factory=dict)
    saved: Path | None = None
    """The folder with copies of files that `force` overwrote, or that a git branch may need."""
    dry_run: bool = False
    notes: Sequence[str] = ()
    packages: Sequence["RevertResult"] = ()
    """If several packages changed, the result for each. The other fields then sum them up."""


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
    """Remove the named patches, or all of them. Later hand edits elsewhere in a file stay."""
    with connect(target, python, host, progress) as where:
        return _revert(patches, where, force, dry_run, progress)


def _revert(
    patches: "Sequence[PatchReference]",
    where: TargetSpec,
    force: bool,
    dry_run: bool,
    progress: Progress,
) -> RevertResult:
    transactions = [Transaction(tree, progress) for tree in trees_of(patches, where, progress)]
    chosen = records_to_revert(patches, transactions)
    affected = [transaction for transaction in transactions if chosen[transaction]]
    other_notes = [note for other in transactions if other not in affected for note in other.notes]
    if not affected:
        tree = transactions[0].tree if transactions else None
        return RevertResult(tree, dry_run=dry_run, notes=other_notes)
    affected[0].notes += other_notes
    interpreter = serving_interpreter(affected[0].tree, where) if where.python else None
    problems: list[Problem] = []
    for transaction in affected:
        try:
            _plan(transaction, chosen[transaction], where, force, dry_run)
        except PatchkitError as error:
            problems += error.problems
    if problems:
        raise PatchkitError(*problems)
    if not force:
        _require_all_parts(chosen, where)
        reverted = [record.name for records in chosen.values() for record in records]
        require_unused_by_other_packages(reverted, transactions)

    if not dry_run:
        for transaction in affected:
            transaction.notes += notes_on_what_becomes_stale(
                transaction.tree, transaction.workspace.changed()
            )
        commit_all(affected, interpreter.pycache_prefix if interpreter else None)
    results = [_result(transaction, chosen[transaction], dry_run) for transaction in affected]
    return results[0] if len(results) == 1 else _combined(results)


def _plan(
    transaction: Transaction,
    records: Sequence[Record],
    where: TargetSpec,
    force: bool,
    dry_run: bool,
) -> None:
    plan = plan_revert(transaction, records, force)
    transaction.to_save += plan.to_save
    if transaction.workspace.changed() and (where.target or where.python):
        with transaction.refusals_as_notes(dry_run):
            require_own_copy(transaction.tree, where)
    transaction.require_writable(dry_run)
    transaction.notes += plan.notes


def _require_all_parts(chosen: Mapping[Transaction, Sequence[Record]], where: TargetSpec) -> None:
    """Refuse to revert half of a diff, if the target does not reach its other packages."""
    in_reach = {transaction.tree.package for transaction in chosen}
    for transaction, records in chosen.items():
        for record in records:
            missing = [package for package in record.other_packages if package not in in_reach]
            if missing and _may_be_patched(missing, where):
                raise refusal(
                    f"{record.name} also changes {' and '.join(missing)}, outside this target",
                    "name the whole environment with --python, or pass --force to revert only the "
                    f"part in {transaction.tree.package}",
                )


def _may_be_patched(packages: Sequence[str], where: TargetSpec) -> bool:
    if not names_environment(where):
        return True
    return any(tree.has_patches for tree in packages_in(where, packages))


def _result(transaction: Transaction, records: Sequence[Record], dry_run: bool) -> RevertResult:
    workspace = transaction.workspace
    return RevertResult(
        transaction.tree,
        [record.name for record in records],
        {path: workspace.change_kind(path) for path in workspace.changed()},
        transaction.saved,
        dry_run,
        list(dict.fromkeys(transaction.notes)),
    )


def _combined(results: Sequence[RevertResult]) -> RevertResult:
    return RevertResult(
        results[0].tree,
        list(dict.fromkeys(name for result in results for name in result.reverted)),
        {path: kind for result in results for path, kind in result.files.items()},
        next((result.saved for result in results if result.saved), None),
        results[0].dry_run,
        list(dict.fromkeys(note for result in results for note in result.notes)),
        results,
    )
