"""Planning `apply`: several patches, on a tree that may have some of them already.

This module orders them, and checks their requirements and conflicts. `plan.planner` plans each one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from patchkit.edits.files import AddFile, FileEdit, MoveFile
from patchkit.host.errors import PatchkitError, Problem, refusal, suggest_command
from patchkit.host.scripts.import_hook import compile_error
from patchkit.host.store.ledger import Change, Record
from patchkit.host.tree.outside import require_none_left_out
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import catalogue_names, is_diff, patch_sources
from patchkit.patch.load import patch_of
from patchkit.patch.model import Patch
from patchkit.plan.clashes import name_clashes
from patchkit.plan.planner import Plan, plan
from patchkit.plan.variants import (
    AllEditsSkipped,
    NotForThisTree,
    for_package,
    prefetch_for_planning,
    unrecorded_patches,
)
from patchkit.state.merge import is_intact
from patchkit.state.patch_locations import is_unchanged, source_of
from patchkit.state.tree_state import TreeState
from patchkit.state.unapply import DependentPatch, former_path, shared_places, unapply
from patchkit.syntax.mismatch import PORT_THE_PATCH
from patchkit.syntax.source import already_broken


class Request(NamedTuple):
    """The patches that are to be applied."""

    patches: Sequence[Patch]
    catalogued: Collection[str]
    """The names of the patches that come from the catalogue."""
    files: Mapping[str, Path]
    """The files of the user's own patches, by name."""
    lost: Collection[str]
    """The names of the lost patches that are to be put back."""
    other_packages: Mapping[Path, tuple[str, ...]] | None = None
    """For each diff that also changes other packages, their names."""
    may_skip: bool = True
    """Whether a patch that is not for this tree is skipped, rather than an error."""
    commits: Collection[str] = ()
    """The names of the patches that are a manifest's upstream commits."""


@dataclass
class ApplyPlan:
    """The plan for each patch of a request, by its name."""

    patches: Sequence[Patch]
    """In the order in which they apply."""
    catalogued: Collection[str]
    files: Mapping[str, Path]
    other_packages: Mapping[Path, tuple[str, ...]]
    plans: dict[str, Plan] = field(default_factory=dict)
    in_place: set[str] = field(default_factory=set)
    """The patches that are already applied in this version."""
    skipped: dict[str, NotForThisTree] = field(default_factory=dict)
    replaced: dict[str, Record] = field(default_factory=dict)
    """The records of earlier versions that were in effect."""

    def notes(self) -> list[str]:
        """Everything that is left out, replaced or skipped."""
        notes = [f"{name}: {note}" for name, plan in self.plans.items() for note in plan.notes]
        notes += filter(None, map(self._replacement_note, self.plans))
        return notes + [note for error in self.skipped.values() for note in _skip_notes(error)]

    def edit_notes(self) -> list[str]:
        """Those of the notes that are on edits which were left out, or followed moved code."""
        notes = [f"{name}: {note}" for name, plan in self.plans.items() for note in plan.edit_notes]
        skipped = [error for error in self.skipped.values() if isinstance(error, AllEditsSkipped)]
        return notes + [note for error in skipped for note in _skip_notes(error)]

    @property
    def is_partial(self) -> bool:
        """Whether any edit is left out, since it has no place in this tree."""
        return any(plan.left_out for plan in self.plans.values()) or any(
            isinstance(error, AllEditsSkipped) for error in self.skipped.values()
        )

    def _replacement_note(self, name: str) -> str | None:
        old, new = self.replaced.get(name), self.plans[name].record
        if old is None or name in self.in_place or old.changes == new.changes:
            return None
        note = f"{name} replaces the version of it that was applied"
        if dropped := [path for path in old.changes if path not in new.changes]:
            return f"{note}, whose changes to {', '.join(dropped)} are reverted"
        return note


def _skip_notes(error: NotForThisTree) -> list[str]:
    return ["; ".join([problem.cause, *problem.details]) for problem in error.problems]


