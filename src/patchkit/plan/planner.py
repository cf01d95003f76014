"""Working out what a patch does to a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from patchkit.edits.add_module import AddModule
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch, Variant
from patchkit.plan.broken import already_broken
from patchkit.plan.workspace import Workspace
from patchkit.state.ledger import Change, Record
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source, Splice


@dataclass(frozen=True)
class Plan:
    variant: Variant
    record: Record
    already_there: Sequence[Edit]


def plan(patch: Patch, workspace: Workspace) -> Plan:
    """Make a patch's edits in the workspace. Raises with every edit that does not fit."""
    variant = _variant(patch, workspace)
    before = workspace.branch()
    problems: list[Problem] = []
    editors: dict[str, _Editor] = {}
    already_there = []
    for edit in variant.edits:
        module = edit.where.module
        editor = editors.setdefault(module, _Editor(workspace, module))
        try:
            if not editor.make(edit):
                already_there.append(edit)
        except Mismatch as mismatch:
            problems.append(editor.problem(mismatch, f"{patch.name}: ", f"edit: {edit.describe()}"))
        except PatchkitError as error:
            problems += error.problems
    for editor in editors.values():
        editor.flush()
    for address in variant.relies_on:
        try:
            if problem := _lack(address, before, f"{patch.name}: "):
                problems.append(problem)
        except PatchkitError as error:
            problems += error.problems
    if problems:
        raise PatchkitError(*dict.fromkeys(problems))
    changes = {
        editor.path: Change(before[editor.path], after)
        for editor in editors.values()
        if (after := workspace[editor.path]) is not None and after != before[editor.path]
    }
    return Plan(variant, Record(patch.name, variant.name, changes), already_there)


def _variant(patch: Patch, workspace: Workspace) -> Variant:
    package = workspace.tree.package
    if package not in patch.packages:
        raise refusal(
            f"{patch.name} is for {' or '.join(patch.packages)}, and this tree is {package}",
            "point --target at the right tree",
        )
    reasons = []
    for variant in patch.variants:
        if variant.package == package:
            absent = [address for address in variant.when if _lack(address, workspace)]
            if not absent:
                return variant
            reasons.append(f"{variant.name}: needs {', '.join(absent)}")
    raise refusal(
        f"{patch.name} has no variant for this tree",
        f"`patchkit show {patch.name}` names the releases that it is for",
        *reasons,
    )


def _lack(name: str, workspace: Workspace, prefix: str = "") -> Problem | None:
    address = Address.parse(name)
    editor = _Editor(workspace, address.module)
    try:
        address.require(editor.source().tree)
    except Mismatch as mismatch:
        problem = editor.problem(mismatch, "", f"relies on: {name}")
        return replace(problem, cause=f"{prefix}its new code uses a name that this tree lacks")
    return None


@dataclass
class _Editor:
    """Makes edits in one module.

    Edits that lie apart share one parse. An edit that may depend on an earlier one (it is next
    to it, or does not fit without it) is tried again on the text so far.
    """

    workspace: Workspace
    module: str
    pending: list[Splice] = field(default_factory=list)

    @property
    def path(self) -> str:
        stem = self.workspace.tree.path_of(self.module)
        return self.workspace.module_file(self.module) or f"{stem}.py"

    def source(self) -> Source:
        content = self.workspace[self.path]
        if content is None:
            raise Mismatch(f"the module {self.module} is not in this tree")
        try:
            return self.workspace.parse(self.path, content)
        except SyntaxError as error:
            if content != self.workspace.live(self.path):
                raise Mismatch(
                    f"an earlier edit broke the file: {error.msg}",
                    line=error.lineno,
                    next_step="correct that edit",
                ) from error
            place = self.workspace.tree.place(self.path, error.lineno)
            raise PatchkitError(already_broken(place, error.msg)) from error

    def make(self, edit: Edit) -> bool:
        """Make an edit, and say whether there was anything to do."""
        if isinstance(edit, AddModule):
            return self._add(edit.content())
        assert isinstance(edit, SyntaxEdit)
        source = self.source()
        try:
            splice = edit.splice(Search(source, edit.where))
        except SharedLine as shared:
            if not self.flush():
                self.workspace[self.path] = source.spliced([shared.unfolding])
            return self.make(edit)
        except Mismatch as mismatch:
            if self.flush():
                return self.make(edit)
            raise self._mismatch_on_disk(edit) or mismatch from None
        if not (splice and all(source.apart(splice, it) for it in self.pending)) and self.flush():
            return self.make(edit)
        if splice:
            if not source.can_hold(splice.text):
                raise Mismatch(
                    f"the new code has characters that the file's {source.encoding} lacks",
                    next_step="write them as escapes",
                )
            self.pending.append(splice)
        return splice is not None

    def flush(self) -> bool:
        """Put the pending splices into the workspace, and say whether there were any."""
        pending, self.pending = self.pending, []
        if pending:
            self.workspace[self.path] = self.source().spliced(pending)
        return bool(pending)

    def problem(self, mismatch: Mismatch, prefix: str, context: str) -> Problem:
        place = self.workspace.tree.place(self.path, mismatch.line)
        details = (context, *mismatch.details)
        return Problem(prefix + mismatch.cause, mismatch.next_step, place, details)

    def _mismatch_on_disk(self, edit: SyntaxEdit) -> Mismatch | None:
        """The same complaint, with the line numbers that the user will find in the file."""
        try:
            if live := self.workspace.live(self.path):
                edit.splice(Search(self.workspace.parse(self.path, live), edit.where))
        except Mismatch as mismatch:
            return mismatch
        except (SharedLine, SyntaxError):
            pass
        return None

    def _add(self, content: bytes) -> bool:
        existing = self.workspace[self.path]
        if existing is not None:
            if existing.splitlines() == content.splitlines():
                return False
            raise Mismatch(
                f"{self.module} is already there, with other content",
                next_step="if it is left from an earlier patch, remove it; else rename the module",
            )
        package = self.module.rpartition(".")[0]
        if not self.workspace.tree.is_folder(self.workspace.tree.path_of(package)):
            raise Mismatch(f"the package {package} is not in this tree")
        self.workspace[self.path] = content
        return True
