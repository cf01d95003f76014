"""From a tree's hand edits to a patch's edits, checked as `apply` would check them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from patchkit.authoring.capture.baseline import Baseline, Contents
from patchkit.authoring.capture.renames import with_renames
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import edits_for
from patchkit.authoring.derive.comparison import Comparison
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.tree.import_checker import Trial
from patchkit.host.tree.tree import Tree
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


def _checked(name: str, baseline: Baseline, old: Contents, new: Contents, tree: Tree) -> Drafted:
    changes = with_renames(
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
        check_statically(workspace, Trial(tree))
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
