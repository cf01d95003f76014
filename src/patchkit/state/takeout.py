"""Taking a patch out of a workspace and a ledger, from under whatever came later."""

from dataclasses import dataclass, field, replace

from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.lines import hunks
from patchkit.plan.workspace import Origin, Workspace
from patchkit.state.health import file_state, has_trace
from patchkit.state.ledger import Change, Ledger, Record, changes_to
from patchkit.state.merge import Overlap, overriding, without
from patchkit.target.tree import Tree

_SHOWN_LINES = 8


@dataclass
class Takeout:
    """`force` drops hand edits that lie inside a patch's lines, and lists their files."""

    workspace: Workspace
    ledger: Ledger
    tree: Tree
    force: bool = False
    overridden: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)

    def remove(self, record: Record) -> None:
        later = self.ledger.after(record.name)
        rebased = [self._rebase(other, record) for other in later]
        problems = []
        for path, change in record.changes.items():
            content = self.workspace[path]
            if file_state(self.ledger, record, path, content, self.tree) == "lost":
                self.lost.append(path)
                continue
            if content is None:
                self.workspace.origins[path] = Origin(path, change.before, change.mode)
            try:
                self.workspace[path] = without(change, content)
                if content != change.after:
                    self.merged.append(path)
            except Overlap:
                if self.force:
                    # Hand edits cannot be told from later patches' lines, but the records can.
                    later_ones = changes_to(path, rebased)
                    self.workspace[path] = (
                        later_ones[-1].after
                        if later_ones
                        else overriding(change, content or b"", path.endswith(".py"))
                    )
                    self.overridden.append(path)
                else:
                    problems.append(self._hand_edits(record, path))
        if problems:
            raise PatchkitError(*problems)
        earlier = self.ledger.records[: -len(later) - 1]
        self.ledger = replace(self.ledger, records=(*earlier, *rebased))

    def _rebase(self, other: Record, removed: Record) -> Record:
        """A later patch's record, as if the removed patch had never been there."""
        changes = dict(other.changes)
        for path in changes.keys() & removed.changes.keys():
            if not has_trace(removed.changes[path], changes[path].before):
                continue
            try:
                before = without(removed.changes[path], changes[path].before)
                after = without(removed.changes[path], changes[path].after)
                if after is None:
                    raise Overlap
            except Overlap:
                raise refusal(
                    f"{other.name} stands on changed lines of {removed.name}",
                    f"revert {other.name} first, or name both",
                    place=self.workspace.tree.place(path),
                ) from None
            changes[path] = Change(before, after)
        return replace(other, changes=changes)

    def _hand_edits(self, record: Record, path: str) -> Problem:
        last = changes_to(path, self.ledger.records)[-1].after or b""
        old, new = last.splitlines(), (self.workspace.live(path) or b"").splitlines()
        edits = hunks(old, new)
        shown = [
            f"{sign} {lines[index].decode(errors='replace').strip()}"
            for hunk in edits
            for sign, lines, indexes in (("-", old, hunk.old), ("+", new, hunk.new))
            for index in indexes
        ]
        if len(shown) > _SHOWN_LINES:
            shown[_SHOWN_LINES:] = [f"and {len(shown) - _SHOWN_LINES} more lines"]
        return Problem(
            f"{record.name}: the patch's own lines were edited by hand",
            f"undo those edits, or run `patchkit revert {record.name} --force`, which saves the "
            "file first",
            self.workspace.tree.place(path, edits[0].new.start + 1 if edits else None),
            tuple(shown),
        )
