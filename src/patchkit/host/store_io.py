"""Reading a tree's state and committing a change to it, under the tree's lock.

This is the only way into `host.store.commit` and `host.store.journal`.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from patchkit.host import files
from patchkit.host.dispatch import Reached, on_host
from patchkit.host.errors import refusal
from patchkit.host.files import locked
from patchkit.host.progress import Progress, silent
from patchkit.host.store import commit
from patchkit.host.store.journal import clear_leftovers, undo_interrupted
from patchkit.host.store.ledger import Ledger, decode_ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Store, Write
from patchkit.host.tree.find import forget_tree, remember_tree
from patchkit.host.tree.processes import running_pycache_prefix
from patchkit.host.tree.tree import Tree


@dataclass(frozen=True)
class Opened:
    """`live` has the files that the ledger names, read while no other run could be writing."""

    stored: bytes | None
    ledger: Ledger
    live: Mapping[str, bytes | None]
    notes: Sequence[str]


@dataclass(frozen=True)
class Order:
    """All that one commit does."""

    writes: Sequence[Write]
    backups: Sequence[tuple[str, bytes]]
    emptied: Collection[str]
    pycache_prefix: str | None
    keep: Mapping[str, bytes] = field(default_factory=dict)
    """Users' files, of which copies are saved first."""


@dataclass(frozen=True)
class Written:
    saved: Path | None = None
    notes: Sequence[str] = ()
    by_another_host: bool = False


@on_host
def opened(tree: Tree, progress: Progress = silent) -> Opened:
    store = tree.store
    with _claimed(store, progress):
        notes = undo_interrupted(store)
        stored = store.read(store.ledger)
        ledger = decode_ledger(stored, store.backup, str(store.ledger))
        notes += clear_leftovers(store)  # only now: a damaged ledger must keep its backups
        return Opened(stored, ledger, {path: tree.read(path) for path in ledger.paths()}, notes)


@on_host
def require_writable(tree: Tree, paths: Sequence[str]) -> None:
    commit.require_writable(tree.store, paths)


@on_host
def folders_made_for(tree: Tree, added: Collection[str]) -> set[str]:
    return _made_for(added, tree.root)


@on_host
def write(
    tree: Tree,
    order: Order,
    rollout: str | None = None,
    reached: Reached | None = None,
    progress: Progress = silent,
) -> Written:
    store, notes = tree.store, []
    try:
        remember_tree(tree)  # first, so that a bare command finds an interrupted run
    except OSError as error:
        notes.append(
            f"cannot write {error.filename} ({error.strerror}), so later commands need --target"
        )
    with _claimed(store, progress, rollout) as is_first:
        if not is_first:
            shared = "another of the hosts mounts this very tree, so it was written once"
            return Written(None, [*notes, shared], by_another_host=True)
        _require_first(store, order)
        prefix = order.pycache_prefix or os.environ.get("PYTHONPYCACHEPREFIX")
        prefix = prefix or running_pycache_prefix(tree)
        saved = commit.commit(
            store, order.writes, order.backups, prefix, order.emptied, order.keep, reached
        )
    if any(it.path == LEDGER_PATH and it.new is None for it in order.writes):
        forget_tree(tree)
    return Written(saved, notes)


def folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of these files, less the root."""
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}


def _require_first(store: Store, order: Order) -> None:
    """Runs plan without the lock, so another may have committed meanwhile."""
    if store.journal.exists():
        raise refusal("another run was interrupted while this one worked", "run the command again")
    known = [it.old for it in order.writes if it.path == LEDGER_PATH]
    if known and (stored := store.read(store.ledger)) != known[0]:
        old, new = (
            {it.name for it in decode_ledger(data, str.encode, str(store.ledger)).records}
            for data in (known[0], stored)
        )
        done = [
            *(f"applied {it}" for it in sorted(new - old)),
            *(f"reverted {it}" for it in sorted(old - new)),
        ]
        raise refusal(
            f"another run {', '.join(done) or 'changed the patches'} while this one worked",
            "run the command again",
            place=str(store.root),
        )


@contextmanager
def _claimed(store: Store, progress: Progress, rollout: str | None = None) -> Iterator[bool]:
    """Lock the tree. Gives False if another host of the rollout is at it.

    A lock may not reach across a network mount, so the first of a rollout also leaves a file.
    """
    claim = files.staged(store.folder / rollout) if rollout else None
    with locked(store.root, progress, unless=claim.exists if claim else bool) as is_held:
        store.require_sound()
        if not (is_held and claim):
            yield is_held
        elif not _create(claim):
            yield False
        else:
            try:
                yield True
            finally:
                with suppress(OSError):
                    files.remove(claim)
                    files.remove_empty([store.folder, store.folder.parent])


def _create(claim: Path) -> bool:
    files.make_folder(claim.parent)
    try:
        claim.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _made_for(added: Collection[str], root: Path) -> set[str]:
    """The folders that are yet to be made for these files, or that were made for them by hand."""

    def is_theirs(folder: Path) -> bool:
        found = (it for it in folder.rglob("*") if it.parent.name != "__pycache__" and it.is_file())
        is_any = False
        for file in found:
            if file.relative_to(root).as_posix() not in added:
                return False
            is_any = True
        return is_any or not folder.exists()

    return {folder for folder in folders_above(added) if is_theirs(root / folder)}
