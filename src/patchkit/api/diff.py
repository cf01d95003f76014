"""`diff`: the changes that patches make, as a unified diff."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, TargetSpec
from patchkit.host.errors import PatchkitError, explaining_os_errors
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.find import knows_patched_trees
from patchkit.host.tree.tree import Tree
from patchkit.linediff import unified_diff
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.applied import is_unknown_name, trees_of
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import unapply

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference


@dataclass(frozen=True)
class FileDiff:
    """One file without and with the patches. None stands for a file that does not exist."""

    path: str
    old: bytes | None
    new: bytes | None
    executable: bool = False
    mode_changed: bool = False


@dataclass(frozen=True)
class Diff:
    """The result of `diff`. `tree` is None if no tree was named and none has patches."""

    tree: Tree | None
    files: Sequence[FileDiff] = ()
    notes: Sequence[str] = ()

    def unified(self) -> bytes:
        """Return a diff that `git apply` accepts at the root of the tree."""
        return b"".join(
            unified_diff(file.path, file.old, file.new, file.executable, file.mode_changed)
            for file in self.files
        )


@explaining_os_errors()
def diff(
    *patches: "PatchReference",
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Diff:
    """Return the changes of the named patches, or of all applied ones. Nothing is verified."""
    with connect(target, python, host, progress) as where:
        return _diff(patches, where, base, recount, exclude, progress)


def _diff(
    patches: "Sequence[PatchReference]",
    where: TargetSpec,
    base: Location,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> Diff:
    trees = _patched_trees(patches, where, progress)
    if not (trees or patches):
        return Diff(None)
    transactions = [Transaction(tree, progress) for tree in trees]
    recorded = [record.name for opened in transactions for record in opened.ledger.records]
    if trees and all(patch in recorded for patch in patches):
        names = [name for name in recorded if name in patches or not patches]
        chosen = [opened for opened in transactions if any(map(opened.ledger.get, names))]
        return _joined([_changes_of(names, opened) for opened in chosen or transactions])

    from patchkit.plan.apply import plan_all
    from patchkit.resolve.requested import Loading

    loaded = Loading(where, base, progress, recount, exclude).open(patches)
    diffs = []
    for loading, transaction in loaded:
        others = [
            patch.name for other, _ in loaded if other is not loading for patch in other.patches
        ]
        run = plan_all(loading.request, transaction, others)
        transaction.notes += [*loading.notes, *run.notes()]
        diffs.append(_changes_of(list(run.plans), transaction))
    return _joined(diffs)


def _patched_trees(
    patches: "Sequence[PatchReference]", where: TargetSpec, progress: Progress
) -> list[Tree]:
    """Find the trees that may have these patches. If there are none, use those of `apply`."""
    has_no_target = where.target is None and where.python is None
    if all(map(is_unknown_name, patches)):
        return trees_of(patches, where, progress)
    if has_no_target and knows_patched_trees(where):
        with suppress(PatchkitError):
            return trees_of(patches, where, progress)
    return []


def _joined(diffs: Sequence[Diff]) -> Diff:
    """One diff for several packages. Each path is relative to the root of its own tree."""
    files = [file for part in diffs for file in part.files]
    return Diff(diffs[0].tree, files, [note for part in diffs for note in part.notes])


def _changes_of(names: list[str], transaction: Transaction) -> Diff:
    """Revert the patches in memory, and compare the files before and after that."""
    records = [record for record in transaction.ledger.records if record.name in names]
    paths = {path for record in records for path in record.changes}
    transaction.tree.prefetch(paths=paths)
    # Without the patches that came later, so that the diffs of a series apply in order.
    newest_first = (record.name for record in reversed(transaction.ledger.records))
    unapply(transaction, takewhile(lambda name: name not in names, newest_first), force=True)
    workspace, patched = transaction.workspace, transaction.workspace.branch()
    reverted = unapply(transaction, names, force=True)
    files = []
    for path in sorted(paths):
        old, new = workspace[path], patched[path]
        was_executable, executable = (
            bool((side.mode(path) or 0) & 0o100) for side in (workspace, patched)
        )
        if new is None:
            executable = was_executable
        mode_changed = old is not None and executable != was_executable
        if old != new or mode_changed:
            files.append(FileDiff(path, old, new, executable, mode_changed))
    notes = [
        *transaction.notes,
        *(f"{path} no longer has the patch, and is left out" for path in reverted.lost),
        *(f"the diff of {path} includes hand edits" for path in reverted.overridden),
    ]
    return Diff(transaction.tree, files, notes)
