from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchkit.agent.store import digest
from patchkit.api.hosts import HostReference, reaching
from patchkit.api.recorded import is_unknown_name, loaded, name_of
from patchkit.errors import explaining_os_errors
from patchkit.find.trees import patched_tree
from patchkit.ledger import Record
from patchkit.patch.names import name_from
from patchkit.progress import Progress, silent
from patchkit.state.health import PatchState, State
from patchkit.state.transaction import Transaction
from patchkit.target.host import Location, Where
from patchkit.target.interpreter import serving
from patchkit.target.stale import still_stale
from patchkit.target.tree import Tree

if TYPE_CHECKING:
    from patchkit.api.patches import PatchReference

_SUFFIXES = (".py", ".patch", ".diff")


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
    *expected: "PatchReference",
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    progress: Progress = silent,
) -> Status:
    """Compare the tree with its records, byte for byte. An `expected` patch may be `absent`."""
    with reaching(target, python, host, progress) as where:
        return _status(expected, where, progress)


def _status(expected: "Sequence[PatchReference]", where: Where, progress: Progress) -> Status:
    tree = patched_tree(where, progress)
    if tree is None:
        return Status(None, None, _absent(expected, ()))
    transaction = Transaction(tree, progress)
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
    patches += _absent(expected, [it.name for it in patches])
    return Status(tree, executable, patches, transaction.notes)


def _absent(expected: "Sequence[PatchReference]", recorded: Sequence[str]) -> list[PatchStatus]:
    """A plain name needs no file: with its state gone, nothing else may be left of a patch."""
    names: list[str] = []
    for it in (it for it in expected if it not in recorded):
        is_plain = isinstance(it, str) and it == name_from(it) and not it.endswith(_SUFFIXES)
        names += [str(it)] if is_plain and is_unknown_name(it) else map(name_of, loaded(it))
    missing = (it for it in dict.fromkeys(names) if it not in recorded)
    return [PatchStatus(it, "absent", "", {}, "") for it in missing]


def _fingerprint(record: Record) -> str:
    results = sorted(str(digest(change.after)) for change in record.changes.values())
    return str(digest("".join(results).encode()))[:8]
