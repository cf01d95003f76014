"""The result of carrying one patch: what fits, and the conflicts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import ReplaceText
from patchkit.edits.reword import Reword
from patchkit.host.errors import Problem
from patchkit.host.tree.tree import Tree
from patchkit.porting.markers import Block, Markers
from patchkit.workspace import Workspace

Failure = tuple[Edit, Problem]


@dataclass(frozen=True)
class Conflict:
    """One place that needs a person. `path` and `line` are those in the work folder."""

    patch: str
    path: str
    line: int | None
    cause: str
    details: tuple[str, ...] = ()


@dataclass
class Carried:
    """What became of one patch. Paths are relative to the tree's root."""

    name: str
    workspace: Workspace
    """The tree, with every change that fits planned."""
    on_base: Workspace | None = None
    """The base with the same changes planned, if the whole base is known."""
    conflicts: list[Conflict] = field(default_factory=list)
    marked: dict[str, bytes] = field(default_factory=dict)
    """The files that have conflicts, with their markers."""
    executable: dict[str, bool] = field(default_factory=dict)
    """The files whose mode the patch sets."""
    changed_upstream: list[str] = field(default_factory=list)
    """The addresses of the patched functions that upstream changed."""
    notes: list[str] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    """Notes on the parts of the patch that upstream has."""

    @property
    def markers(self) -> Markers:
        tree = self.workspace.tree
        return Markers(f"upstream {tree.package}", self.name)

    def mark_file(self, path: str, content: bytes, cause: str, *details: str) -> None:
        """Record a conflict that concerns a file as a whole."""
        self.marked[path] = content
        self.conflicts.append(Conflict(self.name, path, 1, cause, details))

    def mark_edits(self, path: str, content: bytes, failures: Sequence[Failure]) -> None:
        """Record a conflict for each pair of markers, with the reasons of the edits in it."""
        self.marked[path] = content
        blocks = self.markers.find(content)
        reasons: list[list[Problem]] = [[] for _ in blocks]
        scores = [[_shared_text(edit, block) for block in blocks] for edit, _ in failures]
        for (_, problem), row in zip(failures, scores, strict=True):
            reasons[row.index(max(row))].append(problem)
        for index, problems in enumerate(reasons):
            # One edit can cover several blocks, such as both ends of a new `with`.
            if failures and not problems:
                column = [row[index] for row in scores]
                problems.append(failures[column.index(max(column))][1])
        for block, problems in zip(blocks, reasons, strict=True):
            causes = [problem.cause.removeprefix(f"{self.name}: ") for problem in problems]
            cause = "; ".join(dict.fromkeys(causes)) or "upstream changed the code here"
            details = dict.fromkeys(detail for problem in problems for detail in problem.details)
            self.conflicts.append(Conflict(self.name, path, block.line, cause, tuple(details)))


def split_place(problem: Problem, tree: Tree) -> tuple[str, int | None]:
    """Return the path from the tree's root, and the line, that a problem names."""
    place = (problem.place or "").removeprefix(f"{tree.root}/")
    path, _, line = place.rpartition(":")
    return (path, int(line)) if line.isdigit() else (place, None)


def code_of(edit: Edit) -> tuple[str, str]:
    """Return the code that an edit removes and the code that it adds, as far as it says."""
    if isinstance(edit, ReplaceText | Reword):
        return edit.old, edit.new
    if isinstance(edit, SyntaxEdit):
        return edit.old_code(), edit.new_code()
    return "", ""


def _shared_text(edit: Edit, block: Block) -> int:
    """Measure how much of the code that an edit changes is among what a conflict changes."""
    old_code, new_code = (set(re.findall(r"\w+", code)) for code in code_of(edit))
    base, theirs = (
        Counter(re.findall(r"\w+", side.decode(errors="replace")))
        for side in (block.base, block.theirs)
    )
    changed = (old_code & (base - theirs).keys()) | (new_code & (theirs - base).keys())
    return sum(map(len, changed)) + len(old_code & base.keys()) + len(new_code & theirs.keys())
