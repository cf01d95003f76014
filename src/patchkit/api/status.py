from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patchkit.agent.store import digest
from patchkit.api.hosts import HostReference, reaching
from patchkit.api.transaction import Transaction
from patchkit.errors import explaining_os_errors
from patchkit.progress import Progress, silent
from patchkit.state.health import PatchState, State
from patchkit.state.ledger import Record
from patchkit.target.find import patched_tree
from patchkit.target.host import Location, Where
from patchkit.target.interpreter import serving
from patchkit.target.stale import still_stale
from patchkit.target.tree import Tree


@dataclass(frozen=True)
class PatchStatus:
    name: str
    state: PatchState
    variant: str
    files: Mapping[str, State]
    fingerprint: str
    """The same wherever the patch wrote the same bytes."""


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
    *,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    progress: Progress = silent,
) -> Status:
    """Compare the tree with its records, byte for byte."""
    with reaching(target, python, host, progress) as where:
        return _status(where, progress)


def _status(where: Where, progress: Progress) -> Status:
    tree = patched_tree(where, progress)
    if tree is None:
        return Status(None)
    transaction = Transaction(tree)
    patches = [
        PatchStatus(
            record.name,
            transaction.state(record),
            record.variant,
            transaction.states(record),
            _fingerprint(record),
        )
        for record in transaction.ledger.records
    ]
    for name in () if patches else transaction.unrecorded():
        transaction.notes.append(
            f"{name} is in this tree, but there is no record to revert it from"
        )
    transaction.notes += still_stale(tree, transaction.ledger.paths())
    executable = transaction.ledger.python
    if where.python or not patches:
        interpreter = serving(tree, where)
        executable = interpreter.executable if interpreter else None
    return Status(tree, executable, patches, transaction.notes)


def _fingerprint(record: Record) -> str:
    results = sorted(str(digest(change.after)) for change in record.changes.values())
    return str(digest("".join(results).encode()))[:8]
