"""Reading a tree's state and committing changes to trees, under their locks.

This is the only way into `host.store.commit` and `host.store.journal`.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host import files
from patchkit.host.dispatch import Host, Reached, on_host
from patchkit.host.errors import refusal
from patchkit.host.files import locked
from patchkit.host.progress import Progress, silent
from patchkit.host.store import commit
from patchkit.host.store.journal import Journal, clear_leftovers, last_journal, recover
from patchkit.host.store.ledger import Ledger, decode_ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Store, Write, folders_above
from patchkit.host.tree.find import forget_tree, remember_tree
from patchkit.host.tree.processes import running_pycache_prefix
from patchkit.host.tree.tree import Tree


@dataclass(frozen=True)
class StoredState:
    """A tree's state, read while no other run could be writing."""

    ledger_bytes: bytes | None
    ledger: Ledger
    live: Mapping[str, bytes | None]
    """The contents of the files that the ledger names."""
    notes: Sequence[str]


@dataclass(frozen=True)
class CommitRequest:
    """What a commit does to one tree."""

    tree: Tree
    writes: Sequence[Write]
    backups: Sequence[tuple[str, bytes]]
    """The paths and contents that the new ledger names, oldest first."""
    emptied: Collection[str]
    """The folders to remove."""
    pycache_prefix: str | None
    to_save: Mapping[str, bytes] = field(default_factory=dict)
    """The user's files of which a copy is saved first."""

    @property
    def host(self) -> Host | None:
        return self.tree.host


@dataclass
class CommitResult:
    saved: Path | None = None
    """The folder with the copies, if any were saved."""
    notes: list[str] = field(default_factory=list)
    by_another_host: bool = False


@on_host
def read_state(tree: Tree, progress: Progress = silent) -> StoredState:
    """Recover from an interrupted run, in every package that it involved, and read the state."""
    with _locked_with_last_run(tree.store, progress) as stores:
        notes = recover(stores)
        ledgers = {}
        for store in stores:
            data = store.read(store.ledger)
            ledgers[store] = data, decode_ledger(data, store.backup, str(store.ledger))
            notes += clear_leftovers(store)  # after decoding: a damaged ledger keeps its backups
        data, ledger = ledgers[tree.store]
        live = {path: tree.read(path) for path in ledger.paths()}
        return StoredState(data, ledger, live, list(dict.fromkeys(notes)))


@on_host
def require_writable(tree: Tree, paths: Sequence[str]) -> None:
    commit.require_writable(tree.store, paths)


@on_host
def folders_made_for(tree: Tree, added: Collection[str]) -> set[str]:
    """The folders above these files that do not exist yet, or that hold no other file."""

    def is_only_for_them(folder: Path) -> bool:
        has_one = False
        for file in folder.rglob("*"):
            if file.parent.name != "__pycache__" and file.is_file():
                if file.relative_to(tree.root).as_posix() not in added:
                    return False
                has_one = True
        return has_one or not folder.exists()

    return {folder for folder in folders_above(added) if is_only_for_them(tree.root / folder)}


@on_host
def write(
    first: CommitRequest,
    *others: CommitRequest,
    rollout: str | None = None,
    reached: Reached | None = None,
    progress: Progress = silent,
) -> list[CommitResult]:
    """Carry out all the requests or none. Their trees are on one machine."""
    requests = {request.tree.store: request for request in (first, *others)}
    # Before writing, so that a command with no --target finds an interrupted run.
    results = {store: CommitResult(notes=_remember(requests[store].tree)) for store in requests}
    with _claimed(list(requests), progress, rollout) as stores:
        for store in stores:
            _require_no_other_commit(store, requests[store].writes)
        parts = [_part(requests[store]) for store in stores]
        for store, saved in zip(stores, commit.commit(parts, reached), strict=True):
            results[store].saved = saved
    for store, request in requests.items():
        if store not in stores:
            results[store].by_another_host = True
            results[store].notes.append("another host mounts the same tree, and has written it")
        elif any(write.path == LEDGER_PATH and write.new is None for write in request.writes):
            forget_tree(request.tree)
    return list(results.values())


