"""`capture`: turn a tree's hand edits into a patch."""

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchkit.authoring.capture.baseline import Baseline, commit_as_applied, stage_as_applied
from patchkit.authoring.capture.bases import survey_tree
from patchkit.authoring.capture.draft import Destination, draft_patch
from patchkit.authoring.write import files_folder
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, explaining_os_errors, first_few, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.tree import Tree
from patchkit.patch.model import Patch
from patchkit.remote.connect import HostReference, connect
from patchkit.snapshots.scratch import unpacker
from patchkit.state.patch_locations import remember
from patchkit.state.transaction import Transaction
from patchkit.workspace import gc_paused

_MAX_DETAILS = 10


@dataclass(frozen=True)
class Captured:
    """The result of `capture`. `written` starts with the patch's file; `files` has the edits."""

    tree: Tree
    base: str
    patch: Patch
    variant: str
    written: Sequence[Path]
    files: Mapping[str, str]
    passed_over: Mapping[str, str]
    """The files that differ from the base but were skipped, with the reason."""
    rewritten: Sequence[str]
    """The files that `manage` reformats to match the patch's result."""
    notes: Sequence[str]
    _transaction: Transaction = field(repr=False, compare=False)
    managed: bool = False
    saved: Path | None = None
    """Where the user's own versions of the rewritten files are kept."""

    @explaining_os_errors()
    def manage(self) -> "Captured":
        """Record the hand edits as this patch, applied, so that `revert` removes them."""
        if self.managed:
            return self
        known = len(self._transaction.notes)
        with self.tree.host.resumed() if self.tree.host else nullcontext():
            self._transaction.require_writable(dry_run=False)
            saved = commit_as_applied(self._transaction)
        notes = [*self.notes, *self._transaction.notes[known:]]
        notes += remember(self._transaction.ledger.records[-1], self.patch, self.written[0])
        return replace(self, managed=True, saved=saved, notes=notes)


@explaining_os_errors()
@gc_paused()
def capture(
    *,
    out: str | os.PathLike[str],
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    name: str | None = None,
    since: str | None = None,
    base: Location = None,
    exclude: Sequence[str] = (),
    manage: bool = False,
    progress: Progress = silent,
) -> Captured:
    """Turn the target's hand edits into a patch.

    The target is only read, unless `manage` is set.
    """
    destination = Destination(Path(os.path.expanduser(out)), name)
    with connect(target, python, host, progress) as where:
        tree = any_tree(where, unpacker(progress))
        return _capture(tree, destination, since, base, exclude, manage, progress)


def _capture(
    tree: Tree,
    destination: Destination,
    since: str | None,
    base: Location,
    exclude: Sequence[str],
    manage: bool,
    progress: Progress,
) -> Captured:
    transaction = Transaction(tree)
    exclude = [*exclude, *_own_files(destination.file, tree)]
    survey = survey_tree(tree, transaction.ledger, since, base, exclude, progress)
    baseline = Baseline(transaction, survey, destination.name)
    if not baseline.edited:
        raise _nothing_found(tree, baseline)
    progress(Step("finding the edits"))
    draft = draft_patch(destination.name, baseline, tree)
    prepared = destination.prepare(draft, baseline)
    record = replace(draft.record, requires=tuple(draft.requires))
    stage_as_applied(record, baseline, survey, transaction)
    if manage:
        transaction.require_writable(dry_run=False)
    result = Captured(
        tree,
        survey.base,
        prepared.patch,
        transaction.ledger.records[-1].variant,
        prepared.write(),
        {change.path: change.change_kind for change in draft.changes},
        dict(sorted(baseline.skipped.items())),
        transaction.workspace.changed(),
        [*transaction.notes, *draft.notes, *prepared.notes],
        transaction,
    )
    return result.manage() if manage else result


def _own_files(file: Path, tree: Tree) -> list[str]:
    """Globs that exclude the patch's own files, if it is written inside the tree."""
    if tree.host:
        return []
    paths = (file.resolve(), (file.parent / files_folder(file)).resolve())
    inside = (path.relative_to(tree.root) for path in paths if path.is_relative_to(tree.root))
    return [glob.escape(f"/{path}") for path in inside]


def _nothing_found(tree: Tree, baseline: Baseline) -> PatchkitError:
    details = [f"applied by patchkit: {record.name}" for record in baseline.records]
    details += [f"skipped: {path} ({why})" for path, why in baseline.skipped.items()]
    next_step = "edit the tree first, or name another with --target"
    if tree.kind == "checkout":
        next_step += "; for edits that you committed, give --since the upstream commit"
    elif tree.kind == "installed":
        next_step += "; for edits of another package, give that package's folder"
    return refusal(
        f"there are no hand edits against {baseline.base}",
        next_step,
        *first_few(details, _MAX_DETAILS),
        place=str(tree.root),
    )
