"""One file's records, as they would be if some of its patches had never been applied."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from patchkit.host.store.ledger import Change, Record
from patchkit.state.merge import Overlap, is_intact, overriding, without
from patchkit.state.traces import has_trace


class StandsOn(Exception):
    """A patch that stays has changed lines of one that goes."""

    def __init__(self, upper: str, lower: str) -> None:
        self.upper, self.lower = upper, lower


class Restack:
    """Goes up the stack once, with all that goes carried along as a single change."""

    def __init__(
        self, path: str, stack: Sequence[Record], going: Collection[str], lost: Collection[str]
    ) -> None:
        self.changes: dict[str, Change] = {}
        """Of the patches that stay and lie above one that goes."""
        self.undo: Change | None = None
        """The file without and with what goes, as the last of these that is not lost left it."""
        self.drops_edits = False
        """Whether `undo` also takes out hand edits that were made between two patches."""
        self._path, self._lost = path, lost
        self._below: list[Record] = []
        self._carried: Change | None = None
        for record in stack:
            if record.name in going or self._below:
                self._pass(record, record.name in going)

    def _pass(self, record: Record, goes: bool) -> None:
        # In a later release, what looks like a lost patch's lines is upstream's.
        below = [it for it in self._below if it.name not in self._lost or it.base == record.base]
        if len(below) < len(self._below):
            self._below, self._carried = below, None
        change = record.changes[self._path]
        before = self._bared(change.before)
        if goes:
            self._below.append(record)
            self._carried = Change(before, change.after)
            return
        try:
            after = self._lifted(change, before)
        except Overlap:
            there = [it for it in reversed(self._below) if it.name not in self._lost]
            if there and record.name not in self._lost:
                under = (it for it in there if not is_intact(it.changes[self._path], change.after))
                raise StandsOn(record.name, next(under, there[0]).name) from None
            self._carried = None
            return
        self.changes[record.name] = replace(change, before=before, after=after)
        self._carried = Change(after, change.after)
        if record.name not in self._lost:
            self.undo = self._carried

    def _lifted(self, change: Change, before: bytes | None) -> bytes | None:
        """What a change makes of `before`, which is its own less what goes."""
        if before == change.before:
            return change.after
        with suppress(Overlap):
            return without(Change(before, change.before), change.after)
        after = change.after  # it may lie between two that go, whose lines then count as one block
        for record in reversed(self._below):
            if has_trace(record.changes[self._path], change.before):
                after = without(record.changes[self._path], after)
        if self.drops_edits or after is None:
            raise Overlap
        return after

    def _bared(self, content: bytes | None) -> bytes | None:
        """What a patch was applied to, less what goes."""
        if self._carried and content == self._carried.after:
            return self._carried.before
        for record in reversed(self._below):  # the file was edited or replaced between two patches
            if has_trace(change := record.changes[self._path], content):
                try:
                    content = without(change, content)
                except Overlap:
                    if record.name in self._lost:  # it was another patch's line that looks alike
                        continue
                    content = overriding(change, content or b"", self._path.endswith(".py"))
                    self.drops_edits = True
        return content
