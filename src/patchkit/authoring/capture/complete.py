"""Seeing that a ported variant has all of its patch's edits, and none of another patch's."""

from collections.abc import Sequence
from contextlib import suppress

from patchkit.authoring.capture.baseline import Baseline
from patchkit.authoring.capture.draft import Drafted
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import edits_for
from patchkit.edits.base import Edit
from patchkit.edits.files import FileEdit
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.patch.model import Patch
from patchkit.plan.file_edits import make_file_edit
from patchkit.plan.planner import Plan, plan
from patchkit.state.traces import has_trace
from patchkit.syntax.mismatch import LeftOut
from patchkit.workspace import Workspace

_MOST_LISTED = 10


def require_complete(patch: Patch, draft: Drafted, baseline: Baseline) -> None:
    fitted = baseline.workspace(baseline.patched)
    planned = plan(patch, fitted, partial=True)
    _require_alone(patch, draft, baseline)
    _require_files_held(planned, baseline.workspace(baseline.patched))
    _require_fitting_edits(planned, baseline)
    mending = _mending(baseline, fitted)
    failed = [edit for edit in planned.variant.edits if _has_failed(edit, planned)]
    _require_mended(failed, mending)
    if baseline.own is None:
        _require_own_files(planned, mending)


def _require_alone(patch: Patch, draft: Drafted, baseline: Baseline) -> None:
    if unfinished := [record.name for record in baseline.records if record.partial]:
        raise refusal(
            f"{', '.join(unfinished)} is partly applied here too, so the hand edits could be "
            f"for that or for {patch.name}",
            "port one patch at a time: keep a copy of your edits, delete the scratch copy, and "
            f"give `apply --partial` only {patch.name}",
        )
    if others := [name for name in draft.requires if name not in patch.requires]:
        raise refusal(
            f"the hand edits stand on {', '.join(others)}, which {patch.name} does not require",
            "add that to the patch's `requires`, or port the patch on a tree without it",
        )


def _require_files_held(planned: Plan, workspace: Workspace) -> None:
    left_out = []
    for edit in (edit for edit in planned.variant.edits if isinstance(edit, FileEdit)):
        try:
            with suppress(PatchkitError):
                make_file_edit(planned.record.name, edit, workspace)
        except LeftOut as reason:
            left_out.append(f"{edit.describe()}: {reason}")
    if left_out:
        raise refusal(
            "the variant would lose the edits of files that this tree does not hold",
            "make all the patch's edits in a git checkout of this release, and capture there",
            *first_few(left_out, _MOST_LISTED),
        )


def _require_fitting_edits(planned: Plan, baseline: Baseline) -> None:
    """Where patchkit put them in, any later change to them is the user's choice."""
    changes, own = planned.record.changes, baseline.own
    is_as_applied = own is not None and own.changes == changes
    missing = [
        path
        for path, change in changes.items()
        if path not in baseline.edited
        or not (is_as_applied or has_trace(change, baseline.edited[path], by_place=False))
    ]
    if missing:
        raise refusal(
            f"the variant would lose edits of {planned.record.name} that fit this tree",
            "put them in first, with `apply --partial` or by hand",
            *first_few((f"not in: {path}" for path in missing), _MOST_LISTED),
        )


def _mending(baseline: Baseline, fitted: Workspace) -> list[Edit]:
    """The edits that were made by hand, on top of those that fit."""
    tree = baseline.tree
    changes = [
        FileChange(
            tree.as_installed(path) if tree.in_package(path) else path, fitted[path], content
        )
        for path, content in baseline.edited.items()
        if content != fitted[path]
    ]
    return edits_for(changes, tree) if changes else []


def _has_failed(edit: Edit, planned: Plan) -> bool:
    return any(f"edit: {edit.describe()}" in problem.details for problem in planned.misfits)


def _require_mended(failed: Sequence[Edit], mending: Sequence[Edit]) -> None:
    """Code moves, so a hand edit in some other place may stand for one that failed."""
    broken, mended = ({edit.address for edit in edits} for edits in (failed, mending))
    unmended = {place for place in broken if not any(_is_near(place, other) for other in mended)}
    elsewhere = {place for place in mended if not any(_is_near(place, other) for other in broken)}
    if len(unmended) > len(elsewhere):
        lost = (edit.describe() for edit in failed if edit.address in unmended)
        raise refusal(
            "the variant would lose edits that do not fit, and were not made by hand",
            "make them by hand; if this release needs none of them, write the variant yourself "
            "with `with_variant`",
            *first_few((f"not made: {text}" for text in lost), _MOST_LISTED),
        )


def _is_near(place: str, other: str) -> bool:
    """Whether two addresses are one, or the second lies inside the first."""
    return other == place or other.startswith((f"{place}.", f"{place}:"))


def _require_own_files(planned: Plan, mending: Sequence[Edit]) -> None:
    """With no record of the patch, an edit of some other file may be anyone's."""
    subjects = {edit.subject for edit in planned.variant.edits}
    strays = sorted({edit.subject for edit in mending} - subjects)
    if strays:
        raise refusal(
            f"there are hand edits in files that {planned.record.name} does not change",
            "leave them out with --exclude; if they are part of the port, start it with "
            "`apply --partial` on a scratch copy",
            *first_few((f"edited: {subject}" for subject in strays), _MOST_LISTED),
        )
