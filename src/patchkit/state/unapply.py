"""Removing patches from a workspace and a ledger, while keeping later patches and hand edits."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from patchkit.host.errors import PatchkitError, Problem, first_few, suggest_command
from patchkit.host.store.ledger import Change, Ledger, Record, changes_to
from patchkit.linediff import find_renames, hunks
from patchkit.state.merge import Overlap, has_trace, is_intact, overriding, undo_change
from patchkit.state.tree_state import Health, Layer, TreeState
from patchkit.workspace import Origin, Workspace

_SHOWN_LINES = 8


@dataclass
class Removal:
    """Removes patches, and lists the files that needed special handling."""

    workspace: Workspace
    ledger: Ledger
    health: Health
    force: bool = False
    """Whether to discard hand edits inside a patch's own lines."""
    overridden: list[str] = field(default_factory=list)
    """The files in which `force` discarded hand edits."""
    merged: list[str] = field(default_factory=list)
    """The files that had changed since the patch, and so did not simply get their backup."""
    lost: list[str] = field(default_factory=list)
    """The files that no longer had the patch."""
    outdated: list[Problem] = field(default_factory=list)
    """Places where the result would undo upstream's commits. If any, it must not be written."""

    def remove(self, names: Collection[str]) -> None:
        """Remove these patches. If it raises, nothing has changed."""
        removed = [record for record in reversed(self.ledger.records) if record.name in names]
        paths = dict.fromkeys(path for record in removed for path in record.changes)
        layers = {
            path: self.health.layers(self.ledger, path, self.workspace[path]) for path in paths
        }
        replays = {path: self._replay(path, names, layers[path]) for path in paths}
        result = self.workspace.branch()
        finished: set[str] = set()
        problems = []
        for record in removed:
            present = [path for path in record.changes if layers[path][record.name].state != "lost"]
            self.lost += [path for path in record.changes if path not in present]
            for path in present:
                if (change := record.changes[path]).mode and change.after is not None:
                    result.modes[path] = change.mode
            # Deleted files are restored first, so that a moved file's hand edits can go back too.
            pending = set(present) - finished
            for path in sorted(pending, key=lambda path: (result[path] is not None, path)):
                try:
                    if self._undo(record, path, replays[path], result):
                        finished.add(path)
                except Overlap:
                    problems.append(_hand_edits_problem(record, path, self.ledger, self.workspace))
                    finished.add(path)
        if problems:
            raise PatchkitError(*problems)
        self.outdated += self._outdated(removed, result)
        self.workspace.adopt(result)
        kept = [record for record in self.ledger.records if record.name not in names]
        records = tuple(_rebased(record, replays) for record in kept)
        self.ledger = replace(self.ledger, records=records)

    def _replay(self, path: str, removed: Collection[str], layers: dict[str, Layer]) -> "_Replay":
        lost = {name for name, layer in layers.items() if layer.state == "lost"}
        try:
            return _Replay(path, self.ledger.records_changing(path), removed, lost)
        except _Dependency as error:
            place = self.workspace.tree.place(path)
            raise DependentPatch(error.later, error.earlier, place) from None

    def _undo(self, record: Record, path: str, replay: "_Replay", result: Workspace) -> bool:
        """Undo one patch in one file. Returns True if that undid the other removed patches too."""
        change, content, undo = record.changes[path], result[path], replay.undo
        if undo and self.workspace[path] == undo.after and not replay.drops_edits:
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
            result[path] = undo_change(change, content)
        except Overlap:
            # Only the records can tell hand edits from the lines of the patches that are kept.
            result[path] = self._by_force(undo, self.workspace[path], path)
            return True
        return False

    def _without(self, change: Change, content: bytes | None, path: str) -> bytes | None:
        try:
            return undo_change(change, content)
        except Overlap:
            return self._by_force(change, content, path)

    def _by_force(self, change: Change, content: bytes | None, path: str) -> bytes | None:
        if not self.force:
            raise Overlap
        self.overridden.append(path)
        return overriding(change, content or b"", path.endswith(".py"))

    def _outdated(self, removed: list[Record], result: Workspace) -> Iterator[Problem]:
        oldest = {path: record for record in removed for path in record.changes}
        for path, record in oldest.items():
            history = self.health.history(record, path)
            if history and (lines := history.undone_by(self.workspace[path], result[path])):
                yield _outdated_problem(record, path, lines, self.workspace)