def plan_all(request: Request, tree_state: TreeState, elsewhere: Collection[str] = ()) -> ApplyPlan:
    """Plan the patches in the tree's workspace and ledger.

    Raises with the problems of all the patches, or if none is for this tree. `elsewhere` names the
    patches of the transaction's other packages, which these may require.
    """
    patches, recorded = request.patches, tree_state.ledger
    run = ApplyPlan(
        in_order(patches), request.catalogued, request.files, request.other_packages or {}
    )
    prefetch_for_planning(patches, tree_state.workspace)
    run.replaced = {
        record.name: record
        for record in recorded.records
        if any(patch.name == record.name for patch in patches)
        and tree_state.state(record) != "lost"
    }
    available = {*elsewhere, *(patch.name for patch in patches)}
    problems: list[Problem] = []
    for patch in run.patches:
        workspace, ledger = tree_state.workspace.branch(), tree_state.ledger
        unmet = []
        try:
            _require_for_this_tree(patch, tree_state.tree, run.skipped)
            unmet = list(_unmet_requirements(patch, available, tree_state))
            _plan_one(patch, tree_state, run)
            if run.plans[patch.name].record.changes:
                problems += unmet
        except PatchkitError as error:
            was_removed = recorded.get(patch.name) and not ledger.get(patch.name)
            is_needed = was_removed or patch.name in request.lost or not request.may_skip
            if isinstance(error, NotForThisTree) and not unmet and not is_needed:
                run.skipped[patch.name] = error
                tree_state.workspace.adopt(workspace)  # an older version of it stays applied
                tree_state.ledger = ledger
            else:
                found = error.problems
                if patch.name in request.commits:
                    found = tuple(map(_advising_backport, found))
                problems += unmet or name_clashes(
                    patch, found, workspace, ledger, tree_state.health
                )
    wanted = [patch for patch in run.patches if patch.name not in run.skipped]
    upstream = [name for name in run.plans if not tree_state.ledger.get(name)]
    problems[:0] = _conflicts(wanted, upstream, tree_state)
    problems += [
        Problem(
            f"{name} is lost, and does not fit this tree",
            f"to drop it, run {suggest_command('revert', name)}",
        )
        for name in request.lost
        if name not in {patch.name for patch in patches}
    ]
    if problems:
        raise PatchkitError(*dict.fromkeys(problems))
    if not run.plans:
        errors = list(run.skipped.values())
        raise type(errors[0])(*(problem for error in errors for problem in error.problems))
    return run


def replanned(patch: Patch, record: Record, tree_state: TreeState) -> Plan | None:
    """Plan a patch on a record's backups. Returns the plan if it gives the recorded result."""
    past = tree_state.workspace.branch()
    for path, change in record.changes.items():
        past[path] = change.before
        if change.mode:
            past.modes[path] = change.mode
    with suppress(PatchkitError):
        again = plan(patch, past)
        if again.record.changes == record.changes and not record.partial:
            return again
    return None


@dataclass(frozen=True)
class PatchOutcome:
    """What happened to a patch. `already there` means that the tree has its code, but no record."""

    name: str
    variant: str | None
    outcome: Literal["applied", "already applied", "already there", "not for this tree"]


def outcome_of(name: str, run: ApplyPlan) -> PatchOutcome:
    if (plan := run.plans.get(name)) is None:
        return PatchOutcome(name, None, "not for this tree")
    variant = plan.variant.name
    if name in run.in_place:
        return PatchOutcome(name, variant, "already applied")
    return PatchOutcome(name, variant, "applied" if plan.record.changes else "already there")


def notes_on(
    patch: Patch, plan: Plan | None, outcome: PatchOutcome, tree_state: TreeState
) -> list[str]:
    tree, name = tree_state.tree, patch.name
    if plan is None:
        is_recorded = tree_state.ledger.get(name) is not None
        return [f"the earlier version of {name} stays applied"] if is_recorded else []
    if not plan.variant.edits:  # upstream's own code, which the plan has noted
        return []
    if outcome.outcome == "already there":
        return [f"the tree has the changes of {name} already, so `revert` will leave them"]
    if outcome.outcome == "already applied":
        states = tree_state.states(tree_state.ledger.get(name) or plan.record)
        edited = [path for path, state in states.items() if state == "edited"]
        return [f"{path} was edited by hand after {name} was applied" for path in edited]
    notes = [f"{name}: already there: {edit.describe()}" for edit in plan.already_there]
    return notes + _untested_release_note(patch, tree)