def _remember(tree: Tree) -> list[str]:
    try:
        remember_tree(tree)
    except OSError as error:
        return [
            f"cannot write {error.filename} ({error.strerror}), so later commands need --target"
        ]
    return []


def _part(request: CommitRequest) -> commit.Part:
    tree = request.tree
    prefix = request.pycache_prefix or os.environ.get("PYTHONPYCACHEPREFIX")
    return commit.Part(
        tree.store,
        tree.folder,
        request.writes,
        request.backups,
        request.emptied,
        request.to_save,
        prefix or running_pycache_prefix(tree),
    )


def _require_no_other_commit(store: Store, writes: Sequence[Write]) -> None:
    """Planning does not hold the lock, so another run may have committed in the meantime."""
    if store.journal.exists():
        raise refusal("another run was interrupted while this one worked", "run the command again")
    expected = next((write for write in writes if write.path == LEDGER_PATH), None)
    if expected is None or (stored := store.read(store.ledger)) == expected.old:
        return
    old, new = _patch_names(expected.old, store), _patch_names(stored, store)
    changes = [f"applied {name}" for name in sorted(new - old)]
    changes += [f"reverted {name}" for name in sorted(old - new)]
    raise refusal(
        f"another run {', '.join(changes) or 'changed the patches'} while this one worked",
        "run the command again",
        place=str(store.root),
    )


def _patch_names(ledger_bytes: bytes | None, store: Store) -> set[str]:
    ledger = decode_ledger(ledger_bytes, str.encode, str(store.ledger))  # reads no backups
    return {record.name for record in ledger.records}


@contextmanager
def _locked_with_last_run(store: Store, progress: Progress) -> Iterator[list[Store]]:
    """Lock a store, and those that share an interrupted run with it. Yields them all."""
    stores = [store]
    while True:
        with _claimed(stores, progress):
            involved = _stores_of_last_run(store)
            if set(involved) <= set(stores):
                yield involved
                return
        stores = involved  # start again, since locks must be taken in order


def _stores_of_last_run(store: Store) -> list[Store]:
    """State is not trusted, so another store counts only if its own journal names this one."""
    stores, journal = [store], last_journal(store)
    for other in _stores_named(store, journal):
        if other not in stores:
            other.require_sound()
            theirs = last_journal(other)
            is_same_run = journal and theirs and theirs.run == journal.run
            if is_same_run and store in _stores_named(other, theirs):
                stores.append(other)
    return stores


def _stores_named(store: Store, journal: Journal | None) -> list[Store]:
    folders = journal.packages if journal else ()
    return [Tree((store.root / folder).resolve()).store for folder in folders]


@contextmanager
def _claimed(
    stores: Sequence[Store], progress: Progress, rollout: str | None = None
) -> Iterator[list[Store]]:
    """Lock the stores' trees. Yields those that no other host of the rollout is writing.

    A lock may not reach across a network mount, so the first host also creates a claim file.
    """
    claimed: list[Store] = []
    is_locked: dict[Path, bool] = {}
    with ExitStack() as stack:
        for store in sorted(stores, key=lambda store: (store.root, store.folder)):  # no deadlock
            claim = files.staged(store.folder / rollout) if rollout else None
            if not is_locked.get(store.root):  # the packages of a site-packages share a lock
                lock = locked(
                    store.root, progress, give_up=claim.exists if claim else lambda: False
                )
                is_locked[store.root] = stack.enter_context(lock)
            store.require_sound()
            if is_locked[store.root] and (claim is None or _create_claim(claim)):
                claimed.append(store)
                if claim:
                    stack.callback(_remove_claim, claim)
        yield claimed


def _create_claim(claim: Path) -> bool:
    files.make_folder(claim.parent)
    try:
        claim.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _remove_claim(claim: Path) -> None:
    with suppress(OSError):
        files.remove(claim)
        files.remove_empty([claim.parent, claim.parent.parent])
