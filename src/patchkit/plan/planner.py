"""Planning one patch: choosing its variant, and making that variant's edits in order."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.files import FileEdit
from patchkit.edits.imports import AddImport, NeedImports
from patchkit.edits.reword import Reword
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.store.ledger import Change, Record
from patchkit.patch.model import Patch, Variant
from patchkit.plan.already_applied import ImportEdit, all_there, was_taken
from patchkit.plan.editor import Editor
from patchkit.plan.file_edits import make_file_edit, paths_of
from patchkit.plan.in_use import in_use_problems
from patchkit.plan.moved_code import elsewhere
from patchkit.plan.variants import (
    AllEditsSkipped,
    candidates,
    missing_name_problem,
    no_variant_error,
)
from patchkit.syntax.branches import describe_headers
from patchkit.syntax.imports import imports_in, imports_of, names_used
from patchkit.syntax.mismatch import ConflictAtPlace, InvalidEdit, LeftOut, Mismatch, Superseded
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source, refusing_exceeded_limits
from patchkit.verify.static import name_problems
from patchkit.verify.usage import usage_faults
from patchkit.workspace import Origin, Workspace


@dataclass(frozen=True)
class Plan:
    variant: Variant
    record: Record
    already_there: Sequence[Edit]
    left_out: Sequence[Edit] = ()
    edit_notes: Sequence[str] = ()
    """A note on each edit that was left out, or that followed moved code."""
    misfits: Sequence[Problem] = ()
    """Problems with edits that failed, and with names that the tree lacks."""
    faults: Sequence[Problem] = ()
    """Static errors in the result. They are checked here only to choose between variants."""

    @property
    def notes(self) -> list[str]:
        native = self.variant.upstream_has
        return [*([f"upstream has this already: {native}"] if native else []), *self.edit_notes]


@refusing_exceeded_limits()
def plan(patch: Patch, workspace: Workspace) -> Plan:
    """Make a patch's edits in the workspace. Raise with every edit that fails."""
    variants = candidates(patch, workspace)
    if not variants:
        raise no_variant_error(patch, workspace)
    attempts = []
    for variant in variants:
        branch = workspace.branch()
        planned = _attempt(patch, variant, branch)
        if len(variants) > 1 and not planned.misfits:
            planned = replace(planned, faults=_faults(workspace, branch, planned.record))
        attempts.append((planned, branch))
        if not planned.misfits and not planned.faults:
            break
    # Choose the attempt with the fewest problems. On a tie, the last variant is the newest port.
    planned, branch = min(
        reversed(attempts), key=lambda attempt: (len(attempt[0].misfits), len(attempt[0].faults))
    )
    # Even on failure, so that later patches do not fail because of this one.
    workspace.adopt(branch)
    if planned.misfits:
        nearest = (f"variant: {planned.variant.name}, the nearest of {len(variants)}",)
        named = (replace(problem, details=problem.details + nearest) for problem in planned.misfits)
        raise PatchkitError(*(named if len(variants) > 1 else planned.misfits))
    if planned.left_out and not planned.record.changes and not planned.already_there:
        cause = f"{patch.name} changes only files that this tree does not hold"
        next_step = "apply it to a tree that has them"
        raise AllEditsSkipped(Problem(cause, next_step, None, tuple(planned.edit_notes)))
    return planned


