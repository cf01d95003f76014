"""Carrying one patch's changes from the tree that it was made for to another, in memory.

The changes become edits, as in `import`, and only the planner decides where they go. git's
three-way merge then restores the author's layout, and marks the edits that did not fit.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from patchkit.authoring.changes import FileChange, patch_path, text_edits
from patchkit.authoring.convert import Converter
from patchkit.authoring.derive.comparison import is_same_code
from patchkit.authoring.diffs.base_files import Base
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import ReplaceText
from patchkit.edits.imports import NeedImports
from patchkit.edits.reword import Reword
from patchkit.git_tools import merge_file
from patchkit.host.ast_walk import Function
from patchkit.host.caching import cached_property
from patchkit.host.errors import Problem
from patchkit.host.tree.tree import Tree, added_since_removal, module_name, source_files
from patchkit.patch.model import Variant
from patchkit.plan.planner import EditResults, make_edits
from patchkit.porting.carried import Carried, Conflict, Failure, split_place
from patchkit.porting.markers import leftover_markers
from patchkit.porting.renames import moved_files, with_upstream_names
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.outline import Outline
from patchkit.workspace import Workspace, collect_if_grown


@dataclass(frozen=True)
class Trees:
    """The trees that patches come from and go to."""

    base: Tree
    onto: Tree
    is_base_partial: bool = False
    """Whether the base has only the files that the patch changes."""

    @property
    def has_whole_base(self) -> bool:
        """False also if there is no base, and the new tree stands in for it."""
        return self.base != self.onto and not self.is_base_partial

    @cached_property
    def converter(self) -> Converter:
        return Converter(self.base)

    @cached_property
    def onto_files(self) -> list[str]:
        return source_files(self.onto)

    @cached_property
    def onto_paths(self) -> Collection[str]:
        return {patch_path(self.onto, path) for path in self.onto_files}

    @cached_property
    def base_paths(self) -> Collection[str] | None:
        if not self.has_whole_base:
            return None
        return {patch_path(self.base, path) for path in source_files(self.base)}


def changes_between(tree: Tree, before: Workspace, after: Workspace) -> list[FileChange]:
    """Return how two states of one tree differ."""
    paths = sorted({*before.changed(), *after.changed()})
    return [
        FileChange(patch_path(tree, path), before[path], after[path])
        for path in paths
        if before[path] != after[path]
    ]


@dataclass
class Carrier:
    """Carries file changes from `base` into `result.workspace`."""

    trees: Trees
    base: Base
    result: Carried
    base_paths: Collection[str] | None = None
    """All the base's paths, where `base` holds only the files that the patch changes."""
    renames: dict[str, str] = field(default_factory=dict)
    """The new path of each changed file that upstream has moved."""
    _lookalikes: dict[str, str] = field(default_factory=dict)
    """For a file that upstream may have moved or removed, the one that it may have become."""
    _unplaced: list[tuple[str, bytes, bytes, Sequence[Failure]]] = field(default_factory=list)
    """A file, its base without and with the edits that failed, and those edits."""

    def carry(self, changes: Sequence[FileChange]) -> None:
        self._onto.prefetch(path for change in changes for path in (change.path, _source(change)))
        self._find_moved_files(changes)
        # Removals make room for moves, and both for new files.
        ordered = sorted(changes, key=lambda change: (change.new is not None, change.old is None))
        diverged: dict[str, FileChange] = {}
        others = []
        for change in ordered:
            source = self.renames.get(_source(change), _source(change))
            if path := self._carry_file(change, source):
                ours, note = self._onto.read(path) or b"", self.result.notes.append
                if path.endswith(".py"):
                    change = with_upstream_names(change, ours, note)
                diverged[path] = change
            elif change.path.endswith(".py") and change.old != change.new:
                others.append(change)
        if diverged:
            self._carry_edits(diverged, others)

    @property
    def _onto(self) -> Base:
        return Base(self.trees.onto, self.result.workspace)

    def _locate(self, path: str) -> str:
        return self.trees.onto.locate(path) or path

    def _find_moved_files(self, changes: Sequence[FileChange]) -> None:
        """Look for the changed files that the tree lacks among those that upstream has added."""
        onto = self._onto
        missing = {
            _source(change): change.old
            for change in changes
            if change.old and onto.read(_source(change)) is None
        }
        by_candidates: dict[frozenset[str] | None, dict[str, bytes]] = {}
        for path, content in missing.items():
            by_candidates.setdefault(self._added_since(path), {})[path] = content
        for added, files in by_candidates.items():
            if added is None:
                self._lookalikes |= moved_files(files, self.trees.onto_paths, onto)
                continue
            renames = moved_files(files, added.difference(self.renames.values()), onto)
            self.result.notes += [f"followed {old} to {new}" for old, new in renames.items()]
            self.renames |= renames

    def _added_since(self, path: str) -> frozenset[str] | None:
        """Return the files that are newer than `path`, or None if no base or history tells."""
        if self._added_since_base is not None and not self.base.why_unavailable(path):
            return self._added_since_base
        tree = self.trees.onto
        if (added := added_since_removal(tree, self._locate(path))) is None:
            return None
        paths = frozenset(patch_path(tree, other) for other in added)
        return paths.intersection(self.trees.onto_paths)

    @cached_property
    def _added_since_base(self) -> frozenset[str] | None:
        known = self.trees.base_paths if self.base_paths is None else self.base_paths
        if known is None:
            return None
        added = (path for path in self.trees.onto_paths if path not in known)
        return frozenset(path for path in added if not self.base.why_unavailable(path))

    def _carry_file(self, change: FileChange, source: str) -> str | None:
        """Add, remove, move or replace a file that the tree has at `source`.

        If both the patch and upstream changed its text, leave that, and return its new path.
        """
        result, old, new = self.result, change.old, change.new
        ours = self._onto.read(source)
        path = change.path if change.moved_from and ours is not None else source
        located = self._locate(path)
        if path != source:
            if (taken := self._onto.read(path)) is not None:
                self._mark_file(change, located, taken, f"upstream has a file at {path} already")
                return None
            result.workspace[located] = ours
            result.workspace.origins[located] = result.workspace.origin(self._locate(source))
            result.workspace[self._locate(source)] = None
        if ours is None and (similar := self._lookalikes.get(source)):
            cause = f"upstream removed this file, or moved it to {similar}"
            self._mark_file(change, located, ours, cause)
        elif ours == new:
            if old != new:
                result.already_there.append(f"upstream has the change to {path} already")
        elif ours == old:
            result.workspace[located] = new
        elif ours is None:
            self._mark_file(change, located, ours, "upstream removed this file, or split it up")
        elif old is None:
            self._mark_file(change, located, ours, "upstream added a different file at this path")
        elif new is None:
            self._mark_file(change, located, ours, "upstream changed a file that the patch removes")
        elif old != new and _is_binary(ours, old, new):
            self._mark_file(change, located, ours, "upstream changed this binary file too")
        elif old != new:
            return path
        return None

    def _mark_file(self, change: FileChange, located: str, ours: bytes | None, cause: str) -> None:
        result, old, new = self.result, change.old or b"", change.new or b""
        if _is_binary(ours or b"", old, new):
            # Markers cannot hold binary data, so the two versions lie beside the file.
            copies = f"{located}.upstream.orig", f"{located}.patched.orig"
            result.marked.update(zip(copies, (ours or b"", new), strict=True))
            content = result.markers.block(copies[0].encode(), b"", copies[1].encode())
            result.mark_file(located, content, cause, "copy one of the .orig files over it")
        elif ours is None:
            hint = "make these changes where the code is now, then delete this file"
            result.mark_file(located, result.markers.excerpts(old, new), cause, hint)
        else:
            result.mark_file(located, result.markers.block(ours, old, new), cause)
        self._leave_out_of_base(change, change.old)

    def _leave_out_of_base(self, change: FileChange, content: bytes | None) -> None:
        """Give the base only what was carried, so that it shows the faults of the missing rest."""
        if self.result.on_base and (located := self.base.tree.locate(change.path)):
            self.result.on_base[located] = content

    def _carry_edits(self, diverged: Mapping[str, FileChange], others: list[FileChange]) -> None:
        """Place the changes of the files that upstream changed too, given by their new paths."""
        result = self.result
        moved = [FileChange(path, change.old, change.new) for path, change in diverged.items()]
        edits, edited_bases = self.trees.converter.convert(moved, keep_layout=True, rest=others)
        by_subject: dict[str, list[Edit]] = {}
        for edit in edits:
            if isinstance(edit, SyntaxEdit | ReplaceText):
                by_subject.setdefault(edit.subject, []).append(edit)
        for path, change in diverged.items():
            for workspace in (result.workspace, self.base.workspace):
                workspace.drop_trees(keep=self._locate(path))
            collect_if_grown()
            own = by_subject.get(path) or by_subject.get(module_name(path), [])
            self._carry_text(path, change, own, edited_bases.get(path))
        # Edits of a later file may have followed their code into an earlier one, so mark last.
        for located, base, theirs, failures in self._unplaced:
            marked = result.markers.merge(result.workspace[located] or b"", base, theirs)
            if (unresolved := result.markers.resolve_identical(marked)) != marked:
                result.already_there.append(f"upstream has a change to {located} already")
            if result.markers.find(unresolved):
                result.mark_edits(located, unresolved, failures)
        self._unplaced.clear()

    def _carry_text(
        self, path: str, change: FileChange, edits: Sequence[Edit], patched: bytes | None
    ) -> None:
        """`patched` is the base's file with the edits, if that is known."""
        result, located = self.result, self._locate(path)
        old, new, ours = change.old or b"", change.new or b"", result.workspace[located] or b""
        if not edits:  # no edit can express this change
            self._unplaced.append((located, old, new, []))
            return
        base_before, onto_before = self._base_with(path, old), result.workspace.without_changes()
        result.changed_upstream += changed_functions(edits, base_before, onto_before)
        made = self._make(edits, result.workspace)
        failures = self._failures(made)
        if failures and (merged := _merge_under_same_headings(path, edits, ours, old, new)):
            result.workspace[located] = merged
            return
        result.notes += made.notes
        result.already_there += already_there_notes(made)
        if not failures and (
            patched == new or merge_file(ours, old, new) == result.workspace[located]
        ):
            return  # the layout is the author's already
        patched = patched or self._edited_base(path, old, edits)
        if patched != new:
            placed = result.workspace[located] or b""
            result.workspace[located] = _with_layout(placed, patched, new)
        if failures:
            unplaced = [*(edit for edit, _ in failures), *made.left_out]
            fitting = [edit for edit in edits if not any(edit is other for other in unplaced)]
            partly_patched = self._edited_base(path, old, fitting)
            self._leave_out_of_base(change, partly_patched)
            # Edits that only work together may have no effect on the base by themselves.
            base = partly_patched if partly_patched != patched else old
            self._unplaced.append((located, base, patched, failures))

    def _failures(self, made: EditResults) -> list[Failure]:
        """Return the edits that need markers, and record the failures that have no lines."""
        failures = []
        for edit, problem in made.failed:
            if isinstance(edit, NeedImports):  # the patch uses an import, and does not add it
                path, line = split_place(problem, self.trees.onto)
                conflict = Conflict(self.result.name, path, line, problem.cause, problem.details)
                self.result.conflicts.append(conflict)
            else:
                failures.append((edit, problem))
        # `apply` does without a comment that has lost its place, but a port would lose it for good.
        for edit in made.left_out:
            if isinstance(edit, Reword):
                cause = "upstream changed this comment or docstring"
                failures.append((edit, Problem(cause, "", None, (describe(edit),))))
        return failures

    def _make(self, edits: Sequence[Edit], workspace: Workspace) -> EditResults:
        variant = Variant("rebased", edits, follow_moves=True, package=self.base.package)
        return make_edits(self.result.name, variant, workspace)

    def _base_with(self, path: str, content: bytes) -> Workspace:
        return self.base.with_contents({path: content}).workspace

    def _edited_base(self, path: str, old: bytes, edits: Sequence[Edit]) -> bytes:
        workspace = self._base_with(path, old)
        if edits:
            self._make(edits, workspace)
        return Base(self.base.tree, workspace).read(path) or b""


