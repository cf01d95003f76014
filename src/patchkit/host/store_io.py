"""Reading a tree's state, and writing a change to it, on the tree's own machine."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host.claims import claimed
from patchkit.host.dispatch import on_host
from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, silent
from patchkit.host.store import codec, commit, folders, recovery
from patchkit.host.store.ledger import Ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Store
from patchkit.host.store.writes import Reached, Write
from patchkit.host.tree import registry
from patchkit.host.tree.running import running_pycache_prefix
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
    with claimed(store, progress):
        notes = recovery.undo_interrupted(store)
        stored = store.read(store.ledger)
        ledger = codec.decode(stored, store.backup, str(store.ledger))
        notes += recovery.clear_leftovers(store)  # only now: a damaged ledger must keep its backups
        return Opened(stored, ledger, {path: tree.read(path) for path in ledger.paths()}, notes)


@on_host
def require_writable(tree: Tree, paths: Sequence[str]) -> None:
    commit.require_writable(tree.store, paths)


@on_host
def folders_made_for(tree: Tree, added: Collection[str]) -> set[str]:
    return folders.made_for(added, tree.root)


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
        registry.remember(tree)  # first, so that a bare command finds an interrupted run
    except OSError as error:
        notes.append(
            f"cannot write {error.filename} ({error.strerror}), so later commands need --target"
        )
    with claimed(store, progress, rollout) as is_first:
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
        registry.forget(tree)
    return Written(saved, notes)


def _require_first(store: Store, order: Order) -> None:
    """Runs plan without the lock, so another may have committed meanwhile."""
    if store.journal.exists():
        raise refusal("another run was interrupted while this one worked", "run the command again")
    known = [it.old for it in order.writes if it.path == LEDGER_PATH]
    if known and (stored := store.read(store.ledger)) != known[0]:
        old, new = (
            {it.name for it in codec.decode(data, str.encode, str(store.ledger)).records}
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
