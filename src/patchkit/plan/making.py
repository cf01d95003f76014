"""Making a variant's edits in a workspace, one after the other."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from patchkit.edits.add_import import AddImport
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.remove_import import RemoveImport
from patchkit.edits.reword import Reword
from patchkit.errors import PatchkitError, Problem
from patchkit.patch.model import Variant
from patchkit.plan.editor import Editor
from patchkit.plan.files import file_looks_done, make_file_edit
from patchkit.plan.moves import elsewhere
from patchkit.plan.verdict import verdict
from patchkit.plan.workspace import Workspace
from patchkit.syntax.mismatch import LeftOut, Mismatch, Superseded


@dataclass
class Made:
    """An edit that does not fit gives a problem, and the others are still made."""

    already_there: list[Edit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_edits(name: str, variant: Variant, workspace: Workspace) -> Made:
    maker = _Maker(name, variant, workspace)
    for edit in variant.edits:
        maker.make(edit)
    maker.flush()
    return maker.made


@dataclass
class _Maker:
    name: str
    variant: Variant
    workspace: Workspace
    made: Made = field(default_factory=Made)
    editors: dict[str, Editor] = field(default_factory=dict)

    def make(self, edit: Edit) -> None:
        try:
            if isinstance(edit, SyntaxEdit):
                is_new = self._make_or_follow(edit)
            else:
                self.flush()
                is_new = make_file_edit(self.name, edit, self.workspace)
        except LeftOut as reason:
            self.made.notes.append(f"left out: {edit.describe()}: {reason}")
        except PatchkitError as error:
            self.made.problems += error.problems
        else:
            self.made.already_there += [] if is_new else [edit]

    def flush(self) -> None:
        for editor in self.editors.values():
            editor.flush()

    def _editor(self, edit: SyntaxEdit) -> Editor:
        return self.editors.setdefault(edit.subject, Editor(self.workspace, edit.subject))

    def _make_or_follow(self, edit: SyntaxEdit) -> bool:
        editor = self._editor(edit)
        try:
            return editor.make(edit)
        except Mismatch as error:
            mismatch = error
        self.flush()
        may_follow = self.variant.follow_moves and not isinstance(mismatch, Superseded)
        for moved in elsewhere(edit, self.workspace) if may_follow else ():
            with suppress(Mismatch):
                is_new = self._editor(moved).make(moved)
                self.made.notes.append(
                    f"followed code that moved: {edit.describe()}: now in {moved.address}"
                )
                return is_new
        if isinstance(edit, Reword):
            raise LeftOut(mismatch.cause)
        raise PatchkitError(self._problem(edit, editor.mismatch_on_disk(edit) or mismatch))

    def _problem(self, edit: SyntaxEdit, mismatch: Mismatch) -> Problem:
        editor, source = self._editor(edit), None
        with suppress(Mismatch):
            source = editor.source()
        problem = editor.problem(
            mismatch, f"{self.name}: {mismatch.cause}", f"edit: {edit.describe()}"
        )
        return replace(
            problem, details=(*problem.details, f"upstream: {verdict(edit, mismatch, source)}")
        )


def all_there(variant: Variant, workspace: Workspace) -> bool:
    """Some edits can only say that they look done. That counts beside one that is sure."""
    is_sure = False
    for edit in variant.edits:
        if isinstance(edit, Reword):
            continue
        try:
            if _is_done(edit, workspace.branch()):
                # Upstream may well have or lack an import, for reasons of its own.
                is_sure |= not isinstance(edit, AddImport | RemoveImport)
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
            return edit.looks_done(edit.search(Editor(workspace, edit.subject).source()))
        return file_looks_done(edit, workspace)
    return False
