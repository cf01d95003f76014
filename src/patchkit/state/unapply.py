"""Taking patches out of a workspace and a ledger, from under whatever came later."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.store.ledger import Change, Ledger, Record
from patchkit.state import refusals
from patchkit.state.merge import Overlap, overriding, without
from patchkit.state.moves import former_path
from patchkit.state.restack import Restack, StandsOn
from patchkit.state.tree_state import Health, Layer
from patchkit.workspace import Origin, Workspace


@dataclass
class Takeout:
    """`force` drops hand edits that lie inside a patch's lines. The lists are of paths."""

    workspace: Workspace
    ledger: Ledger
    health: Health
    force: bool = False
    overridden: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    outdated: list[Problem] = field(default_factory=list)
    """Where the result undoes what git has brought in since. It must not be written."""

    def remove(self, names: Collection[str]) -> None:
        """Changes nothing if it raises."""
        going = [it for it in reversed(self.ledger.records) if it.name in names]
        paths = dict.fromkeys(path for record in going for path in record.changes)
        layers = {it: self.health.layers(self.ledger, it, self.workspace[it]) for it in paths}
        restacks = {path: self._restack(path, names, layers[path]) for path in paths}
        result = self.workspace.branch()
        settled: set[str] = set()
        problems = []
        for record in going:
            there = [it for it in record.changes if layers[it][record.name].state != "lost"]
            self.lost += [it for it in record.changes if it not in there]
            # Files that were put back come first, so that a moved file's edits can follow them.
            for path in sorted(set(there) - settled, key=lambda it: (result[it] is not None, it)):
                try:
                    if self._undo(record, path, restacks[path], result):
                        settled.add(path)
                except Overlap:
                    problems.append(refusals.hand_edits(record, path, self.ledger, self.workspace))
                    settled.add(path)
        if problems:
            raise PatchkitError(*problems)
        self.outdated += self._outdated(going, result)
        self.workspace.adopt(result)
        staying = (it for it in self.ledger.records if it.name not in names)
        self.ledger = replace(self.ledger, records=tuple(_rebased(it, restacks) for it in staying))

    def _restack(self, path: str, going: Collection[str], layers: dict[str, Layer]) -> Restack:
        lost = {name for name, it in layers.items() if it.state == "lost"}
        try:
            return Restack(path, self.ledger.stack(path), going, lost)
        except StandsOn as it:
            raise refusals.InTheWay(it.upper, it.lower, self.workspace.tree.place(path)) from None

    def _undo(self, record: Record, path: str, restack: Restack, result: Workspace) -> bool:
        """Says whether that took all the patches that go out of this file."""
        change, content, undo = record.changes[path], result[path], restack.undo
        if undo and self.workspace[path] == undo.after and not restack.drops_edits:
            result[path] = undo.before
            return True
        if content is None:
            result.origins[path] = Origin(path, change.before, change.mode)
        elif content != change.after:
            self.merged.append(path)
            former = former_path(record, path)
            if former and self.workspace[former] is None and result[former] is not None:
                moved = Change(record.changes[former].before, change.after)
                result[former], result[path] = self._without(moved, content, path), None
                return False
        if undo is None:
            result[path] = self._without(change, content, path)
            return False
        try:
            result[path] = without(change, content)
        except Overlap:
            # Only the records can tell hand edits from the lines of the patches that stay.
            result[path] = self._overriding(undo, self.workspace[path], path)
            return True
        return False

    def _without(self, change: Change, content: bytes | None, path: str) -> bytes | None:
        try:
            return without(change, content)
        except Overlap:
            return self._overriding(change, content, path)

    def _overriding(self, change: Change, content: bytes | None, path: str) -> bytes | None:
        if not self.force:
            raise Overlap
        self.overridden.append(path)
        return overriding(change, content or b"", path.endswith(".py"))

    def _outdated(self, going: list[Record], result: Workspace) -> Iterator[Problem]:
        oldest = {path: record for record in going for path in record.changes}
        for path, record in oldest.items():
            history = self.health.history(record, path)
            if history and (lines := history.undone_by(self.workspace[path], result[path])):
                yield refusals.outdated(record, path, lines, self.workspace)


def _rebased(record: Record, restacks: dict[str, Restack]) -> Record:
    changes = {
        path: restacks[path].changes.get(record.name, it) if path in restacks else it
        for path, it in record.changes.items()
    }
    return replace(record, changes=changes)
