"""Turning a tree's hand edits into a patch, and checking it as `apply` would."""

import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline, Contents
from patchkit.authoring.changes import FileChange, patch_path
from patchkit.authoring.codegen import patch_text
from patchkit.authoring.convert import edits_for
from patchkit.authoring.derive.comparison import is_same_code
from patchkit.authoring.write import (
    default_name,
    files_folder,
    patch_file,
    require_free,
    write_patch,
)
from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.store.ledger import Record
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.tree import Tree
from patchkit.linediff import find_renames
from patchkit.patch.model import Patch
from patchkit.plan.planner import plan
from patchkit.verify.static import check_statically
from patchkit.workspace import Workspace


@dataclass(frozen=True)
class Draft:
    patch: Patch
    changes: Sequence[FileChange]
    notes: Sequence[str]
    record: Record
    """What the patch does to the tree without hand edits."""
    requires: Sequence[str] = ()
    """The applied patches that the hand edits depend on."""


def draft_patch(name: str, baseline: Baseline, tree: Tree) -> Draft:
    """Draft a patch that fits the pristine tree if possible, else one that requires others."""
    if baseline.records and (alone := baseline.edited_without_patches()) is not None:
        with suppress(PatchkitError):
            draft = _checked_draft(name, baseline, baseline.pristine, alone, tree)
            record = plan(draft.patch, on_top := baseline.workspace(baseline.patched)).record
            if all(is_same_code(on_top[path], edited) for path, edited in baseline.edited.items()):
                return replace(draft, record=record)
    draft = _checked_draft(name, baseline, baseline.patched, baseline.edited, tree)
    overlapping = [
        record for record in baseline.records if record.changes.keys() & baseline.edited.keys()
    ]
    return replace(draft, requires=[record.name for record in overlapping or baseline.records])


@dataclass(frozen=True)
class Prepared:
    """A patch that is ready to be written."""

    patch: Patch
    notes: Sequence[str]
    write: Callable[[], list[Path]]


class Destination:
    """The file or folder that the patch is written to."""

    def __init__(self, out: Path, name: str | None) -> None:
        self._out, self.file = out, patch_file(out)
        self.name = default_name(out) if name is None else name
        if not self.file.is_file():
            require_free(out)

    def prepare(self, draft: Draft, baseline: Baseline) -> Prepared:
        first, *others = (change.path for change in draft.changes)
        summary = f"Hand edits of {first}" + (f" and {len(others)} more" if others else "")
        patch = replace(draft.patch, summary=summary, variants=(), requires=draft.requires)
        notes = [f"the edits depend on {name}, so the patch requires it" for name in draft.requires]
        if baseline.replaced:
            notes.append(f"{self.name} is applied here, so its changes are in the patch too")
        write = self._existing_files if self.file.is_file() else partial(write_patch, out=self._out)
        return Prepared(patch, notes, partial(write, patch))

    def _existing_files(self, patch: Patch) -> list[Path]:
        """Accept an existing file only if it is the same patch, from a run without `--manage`."""
        rendered = patch_text(patch, files_folder(self.file))
        contents = {self.file.name: rendered.text.encode(), **rendered.files}
        if any(files.read(self.file.parent / name) != data for name, data in contents.items()):
            raise refusal(
                f"{self.file} already exists",
                "move it away or choose another --out; to port it, use `patchkit rebase`",
            )
        return [self.file.parent / name for name in contents]


def _checked_draft(
    name: str, baseline: Baseline, old: Contents, new: Contents, tree: Tree
) -> Draft:
    changes = [FileChange(patch_path(tree, path), old[path], new[path]) for path in new]
    changes = _with_renames(changes)
    changes = [
        replace(change, executable=change.change_kind == "added" and _is_script(tree, change))
        for change in changes
    ]
    notes: list[str] = []
    edits = edits_for(changes, tree, notes.append)
    patch = Patch(name, edits=edits, follow_moves=True, package=tree.package)
    record = plan(patch, workspace := baseline.workspace(old)).record
    _check_statically(workspace, tree)
    if different := [path for path in new if not is_same_code(workspace[path], new[path])]:
        raise refusal(
            "this file's edits cannot be expressed as a patch",
            "leave it out with --exclude",
            *notes,
            place=tree.place(different[0]),
        )
    return Draft(patch, changes, notes, record)


def _is_script(tree: Tree, change: FileChange) -> bool:
    """Some mounts make every file executable, so a module also needs its `#!`."""
    if change.path.endswith(".py") and not (change.new or b"").startswith(b"#!"):
        return False
    mode = tree.mode(tree.locate(change.path) or change.path) or 0
    return bool(mode & stat.S_IXUSR)


def _check_statically(workspace: Workspace, tree: Tree) -> None:
    try:
        check_statically(workspace, ImportChecker(tree))
    except PatchkitError as error:
        next_step = "correct that file, or leave it out with --exclude: `apply` would refuse it"
        problems = (replace(problem, next_step=next_step) for problem in error.problems)
        raise PatchkitError(*problems) from error


def _with_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    """Turn a removed file and a similar added one into a move."""
    by_path = {change.path: change for change in changes}
    for is_module in (True, False):
        same_kind = [change for change in changes if change.path.endswith(".py") == is_module]
        removed = {file.path: file.old for file in same_kind if file.old and file.new is None}
        added = {file.path: file.new for file in same_kind if file.new and file.old is None}
        for new, old in find_renames(removed, added).items():
            by_path[new] = FileChange(new, by_path.pop(old).old, added[new], old)
    return list(by_path.values())
