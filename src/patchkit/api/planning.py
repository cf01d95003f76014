"""Planning patches on a tree that may have some of them already."""

from collections.abc import Sequence
from contextlib import suppress

from patchkit.agent.trial import compile_error
from patchkit.api.transaction import Transaction
from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch
from patchkit.plan.broken import already_broken
from patchkit.plan.planner import Plan, plan
from patchkit.state.ledger import Record, changes_to
from patchkit.state.merge import is_intact


def shared_packages(patches: Sequence[Patch]) -> list[str]:
    """The packages that one run of these patches could be aimed at."""
    if not patches:
        raise refusal("no patch was named", "`patchkit list` shows the catalogue")
    if shared := [it for it in patches[0].packages if all(it in p.packages for p in patches)]:
        return shared
    raise refusal(
        "these patches are for different packages",
        "apply them in one run for each package",
        *(f"{patch.name}: {', '.join(patch.packages)}" for patch in patches),
    )


def plan_all(patches: Sequence[Patch], transaction: Transaction) -> tuple[list[Plan], set[str]]:
    """Each patch's plan, and the names of those that the tree has just as they are now."""
    plans, in_place = [], set()
    problems: list[Problem] = []
    for patch in patches:
        try:
            if planned := _as_recorded(patch, transaction):
                in_place.add(patch.name)
                plans.append(planned)
                continue
            transaction.take_out([patch.name])  # what is left of a lost or an older one
            plans.append(planned := plan(patch, transaction.workspace))
        except PatchkitError as error:
            problems += error.problems
            continue
        if planned.record.changes:
            transaction.add(planned.record)
    if problems:
        raise PatchkitError(*dict.fromkeys(problems))
    return plans, in_place


def _as_recorded(patch: Patch, transaction: Transaction) -> Plan | None:
    """Plan the patch on its backups: the same bytes mean the same patch, wherever it came from."""
    record = transaction.ledger.get(patch.name)
    if record is None:
        return None
    for path, state in transaction.states(record).items():
        if state == "lost" or (state == "edited" and not _still_works(path, record, transaction)):
            return None
    past = transaction.workspace.branch()
    for path, change in record.changes.items():
        past[path] = change.before
    with suppress(PatchkitError):
        if (again := plan(patch, past)).record.changes == record.changes:
            return again
    return None


def _still_works(path: str, record: Record, transaction: Transaction) -> bool:
    """Whether a file that was edited by hand compiles, and has the patch's lines as they were."""
    content = transaction.workspace[path] or b""
    if transaction.tree.is_module(path) and (error := compile_error(content)):
        raise PatchkitError(already_broken(transaction.tree.place(path, error[1]), error[0]))
    # A later patch may have changed those lines, and that is no hand edit.
    top = changes_to(path, transaction.ledger.records)[-1]
    change = record.changes[path]
    return is_intact(change, content) or not is_intact(change, top.after)