class DependentPatch(PatchkitError):
    """The patch `name` changes lines of an earlier one, and so must be removed first."""

    def __init__(self, name: str, earlier: str, place: str) -> None:
        cause = f"{name} depends on lines that {earlier} changed"
        super().__init__(Problem(cause, f"revert {name} first, or name both", place))
        self.name = name


def unapply(tree_state: TreeState, names: Iterable[str], *, force: bool = False) -> Removal:
    """Remove patches from the workspace and the ledger, in memory."""
    removal = Removal(tree_state.workspace, tree_state.ledger, tree_state.health, force)
    removal.remove(set(names))
    tree_state.ledger = removal.ledger
    return removal


def with_dependents(names: Iterable[str], tree_state: TreeState) -> set[str]:
    """Add the patches that must be removed along with these, because they changed their lines."""
    found = set(names)
    trial = Removal(tree_state.workspace.branch(), tree_state.ledger, tree_state.health, True)
    while True:
        try:
            trial.remove(found)
        except DependentPatch as error:
            found.add(error.name)
        else:
            return found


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
            old_after = undo_change(Change(old.after, old.before), new.before) or b""
            before = new.before or b""
    old_hunks = hunks(before.splitlines(), old_after.splitlines())
    new_hunks = hunks(before.splitlines(), new.after.splitlines())
    return [any(_overlap(hunk.old, other.old) for other in new_hunks) for hunk in old_hunks]


def _overlap(one: range, other: range) -> bool:
    """Two insertions overlap if they are at the same line."""
    is_same = (one.start, one.stop) == (other.start, other.stop)
    return is_same or (one.start < other.stop and other.start < one.stop)


def _rebased(record: Record, replays: "dict[str, _Replay]") -> Record:
    changes = {
        path: replays[path].changes.get(record.name, change) if path in replays else change
        for path, change in record.changes.items()
    }
    return replace(record, changes=changes)


