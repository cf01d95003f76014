"""From a tree's hand edits to a new patch, checked as `apply` would check it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline, Contents
from patchkit.authoring.changes import FileChange
from patchkit.authoring.codegen import patch_text
from patchkit.authoring.convert import edits_for
from patchkit.authoring.derive.comparison import Comparison
from patchkit.authoring.write import (
    default_name,
    files_folder,
    patch_file,
    require_free,
    write_patch,
)
from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.tree import Tree
from patchkit.linediff import find_renames
from patchkit.patch.model import Patch
from patchkit.plan.planner import plan
from patchkit.syntax.source import Source
from patchkit.verify.static import check_statically
from patchkit.workspace import Workspace


@dataclass(frozen=True)
class Drafted:
    patch: Patch
    changes: Sequence[FileChange]
    notes: Sequence[str]
    requires: Sequence[str] = ()
    """The applied patches that the hand edits stand on."""


def drafted(name: str, baseline: Baseline, tree: Tree) -> Drafted:
    """A patch that fits the pristine tree too if there is one, else one that requires others."""
    if baseline.records and (alone := baseline.edited_alone()) is not None:
        with suppress(PatchkitError):
            draft = _checked(name, baseline, baseline.pristine, alone, tree)
            plan(draft.patch, on_top := baseline.workspace(baseline.patched))
            if all(_is_alike(on_top[path], it) for path, it in baseline.edited.items()):
                return draft
    draft = _checked(name, baseline, baseline.patched, baseline.edited, tree)
    beside = [it for it in baseline.records if it.changes.keys() & baseline.edited.keys()]
    return replace(draft, requires=[record.name for record in beside or baseline.records])


@dataclass(frozen=True)
class Prepared:
    """A patch that is ready to be written."""

    patch: Patch
    notes: Sequence[str]
    write: Callable[[], list[Path]]


class Fresh:
    def __init__(self, out: Path, name: str | None) -> None:
        self._out, self.file = out, patch_file(out)
        self.name = default_name(out) if name is None else name
        if not self.file.is_file():
            require_free(out)

    def prepare(self, draft: Drafted, baseline: Baseline) -> Prepared:
        first, *others = (change.path for change in draft.changes)
        summary = f"Hand edits of {first}" + (f" and {len(others)} more" if others else "")
        patch = replace(draft.patch, summary=summary, variants=(), requires=draft.requires)
        notes = [f"the edits stand on {it}, so the patch requires it" for it in draft.requires]
        if baseline.own:
            notes.append(f"{self.name} is applied here, so its changes are in the patch too")
        write = self._written if self.file.is_file() else partial(write_patch, out=self._out)
        return Prepared(patch, notes, partial(write, patch))

    def _written(self, patch: Patch) -> list[Path]:
        """The very same patch may be there, from a run that did not manage the edits."""
        rendered = patch_text(patch, files_folder(self.file))
        contents = {self.file.name: rendered.text.encode(), **rendered.files}
        if any(files.read(self.file.parent / name) != it for name, it in contents.items()):
            raise refusal(
                f"{self.file} already exists",
                "move it away or choose another --out; to port it, use `patchkit rebase`",
            )
        return [self.file.parent / name for name in contents]


def _checked(name: str, baseline: Baseline, old: Contents, new: Contents, tree: Tree) -> Drafted:
    changes = _with_renames(
        [
            FileChange(tree.as_installed(path) if tree.in_package(path) else path, old[path], it)
            for path, it in new.items()
        ]
    )
    changes = [
        replace(change, executable=change.fate == "added" and _is_script(tree, change))
        for change in changes
    ]
    notes: list[str] = []
    edits = edits_for(changes, tree, notes.append)
    patch = Patch(name, edits=edits, follow_moves=True, package=tree.package)
    plan(patch, workspace := baseline.workspace(old))
    _require_sound(workspace, tree)
    if unlike := [path for path, it in new.items() if not _is_alike(workspace[path], it)]:
        raise refusal(
            "no patch gives this file the content that it has",
            "leave it out with --exclude",
            *notes,
            place=tree.place(unlike[0]),
        )
    return Drafted(patch, changes, notes)


def _is_script(tree: Tree, change: FileChange) -> bool:
    """Some mounts make every file executable, so a module also needs its `#!`."""
    if change.path.endswith(".py") and not (change.new or b"").startswith(b"#!"):
        return False
    return bool((tree.mode(tree.locate(change.path) or change.path) or 0) & 0o100)


def _require_sound(workspace: Workspace, tree: Tree) -> None:
    try:
        check_statically(workspace, ImportChecker(tree))
    except PatchkitError as error:
        next_step = "correct that file, or leave it out with --exclude: `apply` would refuse it"
        problems = (replace(it, next_step=next_step) for it in error.problems)
        raise PatchkitError(*problems) from error


def _is_alike(made: bytes | None, wanted: bytes | None) -> bool:
    """Whether they differ in a module's layout at most."""
    with suppress(SyntaxError):
        if made != wanted and made is not None and wanted is not None:
            return Comparison(Source(made), Source(wanted)).is_faithful
    return made == wanted


def _with_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    """Join each removed file to the added one that it became. After a plain `mv`, git cannot."""
    by_path = {change.path: change for change in changes}
    for is_module in (True, False):
        same_kind = [change for change in changes if change.path.endswith(".py") == is_module]
        removed = {file.path: file.old for file in same_kind if file.old and file.new is None}
        added = {file.path: file.new for file in same_kind if file.new and file.old is None}
        for new, old in find_renames(removed, added).items():
            by_path[new] = FileChange(new, by_path.pop(old).old, added[new], old)
    return list(by_path.values())
