import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from importlib import import_module

from patchkit.api.matrix_cell import run_cell
from patchkit.compatibility.pool import Died, run_all
from patchkit.compatibility.releases import Release, gather
from patchkit.compatibility.results import Cell, Matrix, Verdict
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors
from patchkit.host.progress import Progress, Step, silent
from patchkit.patch.load import catalogue
from patchkit.patch.model import Patch
from patchkit.plan.sets import in_order
from patchkit.resolve.references import PatchReference, load_patches
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.ranges import Range

_LOADED_LATE = ("libcst.native", "patchkit.syntax.nesting")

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
            runnable[number] = partial(run_cell, patches, release.fetched)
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
