from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patchkit.api.transaction import Transaction
from patchkit.errors import explaining_os_errors
from patchkit.progress import Progress, silent
from patchkit.state.health import PatchState, State
from patchkit.target.find import patched_tree
from patchkit.target.interpreter import Location, serving
from patchkit.target.tree import Tree


@dataclass(frozen=True)
class PatchStatus:
    name: str
    state: PatchState
    variant: str
    files: Mapping[str, State]


@dataclass(frozen=True)
class Status:
    """`tree` is None where no one tree was named and none has patches."""

    tree: Tree | None
    python: str | None = None
    patches: Sequence[PatchStatus] = ()
    notes: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return all(patch.state == "applied" for patch in self.patches)


@explaining_os_errors()
def status(
    *, target: Location = None, python: Location = None, progress: Progress = silent
) -> Status:
    """Compare the tree with its records, byte for byte."""
    tree = patched_tree(target, python, progress)
    if tree is None:
        return Status(None)
    transaction = Transaction(tree)
    patches = [
        PatchStatus(
            record.name, transaction.state(record), record.variant, transaction.states(record)
        )
        for record in transaction.ledger.records
    ]
    for name in () if patches else transaction.unrecorded():
        transaction.notes.append(
            f"{name} is in this tree, but there is no record to revert it from"
        )
    executable = transaction.ledger.python
    if python or not patches:
        interpreter = serving(tree, target, python)
        executable = interpreter.executable if interpreter else None
    return Status(tree, executable, patches, transaction.notes)
