from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, Where
from patchkit.host.errors import PatchkitError, explaining_os_errors
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.find import knows_patched_trees, patched_tree
from patchkit.host.tree.tree import Tree
from patchkit.linediff import unified_diff
from patchkit.remote.connect import HostReference, reaching
from patchkit.resolve.applied import is_unknown_name, tree_of
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import unapply

if TYPE_CHECKING:
    from patchkit.resolve.patches import PatchReference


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
    """`tree` is None where no tree was named and none has patches."""

    tree: Tree | None
    files: Sequence[FileDiff] = ()
    notes: Sequence[str] = ()

    def unified(self) -> bytes:
        """The diff as `git apply` takes it at the tree's root."""
        return b"".join(
            unified_diff(it.path, it.old, it.new, it.executable, it.mode_changed)
            for it in self.files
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
    """What the applied patches changed, or what the named ones change. Nothing is verified."""
    with reaching(target, python, host, progress) as where:
        return _diff(patches, where, base, recount, exclude, progress)


def _diff(
    patches: "Sequence[PatchReference]",
    where: Where,
    base: Location,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> Diff:
    tree = (
        _recording_tree(patches, where, progress)
        if patches
        else patched_tree(where, unpacker(progress))
    )
    if tree is None and not patches:
        return Diff(None)
    if tree is not None:
        transaction = Transaction(tree, progress)
        recorded = [record.name for record in transaction.ledger.records]
        if all(it in recorded for it in patches):
            return _changes_of([it for it in recorded if it in patches or not patches], transaction)

    from patchkit.plan.apply import plan_all
    from patchkit.resolve.requested import Loading

    loading = Loading(where, base, progress, recount, exclude)
    transaction = loading.named(patches)
    run = plan_all(loading.request, transaction)
    transaction.notes += [*loading.notes, *run.notes()]
    return _changes_of(list(run.plans), transaction)


def _recording_tree(
    patches: "Sequence[PatchReference]", where: Where, progress: Progress
) -> Tree | None:
    """The tree that may have these patches applied. Without one, they go where `apply` would."""
    is_bare = where.target is None and where.python is None
    if all(map(is_unknown_name, patches)):
        return tree_of(patches, where, progress)
    if is_bare and knows_patched_trees(where):
        with suppress(PatchkitError):
            return tree_of(patches, where, progress)
    return None


def _changes_of(names: list[str], transaction: Transaction) -> Diff:
    paths = {path for it in transaction.ledger.records if it.name in names for path in it.changes}
    transaction.tree.expect(paths=paths)
    # Without the patches that came later, so that the diffs of a series apply in order.
    newest_first = (record.name for record in reversed(transaction.ledger.records))
    unapply(transaction, takewhile(lambda name: name not in names, newest_first), force=True)
    workspace, patched = transaction.workspace, transaction.workspace.branch()
    takeout = unapply(transaction, names, force=True)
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
        *(f"{path} no longer has the patch, and is left out" for path in takeout.lost),
        *(f"the diff of {path} takes in hand edits" for path in takeout.overridden),
    ]
    return Diff(transaction.tree, files, notes)
