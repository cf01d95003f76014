"""Recording hand edits as an applied patch."""

from dataclasses import replace
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline
from patchkit.host.scan import Survey
from patchkit.patch.model import Patch
from patchkit.plan.planner import plan
from patchkit.state.transaction import Transaction
from patchkit.workspace import Origin


def stage(patch: Patch, baseline: Baseline, survey: Survey, transaction: Transaction) -> None:
    """Put the transaction where applying the patch to the tree without hand edits would have.

    Only those very bytes count as the patch, so a file whose layout differs is rewritten.
    """
    result = baseline.workspace(baseline.patched)
    record = plan(patch, result).record
    workspace = transaction.workspace
    for path in {*baseline.edited, *record.changes}:
        workspace[path] = result[path]
        if workspace.live(path) is None:
            workspace.origins[path] = Origin(path, None, survey.modes.get(path) or None)
    transaction.ledger = replace(transaction.ledger, records=tuple(baseline.records))
    transaction.add(record)


def commit(transaction: Transaction) -> Path | None:
    """Says where the user's own versions of the rewritten files are kept, if there are any."""
    workspace = transaction.workspace
    return transaction.commit(
        keep=[it for it in workspace.changed() if workspace.live(it) is not None]
    )
