from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchkit.api.transaction import Transaction
from patchkit.errors import explaining_os_errors
from patchkit.progress import Progress, silent
from patchkit.target import registry
from patchkit.target.find import patched_tree, tree_to_patch
from patchkit.target.interpreter import Location
from patchkit.unified import unified_diff

if TYPE_CHECKING:
    from patchkit.patch.load import PatchReference


@dataclass(frozen=True)
class FileDiff:
    """One file without and with the patches. `old` is None for a file that they add."""

    path: str
    old: bytes | None
    new: bytes

    def unified(self) -> bytes:
        """The diff as `git apply` takes it at the tree's root."""
        return unified_diff(self.path, self.old, self.new)


@explaining_os_errors()
def diff(
    *patches: "PatchReference",
    target: Location = None,
    python: Location = None,
    progress: Progress = silent,
) -> list[FileDiff]:
    """What the applied patches changed, or what the named ones change. Nothing is verified."""
    bare = target is None and python is None
    names = {it for it in patches if isinstance(it, str)}
    if not patches or (bare and registry.patched_trees()):
        tree = patched_tree(target, python, progress)
        if tree is None:
            return []
        transaction = Transaction(tree)
        recorded = {record.name for record in transaction.ledger.records}
        if len(names & recorded) == len(patches):
            return _changes_of(names or recorded, transaction)
        target = tree.folder

    from patchkit.api.planning import plan_all, shared_packages
    from patchkit.patch.load import load_patches

    loaded = load_patches(*patches)
    transaction = Transaction(tree_to_patch(shared_packages(loaded), target, python, progress))
    plan_all(loaded, transaction)
    return _changes_of({patch.name for patch in loaded}, transaction)


def _changes_of(names: set[str], transaction: Transaction) -> list[FileDiff]:
    workspace, patched = transaction.workspace, transaction.workspace.branch()
    paths = {path for it in transaction.ledger.records if it.name in names for path in it.changes}
    transaction.take_out(names, force=True)
    return [
        FileDiff(path, workspace[path], new)
        for path in sorted(paths)
        if (new := patched[path]) is not None and new != workspace[path]
    ]
