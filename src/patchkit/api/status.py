"""`status`: compare a target's files with the records of its patches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Location, TargetSpec, run_concurrently
from patchkit.host.errors import PatchkitError, explaining_os_errors
from patchkit.host.progress import Progress, ignore, silent
from patchkit.host.store.ledger import Record
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.interpreter import serving_interpreter
from patchkit.host.tree.processes import notes_on_stale_servers
from patchkit.host.tree.shadowing import shadowing_files
from patchkit.host.tree.tree import Tree, belongs_to_other_user
from patchkit.patch.discovery import name_from
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.applied import NamedPatch, identify, is_unknown_name, trees_of
from patchkit.state.transaction import Transaction
from patchkit.state.tree_state import PatchState, State

if TYPE_CHECKING:
    from patchkit.resolve.references import PatchReference

_SUFFIXES = (".py", ".patch", ".diff")
WORST_FIRST = ("absent", "lost", "shadowed", "outdated", "partial", "edited", "applied")


@dataclass(frozen=True)
class PatchStatus:
    name: str
    state: PatchState
    variant: str
    files: Mapping[str, State]
    fingerprint: str
    """A short hash, which is equal on hosts where the patch wrote the same bytes."""


@dataclass(frozen=True)
class Status:
    """`tree` is None if no tree has patches, and the options do not select a single one."""

    tree: Tree | None
    python: str | None = None
    patches: Sequence[PatchStatus] = ()
    notes: Sequence[str] = ()
    packages: Sequence["Status"] = ()
    """If several packages have patches, the status of each. The other fields then sum them up."""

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
    with connect(target, python, host, progress) as where:
        trees = trees_of(expected, where, progress)
        if not trees:
            return Status(None, None, _absent(_identify(expected, None)))
        found = [_status(tree, expected, where, recount, exclude, progress) for tree in trees]
    statuses = [package for package, _ in found]
    result = statuses[0] if len(statuses) == 1 else _combined(statuses)
    # A patch is absent only if every package lacks it.
    absent = [name for key, name in found[0][1].items() if all(key in lacks for _, lacks in found)]
    return replace(result, patches=[*result.patches, *_absent(absent)])


def _status(
    tree: Tree,
    expected: "Sequence[PatchReference]",
    where: TargetSpec,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> tuple[Status, dict[Path | str, str]]:
    """One package's status, and the names of the expected patches that it lacks, by their file."""
    transaction = Transaction(tree, progress)
    recorded = [record.name for record in transaction.ledger.records]
    named = _identify(expected, transaction)
    patches = [
        PatchStatus(
            record.name,
            _state(record, named.get(record.name), transaction, recount, exclude, progress),
            record.variant,
            transaction.states(record),
            _fingerprint(str(digest(change.after)) for change in record.changes.values()),
        )
        for record in transaction.ledger.records
    ]
    patches = _with_shadowing(patches, transaction)

    def python() -> str | None:
        if not where.python and (
            patches or belongs_to_other_user(tree)
        ):  # the search runs the tree's Python
            return transaction.ledger.python
        interpreter = serving_interpreter(tree, where)
        return interpreter.executable if interpreter else None

    def find_unrecorded() -> list[str]:
        from patchkit.plan.variants import unrecorded_patches  # late: it loads the edits

        return unrecorded_patches(transaction)

    executable, unrecorded = (
        (python(), []) if patches else run_concurrently(tree, python, find_unrecorded)
    )
    for name in unrecorded:
        transaction.notes.append(
            f"{name} is in this tree, but there is no record to revert it from"
        )
    transaction.notes += notes_on_stale_servers(tree, transaction.ledger.paths())
    absent = {patch.file or name: name for name, patch in named.items() if name not in recorded}
    return Status(tree, executable, patches, transaction.notes), absent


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


def _combined(statuses: Sequence[Status]) -> Status:
    parts: dict[str, list[PatchStatus]] = {}
    for package in statuses:
        for patch in package.patches:
            parts.setdefault(patch.name, []).append(patch)
    patches = [_merged(same_name) for same_name in parts.values()]
    notes = list(dict.fromkeys(note for package in statuses for note in package.notes))
    return Status(statuses[0].tree, statuses[0].python, patches, notes, statuses)


def _merged(parts: Sequence[PatchStatus]) -> PatchStatus:
    """A patch that several packages have is in the worst state of its parts."""
    if len(parts) == 1:
        return parts[0]
    worst = min(parts, key=lambda part: WORST_FIRST.index(part.state))
    files = {path: state for part in parts for path, state in part.files.items()}
    return replace(worst, files=files, fingerprint=_fingerprint(part.fingerprint for part in parts))


def _identify(
    expected: "Sequence[PatchReference]", transaction: Transaction | None
) -> dict[str, NamedPatch]:
    """The expected patches by name. An unknown name is no error: that patch is absent."""
    recorded = [record.name for record in transaction.ledger.records] if transaction else []
    references = [reference for reference in expected if reference not in recorded]
    unknown = [
        name
        for name in references
        if isinstance(name, str)
        and name == name_from(name)
        and not name.endswith(_SUFFIXES)
        and is_unknown_name(name)
    ]
    others = [reference for reference in references if reference not in unknown]
    found = identify(others, transaction, transaction.notes.append if transaction else ignore)
    return {named.name: named for named in (*map(NamedPatch, unknown), *found)}


def _state(
    record: Record,
    named: NamedPatch | None,
    transaction: Transaction,
    recount: bool,
    exclude: Sequence[str],
    progress: Progress,
) -> PatchState:
    """A patch that was named by its file is outdated unless the tree has that very version."""
    if (state := transaction.state(record)) != "applied" or named is None:
        return state
    # Late: a recorded name needs none of these.
    from patchkit.plan.apply import replanned
    from patchkit.resolve.patches import load_patches
    from patchkit.state.patch_locations import is_unchanged

    tree, patches = transaction.tree, [named.patch] if named.patch else []
    if named.file and not patches:
        if is_unchanged(named.file, record):
            return state
        try:
            patches = load_patches(
                named.file,
                base=tree,
                host=tree.host,
                recount=recount,
                exclude=exclude,
                progress=progress,
            )
        except PatchkitError as error:
            cause = error.problems[0].cause
            transaction.notes.append(f"{named.file} is not the file that was applied, and {cause}")
    is_current = any(replanned(patch, record, transaction) for patch in patches)
    return state if is_current else "outdated"


def _absent(names: Iterable[str]) -> list[PatchStatus]:
    return [PatchStatus(name, "absent", "", {}, "") for name in names]


def _fingerprint(hashes: Iterable[str]) -> str:
    return str(digest("".join(sorted(hashes)).encode()))[:8]