@dataclass
class EditResults:
    """The outcome of making a variant's edits. A failed edit does not stop the others."""

    already_there: list[Edit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: list[tuple[Edit, Problem]] = field(default_factory=list)
    """Each edit that does not fit, with its first problem."""
    left_out: list[Edit] = field(default_factory=list)


def _attempt(patch: Patch, variant: Variant, workspace: Workspace) -> Plan:
    record = Record(patch.name, variant.name, {}, None, (*patch.requires,), (*patch.conflicts,))
    if all_there(variant, workspace):
        made = _try_file_edits(variant, workspace)
        return Plan(variant, record, variant.edits, made.left_out, made.notes)
    before = workspace.branch()
    made = make_edits(patch.name, variant, workspace)
    problems = made.problems
    for names, label, cause in (
        (variant.when, "when", "it is for trees with a name that this one lacks"),
        (variant.relies_on, "relies on", "its new code uses a name that this tree lacks"),
    ):
        for name in names:
            try:
                problems += filter(
                    None, [missing_name_problem(name, before, f"{patch.name}: {cause}", label)]
                )
            except PatchkitError as error:
                problems += error.problems
    for claim in () if problems else variant.in_use:
        problems += in_use_problems(patch.name, claim, before)
    changes = {
        path: Change(before[path], workspace[path])
        for path in sorted({*before.changed(), *workspace.changed()})
        if workspace[path] != before[path]
    }
    for path, mode in workspace.modes.items():
        if None not in (before[path], workspace[path]) and mode != before.mode(path):
            changes[path] = Change(before[path], workspace[path], before.mode(path))
    record = replace(record, changes=changes)
    misfits = list(dict.fromkeys(problems))
    return Plan(variant, record, made.already_there, made.left_out, made.notes, misfits)


def _try_file_edits(variant: Variant, workspace: Workspace) -> EditResults:
    edits = [edit for edit in variant.edits if isinstance(edit, FileEdit)]
    if not edits:
        return EditResults()
    return make_edits("", replace(variant, edits=edits), workspace.branch())


def _faults(before: Workspace, after: Workspace, record: Record) -> list[Problem]:
    """Return the static errors that this patch introduces, ignoring earlier patches."""
    alone = before.as_baseline()
    for path in record.changes:
        alone[path] = after[path]
        if (origin := after.origin(path)).path != path:
            alone.origins[path] = Origin(origin.path, before[origin.path])
    return name_problems(alone) or [
        Problem(fault.what, "correct the patch", alone.tree.place(path, fault.line))
        for path, fault in usage_faults(alone)
    ]


def make_edits(name: str, variant: Variant, workspace: Workspace) -> EditResults:
    """Make a variant's edits in a workspace, one after the other."""
    runner = _EditRunner(name, variant, workspace)
    last_edits = {edit.subject: edit for edit in variant.edits}
    for edit in variant.edits:
        runner.make(edit)
        if isinstance(edit, SyntaxEdit) and edit is last_edits[edit.subject]:
            runner.editor(edit).flush()  # or it would keep the module's syntax tree to the end
    runner.flush()
    return runner.made


def _followed(edit: SyntaxEdit, moved: SyntaxEdit) -> str:
    if moved.address == edit.address and moved.headers != edit.headers:
        now = describe_headers(moved.headers or ())
        return f"followed a guard that changed: {edit.describe()}: now {now}"
    return f"followed code that moved: {edit.describe()}: now {moved.address}"


@dataclass
class _EditRunner:
    name: str
    variant: Variant
    workspace: Workspace
    made: EditResults = field(default_factory=EditResults)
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
            self.made.left_out.append(edit)
            self.made.notes.append(f"left out: {edit.describe()}: {reason}")
        except PatchkitError as error:
            self.made.problems += error.problems
            self.made.failed.append((edit, error.problems[0]))
        else:
            if not is_new and not isinstance(edit, NeedImports):
                self.made.already_there.append(edit)

    def flush(self) -> None:
        for editor in self.editors.values():
            editor.flush()

    def editor(self, edit: SyntaxEdit) -> Editor:
        editor = Editor(self.workspace, edit.subject)
        return self.editors.setdefault(editor.path, editor)  # `a.__init__` is `a` too

    def _make_or_follow(self, edit: SyntaxEdit) -> bool:
        editor = self.editor(edit)
        try:
            return editor.make(edit)
        except Mismatch as error:
            mismatch = error
        self.flush()
        if was_taken(edit, self.variant, self.workspace):
            return False
        may_follow = self.variant.follow_moves and not isinstance(mismatch, ConflictAtPlace)
        if may_follow and (is_new := self._follow(edit)) is not None:
            return is_new
        if isinstance(edit, Reword):
            raise LeftOut(mismatch.cause)
        raise PatchkitError(self._problem(edit, editor.mismatch_on_disk(edit) or mismatch))

    def _follow(self, edit: SyntaxEdit) -> bool | None:
        siblings = [other for other in self.variant.edits if other.subject == edit.subject]
        has_code = any(isinstance(other, SyntaxEdit) and other.where.names for other in siblings)
        is_gone = not self.workspace.module_file(edit.subject)
        if isinstance(edit, ImportEdit) and is_gone and has_code:
            raise LeftOut("the module is gone, so imports go where its code has gone")
        is_taken = partial(was_taken, variant=self.variant, workspace=self.workspace)
        for moved in elsewhere(edit, self.workspace, is_taken):
            try:
                is_new = not is_taken(moved) and self.editor(moved).make(moved)
                if moved.subject != edit.subject:
                    self._bring_imports(moved, siblings)
            except ConflictAtPlace as conflict:
                raise PatchkitError(self._problem(moved, conflict)) from None
            except Mismatch:
                continue
            self.made.notes.append(_followed(edit, moved))
            return is_new
        return None

    def _bring_imports(self, moved: SyntaxEdit, siblings: list[Edit]) -> None:
        codes = (other.code for other in siblings if isinstance(other, AddImport | NeedImports))
        absolute = [
            node for code in codes for node in imports_in(code) if not getattr(node, "level", 0)
        ]
        if code := imports_of(absolute, names_used(moved.new_code())):
            self.editor(moved).make(NeedImports(moved.subject, code))

    def _problem(self, edit: SyntaxEdit, mismatch: Mismatch) -> Problem:
        editor, source = self.editor(edit), None
        with suppress(Mismatch):
            source = editor.source()
        problem = editor.problem(
            mismatch, f"{self.name}: {mismatch.cause}", f"edit: {edit.describe()}"
        )
        if isinstance(mismatch, InvalidEdit):
            return problem
        return replace(
            problem,
            details=(*problem.details, f"upstream: {_upstream_verdict(edit, mismatch, source)}"),
        )


def _upstream_verdict(edit: SyntaxEdit, mismatch: Mismatch, source: Source | None) -> str:
    """Describe what upstream did to the code of an edit that no longer applies."""
    if isinstance(mismatch, Superseded):
        return "has made a change of its own there"
    if source is None:
        return "has moved or removed this module"
    try:
        scope = Search(source, edit.where)
    except Mismatch:
        return f"has renamed, moved or removed {edit.where.label}"
    with suppress(Mismatch):
        if edit.looks_done(scope):
            return (
                "seems to have taken this change"
                if edit.new_code()
                else "has removed or changed it"
            )
    return "has changed the code there, and not in this way"
