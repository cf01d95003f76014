"""Working out what a patch does to a tree."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from patchkit.edits.add_import import AddImport
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch, Variant
from patchkit.plan.editor import Editor
from patchkit.plan.workspace import Workspace
from patchkit.state.ledger import Change, Record
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search


@dataclass(frozen=True)
class Plan:
    variant: Variant
    record: Record
    already_there: Sequence[Edit]


def plan(patch: Patch, workspace: Workspace) -> Plan:
    """Make a patch's edits in the workspace. Raises with every edit that does not fit."""
    variant = _variant(patch, workspace)
    if _is_there(variant, workspace):
        return Plan(variant, Record(patch.name, variant.name, {}), variant.edits)
    before = workspace.branch()
    problems: list[Problem] = []
    editors: dict[str, Editor] = {}
    already_there = []
    for edit in variant.edits:
        module = edit.where.module
        editor = editors.setdefault(module, Editor(workspace, module))
        try:
            if not editor.make(edit):
                already_there.append(edit)
        except Mismatch as mismatch:
            cause = f"{patch.name}: {mismatch.cause}"
            problems.append(editor.problem(mismatch, cause, f"edit: {edit.describe()}"))
        except PatchkitError as error:
            problems += error.problems
    for editor in editors.values():
        editor.flush()
    for address in variant.relies_on:
        try:
            if problem := _lack(patch, address, before):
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


def is_there(patch: Patch, workspace: Workspace) -> bool:
    """Whether the tree has all of a patch's code, however it got there."""
    try:
        return _is_there(_variant(patch, workspace), workspace)
    except PatchkitError:
        return False


def _is_there(variant: Variant, workspace: Workspace) -> bool:
    """Some edits can only say that they look done. That counts beside one that is sure."""
    is_sure = False
    for edit in variant.edits:
        editor = Editor(workspace.branch(), edit.where.module)
        with suppress(Mismatch, PatchkitError):
            if not editor.make(edit):
                is_sure |= not isinstance(edit, AddImport)  # upstream may well have an import
                continue
        with suppress(Mismatch, PatchkitError):
            if isinstance(edit, SyntaxEdit) and edit.looks_done(
                Search(editor.source(), edit.where)
            ):
                continue
        return False
    return is_sure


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
            absent = [address for address in variant.when if _lack(patch, address, workspace)]
            if not absent:
                return variant
            reasons.append(f"{variant.name}: needs {', '.join(absent)}")
    raise refusal(
        f"{patch.name} has no variant for this tree",
        f"`patchkit show {patch.name}` names the releases that it is for",
        *reasons,
    )


def _lack(patch: Patch, name: str, workspace: Workspace) -> Problem | None:
    address = Address.parse(name)
    editor = Editor(workspace, address.module)
    try:
        address.require(editor.source().tree)
    except Mismatch as mismatch:
        cause = f"{patch.name}: its new code uses a name that this tree lacks"
        return editor.problem(mismatch, cause, f"relies on: {name}")
    return None
