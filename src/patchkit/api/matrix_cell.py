"""One cell: apply with the static checks, apply again, revert, and compare the bytes."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from patchkit.api.apply import apply
from patchkit.api.revert import revert
from patchkit.compatibility.results import Stage, Verdict
from patchkit.compatibility.tree import SparseTree
from patchkit.host import files
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.patch.model import Patch
from patchkit.plan.variants import OutOfReach
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetched


def run_cell(patches: Sequence[Patch], release: Fetched, folder: Path) -> Verdict:
    """For a process of its own, whose list of patched trees is not the user's."""
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    files.stop_syncing()
    start = time.perf_counter()
    with closing(Snapshot(release.pin, release.file)) as snapshot:
        verdict = _round_trip(patches, SparseTree.create(folder / "tree", snapshot))
    return replace(verdict, seconds=time.perf_counter() - start)


def _round_trip(patches: Sequence[Patch], tree: SparseTree) -> Verdict:
    stage: Stage = "apply"
    variant = None
    try:
        applied = apply(*patches, target=tree, verify="static")
        variant = ", ".join(dict.fromkeys(it.variant for it in applied.patches if it.variant))
        for reason in applied.skipped.values():  # here that is a break, even beside others
            if not isinstance(reason, OutOfReach):
                raise reason
        notes = [it for it in applied.notes if "left out: " in it or "followed " in it]
        if not applied.files:
            return Verdict("already there", variant, notes=notes)
        patched = tree.differences()

        stage = "apply again"
        apply(*patches, target=tree, verify="static")
        again = tree.differences()
        changed = (path for path in {**again, **patched} if patched.get(path) != again.get(path))
        _require_none(changed, "a second apply changes the tree again")

        stage = "revert"
        revert(target=tree, force=True)  # nothing was edited, so spare the search for users
        _require_none(tree.differences(), "the bytes after a revert are not the release's")
    except PatchkitError as error:
        problems = [_without_folder(it, tree.root) for it in error.problems]
        is_untried = isinstance(error.__cause__, OSError) or isinstance(error, OutOfReach)
        return Verdict("error" if is_untried else "breaks", variant, stage, problems)
    return Verdict("applies", variant, notes=notes)


def _require_none(paths: Iterable[str], cause: str) -> None:
    if differing := [f"differs: {path}" for path in paths]:
        next_step = "make each edit depend on the code alone, and write no file itself"
        raise refusal(cause, next_step, *differing[:5])


def _without_folder(problem: Problem, root: Path) -> Problem:
    """The cell's folder is gone by the time that anyone reads this."""
    return replace(problem, place=problem.place and problem.place.removeprefix(f"{root}/"))
