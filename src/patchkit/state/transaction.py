"""Opening a tree for one command, and committing what was planned for it."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from patchkit.host import store_io
from patchkit.host.dispatch import Host
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Progress, silent
from patchkit.host.store.ledger import Ledger, encode_ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Write
from patchkit.host.store_io import folders_above
from patchkit.host.tree.tree import Tree
from patchkit.state.tree_state import TreeState

NOT_WRITABLE = "a real run would be refused"


class Transaction(TreeState):
    """Opening undoes an interrupted run. Nothing else is written until `commit`."""

    def __init__(self, tree: Tree, progress: Progress = silent) -> None:
        if tree.host:
            tree.host.forget()  # opening may undo an interrupted run
        self._opened, self._progress = store_io.opened(tree, progress), progress
        super().__init__(tree, self._opened.ledger, self._opened.live)
        self.notes += self._opened.notes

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
