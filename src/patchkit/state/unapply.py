"""Taking patches out of a workspace and a ledger, from under whatever came later."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from patchkit.host.errors import PatchkitError, Problem, first_few, suggest_command
from patchkit.host.store.ledger import Change, Ledger, Record, changes_to
from patchkit.linediff import find_renames, hunks
from patchkit.state.merge import Overlap, has_trace, is_intact, overriding, without
from patchkit.state.tree_state import Health, Layer, TreeState
from patchkit.workspace import Origin, Workspace

_SHOWN_LINES = 8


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
            for path in there:
                if (change := record.changes[path]).mode and change.after is not None:
                    result.modes[path] = change.mode
            # Files that were put back come first, so that a moved file's edits can follow them.
            for path in sorted(set(there) - settled, key=lambda it: (result[it] is not None, it)):
                try:
                    if self._undo(record, path, restacks[path], result):
                        settled.add(path)
                except Overlap:
                    problems.append(_hand_edits_problem(record, path, self.ledger, self.workspace))
                    settled.add(path)
        if problems:
            raise PatchkitError(*problems)
        self.outdated += self._outdated(going, result)
        self.workspace.adopt(result)
        staying = (it for it in self.ledger.records if it.name not in names)
        self.ledger = replace(self.ledger, records=tuple(_rebased(it, restacks) for it in staying))

    def _restack(self, path: str, going: Collection[str], layers: dict[str, Layer]) -> "_Restack":
        lost = {name for name, it in layers.items() if it.state == "lost"}
        try:
            return _Restack(path, self.ledger.stack(path), going, lost)
        except _StandsOn as it:
            raise InTheWay(it.upper, it.lower, self.workspace.tree.place(path)) from None

    def _undo(self, record: Record, path: str, restack: "_Restack", result: Workspace) -> bool:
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
                yield _outdated_problem(record, path, lines, self.workspace)


class InTheWay(PatchkitError):
    """The patch `name` has to come out before another can."""

    def __init__(self, name: str, lower: str, place: str) -> None:
        cause = f"{name} stands on changed lines of {lower}"
        super().__init__(Problem(cause, f"revert {name} first, or name both", place))
        self.name = name


def unapply(tree_state: TreeState, names: Iterable[str], *, force: bool = False) -> Takeout:
    """Take patches out of the workspace and the ledger, in memory."""
    takeout = Takeout(tree_state.workspace, tree_state.ledger, tree_state.health, force)
    takeout.remove(set(names))
    tree_state.ledger = takeout.ledger
    return takeout


def former_path(record: Record, path: str) -> str | None:
    """Where a file was before the patch, if the patch moved it."""
    added = record.changes[path]
    if added.before is not None or added.after is None:
        return None
    removed = {
        old: change.before or b"" for old, change in record.changes.items() if change.after is None
    }
    return find_renames(removed, {path: added.after}).get(path)


def shared_places(old: Change, new: Change | None) -> list[bool]:
    """For each place in a file that `old` changes, whether `new` changes it too."""
    if new is None or old.before is None or old.after is None or new.after is None:
        return [new is not None]
    before, old_after = old.before, old.after
    if new.before not in (None, before):  # the file has changed since, so move `old` along
        with suppress(Overlap):
            old_after = without(Change(old.after, old.before), new.before) or b""
            before = new.before or b""
    old_hunks = hunks(before.splitlines(), old_after.splitlines())
    new_hunks = hunks(before.splitlines(), new.after.splitlines())
    return [any(_overlap(hunk.old, other.old) for other in new_hunks) for hunk in old_hunks]


def _overlap(one: range, other: range) -> bool:
    """Two insertions overlap if they are at the same line."""
    is_same = (one.start, one.stop) == (other.start, other.stop)
    return is_same or (one.start < other.stop and other.start < one.stop)


def _rebased(record: Record, restacks: "dict[str, _Restack]") -> Record:
    changes = {
        path: restacks[path].changes.get(record.name, it) if path in restacks else it
        for path, it in record.changes.items()
    }
    return replace(record, changes=changes)


class _Restack:
    """One file's records, as they would be if some of its patches had never been applied.

    Goes up the stack once, with all that goes carried along as a single change.
    """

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
                raise _StandsOn(record.name, next(under, there[0]).name) from None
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


class _StandsOn(Exception):
    """A patch that stays has changed lines of one that goes."""

    def __init__(self, upper: str, lower: str) -> None:
        self.upper, self.lower = upper, lower


def _hand_edits_problem(record: Record, path: str, ledger: Ledger, workspace: Workspace) -> Problem:
    """Shows what was done to its lines between the later patches, and after the last."""
    changes = changes_to(path, (record, *ledger.after(record.name)))
    own = {*(changes[0].after or b"").splitlines()} - {*(changes[0].before or b"").splitlines()}
    found = [*(it.before for it in changes[1:]), workspace[path]]
    edits = [it for pair in zip(changes, found, strict=True) for it in _edits(*pair, own)]
    edits = [it for it in edits if it.is_inside] or edits
    shown = [line for it in edits for line in it.shown]
    return Problem(
        f"{record.name}: the patch's own lines were edited by hand",
        f"undo those edits, or run {suggest_command('revert', record.name, '--force')}, "
        "which saves the file first",
        workspace.tree.place(path, edits[0].line if edits else None),
        _few(shown or ["only the line endings differ"]),
    )


def _outdated_problem(
    record: Record, path: str, lines: Sequence[bytes], workspace: Workspace
) -> Problem:
    return Problem(
        f"taking {record.name} out would undo what git has brought in since it was applied",
        f"keep a copy of the file, run `git checkout HEAD -- {shlex.quote(path)}` at the "
        "checkout's top, and try again",
        workspace.tree.place(path),
        _few([_marked("line:", it) for it in lines]),
    )


class _Edit(NamedTuple):
    line: int
    shown: list[str]
    is_inside: bool


def _edits(change: Change, content: bytes | None, own: set[bytes]) -> Iterator[_Edit]:
    old, new = (change.after or b"").splitlines(), (content or b"").splitlines()
    for hunk in hunks(old, new):
        gone, come = old[hunk.old.start : hunk.old.stop], new[hunk.new.start : hunk.new.stop]
        shown = [*(_marked("-", it) for it in gone), *(_marked("+", it) for it in come)]
        around = old[max(hunk.old.start - 1, 0) : hunk.old.stop + 1]
        yield _Edit(hunk.new.start + 1, shown, not own.isdisjoint(gone or around))


def _marked(sign: str, line: bytes) -> str:
    return f"{sign} {line.decode(errors='replace').strip()}"


def _few(lines: list[str]) -> tuple[str, ...]:
    return first_few(lines, _SHOWN_LINES, "lines")
