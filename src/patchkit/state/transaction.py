"""Opening a tree for one command, and committing what was planned for one or several trees."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from patchkit.host import store_io
from patchkit.host.dispatch import Host
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, silent
from patchkit.host.store.ledger import Ledger, encode_ledger
from patchkit.host.store.state_dir import LEDGER_PATH, Write, folders_above
from patchkit.host.store_io import CommitRequest, CommitResult
from patchkit.host.tree.tree import Tree
from patchkit.state.tree_state import TreeState

NOT_WRITABLE = "a real run would be refused"


class Transaction(TreeState):
    """Opening one recovers from an interrupted run. Nothing else is written until the commit."""

    def __init__(self, tree: Tree, progress: Progress = silent) -> None:
        if tree.host:
            tree.host.forget()  # a recovery changes files
        self.stored, self.progress = store_io.read_state(tree, progress), progress
        super().__init__(tree, self.stored.ledger, self.stored.live)
        self.notes += self.stored.notes
        self.to_save: list[str] = []
        """The files of which the commit first saves a copy."""
        self.saved: Path | None = None
        """After the commit, the folder that has those copies."""

    @property
    def has_changes(self) -> bool:
        return bool(self.workspace.changed()) or self.ledger != self.stored.ledger

    def require_writable(self, dry_run: bool) -> None:
        with self.refusals_as_notes(dry_run):
            store_io.require_writable(self.tree, self.workspace.changed())

    @contextmanager
    def refusals_as_notes(self, dry_run: bool) -> Iterator[None]:
        """Turn a reason not to write into a note, since anyone may preview a change."""
        try:
            yield
        except PatchkitError as error:
            if not dry_run:
                raise
            self.notes.append(f"{NOT_WRITABLE}, since {error.problems[0].cause}")

    def commit(self, pycache_prefix: str | None = None, to_save: Sequence[str] = ()) -> Path | None:
        """Commit this tree alone. Returns the folder with the copies of the files in `to_save`."""
        self.to_save += to_save
        commit_all([self], pycache_prefix)
        return self.saved


def commit_all(transactions: Sequence[Transaction], pycache_prefix: str | None = None) -> None:
    """Write the changes of all these trees, or of none. They must be on one machine."""
    if not transactions:
        return
    _require_separate_files(transactions)
    record_writes = _record_writes(transactions)
    requests = [
        _request(transaction, record_writes[transaction], pycache_prefix)
        for transaction in transactions
    ]
    host, progress = transactions[0].tree.host, transactions[0].progress
    if host and host.rollout:
        results = _write_with_other_hosts(transactions, requests, host)
    else:
        results = store_io.write(*requests, progress=progress)
    for transaction, result in zip(transactions, results, strict=True):
        transaction.notes += result.notes
        transaction.saved = result.saved


def _require_separate_files(transactions: Sequence[Transaction]) -> None:
    """Two packages of one repository can both reach the files outside them."""
    owners: dict[str, Tree] = {}
    for transaction in transactions:
        tree = transaction.tree
        for file in map(tree.place, transaction.workspace.changed()):
            if (owner := owners.setdefault(file, tree)) != tree:
                raise refusal(
                    f"patches for {owner.package} and for {tree.package} both change this file",
                    "run the command for one package at a time",
                    place=file,
                )


def _request(
    transaction: Transaction, record_writes: Sequence[Write], pycache_prefix: str | None
) -> CommitRequest:
    """Also brings the ledger's list of made folders up to date."""
    tree, workspace, ledger = transaction.tree, transaction.workspace, transaction.ledger
    changed = workspace.changed()
    tree.prefetch(paths=[workspace.origin(path).path for path in changed])
    made = ledger.folders
    if transaction.added_paths:
        made |= store_io.folders_made_for(tree, transaction.added_paths)
    emptied = made - folders_above(ledger.added())
    transaction.ledger = ledger = replace(ledger, folders=made - emptied)

    writes = [
        Write(path, workspace.live(path), workspace[path], transaction.mode(path))
        for path in changed
    ]
    writes += record_writes
    # These are only compared: the plan may have seen half of another run's commit.
    writes += [Write(path, content, content) for path, content in workspace.only_read().items()]
    writes.append(Write(LEDGER_PATH, transaction.stored.ledger_bytes, encode_ledger(ledger)))
    to_save = {path: workspace.live(path) or b"" for path in transaction.to_save}
    return CommitRequest(tree, writes, _backups(ledger), emptied, pycache_prefix, to_save)


