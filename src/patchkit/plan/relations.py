"""What patches require of each other, and which of them conflict."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from patchkit.host.errors import Problem
from patchkit.patch.discovery import catalogue_names
from patchkit.patch.model import Patch
from patchkit.resolve.references import load_patches
from patchkit.state.transaction import Transaction


def unmet(patch: Patch, in_run: Collection[str], transaction: Transaction) -> Iterator[Problem]:
    """A requirement is met by a patch of the same run, or one that the tree has."""
    for name in (it for it in patch.requires if it not in in_run):
        if record := transaction.ledger.get(name):
            if (state := transaction.state(record)) in ("applied", "edited"):
                continue
            reason = "is lost" if state == "lost" else "is only partly applied"
        elif name in catalogue_names() and transaction.unrecorded(load_patches(name)):
            continue
        else:
            reason = "is not applied"
        yield Problem(
            f"{patch.name} requires {name}, which {reason}",
            f"name {name} in the same run; it counts as done if upstream has taken it",
        )


def conflicts(
    patches: Sequence[Patch], upstream: Collection[str], transaction: Transaction
) -> Iterator[Problem]:
    """Either side may declare one. `upstream` names the patches that are there with no record."""
    in_run = {patch.name: patch.conflicts for patch in patches}
    declared: Mapping[str, Sequence[str]] = {
        record.name: record.conflicts
        for record in transaction.ledger.records
        if {*transaction.states(record).values()} != {"lost"}
    } | in_run
    pairs = ({name, other} for name in declared for other in declared[name] if other in declared)
    # The one that is being applied comes first.
    ordered = (
        sorted(it, key=lambda name: (name in upstream, name not in in_run, name)) for it in pairs
    )
    for name, other in dict.fromkeys(map(tuple, ordered)):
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
            yield Problem(cause, f"first run `patchkit revert {other}`")