def _untested_release_note(patch: Patch, tree: Tree) -> list[str]:
    releases = [release for evidence in patch.evidence for release in evidence.releases]
    prefix = f"{tree.package}=="
    tested = {
        release.removeprefix(prefix): None for release in releases if release.startswith(prefix)
    }
    if not patch.evidence or tree.version in tested:
        return []
    if len(tested) > 3:
        where = f"{len(tested)} other releases"
    else:
        where = f"{tree.package} {', '.join(tested)}" if tested else f"no release of {tree.package}"
    version = tree.version or "unknown"
    return [f"{patch.name} was tested on {where}; this tree's version is {version}"]


def in_order(patches: Sequence[Patch], among: Sequence[Patch] = ()) -> list[Patch]:
    """Sort each patch after those that it requires. Required patches are added from `among`."""
    known = {patch.name: patch for patch in (*among, *patches)}
    ordered: dict[str, Patch] = {}

    def visit(name: str, waiting: tuple[str, ...]) -> None:
        if name in waiting:
            cycle = " requires ".join([*waiting[waiting.index(name) :], name])
            raise refusal(f"patches require each other: {cycle}", "drop one of these requirements")
        if name in known and name not in ordered:
            for required in known[name].requires:
                visit(required, (*waiting, name))
            ordered[name] = known[name]

    for patch in patches:
        visit(patch.name, ())
    return list(ordered.values())


def _advising_backport(problem: Problem) -> Problem:
    """`rebase` needs a patch's file, which a manifest's commit does not have."""
    if problem.next_step != PORT_THE_PATCH:
        return problem
    command = suggest_command("backport", "COMMITS", "--repo", "REPO", "--out", "FILE")
    return replace(problem, next_step=f"resolve it with {command}, and `use` FILE in the manifest")


def _require_for_this_tree(patch: Patch, tree: Tree, skipped: Collection[str]) -> None:
    for_package(patch, tree.package)
    for name in patch.requires:
        if name in skipped:
            cause = f"{patch.name} requires {name}, which is not for this tree"
            raise NotForThisTree(Problem(cause, f"use a tree that {name} is for"))


def _plan_one(patch: Patch, tree_state: TreeState, run: ApplyPlan) -> None:
    record = tree_state.ledger.get(patch.name)
    _require_all_packages(record, run)
    if planned := record and _plan_if_applied(patch, record, tree_state):
        run.in_place.add(patch.name)
        tree_state.amend(planned.record)
    else:
        _remove_old_version(patch.name, tree_state, run)
        planned = plan(patch, tree_state.workspace)
        _require_nothing_left_out(planned, tree_state.tree)
        _require_related(planned.record, run)
        if planned.record.changes:
            new = _with_origin(planned.record, tree_state.first_ledger.get(patch.name), run)
            tree_state.add(new, own=patch.name not in run.catalogued)
    run.plans[patch.name] = planned


def _with_origin(new: Record, old: Record | None, run: ApplyPlan) -> Record:
    """Add what a record remembers of its patch's file. `old` is the record that it replaces."""
    if (file := run.files.get(new.name)) is None:
        return new
    new = replace(new, source=source_of(file), other_packages=run.other_packages.get(file, ()))
    if old and is_diff(file) and is_unchanged(file, old):
        new = replace(new, other_packages=new.other_packages or old.other_packages)
        if old.diff_base() != new.diff_base():
            new = replace(new, base_files=old.diff_base())
    return new


def _require_all_packages(old: Record | None, run: ApplyPlan) -> None:
    """Refuse a new version of a diff that would leave a part of the old one in another package."""
    file = run.files.get(old.name) if old else None
    if not (old and old.other_packages) or (file and is_unchanged(file, old)):
        return
    included = run.other_packages.get(file, ()) if file else ()
    if left := [package for package in old.other_packages if package not in included]:
        raise refusal(
            f"the applied {old.name} also changes {' and '.join(left)}, and this version does not",
            f"run {suggest_command('revert', old.name)} first",
        )


def _require_nothing_left_out(planned: Plan, tree: Tree) -> None:
    """Refuse a plan that leaves out file edits which matter to this tree."""
    name = planned.record.name
    edits = [edit for edit in planned.variant.edits if isinstance(edit, FileEdit)]
    moves = [edit for edit in edits if isinstance(edit, MoveFile)]
    paths = [*(edit.path for edit in edits), *(move.to for move in moves)]
    added = [edit.path for edit in edits if isinstance(edit, AddFile)]
    require_none_left_out(name, tree, paths, added)
    if tree.kind == "scratch":
        return
    for move in moves:
        if (tree.locate(move.path) is None) != (tree.locate(move.to) is None):
            raise refusal(
                f"{name} moves {move.path} to {move.to}, and this tree has only the package",
                "add or remove the package's file instead, as `git diff --no-renames` does",
            )


