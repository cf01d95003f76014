"""The tree as it would be without its hand edits, and recording those edits as an applied patch."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchkit.host.errors import refusal, suggest_command
from patchkit.host.scan import Survey
from patchkit.host.store.ledger import Change, Record
from patchkit.patch.model import Patch
from patchkit.plan.planner import plan
from patchkit.state.merge import Overlap, is_intact, without
from patchkit.state.transaction import Transaction
from patchkit.workspace import Origin, Workspace

Contents = dict[str, bytes | None]


class Baseline:
    """If a patch of the new one's `name` is applied, its changes count as hand edits."""

    def __init__(self, transaction: Transaction, survey: Survey, name: str) -> None:
        self._transaction, self.tree = transaction, transaction.tree
        ledger, live = transaction.ledger, transaction.workspace.live
        transaction.tree.expect(paths=survey.originals)
        self.base = survey.base
        self.own = own = ledger.get(name)
        self.pristine: Contents = dict(survey.originals)
        self.passed_over = dict(survey.passed_over)
        for record in ledger.records:
            for path in record.changes.keys() & self.passed_over.keys():
                if record is own:
                    self.pristine[path] = record.changes[path].before
                if record is own or record.changes[path].after == live(path):
                    del self.passed_over[path]
        self.patched = dict(self.pristine)
        self._stacks: dict[str, list[Change]] = {path: [] for path in self.pristine}
        self.records = [self._restacked(it) for it in ledger.records if it is not own]
        self.edited: Contents = {
            path: live(path) for path in sorted(self.patched) if live(path) != self.patched[path]
        }

    def workspace(self, contents: Contents) -> Workspace:
        """The tree, with these contents as its own."""
        workspace = self._transaction.workspace.as_live()
        for path, content in contents.items():
            workspace[path] = content
        return workspace.settled()

    def edited_alone(self) -> Contents | None:
        """The edited files without the patches. None if the edits lie inside a patch's lines."""
        contents = dict(self.edited)
        with suppress(Overlap):
            for path in contents:
                for change in reversed(self._stacks[path]):
                    contents[path] = without(change, contents[path])
            return contents
        return None

    def _restacked(self, record: Record) -> Record:
        """The record that a patch would have if it had been applied before any hand edit."""
        changes = dict(record.changes)
        for path, state in self._transaction.states(record).items():
            if path not in self.patched or state == "lost":
                continue
            change, before = changes[path], self.patched[path]
            if before != change.before and is_intact(change, before):  # it was committed
                continue
            try:
                self.patched[path] = without(Change(change.after, change.before), before)
            except Overlap:
                raise refusal(
                    f"{record.name} was applied over hand edits, and stands on their lines",
                    f"run {suggest_command('revert', record.name)}, capture, then apply it again",
                    place=self._transaction.tree.place(path),
                ) from None
            changes[path] = replace(change, before=before, after=self.patched[path])
            self._stacks[path].append(changes[path])
        return replace(record, changes=changes)


def stage_as_applied(
    patch: Patch, baseline: Baseline, survey: Survey, transaction: Transaction
) -> None:
    """Put the transaction where applying the patch to the tree without hand edits would have.

    Only those very bytes count as the patch, so a file whose layout differs is rewritten.
    """
    result = baseline.workspace(baseline.patched)
    record = plan(patch, result).record
    workspace = transaction.workspace
    for path in {*baseline.edited, *record.changes}:
        workspace[path] = result[path]
        if workspace.live(path) is None:
            workspace.origins[path] = Origin(path, None, survey.modes.get(path) or None)
    transaction.ledger = replace(transaction.ledger, records=tuple(baseline.records))
    transaction.add(record)


def commit_as_applied(transaction: Transaction) -> Path | None:
    """Says where the user's own versions of the rewritten files are kept, if there are any."""
    workspace = transaction.workspace
    return transaction.commit(
        keep=[it for it in workspace.changed() if workspace.live(it) is not None]
    )
