"""A tree opened for one command: its ledger and its files in memory, until `commit`."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host import store_io
from patchkit.host.dispatch import Host
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, silent
from patchkit.host.store.ledger import Ledger, Record, encode_ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Write
from patchkit.host.store_io import folders_above
from patchkit.host.tree.history import head
from patchkit.host.tree.tree import Tree
from patchkit.state.tree_state import Health, Layer, PatchState, State, worst
from patchkit.state.unapply import Takeout
from patchkit.workspace import Workspace

if TYPE_CHECKING:
    from patchkit.patch.model import Patch

NOT_WRITABLE = "a real run would be refused"


class Transaction:
    def __init__(self, tree: Tree, progress: Progress = silent) -> None:
        if tree.host:
            tree.host.forget()  # opening may undo an interrupted run
        self._opened, self._progress = store_io.opened(tree, progress), progress
        self.tree, self.workspace = tree, Workspace(tree, self._opened.live)
        self.ledger, self.notes = self._opened.ledger, list(self._opened.notes)
        self._adding: set[str] = set()
        self.health = Health(tree, self.ledger)
        self._head = head(tree) if tree.kind == "checkout" else None

    def layer(self, record: Record, path: str) -> Layer:
        return self.health.layers(self.ledger, path, self.workspace[path])[record.name]

    def states(self, record: Record) -> dict[str, State]:
        return {path: self.layer(record, path).state for path in record.changes}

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

    def add(self, record: Record, *, own: bool = True) -> None:
        changes = {
            path: replace(it, mode=it.mode or self.mode(path)) if it.after is None else it
            for path, it in record.changes.items()
        }
        release = self.tree.release_of(changes)
        record = replace(record, changes=changes, release=release, commit=self._head, own=own)
        self._adding |= {path for path, it in changes.items() if it.before is None}
        self.ledger = replace(self.ledger, records=(*self.ledger.records, record))

    def mode(self, path: str) -> int | None:
        """The mode of the file that a planned one comes from, if any."""
        origin = self.workspace.origin(path)
        return origin.mode or self.tree.mode(origin.path)

    def take_out(self, names: Iterable[str], *, force: bool = False) -> Takeout:
        takeout = Takeout(self.workspace, self.ledger, self.health, force)
        takeout.remove(set(names))
        self.ledger = takeout.ledger
        return takeout

    def require_writable(self, dry_run: bool) -> None:
        with self.noted_in_dry_run(dry_run):
            store_io.require_writable(self.tree, self.workspace.changed())

    @contextmanager
    def noted_in_dry_run(self, dry_run: bool) -> Iterator[None]:
        """Anyone may preview a change, so in a dry run a reason not to write is only noted."""
        try:
            yield
        except PatchkitError as error:
            if not dry_run:
                raise
            self.notes.append(f"{NOT_WRITABLE}, since {error.problems[0].cause}")

    def unrecorded(self, patches: "Sequence[Patch] | None" = None) -> list[str]:
        """The patches, by default patchkit's own, that are in the tree but not in its ledger."""
        from patchkit.patch.load import shipped_patches  # late: a recorded patch needs neither
        from patchkit.plan.variants import expect_needs, is_there

        unknown = [it for it in patches or shipped_patches() if not self.ledger.get(it.name)]
        expect_needs(unknown, self.workspace)
        return [patch.name for patch in unknown if is_there(patch, self.workspace)]

    def commit(self, pycache_prefix: str | None = None, keep: Sequence[str] = ()) -> Path | None:
        """Write it all. Copies of the files in `keep` are saved first, in the folder returned."""
        order, host = self._order(pycache_prefix, keep), self.tree.host
        if host and host.rollout:
            written = self._write_in_step(order, host)
        else:
            written = store_io.write(self.tree, order, progress=self._progress)
        self.notes += written.notes
        return written.saved

    def _order(self, pycache_prefix: str | None, keep: Sequence[str]) -> store_io.Order:
        workspace, changed = self.workspace, self.workspace.changed()
        self.tree.expect(paths=[workspace.origin(path).path for path in changed])
        writes = [Write(it, workspace.live(it), workspace[it], self.mode(it)) for it in changed]
        made = self.ledger.folders
        if self._adding:
            made |= store_io.folders_made_for(self.tree, self._adding)
        emptied = made - folders_above(self.ledger.added())
        self.ledger = replace(self.ledger, folders=made - emptied)
        added = [path for path in self.ledger.added() if workspace[path] is not None]
        writes += _record_writes(self.tree, self._opened.ledger.added(), added)
        # These are only checked: the plan may have seen half of another run's commit.
        writes += [Write(path, it, it) for path, it in workspace.only_read().items()]
        writes.append(Write(LEDGER_PATH, self._opened.stored, encode_ledger(self.ledger)))
        kept = {path: workspace.live(path) or b"" for path in keep}
        return store_io.Order(writes, _backups(self.ledger), emptied, pycache_prefix, kept)

    def _write_in_step(self, order: store_io.Order, host: Host) -> store_io.Written:
        """No host closes its journal until all have written, so a failure undoes itself."""
        host.reach("verified")
        written = store_io.write(self.tree, order, host.rollout, host.reach, self._progress)
        try:
            host.reach("closed")
        except PatchkitError:  # one was lost in that last moment
            if not written.by_another_host:
                old = self._opened.ledger
                back = [
                    it._replace(old=it.new, new=it.old) for it in order.writes if it.old != it.new
                ]
                made = self.ledger.folders - old.folders
                store_io.write(
                    self.tree, store_io.Order(back, _backups(old), made, order.pycache_prefix)
                )
            raise
        return written


def _backups(ledger: Ledger) -> list[tuple[str, bytes]]:
    return [
        (path, content)
        for record in ledger.records
        for path, change in record.changes.items()
        for content in (change.before, change.after)
        if content is not None
    ]


def _record_writes(tree: Tree, were_added: Sequence[str], added: Sequence[str]) -> Iterator[Write]:
    """List added files in a wheel's RECORD, so that `pip uninstall` removes them too.

    The rows for `were_added` are replaced with rows for `added`.
    """
    stale = {_row(tree, path) for path in were_added if tree.in_package(path)}
    for distribution in tree.distributions:
        path = (distribution.folder / "RECORD").relative_to(tree.root).as_posix()
        old = tree.read(path) or b""
        kept = [line for line in old.splitlines(keepends=True) if line not in stale]
        ours = [
            _row(tree, it)
            for it in added
            if tree.owner(it) == distribution and not distribution.has_file(tree.as_installed(it))
        ]
        # At the top, where they can be taken out exactly however the file ends.
        if (new := b"".join([*ours, *kept])) != old:
            yield Write(path, old, new)


def _row(tree: Tree, path: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow([tree.as_installed(path), "", ""])
    return text.getvalue().encode()