def _write_with_other_hosts(
    transactions: Sequence[Transaction], requests: Sequence[CommitRequest], host: Host
) -> list[CommitResult]:
    """No host closes its journal until all have written, so a failure anywhere undoes them all."""
    old_modes = [
        {path: transaction.tree.mode(path) for path in transaction.workspace.modes}
        for transaction in transactions
    ]
    host.reach("verified")
    results = store_io.write(
        *requests, rollout=host.rollout, reached=host.reach, progress=transactions[0].progress
    )
    try:
        host.reach("closed")
    except PatchkitError:  # a host failed at the last moment
        inverses = [
            _inverse(transaction, request, modes)
            for transaction, request, modes, result in zip(
                transactions, requests, old_modes, results, strict=True
            )
            if not result.by_another_host
        ]
        if inverses:
            store_io.write(*inverses)
        raise
    return results


def _inverse(
    transaction: Transaction, request: CommitRequest, old_modes: Mapping[str, int | None]
) -> CommitRequest:
    old_ledger = transaction.stored.ledger
    writes = [
        write._replace(old=write.new, new=write.old, mode=old_modes.get(write.path, write.mode))
        for write in request.writes
        if write.old != write.new or write.mode
    ]
    made = transaction.ledger.folders - old_ledger.folders
    return replace(request, writes=writes, backups=_backups(old_ledger), emptied=made, to_save={})


def _backups(ledger: Ledger) -> list[tuple[str, bytes]]:
    contents: list[tuple[str, bytes | None]] = []
    for record in ledger.records:
        for path, change in record.changes.items():
            contents += [(path, change.before), (path, change.after)]
    for record in ledger.records:
        contents += record.base_files.items()
    return [(path, content) for path, content in contents if content is not None]


def _record_writes(transactions: Sequence[Transaction]) -> dict[Transaction, list[Write]]:
    """List added files in their wheel's RECORD, so that `pip uninstall` removes them too.

    If several packages come from one wheel, the first of them writes its RECORD.
    """
    planned: dict[str, tuple[Transaction, Write]] = {}
    for transaction in transactions:
        tree, workspace = transaction.tree, transaction.workspace
        stale = {
            _row(tree, path) for path in transaction.stored.ledger.added() if tree.in_package(path)
        }
        added = [path for path in transaction.ledger.added() if workspace[path] is not None]
        for distribution in tree.distributions:
            record = (distribution.folder / "RECORD").relative_to(tree.root).as_posix()
            if (file := tree.place(record)) not in planned:
                content = tree.read(record) or b""
                planned[file] = transaction, Write(record, content, content)
            writer, write = planned[file]
            kept = [row for row in (write.new or b"").splitlines(True) if row not in stale]
            new_rows = [
                _row(tree, path)
                for path in added
                if tree.owner(path) == distribution
                and not distribution.has_file(tree.as_installed(path))
            ]
            # New rows go first, where they can be removed exactly however the file ends.
            planned[file] = writer, write._replace(new=b"".join([*new_rows, *kept]))
    writes: dict[Transaction, list[Write]] = {transaction: [] for transaction in transactions}
    for writer, write in planned.values():
        if write.new != write.old:
            writes[writer].append(write)
    return writes


def _row(tree: Tree, path: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow([tree.as_installed(path), "", ""])
    return text.getvalue().encode()
