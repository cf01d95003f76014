"""A tree opened for one command: its ledger and its files in memory, until `commit`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.agent import files
from patchkit.agent.commit import LEDGER_PATH, Write, commit, recover, require_writable, save
from patchkit.errors import PatchkitError
from patchkit.plan.workspace import Workspace
from patchkit.state import codec, folders
from patchkit.state.health import PatchState, State, file_state, worst
from patchkit.state.ledger import Record
from patchkit.state.takeout import Takeout
from patchkit.target import registry
from patchkit.target.record import record_writes
from patchkit.target.tree import Tree

if TYPE_CHECKING:
    from patchkit.patch.model import Patch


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
            self._were_added = self.ledger.added()
            for record in self.ledger.records:
                for path in record.changes:
                    self.workspace.live(path)  # read now, while no other run can be writing

    def states(self, record: Record) -> dict[str, State]:
        return {
            path: file_state(self.ledger, record, path, self.workspace[path], self.tree)
            for path in record.changes
        }

    def state(self, record: Record) -> PatchState:
        state = worst(self.states(record).values())
        return "partial" if record.partial and state != "lost" else state

    def amend(self, record: Record) -> None:
        """Take over what an applied patch now says of other patches."""
        records = tuple(
            replace(it, requires=record.requires, conflicts=record.conflicts)
            if it.name == record.name
            else it
            for it in self.ledger.records
        )
        self.ledger = replace(self.ledger, records=records)

    def add(self, record: Record) -> None:
        changes = {
            path: replace(it, mode=it.mode or self.mode(path)) if it.after is None else it
            for path, it in record.changes.items()
        }
        record = replace(record, changes=changes, release=self.tree.release_of(changes))
        added = {path for path, it in changes.items() if it.before is None}
        made = self.ledger.folders | folders.made_for(added, self.tree.root)
        self.ledger = replace(self.ledger, records=(*self.ledger.records, record), folders=made)

    def mode(self, path: str) -> int | None:
        """The mode of the file that a planned one comes from, if any."""
        origin = self.workspace.origin(path)
        file = self.tree.root / origin.path
        return origin.mode or (files.Access.of(file).mode if file.exists() else None)

    def take_out(self, names: Iterable[str], *, force: bool = False) -> Takeout:
        takeout, wanted = Takeout(self.workspace, self.ledger, self.tree, force), set(names)
        for record in reversed(self.ledger.records):
            if record.name in wanted:
                takeout.remove(record)
        self.ledger = takeout.ledger
        return takeout

    def require_writable(self, dry_run: bool) -> None:
        """Anyone may preview a change, so in a dry run a read-only tree is only noted."""
        try:
            require_writable(self.tree.store, self.workspace.changed())
        except PatchkitError as error:
            if not dry_run:
                raise
            self.notes.append(f"a real run would be refused, since {error.problems[0].cause}")

    def unrecorded(self, patches: "Sequence[Patch] | None" = None) -> list[str]:
        """The patches, by default patchkit's own, that are in the tree but not in its ledger."""
        from patchkit.patch.load import shipped_patches  # late: a recorded patch needs neither
        from patchkit.plan.variants import is_there

        unknown = [it for it in patches or shipped_patches() if not self.ledger.get(it.name)]
        return [patch.name for patch in unknown if is_there(patch, self.workspace)]

    def save(self, paths: Sequence[str]) -> Path | None:
        """Keep copies of these files as they are on disk, and say where."""
        folder = self.tree.store.saved / datetime.now().strftime("%Y%m%d-%H%M%S.%f")
        for path in paths:
            save(self.tree.store, folder, path, self.workspace.live(path) or b"")
        return folder if paths else None

    def commit(self, pycache_prefix: str | None = None) -> None:
        workspace = self.workspace
        writes = [
            Write(path, workspace.live(path), workspace[path], self.mode(path))
            for path in workspace.changed()
        ]
        added = [path for path in self.ledger.added() if workspace[path] is not None]
        emptied = self.ledger.folders - folders.above(self.ledger.added())
        self.ledger = replace(self.ledger, folders=self.ledger.folders - emptied)
        writes += record_writes(self.tree, self._were_added, added)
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
        commit(self.tree.store, writes, backups, prefix, emptied)
        if not self.ledger.records:
            registry.forget(self.tree)