def changed_functions(edits: Sequence[Edit], base: Workspace, onto: Workspace) -> list[str]:
    """Return the addresses of the edited functions whose code differs between two trees."""
    latest = lru_cache(maxsize=2)(Outline.of)  # the workspaces would keep them all
    changed = []
    for address in dict.fromkeys(edit.where for edit in edits if isinstance(edit, SyntaxEdit)):
        if address.names and (was := _function_at(address, base, latest)):
            now = _function_at(address, onto, latest)
            if not now or (was.lines != now.lines and ast.dump(was.node) != ast.dump(now.node)):
                changed.append(str(address))
    return changed


class _Code(NamedTuple):
    node: Function
    lines: list[str]


def _function_at(
    address: Address, workspace: Workspace, outline_of: Callable[[bytes], Outline]
) -> _Code | None:
    with suppress(Mismatch, SyntaxError):
        if path := workspace.module_file(address.module):
            outline = outline_of(workspace[path] or b"")
            if isinstance(node := address.scope(outline.tree), Function):
                return _Code(node, outline.lines_of(node))
    return None


def already_there_notes(made: EditResults) -> list[str]:
    return [f"upstream has this already: {describe(edit)}" for edit in made.already_there]


def describe(edit: Edit) -> str:
    return f"{edit.subject}: {edit.describe()}"


def _source(change: FileChange) -> str:
    return change.moved_from or change.path


def _is_binary(*contents: bytes) -> bool:
    return any(b"\0" in content for content in contents)


def _with_layout(placed: bytes, patched: bytes, authored: bytes) -> bytes:
    """Merge in how the author's text differs from what the edits gave, if no code changes by it."""
    merged = merge_file(placed, patched, authored, "--ours")
    return merged if is_same_code(merged, placed) else placed


def _merge_under_same_headings(
    path: str, edits: Sequence[Edit], ours: bytes, old: bytes, new: bytes
) -> bytes | None:
    """Return git's merge of a text file, if each change stays under the headings that it had.

    A text edit also needs the lines around it unchanged, which git's merge makes unnecessary.
    Python has guards that headings do not show, so there the edits' refusal stands.
    """
    if path.endswith(".py"):
        return None
    merged = merge_file(ours, old, new)
    if leftover_markers(merged, ours):
        return None
    expected = [edit.under for edit in edits if isinstance(edit, ReplaceText)]
    found = [edit.under for edit in text_edits(path, ours, merged) or ()]
    return merged if found == expected else None
