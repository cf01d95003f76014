"""Working out what a patch does to a tree."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchkit.edits.base import Edit
from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch, Variant
from patchkit.plan.editor import Editor
from patchkit.plan.making import all_there, make_edits
from patchkit.plan.workspace import Workspace
from patchkit.state.ledger import Change, Record
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import Mismatch


@dataclass(frozen=True)
class Plan:
    variant: Variant
    record: Record
    already_there: Sequence[Edit]
    notes: Sequence[str] = ()


def plan(patch: Patch, workspace: Workspace) -> Plan:
    """Make a patch's edits in the workspace. Raises with every edit that does not fit."""
    variant = _variant(patch, workspace)
    if all_there(variant, workspace):
        return Plan(variant, Record(patch.name, variant.name, {}), variant.edits)
    before = workspace.branch()
    made = make_edits(patch.name, variant, workspace)
    problems = made.problems
    for address in variant.relies_on:
        try:
            if problem := _lack(patch, address, before):
                problems.append(problem)
        except PatchkitError as error:
            problems += error.problems
    if problems:
        raise PatchkitError(*dict.fromkeys(problems))
    changes = {
        path: Change(before[path], workspace[path])
        for path in sorted({*before.changed(), *workspace.changed()})
        if workspace[path] != before[path]
    }
    return Plan(variant, Record(patch.name, variant.name, changes), made.already_there, made.notes)


def is_there(patch: Patch, workspace: Workspace) -> bool:
    """Whether the tree has all of a patch's code, however it got there."""
    try:
        return all_there(_variant(patch, workspace), workspace)
    except PatchkitError:
        return False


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
