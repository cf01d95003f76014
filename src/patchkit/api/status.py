from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from patchkit.agent.store import digest
from patchkit.api.hosts import HostReference, reaching
from patchkit.api.recorded import is_unknown_name, loaded, name_of, tree_of
from patchkit.errors import PatchkitError, explaining_os_errors
from patchkit.ledger import Record
from patchkit.patch.names import name_from
from patchkit.progress import Progress, silent
from patchkit.state.health import PatchState, State
from patchkit.state.transaction import Transaction
from patchkit.target.host import Location, Where, meanwhile
from patchkit.target.interpreter import serving
from patchkit.target.owner import is_anothers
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
    tree = tree_of(expected, where, progress)
    if tree is None:
        return Status(None, None, _absent(_meant(expected, ()), ()))
    transaction = Transaction(tree, progress)
    recorded = [it.name for it in transaction.ledger.records]
    meant = _meant(expected, recorded)
    patches = [
        PatchStatus(
            record.name,
            _state(record, meant.get(record.name), transaction, progress),
            record.variant,
            transaction.states(record),
            _fingerprint(record),
        )
        for record in transaction.ledger.records
    ]

    def python() -> str | None:
        if not where.python and (patches or is_anothers(tree)):  # the search runs the tree's Python
            return transaction.ledger.python
        interpreter = serving(tree, where)
        return interpreter.executable if interpreter else None

    executable, unrecorded = (
        (python(), []) if patches else meanwhile(tree, python, transaction.unrecorded)
    )
    for name in unrecorded:
        transaction.notes.append(
            f"{name} is in this tree, but there is no record to revert it from"
        )
    transaction.notes += still_stale(tree, transaction.ledger.paths())
    patches += _absent(meant, recorded)
    return Status(tree, executable, patches, transaction.notes)


def _meant(
    expected: "Sequence[PatchReference]", recorded: Sequence[str]
) -> dict[str, "PatchReference"]:
    """By name. A plain one needs no file: with its state gone, nothing else may be left of it."""
    found: dict[str, PatchReference] = {}
    for it in (it for it in expected if it not in recorded):
        is_plain = isinstance(it, str) and it == name_from(it) and not it.endswith(_SUFFIXES)
        for patch in [str(it)] if is_plain and is_unknown_name(it) else loaded(it):
            found[name_of(patch)] = it if isinstance(patch, str) else patch
    return found


def _state(
    record: Record, named: "PatchReference | None", transaction: Transaction, progress: Progress
) -> PatchState:
    """A patch that was named by its file must be there as that file has it now."""
    if (state := transaction.state(record)) != "applied" or named is None:
        return state
    from patchkit.api.patches import load_patches  # late: a recorded name needs neither
    from patchkit.api.planning import replanned

    tree = transaction.tree
    try:
        patches = load_patches(named, base=tree, host=tree.host, progress=progress)
    except PatchkitError as error:  # a diff that needs its --base
        transaction.notes.append(
            f"{record.name} was checked by name only: {error.problems[0].cause}"
        )
        return state
    same = (it for it in patches if it.name == record.name)
    return state if any(replanned(it, record, transaction, False) for it in same) else "outdated"


def _absent(names: Iterable[str], recorded: Sequence[str]) -> list[PatchStatus]:
    return [PatchStatus(it, "absent", "", {}, "") for it in names if it not in recorded]


def _fingerprint(record: Record) -> str:
    results = sorted(str(digest(change.after)) for change in record.changes.values())
    return str(digest("".join(results).encode()))[:8]
