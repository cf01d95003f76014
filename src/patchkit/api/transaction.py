"""A tree opened for one command: its ledger and its files in memory, until `commit`."""

import os
from collections.abc import Iterable
from dataclasses import replace

from patchkit.agent import files
from patchkit.agent.commit import LEDGER_PATH, Write, commit, recover
from patchkit.plan.workspace import Workspace
from patchkit.state import codec
from patchkit.state.health import State, file_state
from patchkit.state.ledger import Record
from patchkit.state.takeout import Takeout
from patchkit.target import registry
from patchkit.target.record import record_writes
from patchkit.target.tree import Tree


class Transaction:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.workspace = tree, Workspace(tree)
        self.notes: list[str] = []
        store = tree.store
        with store.locked():
            if recover(store):
                self.notes.append("an earlier run was interrupted, and its changes were undone")
            self._stored = files.read(store.ledger)
            self.ledger = codec.decode(self._stored, store.backup, str(store.ledger))
            for record in self.ledger.records:  # while no other run can be writing
                self.states(record)

    def states(self, record: Record) -> dict[str, State]:
        return {
            path: file_state(self.ledger, record, path, self.workspace[path], self.tree.release)
            for path in record.changes
        }

    def add(self, record: Record) -> None:
        record = replace(record, release=self.tree.release)
        self.ledger = replace(self.ledger, records=(*self.ledger.records, record))

    def take_out(self, names: Iterable[str], *, force: bool = False) -> Takeout:
        takeout, wanted = Takeout(self.workspace, self.ledger, self.tree.release, force), set(names)
        for record in reversed(self.ledger.records):
            if record.name in wanted:
                takeout.remove(record)
        self.ledger = takeout.ledger
        return takeout

    def commit(self, pycache_prefix: str | None = None) -> None:
        workspace = self.workspace
        writes = [
            Write(path, workspace.live(path), workspace[path]) for path in workspace.changed()
        ]
        writes += record_writes(self.tree, writes)
        writes.append(Write(LEDGER_PATH, self._stored, codec.encode(self.ledger)))
        backups = [
            (path, content)
            for record in self.ledger.records
            for path, change in record.changes.items()
            for content in (change.before, change.after)
            if content is not None
        ]
        try:
            registry.remember(self.tree)  # first, so that a bare command finds an interrupted run
        except OSError as error:
            self.notes.append(
                f"cannot write {error.filename} ({error.strerror}), so later commands need --target"
            )
        prefix = pycache_prefix or os.environ.get("PYTHONPYCACHEPREFIX")
        commit(self.tree.store, writes, backups, prefix)
        if not self.ledger.records:
            registry.forget(self.tree)