class _Replay:
    """One file's records, as they would be if the removed patches had never been applied.

    Like a git rebase, it goes through the patches once, oldest first.
    """

    def __init__(
        self, path: str, stack: Sequence[Record], removed: Collection[str], lost: Collection[str]
    ) -> None:
        self.changes: dict[str, Change] = {}
        """The new change of each kept patch that was applied after a removed one."""
        self.undo: Change | None = None
        """The file without and with the removed patches, as of the last kept patch in effect."""
        self.drops_edits = False
        """Whether `undo` also discards hand edits that were made between two patches."""
        self._path, self._lost = path, lost
        self._removed: list[Record] = []
        """The removed patches so far."""
        self._combined: Change | None = None
        """Their changes, as a single one."""
        for record in stack:
            if record.name in removed or self._removed:
                self._step(record, record.name in removed)

    def _step(self, record: Record, is_removed: bool) -> None:
        # In a later release, lines that look like a lost patch's are upstream's.
        relevant = [
            other
            for other in self._removed
            if other.name not in self._lost or other.base == record.base
        ]
        if len(relevant) < len(self._removed):
            self._removed, self._combined = relevant, None
        change = record.changes[self._path]
        before = self._new_before(change.before)
        if is_removed:
            self._removed.append(record)
            self._combined = Change(before, change.after)
            return
        try:
            after = self._new_after(change, before)
        except Overlap:
            self._require_independent(record)
            self._combined = None
            return
        self.changes[record.name] = replace(change, before=before, after=after)
        self._combined = Change(after, change.after)
        if record.name not in self._lost:
            self.undo = self._combined

    def _require_independent(self, record: Record) -> None:
        """A kept patch overlaps a removed one. That is harmless only if either is lost."""
        in_effect = [other for other in reversed(self._removed) if other.name not in self._lost]
        if in_effect and record.name not in self._lost:
            content = record.changes[self._path].after
            changed = (
                other for other in in_effect if not is_intact(other.changes[self._path], content)
            )
            raise _Dependency(record.name, next(changed, in_effect[0]).name) from None

    def _new_after(self, change: Change, before: bytes | None) -> bytes | None:
        """The result of a kept change on `before`, which lacks the removed patches."""
        if before == change.before:
            return change.after
        with suppress(Overlap):
            return undo_change(Change(before, change.before), change.after)
        # The change may lie between two removed ones, so try removing those one at a time.
        after = change.after
        for record in reversed(self._removed):
            if has_trace(record.changes[self._path], change.before):
                after = undo_change(record.changes[self._path], after)
        if self.drops_edits or after is None:
            raise Overlap
        return after

    def _new_before(self, content: bytes | None) -> bytes | None:
        """The content that a patch was applied to, without the removed patches."""
        if self._combined and content == self._combined.after:
            return self._combined.before
        for record in reversed(self._removed):  # it was edited or replaced between two patches
            if has_trace(change := record.changes[self._path], content):
                try:
                    content = undo_change(change, content)
                except Overlap:
                    if record.name in self._lost:  # the trace was a similar line of another patch
                        continue
                    content = overriding(change, content or b"", self._path.endswith(".py"))
                    self.drops_edits = True
        return content


class _Dependency(Exception):
    """A kept patch has changed lines of a removed one."""

    def __init__(self, later: str, earlier: str) -> None:
        self.later, self.earlier = later, earlier


def _hand_edits_problem(record: Record, path: str, ledger: Ledger, workspace: Workspace) -> Problem:
    """Show the hand edits of a patch's lines, made between later patches or after the last."""
    changes = changes_to(path, (record, *ledger.after(record.name)))
    own_lines = set((changes[0].after or b"").splitlines())
    own_lines -= set((changes[0].before or b"").splitlines())
    next_contents = [*(change.before for change in changes[1:]), workspace[path]]
    edits: list[_HandEdit] = []
    for change, content in zip(changes, next_contents, strict=True):
        edits += _hand_edits(change.after, content, own_lines)
    edits = [edit for edit in edits if edit.is_inside_patch] or edits
    shown = [line for edit in edits for line in edit.shown]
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
        f"reverting {record.name} would undo commits that were pulled after it was applied",
        f"keep a copy of the file, run `git checkout HEAD -- {shlex.quote(path)}` at the "
        "checkout's top, and try again",
        workspace.tree.place(path),
        _few([_marked("line:", line) for line in lines]),
    )


class _HandEdit(NamedTuple):
    line: int
    shown: list[str]
    is_inside_patch: bool


def _hand_edits(old: bytes | None, new: bytes | None, own_lines: set[bytes]) -> Iterator[_HandEdit]:
    old_lines, new_lines = (old or b"").splitlines(), (new or b"").splitlines()
    for hunk in hunks(old_lines, new_lines):
        removed = old_lines[hunk.old.start : hunk.old.stop]
        added = new_lines[hunk.new.start : hunk.new.stop]
        shown = [_marked("-", line) for line in removed] + [_marked("+", line) for line in added]
        around = old_lines[max(hunk.old.start - 1, 0) : hunk.old.stop + 1]
        yield _HandEdit(hunk.new.start + 1, shown, not own_lines.isdisjoint(removed or around))


def _marked(sign: str, line: bytes) -> str:
    return f"{sign} {line.decode(errors='replace').strip()}"


def _few(lines: list[str]) -> tuple[str, ...]:
    return first_few(lines, _SHOWN_LINES, "lines")
