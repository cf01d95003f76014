from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, Where, meanwhile
from patchkit.host.errors import PatchkitError, explaining_os_errors
from patchkit.host.progress import Progress, ignore, silent
from patchkit.host.store.ledger import Record
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.interpreter import serving
from patchkit.host.tree.processes import still_stale
from patchkit.host.tree.shadowing import shadowing_files
from patchkit.host.tree.tree import Tree, is_anothers
from patchkit.patch.discovery import name_from
from patchkit.remote.connect import HostReference, reaching
from patchkit.resolve.applied import Meant, is_unknown_name, meant_by, tree_of
from patchkit.state.transaction import Transaction
from patchkit.state.tree_state import PatchState, State

if TYPE_CHECKING:
    from patchkit.resolve.patches import PatchReference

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
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Status:
    """Compare the tree with its records, byte for byte. An `expected` patch may be `absent`."""
    with reaching(target, python, host, progress) as where:
        return _status(expected, where, recount, exclude, progress)


def _status(
    expected: "Sequence[PatchReference]",
    where: Where,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> Status:
    tree = tree_of(expected, where, progress)
    if tree is None:
        return Status(None, None, _absent(_meant(expected, None), ()))
    transaction = Transaction(tree, progress)
    recorded = [it.name for it in transaction.ledger.records]
    meant = _meant(expected, transaction)
    patches = [
        PatchStatus(
            record.name,
            _state(record, meant.get(record.name), transaction, recount, exclude, progress),
            record.variant,
            transaction.states(record),
            _fingerprint(record),
        )
        for record in transaction.ledger.records
    ]
    patches = _with_shadowing(patches, transaction)

    def python() -> str | None:
        if not where.python and (patches or is_anothers(tree)):  # the search runs the tree's Python
            return transaction.ledger.python
        interpreter = serving(tree, where)
        return interpreter.executable if interpreter else None

    def unrecorded() -> list[str]:
        from patchkit.plan.variants import unrecorded_patches  # late: it loads the edits

        return unrecorded_patches(transaction)

    executable, stranded = (python(), []) if patches else meanwhile(tree, python, unrecorded)
    for name in stranded:
        transaction.notes.append(
            f"{name} is in this tree, but there is no record to revert it from"
        )
    transaction.notes += still_stale(tree, transaction.ledger.paths())
    patches += _absent(meant, recorded)
    return Status(tree, executable, patches, transaction.notes)


def _with_shadowing(patches: list[PatchStatus], transaction: Transaction) -> list[PatchStatus]:
    """Mark the patches of modules that Python no longer reads, as after a compiled build."""
    tree, workspace = transaction.tree, transaction.workspace
    paths = [path for path in transaction.ledger.paths() if tree.is_module(path)]
    paths = [path for path in paths if workspace[path] is not None]
    shadowed = shadowing_files(tree, paths, transaction.ledger.python) if paths else {}
    for path, files in shadowed.items():
        transaction.notes.append(f"Python imports {files[0]} instead of {path}")
    return [
        replace(patch, state="shadowed")
        if patch.state in ("applied", "edited") and shadowed.keys() & patch.files.keys()
        else patch
        for patch in patches
    ]


def _meant(
    expected: "Sequence[PatchReference]", transaction: Transaction | None
) -> dict[str, Meant]:
    """By name. A plain one needs no file: with its state gone, nothing else may be left of it."""
    recorded = [record.name for record in transaction.ledger.records] if transaction else []
    references = [reference for reference in expected if reference not in recorded]
    plain = [
        name
        for name in references
        if isinstance(name, str)
        and name == name_from(name)
        and not name.endswith(_SUFFIXES)
        and is_unknown_name(name)
    ]
    others = [reference for reference in references if reference not in plain]
    found = meant_by(others, transaction, transaction.notes.append if transaction else ignore)
    return {meant.name: meant for meant in (*map(Meant, plain), *found)}


def _state(
    record: Record,
    meant: Meant | None,
    transaction: Transaction,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> PatchState:
    """A patch that was named by its file must be there as that file has it now."""
    if (state := transaction.state(record)) != "applied" or meant is None:
        return state
    from patchkit.plan.apply import replanned
    from patchkit.resolve.patches import load_patches
    from patchkit.state.patch_locations import (
        is_unchanged,  # late: a recorded name needs none of these
    )

    tree, patches = transaction.tree, [meant.patch] if meant.patch else []
    if meant.file and not patches:
        if is_unchanged(meant.file, record):
            return state
        try:
            patches = load_patches(
                meant.file,
                base=tree,
                host=tree.host,
                recount=recount,
                exclude=exclude,
                progress=progress,
            )
        except PatchkitError as error:
            cause = error.problems[0].cause
            transaction.notes.append(f"{meant.file} is not the file that was applied, and {cause}")
    is_current = any(replanned(patch, record, transaction) for patch in patches)
    return state if is_current else "outdated"


def _absent(names: Iterable[str], recorded: Sequence[str]) -> list[PatchStatus]:
    return [PatchStatus(it, "absent", "", {}, "") for it in names if it not in recorded]


def _fingerprint(record: Record) -> str:
    results = sorted(str(digest(change.after)) for change in record.changes.values())
    return str(digest("".join(results).encode()))[:8]
