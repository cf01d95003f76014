"""Working out what a patch does to a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from patchkit.edits.base import Edit
from patchkit.edits.files import FileEdit
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.store.ledger import Change, Record
from patchkit.patch.model import Patch, Variant
from patchkit.plan.already_applied import all_there
from patchkit.plan.in_use import unused
from patchkit.plan.making import make_edits
from patchkit.plan.variants import OutOfReach, candidates, for_package, lack, no_variant
from patchkit.syntax.limits import refusing_past_limits
from patchkit.verify.static import name_problems
from patchkit.workspace import Origin, Workspace

_BY_HAND = "mend this by hand"


@dataclass(frozen=True)
class Plan:
    variant: Variant
    record: Record
    already_there: Sequence[Edit]
    notes: Sequence[str] = ()
    misfits: Sequence[Problem] = ()
    """The edits that were not made, and the names that the tree lacks."""
    faults: Sequence[Problem] = ()
    """What is wrong with the result. Looked for only in a partial plan, or to choose a variant."""

    @property
    def to_mend(self) -> list[Problem]:
        problems = (*self.misfits, *self.faults) if self.record.partial else ()
        return [replace(it, next_step=_BY_HAND) for it in problems]


@refusing_past_limits()
def plan(patch: Patch, workspace: Workspace, partial: bool = False) -> Plan:
    """Make a patch's edits in the workspace. Raises with every edit that does not fit.

    With `partial`, the plan has those as things to mend.
    """
    variants = candidates(patch, workspace)
    if not variants and not partial:
        raise no_variant(patch, workspace)
    variants = variants or for_package(patch, workspace.tree.package)
    attempts = []
    for variant in variants:
        branch = workspace.branch()
        planned = _attempt(patch, variant, branch)
        if partial or (len(variants) > 1 and not planned.misfits):
            planned = replace(planned, faults=_faults(workspace, branch, planned.record))
        attempts.append((planned, branch))
        if not planned.misfits and not planned.faults:
            break
    # The nearest, and of equals the latest, which is the newest port.
    planned, branch = min(
        reversed(attempts), key=lambda it: (len(it[0].misfits), len(it[0].faults))
    )
    workspace.adopt(branch)  # even if it fails, or later patches would fail for the lack of it
    if partial and (planned.misfits or planned.faults):
        record = replace(planned.record, partial=True)
        return replace(planned, record=record, misfits=_relocated(patch, planned, workspace))
    if planned.misfits:
        nearest = (f"variant: {planned.variant.name}, the nearest of {len(variants)}",)
        named = (replace(it, details=it.details + nearest) for it in planned.misfits)
        raise PatchkitError(*(named if len(variants) > 1 else planned.misfits))
    if planned.notes and not planned.record.changes and not planned.already_there:
        cause = f"{patch.name} changes only files that this tree does not hold"
        next_step = "apply it to a tree that has them"
        raise OutOfReach(Problem(cause, next_step, None, tuple(planned.notes)))
    if native := planned.variant.upstream_has:
        return replace(planned, notes=[f"upstream has this already: {native}", *planned.notes])
    return planned


def _attempt(patch: Patch, variant: Variant, workspace: Workspace) -> Plan:
    record = Record(patch.name, variant.name, {}, None, (*patch.requires,), (*patch.conflicts,))
    if all_there(variant, workspace):
        return Plan(variant, record, variant.edits, _left_out(variant, workspace))
    before = workspace.branch()
    made = make_edits(patch.name, variant, workspace)
    problems = made.problems
    for names, label, cause in (
        (variant.when, "when", "it is for trees with a name that this one lacks"),
        (variant.relies_on, "relies on", "its new code uses a name that this tree lacks"),
    ):
        for name in names:
            try:
                problems += filter(None, [lack(name, before, f"{patch.name}: {cause}", label)])
            except PatchkitError as error:
                problems += error.problems
    for claim in () if problems else variant.in_use:
        problems += unused(patch.name, claim, before)
    changes = {
        path: Change(before[path], workspace[path])
        for path in sorted({*before.changed(), *workspace.changed()})
        if workspace[path] != before[path]
    }
    record = replace(record, changes=changes)
    return Plan(variant, record, made.already_there, made.notes, list(dict.fromkeys(problems)))


def _left_out(variant: Variant, workspace: Workspace) -> list[str]:
    edits = [edit for edit in variant.edits if isinstance(edit, FileEdit)]
    return make_edits("", replace(variant, edits=edits), workspace.branch()).notes if edits else []


def _faults(before: Workspace, after: Workspace, record: Record) -> list[Problem]:
    """Those that this patch brings, whatever was planned before it."""
    alone = before.settled()
    for path in record.changes:
        alone[path] = after[path]
        if (origin := after.origin(path)).path != path:
            alone.origins[path] = Origin(origin.path, before[origin.path])
    return name_problems(alone)


def _relocated(patch: Patch, planned: Plan, workspace: Workspace) -> list[Problem]:
    """The misfits, with the line numbers that the files have once the other edits are in."""

    def key(problem: Problem) -> object:
        return problem.cause, problem.details[:1], (problem.place or "").rstrip("0123456789")

    again = _attempt(patch, planned.variant, workspace.settled()).misfits
    moved = {key(it): it for it in again if [*map(key, again)].count(key(it)) == 1}
    return [moved.get(key(it), it) for it in planned.misfits]