def _require_related(new: Record, run: ApplyPlan) -> None:
    """Refuse an unrelated diff that was saved over an applied one, whose only copy is the tree."""
    old, file = run.replaced.get(new.name), run.files.get(new.name)
    if not (old and file and is_diff(file)):
        return
    for path, change in old.changes.items():
        if any(shared_places(change, new.changes.get(path))):
            return
    raise refusal(
        f"this diff has no change in common with the applied {new.name}, and would replace it",
        f"rename the file to keep both patches, or run {suggest_command('revert', new.name)} first",
        place=str(file),
    )


def _remove_old_version(name: str, tree_state: TreeState, run: ApplyPlan) -> None:
    """Remove a lost or older version of a patch, and dependent patches that this run reapplies."""
    order, names = [patch.name for patch in run.patches], [name]
    while tree_state.ledger.get(name):
        try:
            if outdated := unapply(tree_state, names).outdated:
                raise PatchkitError(*outdated)
        except DependentPatch as error:
            if error.name not in order[order.index(name) :]:
                raise
            names.append(error.name)


def _plan_if_applied(patch: Patch, record: Record, tree_state: TreeState) -> Plan | None:
    """The patch's plan, if this very version is applied and still works."""
    for path, state in tree_state.states(record).items():
        if state == "lost" or (state == "edited" and not _still_works(path, record, tree_state)):
            return None
    return replanned(patch, record, tree_state)


def _still_works(path: str, record: Record, tree_state: TreeState) -> bool:
    """Whether a file that was edited by hand compiles, and has the patch's lines as they were."""
    content = tree_state.workspace[path] or b""
    if tree_state.tree.is_module(path) and (error := compile_error(content)):
        raise PatchkitError(already_broken(tree_state.tree.place(path, error[1]), error[0]))
    change = record.changes[path]
    if former := former_path(record, path):
        change = Change(record.changes[former].before, change.after)
    return is_intact(change, tree_state.layer(record, path).content)


def _unmet_requirements(
    patch: Patch, in_run: Collection[str], tree_state: TreeState
) -> Iterator[Problem]:
    """A requirement is met by a patch of the same run, or one that the tree has."""
    for name in patch.requires:
        if name in in_run:
            continue
        if record := tree_state.ledger.get(name):
            if (state := tree_state.state(record)) in ("applied", "edited"):
                continue
            reason = "is lost" if state == "lost" else "is only partly applied"
        elif name in catalogue_names() and _is_upstream(name, tree_state):
            continue
        else:
            reason = "is not applied"
        yield Problem(
            f"{patch.name} requires {name}, which {reason}",
            f"name {name} in the same run; it is skipped if upstream already has it",
        )


def _is_upstream(name: str, tree_state: TreeState) -> bool:
    """Whether the tree has the code of a catalogue patch that was never applied to it."""
    patches = [patch_of(source) for source in patch_sources(name)]
    return bool(unrecorded_patches(tree_state, patches))


def _conflicts(
    patches: Sequence[Patch], upstream: Collection[str], tree_state: TreeState
) -> Iterator[Problem]:
    """Either patch may declare a conflict. `upstream` names those that upstream already has."""
    in_run = {patch.name: patch.conflicts for patch in patches}
    declared: Mapping[str, Sequence[str]] = {
        record.name: record.conflicts
        for record in tree_state.ledger.records
        if {*tree_state.states(record).values()} != {"lost"}
    } | in_run
    pairs = []
    for name, conflicts in declared.items():
        for other in filter(declared.__contains__, conflicts):
            # The one that is being applied comes first.
            pair = sorted({name, other}, key=lambda one: (one in upstream, one not in in_run, one))
            pairs.append(tuple(pair))
    for name, other in dict.fromkeys(pairs):
        if name not in in_run or name in upstream:
            continue
        if other in upstream:
            yield Problem(
                f"{name} conflicts with {other}, which this tree has", f"leave {name} out"
            )
        elif other in in_run:
            yield Problem(f"{name} conflicts with {other}", "leave one of them out")
        else:
            cause = f"{name} conflicts with {other}, which is applied"
            yield Problem(cause, f"first run {suggest_command('revert', other)}")
