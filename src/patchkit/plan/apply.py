"""Planning patches on a tree that may have some of them already."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchkit.edits.files import FileEdit
from patchkit.edits.move_file import MoveFile
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.scripts.import_hook import compile_error
from patchkit.host.store.ledger import Change, Record
from patchkit.host.tree.beside import require_none_left_out
from patchkit.host.tree.tree import Tree
from patchkit.patch.folder import is_diff
from patchkit.patch.model import Patch
from patchkit.plan import relations
from patchkit.plan.needs import expect_needs
from patchkit.plan.planner import Plan, plan
from patchkit.plan.sets import in_order
from patchkit.plan.variants import NotForThisTree, for_package
from patchkit.resolve.identity import source_of
from patchkit.resolve.requested import Loading
from patchkit.state.merge import is_intact
from patchkit.state.moves import former_path
from patchkit.state.refusals import InTheWay
from patchkit.state.transaction import Transaction
from patchkit.syntax.broken import already_broken


@dataclass
class Run:
    """What becomes of each patch, by its name."""

    patches: Sequence[Patch]
    """In the order in which they apply."""
    catalogued: Collection[str]
    files: Mapping[str, Path]
    plans: dict[str, Plan] = field(default_factory=dict)
    in_place: set[str] = field(default_factory=set)
    """Those that the tree has just as they are now."""
    skipped: dict[str, NotForThisTree] = field(default_factory=dict)
    replaced: dict[str, Record] = field(default_factory=dict)
    """The earlier versions that were in effect."""

    def notes(self) -> list[str]:
        """All that is not done as the patches say."""
        made = [f"{name}: {note}" for name, it in self.plans.items() for note in it.notes]
        problems = (problem for it in self.skipped.values() for problem in it.problems)
        made += filter(None, map(self._replacement_note, self.plans))
        return [*made, *("; ".join([it.cause, *it.details]) for it in problems)]

    def _replacement_note(self, name: str) -> str | None:
        old, new = self.replaced.get(name), self.plans[name].record
        if old is None or name in self.in_place or old.changes == new.changes:
            return None
        note = f"{name} replaces the version of it that was applied"
        if dropped := [path for path in old.changes if path not in new.changes]:
            return f"{note}, whose changes to {', '.join(dropped)} are taken out"
        return note


def plan_all(loading: Loading, transaction: Transaction, partial: bool = False) -> Run:
    """Raises with the problems of all the patches, or if none is for this tree."""
    patches, recorded = loading.patches, transaction.ledger
    run = Run(in_order(patches), loading.catalogued, loading.files)
    expect_needs(patches, transaction.workspace)
    run.replaced = {
        record.name: record
        for record in recorded.records
        if any(patch.name == record.name for patch in patches)
        and transaction.state(record) != "lost"
    }
    problems: list[Problem] = []
    for patch in run.patches:
        workspace, ledger = transaction.workspace.branch(), transaction.ledger
        unmet = []
        try:
            _require_possible(patch, transaction.tree, run.skipped)
            unmet = list(relations.unmet(patch, [it.name for it in patches], transaction))
            _plan_one(patch, transaction, run, partial)
            problems += unmet if run.plans[patch.name].record.changes else []
        except PatchkitError as error:
            had_to_go = recorded.get(patch.name) and not ledger.get(patch.name)
            is_needed = had_to_go or patch.name in loading.lost
            if isinstance(error, NotForThisTree) and not unmet and not is_needed:
                run.skipped[patch.name] = error
                transaction.workspace.adopt(workspace)  # what an earlier run left of it stays
                transaction.ledger = ledger
            else:
                problems += unmet or error.problems
    wanted = [patch for patch in run.patches if patch.name not in run.skipped]
    upstream = [name for name in run.plans if not transaction.ledger.get(name)]
    problems[:0] = relations.conflicts(wanted, upstream, transaction)
    problems += [
        Problem(f"{it} is lost, and does not fit this tree", f"give it up: `patchkit revert {it}`")
        for it in loading.lost
        if it not in {patch.name for patch in patches}
    ]
    if problems:
        raise PatchkitError(*dict.fromkeys(problems))
    if not run.plans:
        first, *others = run.skipped.values()
        raise type(first)(*(it for error in (first, *others) for it in error.problems))
    return run


def _require_possible(patch: Patch, tree: Tree, skipped: Collection[str]) -> None:
    for_package(patch, tree.package)
    for name in (it for it in patch.requires if it in skipped):
        cause = f"{patch.name} requires {name}, which is not for this tree"
        raise NotForThisTree(Problem(cause, f"use a tree that {name} is for"))


def _plan_one(patch: Patch, transaction: Transaction, run: Run, partial: bool) -> None:
    record = transaction.ledger.get(patch.name)
    # The faults of a partial patch are in the tree by now, where later checks take them as given.
    lenient = partial or bool(record and record.partial)
    if planned := record and _as_recorded(patch, record, transaction, lenient):
        run.in_place.add(patch.name)
        transaction.amend(planned.record)
    else:
        _take_out(patch.name, transaction, run)
        planned = plan(patch, transaction.workspace, lenient)
        _require_whole(planned, transaction.tree)
        _require_related(planned.record, run)
        if planned.record.changes or planned.record.partial:
            source = source_of(run.files[patch.name]) if patch.name in run.files else None
            own = patch.name not in run.catalogued
            transaction.add(replace(planned.record, source=source), own=own)
    if planned.record.partial and not partial:
        raise PatchkitError(*planned.misfits, *planned.faults)
    run.plans[patch.name] = planned


def _require_whole(planned: Plan, tree: Tree) -> None:
    """Only edits that have nothing to do with this tree may be left out."""
    name = planned.record.name
    edits = [edit for edit in planned.variant.edits if isinstance(edit, FileEdit)]
    moves = [edit for edit in edits if isinstance(edit, MoveFile)]
    require_none_left_out(
        name, tree, [*(edit.path for edit in edits), *(move.to for move in moves)]
    )
    for move in moves if tree.kind != "scratch" else ():
        if (tree.locate(move.path) is None) != (tree.locate(move.to) is None):
            raise refusal(
                f"{name} moves {move.path} to {move.to}, and this tree has only the package",
                "add or remove the package's file instead, as `git diff --no-renames` does",
            )


def _require_related(new: Record, run: Run) -> None:
    """People save one diff over another, and the first may then be nowhere but in the tree."""
    old, file = run.replaced.get(new.name), run.files.get(new.name)
    if old and file and is_diff(file) and old.changes.keys().isdisjoint(new.changes):
        raise refusal(
            f"this diff changes none of the files of the {new.name} that is applied",
            f"if it is a new version of that, run `patchkit revert {new.name}`; else rename it",
            place=str(file),
        )


def _take_out(name: str, transaction: Transaction, run: Run) -> None:
    """What is left of a lost or an older one. A patch that stands on it may go back in after it."""
    order, going = [it.name for it in run.patches], [name]
    while transaction.ledger.get(name):
        try:
            if outdated := transaction.take_out(going).outdated:
                raise PatchkitError(*outdated)
        except InTheWay as error:
            if error.name not in order[order.index(name) :]:
                raise
            going.append(error.name)


def _as_recorded(
    patch: Patch, record: Record, transaction: Transaction, partial: bool
) -> Plan | None:
    """The plan of a patch that is in the tree just as it is now."""
    for path, state in transaction.states(record).items():
        if state == "lost" or (state == "edited" and not _still_works(path, record, transaction)):
            return None
    return replanned(patch, record, transaction, partial)


def replanned(patch: Patch, record: Record, transaction: Transaction, partial: bool) -> Plan | None:
    """Plan the patch on its backups: the same bytes mean the same patch, wherever it came from."""
    past = transaction.workspace.branch()
    for path, change in record.changes.items():
        past[path] = change.before
    with suppress(PatchkitError):
        again = plan(patch, past, partial)
        if (again.record.changes, again.record.partial) == (record.changes, record.partial):
            return again
    return None


def _still_works(path: str, record: Record, transaction: Transaction) -> bool:
    """Whether a file that was edited by hand compiles, and has the patch's lines as they were."""
    content = transaction.workspace[path] or b""
    if transaction.tree.is_module(path) and (error := compile_error(content)):
        raise PatchkitError(already_broken(transaction.tree.place(path, error[1]), error[0]))
    change = record.changes[path]
    if former := former_path(record, path):
        change = Change(record.changes[former].before, change.after)
    return is_intact(change, transaction.layer(record, path).content)
