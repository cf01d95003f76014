import os
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from patchkit.api.apply import apply
from patchkit.api.revert import revert
from patchkit.compatibility.pool import Died, run_all
from patchkit.compatibility.releases import Release, SparseTree, gather
from patchkit.compatibility.results import Cell, Matrix, Stage, Verdict
from patchkit.host import files
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.patch.load import catalogue
from patchkit.patch.model import Patch
from patchkit.plan.apply import in_order
from patchkit.plan.variants import OutOfReach
from patchkit.resolve.patches import PatchReference, load_patches
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.ranges import Range

_LOADED_LATE = ("libcst.native", "patchkit.syntax.fragment")
_Job = tuple[str, Sequence[Patch], Release]
"""A column's name, the patches in it, and a release."""


@explaining_os_errors()
def matrix(
    *patches: PatchReference,
    releases: str | Sequence[str] = (),
    latest: bool = False,
    together: bool = False,
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    timeout: float = 120,
    progress: Progress = silent,
) -> Matrix:
    """Try patches, by default the catalogue's, on releases, by default all that are pinned.

    A patch that breaks is a result, not an error. Each is tried with those among them that it
    requires. `base` is the tree that a diff among them was made against.
    """
    if timeout <= 0 or (jobs is not None and jobs < 1):
        raise ValueError("jobs and timeout must be above 0")
    ranges = [Range.parse(it) for it in ([releases] if isinstance(releases, str) else releases)]
    notes: list[str] = []
    loaded = (
        load_patches(
            *patches,
            base=base,
            needs_base=True,
            recount=recount,
            exclude=exclude,
            progress=progress,
            note=notes.append,
        )
        if patches
        else catalogue(notes.append)
    )
    packages = sorted({package for patch in loaded for package in patch.packages})
    with closing(Fetcher(progress)) as fetcher:
        gathered, on_releases = gather(packages, ranges, latest, fetcher)
    notes += on_releases
    columns = {"together": loaded} if together else {patch.name: [patch] for patch in loaded}
    work: list[_Job] = [
        (name, in_order(fitting, among=loaded), release)
        for name, column in columns.items()
        for release in gathered
        if (fitting := [patch for patch in column if release.package in patch.packages])
    ]
    tried = {patch.name for _, column, _ in work for patch in column}
    notes += [f"{it.name} is for none of these releases" for it in loaded if it.name not in tried]
    verdicts = _run(work, jobs or _cores(), timeout, progress)
    cells = [_cell(job, verdicts[number]) for number, job in enumerate(work)]
    return Matrix(cells, [*notes, *_notes_of(cells)])


def _notes_of(cells: Sequence[Cell]) -> list[str]:
    """Each note once, with its releases unless it holds for all."""
    releases: dict[str, list[str]] = {}
    for cell in cells:
        for note in cell.verdict.notes:
            releases.setdefault(note, []).append(cell.release)
    everywhere = {cell.release for cell in cells}
    return [
        note if set(found) == everywhere else f"{note} (on {', '.join(dict.fromkeys(found))})"
        for note, found in releases.items()
    ]


def _run(work: Sequence[_Job], jobs: int, timeout: float, progress: Progress) -> dict[int, Verdict]:
    verdicts, runnable = {}, {}
    for number, (_, patches, release) in enumerate(work):
        if isinstance(release.fetched, Fetched):
            runnable[number] = partial(_run_cell, patches, release.fetched)
        elif isinstance(release.fetched, PatchkitError):
            verdicts[number] = Verdict("error", None, "fetch", release.fetched.problems)
    for module in _LOADED_LATE:
        import_module(module)  # once here, not in each cell
    progress(Step("running the matrix", len(verdicts), len(work), "cells"))
    with closing(run_all(runnable, jobs, timeout)) as results:
        for number, result in results:
            verdicts[number] = _no_verdict(result) if isinstance(result, Died) else result
            progress(Step("running the matrix", len(verdicts), len(work), "cells"))
    return verdicts


def _no_verdict(died: Died) -> Verdict:
    next_step = "apply the patch to that release by itself (--target), or raise --timeout"
    return Verdict("error", problems=[Problem(f"the run did not finish: {died.how}", next_step)])


def _cell(job: _Job, verdict: Verdict) -> Cell:
    name, patches, release = job
    ran_on_engine = all(
        any(f"{release.package}=={release.version}" in it.releases for it in patch.evidence)
        for patch in patches
    )
    return Cell(name, release.package, release.version, verdict, ran_on_engine, release.pinned)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_cell(patches: Sequence[Patch], release: Fetched, folder: Path) -> Verdict:
    """One cell: apply with the static checks, apply again, revert, and compare the bytes.

    For a process of its own, whose list of patched trees is not the user's.
    """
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
