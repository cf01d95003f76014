"""Planning patches on a tree that may have some of them already."""

from collections.abc import Sequence
from contextlib import suppress

from patchkit.api.transaction import Transaction
from patchkit.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch
from patchkit.plan.planner import Plan, plan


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
        if planned := _as_recorded(patch, transaction):
            in_place.add(patch.name)
            plans.append(planned)
            continue
        try:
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
    if record is None or "lost" in transaction.states(record).values():
        return None
    past = transaction.workspace.branch()
    for path, change in record.changes.items():
        past[path] = change.before
    with suppress(PatchkitError):
        if (again := plan(patch, past)).record.changes == record.changes:
            return again
    return None
