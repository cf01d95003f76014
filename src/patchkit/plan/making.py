"""Making a variant's edits in a workspace, one after the other."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.imports import AddImport
from patchkit.edits.need_imports import NeedImports
from patchkit.edits.reword import Reword
from patchkit.host.errors import PatchkitError, Problem
from patchkit.patch.model import Variant
from patchkit.plan.already_applied import ImportEdit, was_taken
from patchkit.plan.editor import Editor
from patchkit.plan.file_edits import make_file_edit, paths_of
from patchkit.plan.moved_code import elsewhere
from patchkit.plan.verdict import verdict
from patchkit.syntax.branches import described
from patchkit.syntax.imports import imports_in, imports_of, names_used
from patchkit.syntax.mismatch import Contested, LeftOut, Mismatch, Unworkable
from patchkit.workspace import Workspace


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


def _followed(edit: SyntaxEdit, moved: SyntaxEdit) -> str:
    if moved.address == edit.address and moved.headers != edit.headers:
        now = described(moved.headers or ())
        return f"followed a guard that changed: {edit.describe()}: now {now}"
    return f"followed code that moved: {edit.describe()}: now {moved.address}"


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
                for path in self.editors.keys() & paths_of(edit, self.workspace):
                    self.editors[path].flush()
                is_new = make_file_edit(self.name, edit, self.workspace)
        except LeftOut as reason:
            self.made.notes.append(f"left out: {edit.describe()}: {reason}")
        except PatchkitError as error:
            self.made.problems += error.problems
        else:
            self.made.already_there += [] if is_new or isinstance(edit, NeedImports) else [edit]

    def flush(self) -> None:
        for editor in self.editors.values():
            editor.flush()

    def _editor(self, edit: SyntaxEdit) -> Editor:
        editor = Editor(self.workspace, edit.subject)
        return self.editors.setdefault(editor.path, editor)  # `a.__init__` is `a` too

    def _make_or_follow(self, edit: SyntaxEdit) -> bool:
        editor = self._editor(edit)
        try:
            return editor.make(edit)
        except Mismatch as error:
            mismatch = error
        self.flush()
        if was_taken(edit, self.variant, self.workspace):
            return False
        may_follow = self.variant.follow_moves and not isinstance(mismatch, Contested)
        if may_follow and (is_new := self._follow(edit)) is not None:
            return is_new
        if isinstance(edit, Reword):
            raise LeftOut(mismatch.cause)
        raise PatchkitError(self._problem(edit, editor.mismatch_on_disk(edit) or mismatch))

    def _follow(self, edit: SyntaxEdit) -> bool | None:
        siblings = [it for it in self.variant.edits if it.subject == edit.subject]
        has_code = any(isinstance(it, SyntaxEdit) and it.where.names for it in siblings)
        is_gone = not self.workspace.module_file(edit.subject)
        if isinstance(edit, ImportEdit) and is_gone and has_code:
            raise LeftOut("the module is gone, so imports go where its code has gone")
        is_taken = partial(was_taken, variant=self.variant, workspace=self.workspace)
        for moved in elsewhere(edit, self.workspace, is_taken):
            with suppress(Mismatch):
                is_new = not is_taken(moved) and self._editor(moved).make(moved)
                self.made.notes.append(_followed(edit, moved))
                if moved.subject != edit.subject:
                    self._bring_imports(moved, siblings)
                return is_new
        return None

    def _bring_imports(self, moved: SyntaxEdit, siblings: list[Edit]) -> None:
        codes = (it.code for it in siblings if isinstance(it, AddImport | NeedImports))
        absolute = [it for code in codes for it in imports_in(code) if not getattr(it, "level", 0)]
        if code := imports_of(absolute, names_used(moved.new_code())):
            self._editor(moved).make(NeedImports(moved.subject, code))

    def _problem(self, edit: SyntaxEdit, mismatch: Mismatch) -> Problem:
        editor, source = self._editor(edit), None
        with suppress(Mismatch):
            source = editor.source()
        problem = editor.problem(
            mismatch, f"{self.name}: {mismatch.cause}", f"edit: {edit.describe()}"
        )
        if isinstance(mismatch, Unworkable):
            return problem
        return replace(
            problem, details=(*problem.details, f"upstream: {verdict(edit, mismatch, source)}")
        )
