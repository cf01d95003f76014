"""Making a variant's edits in a workspace, one after the other."""

from contextlib import suppress
from dataclasses import dataclass, field

from patchkit.edits.add_import import AddImport
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.errors import PatchkitError, Problem
from patchkit.patch.model import Variant
from patchkit.plan.editor import Editor
from patchkit.plan.files import make_file_edit
from patchkit.plan.workspace import Workspace
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.search import Search


@dataclass
class Made:
    """An edit that does not fit gives a problem, and the others are still made."""

    already_there: list[Edit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_edits(name: str, variant: Variant, workspace: Workspace) -> Made:
    made = Made()
    editors: dict[str, Editor] = {}
    for edit in variant.edits:
        try:
            if isinstance(edit, SyntaxEdit):
                editor = editors.setdefault(edit.subject, Editor(workspace, edit.subject))
                is_new = editor.make(edit)
            else:
                _flush(editors)
                is_new = make_file_edit(name, edit, workspace)
        except LeftOut as reason:
            made.notes.append(f"left out: {edit.describe()}: {reason}")
        except Mismatch as mismatch:
            cause = f"{name}: {mismatch.cause}"
            made.problems.append(editor.problem(mismatch, cause, f"edit: {edit.describe()}"))
        except PatchkitError as error:
            made.problems += error.problems
        else:
            made.already_there += [] if is_new else [edit]
    _flush(editors)
    return made


def all_there(variant: Variant, workspace: Workspace) -> bool:
    """Some edits can only say that they look done. That counts beside one that is sure."""
    is_sure = False
    for edit in variant.edits:
        try:
            if _is_done(edit, workspace.branch()):
                is_sure |= not isinstance(edit, AddImport)  # upstream may well have an import
            elif not _looks_done(edit, workspace):
                return False
        except LeftOut:
            continue
    return is_sure


def _is_done(edit: Edit, scratch: Workspace) -> bool:
    with suppress(Mismatch, PatchkitError):
        if isinstance(edit, SyntaxEdit):
            return not Editor(scratch, edit.subject).make(edit)
        return not make_file_edit("", edit, scratch)
    return False


def _looks_done(edit: Edit, workspace: Workspace) -> bool:
    with suppress(Mismatch, PatchkitError):
        if isinstance(edit, SyntaxEdit):
            return edit.looks_done(Search(Editor(workspace, edit.subject).source(), edit.where))
    return False


def _flush(editors: dict[str, Editor]) -> None:
    for editor in editors.values():
        editor.flush()
