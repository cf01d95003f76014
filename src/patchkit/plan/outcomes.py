"""What became of each patch of a run, and what the user should know of it."""

from dataclasses import dataclass
from typing import Literal

from patchkit.patch.model import Patch
from patchkit.plan.apply import Run
from patchkit.plan.planner import Plan
from patchkit.state.transaction import Transaction


@dataclass(frozen=True)
class PatchOutcome:
    """`already there` means that the tree has the patch's code and no record of applying it."""

    name: str
    variant: str | None
    outcome: Literal[
        "applied", "already applied", "already there", "partly applied", "not for this tree"
    ]


def outcome_of(name: str, run: Run) -> PatchOutcome:
    if (plan := run.plans.get(name)) is None:
        return PatchOutcome(name, None, "not for this tree")
    variant = plan.variant.name
    if plan.record.partial:
        return PatchOutcome(name, variant, "partly applied")
    if name in run.in_place:
        return PatchOutcome(name, variant, "already applied")
    return PatchOutcome(name, variant, "applied" if plan.record.changes else "already there")


def notes_on(
    patch: Patch, plan: Plan | None, outcome: PatchOutcome, transaction: Transaction
) -> list[str]:
    tree, name = transaction.tree, patch.name
    if plan is None:
        return (
            [f"what an earlier run applied of {name} stays"] if transaction.ledger.get(name) else []
        )
    if not plan.variant.edits:  # upstream's own code, which the plan has noted
        return []
    if outcome.outcome == "already there":
        return [f"this tree has no record of applying {name}, so patchkit cannot revert it"]
    if outcome.outcome == "already applied":
        states = transaction.states(transaction.ledger.get(name) or plan.record)
        edited = [path for path, it in states.items() if it == "edited"]
        return [f"{path} was edited by hand after {name} was applied" for path in edited]
    notes = [f"{name}: already there: {edit.describe()}" for edit in plan.already_there]
    releases = (it.partition("==") for evidence in patch.evidence for it in evidence.releases)
    proven = dict.fromkeys(version for package, _, version in releases if package == tree.package)
    if patch.evidence and tree.version not in proven:
        where = f"{tree.package} {', '.join(proven)}" if proven else f"no release of {tree.package}"
        where = f"{len(proven)} other releases" if len(proven) > 3 else where
        notes.append(
            f"{name} was proven on {where}; this tree's version is {tree.version or 'unknown'}"
        )
    return notes
