"""The tree as it would be without its hand edits, and recording those edits as an applied patch."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchkit.host.errors import refusal, suggest_command
from patchkit.host.redaction import secrets_in
from patchkit.host.scan import Survey
from patchkit.host.store.ledger import Change, Record
from patchkit.state.merge import Overlap, is_intact, undo_change
from patchkit.state.transaction import Transaction
from patchkit.workspace import Origin, Workspace

Contents = dict[str, bytes | None]

_SCANNED_BYTES = 5 * 2**20  # as much as the largest module that can be edited


class Baseline:
    """The contents of each file that differs from the base: `pristine`, `patched` and `edited`.

    `patched` has the applied patches but no hand edits. If a patch with the new patch's `name` is
    applied, its changes count as hand edits.
    """

    def __init__(self, transaction: Transaction, survey: Survey, name: str) -> None:
        self._transaction, self.tree = transaction, transaction.tree
        ledger, live = transaction.ledger, transaction.workspace.live
        transaction.tree.prefetch(paths=survey.originals)
        self.base = survey.base
        self.replaced = replaced = ledger.get(name)
        self.pristine: Contents = dict(survey.originals)
        self.skipped = dict(survey.skipped)
        for record in ledger.records:
            for path in record.changes.keys() & self.skipped.keys():
                if record is replaced:
                    self.pristine[path] = record.changes[path].before
                if record is replaced or record.changes[path].after == live(path):
                    del self.skipped[path]
        self.patched = dict(self.pristine)
        self._changes_by_path: dict[str, list[Change]] = {path: [] for path in self.pristine}
        self.records = [
            self._rebased(record) for record in ledger.records if record is not replaced
        ]
        self.edited: Contents = {
            path: live(path) for path in sorted(self.patched) if live(path) != self.patched[path]
        }
        self._leave_out_secrets()

    def workspace(self, contents: Contents) -> Workspace:
        """A workspace in which these contents count as the tree's own."""
        workspace = self._transaction.workspace.without_changes()
        for path, content in contents.items():
            workspace[path] = content
        return workspace.as_baseline()

    def edited_without_patches(self) -> Contents | None:
        """The edited files without the patches. None if the edits lie inside a patch's lines."""
        contents = dict(self.edited)
        with suppress(Overlap):
            for path in contents:
                for change in reversed(self._changes_by_path[path]):
                    contents[path] = undo_change(change, contents[path])
            return contents
        return None

    def _leave_out_secrets(self) -> None:
        """Skip files in which a secret was entered. Raises if that would drop edits of code."""
        for path, content in list(self.edited.items()):
            original, is_code = self.patched[path], path.endswith(".py")
            line = _line_of_new_secret(original, content, is_code)
            if line is None:
                continue
            if (is_code and original is not None) or self._transaction.ledger.records_changing(
                path
            ):
                raise refusal(
                    "an edited line holds a key, a token or a password, and patches get shared",
                    "read the value from an environment variable, or skip the file with --exclude",
                    place=self.tree.place(path, line),
                )
            del self.edited[path], self.patched[path], self.pristine[path]
            self.skipped[path] = f"private: line {line} holds a key, a token or a password"

    def _rebased(self, record: Record) -> Record:
        """The record that a patch would have if it had been applied before any hand edit."""
        changes = dict(record.changes)
        for path, state in self._transaction.states(record).items():
            if path not in self.patched or state == "lost":
                continue
            change, before = changes[path], self.patched[path]
            if before != change.before and is_intact(change, before):  # it was committed
                continue
            try:
                self.patched[path] = undo_change(Change(change.after, change.before), before)
            except Overlap:
                raise refusal(
                    f"{record.name} was applied over hand edits, and depends on their lines",
                    f"run {suggest_command('revert', record.name)}, capture, then apply it again",
                    place=self._transaction.tree.place(path),
                ) from None
            changes[path] = replace(change, before=before, after=self.patched[path])
            self._changes_by_path[path].append(changes[path])
        return replace(record, changes=changes)


def _line_of_new_secret(old: bytes | None, new: bytes | None, is_code: bool) -> int | None:
    """The line number of a secret that is in `new` and not in `old`."""
    old_text, new_text = _as_text(old), _as_text(new)
    old_lines = set(old_text.split("\n"))
    added = "\n".join(line for line in new_text.split("\n") if line not in old_lines)
    for secret in secrets_in(added, may_be_code=is_code):
        if secret not in old_text:
            return new_text.count("\n", 0, new_text.index(secret.partition("\n")[0])) + 1
    return None


def _as_text(content: bytes | None) -> str:
    """Without NUL bytes, so that ASCII text that was saved as UTF-16 is found too."""
    return (content or b"")[:_SCANNED_BYTES].replace(b"\0", b"").decode(errors="replace")


def stage_as_applied(
    record: Record, baseline: Baseline, survey: Survey, transaction: Transaction
) -> None:
    """Plan the state that a patch with this record gives the tree without hand edits.

    A file whose formatting differs from that result is rewritten.
    """
    result = baseline.workspace(baseline.patched)
    for path, change in record.changes.items():
        result[path] = change.after
    workspace = transaction.workspace
    for path in {*baseline.edited, *record.changes}:
        workspace[path] = result[path]
        if workspace.live(path) is None:
            workspace.origins[path] = Origin(path, None, survey.modes.get(path) or None)
    transaction.ledger = replace(transaction.ledger, records=tuple(baseline.records))
    transaction.add(record)


def commit_as_applied(transaction: Transaction) -> Path | None:
    """Commit. Returns the folder with the user's versions of the rewritten files, if any."""
    workspace = transaction.workspace
    return transaction.commit(
        to_save=[path for path in workspace.changed() if workspace.live(path) is not None]
    )
