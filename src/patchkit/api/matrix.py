"""Testing patches against a range of releases."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from patchkit.api.apply import apply
from patchkit.api.revert import revert
from patchkit.compatibility.pool import Died, run_all
from patchkit.compatibility.releases import Release, SparseTree, fetch_releases, with_data_files
from patchkit.compatibility.results import Cell, Matrix, Stage, Verdict
from patchkit.edits.files import FileEdit
from patchkit.host import files
from patchkit.host.dispatch import Location
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import patched_in_target
from patchkit.patch.load import catalogue
from patchkit.patch.manifest import is_manifest
from patchkit.patch.model import Patch
from patchkit.plan.apply import in_order
from patchkit.plan.variants import AllEditsSkipped
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.patches import load_patches
from patchkit.resolve.references import PatchReference
from patchkit.resolve.requested import Loading
from patchkit.snapshots.cache import Snapshot
from patchkit.snapshots.fetch import Fetched, Fetcher
from patchkit.snapshots.ranges import Range
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction

_PRELOADED_MODULES = ("libcst.native", "patchkit.syntax.commas")
_Job = tuple[str, Sequence[Patch], Release]
"""A column's name, the patches in it, and a release."""


@explaining_os_errors()
def matrix(
    *patches: PatchReference,
    releases: str | Sequence[str] = (),
    latest: bool = False,
    together: bool = False,
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    base: Location = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    jobs: int | None = None,
    timeout: float = 120,
    progress: Progress = silent,
) -> Matrix:
    """Test patches (default: the catalogue) on releases (default: all pinned ones).

    A patch that breaks is reported in the result and raises no error. Each patch is applied
    together with the given patches that it requires. `base` is the tree that diffs were made
    against, by default the target. With a target and no patches, those that it has are tested.
    """
    if timeout <= 0 or (jobs is not None and jobs < 1):
        raise ValueError("jobs and timeout must be above 0")
    ranges = [Range.parse(text) for text in ([releases] if isinstance(releases, str) else releases)]
    notes: list[str] = []
    has_target = any(option is not None for option in (target, python, host))
    if has_target:
        with connect(target, python, host, progress) as where:
            loaded = _load_on_target(
                patches, Loading(where, base, progress, recount, exclude), notes
            )
    elif patches:
        loaded = load_patches(
            *patches,
            base=base,
            needs_base=True,
            recount=recount,
            exclude=exclude,
            progress=progress,
            note=notes.append,
        )
    else:
        loaded = catalogue(notes.append)
    # The patches of a target or a manifest are used together, so test them together.
    together = together or (has_target and not patches) or any(map(is_manifest, patches))
    packages = sorted({package for patch in loaded for package in patch.packages})
    with closing(Fetcher(progress)) as fetcher:
        fetched, release_notes = fetch_releases(packages, ranges, latest, fetcher)
        paths = _edited_files(loaded)
        fetched = [with_data_files(release, paths, fetcher) for release in fetched]
    notes += release_notes
    columns = {"together": loaded} if together else {patch.name: [patch] for patch in loaded}
    if together:
        notes.append(f"applied together: {', '.join(patch.name for patch in loaded)}")
    work: list[_Job] = [
        (name, in_order(for_release, among=loaded), release)
        for name, column in columns.items()
        for release in fetched
        if (for_release := [patch for patch in column if release.package in patch.packages])
    ]
    tried = {patch.name for _, column, _ in work for patch in column}
    notes += [
        f"{patch.name} does not target any of these releases"
        for patch in loaded
        if patch.name not in tried
    ]
    verdicts = _run(work, jobs or _cpu_count(), timeout, progress)
    cells = [_cell(job, verdicts[number]) for number, job in enumerate(work)]
    return Matrix(cells, [*notes, *_notes_of(cells)])


def _load_on_target(
    references: Sequence[PatchReference], loading: Loading, notes: list[str]
) -> list[Patch]:
    """Load the patches against the target, or with no references, those that it has."""
    where, progress = loading.where, loading.progress
    if references:
        loadings = [opened for opened, _ in loading.open(references)]
    else:
        loadings = []
        for tree in patched_in_target(where, unpacker(progress)):
            loadings.append(Loading(where, loading.base, progress))
            loadings[-1].load_applied(Transaction(tree, progress))
        if not loadings:
            raise refusal("the target has no patches", "name the patches to test")
    notes += [note for opened in loadings for note in opened.notes]
    return [patch for opened in loadings for patch in opened.patches]


def _edited_files(patches: Sequence[Patch]) -> set[str]:
    edits = (edit for patch in patches for variant in patch.variants for edit in variant.edits)
    return {edit.path for edit in edits if isinstance(edit, FileEdit)}


def _notes_of(cells: Sequence[Cell]) -> list[str]:
    """Return each note once, with its releases unless it applies to all of them."""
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
            runnable[number] = partial(_run_cell, patches, release.fetched, release.data_files)
        elif isinstance(release.fetched, PatchkitError):
            verdicts[number] = Verdict("error", None, "fetch", release.fetched.problems)
    for module in _PRELOADED_MODULES:
        import_module(module)  # once here, not in each cell
    progress(Step("running the matrix", len(verdicts), len(work), "cells"))
    with closing(run_all(runnable, jobs, timeout)) as results:
        for number, result in results:
            verdicts[number] = _unfinished(result) if isinstance(result, Died) else result
            progress(Step("running the matrix", len(verdicts), len(work), "cells"))
    return verdicts


def _unfinished(died: Died) -> Verdict:
    next_step = "apply the patch to that release by itself (--target), or raise --timeout"
    return Verdict("error", problems=[Problem(f"the run did not finish: {died.how}", next_step)])


def _cell(job: _Job, verdict: Verdict) -> Cell:
    name, patches, release = job
    ran_on_engine = all(
        any(
            f"{release.package}=={release.version}" in evidence.releases
            for evidence in patch.evidence
        )
        for patch in patches
    )
    return Cell(name, release.package, release.version, verdict, ran_on_engine, release.pinned)


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_cell(
    patches: Sequence[Patch], release: Fetched, data_files: Mapping[str, bytes], folder: Path
) -> Verdict:
    """Apply with the static checks, apply again, revert, and compare the bytes.

    This changes the environment to keep out of the user's state, so run it in a child process.
    """
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    files.stop_syncing()
    start = time.perf_counter()
    with closing(Snapshot(release.pin, release.file)) as snapshot:
        verdict = _round_trip(patches, SparseTree.create(folder / "tree", snapshot, data_files))
    return replace(verdict, seconds=time.perf_counter() - start)


def _round_trip(patches: Sequence[Patch], tree: SparseTree) -> Verdict:
    stage: Stage = "apply"
    variant = None
    try:
        applied = apply(*patches, target=tree, verify="static")
        variant = ", ".join(
            dict.fromkeys(patch.variant for patch in applied.patches if patch.variant)
        )
        for reason in applied.skipped.values():  # a skipped patch counts as broken here
            if not isinstance(reason, AllEditsSkipped):
                raise reason
        verdict = Verdict("applies", variant, notes=applied.edit_notes, partial=applied.is_partial)
        if not applied.files:
            return replace(verdict, outcome="already there")
        absorbed = [
            f"{patch.name} is already there"
            for patch in applied.patches
            if patch.outcome == "already there"
        ]
        verdict = replace(verdict, notes=[*verdict.notes, *absorbed])
        patched = tree.differences()

        stage = "apply again"
        apply(*patches, target=tree, verify="static")
        again = tree.differences()
        changed = (path for path in {**again, **patched} if patched.get(path) != again.get(path))
        _require_none(changed, "applying the patch a second time changes the tree")

        stage = "revert"
        revert(target=tree, force=True)  # force skips checks that an unedited tree does not need
        _require_none(tree.differences(), "revert did not restore the original files")
    except PatchkitError as error:
        problems = [_without_folder(problem, tree.root) for problem in error.problems]
        is_untried = isinstance(error.__cause__, OSError) or isinstance(error, AllEditsSkipped)
        return Verdict("error" if is_untried else "breaks", variant, stage, problems)
    return verdict


def _require_none(paths: Iterable[str], cause: str) -> None:
    if differing := [f"differs: {path}" for path in paths]:
        next_step = "make sure that each edit depends only on the code, and writes no files itself"
        raise refusal(cause, next_step, *differing[:5])


def _without_folder(problem: Problem, root: Path) -> Problem:
    """Make the problem's place relative, since the temporary folder is about to be deleted."""
    return replace(problem, place=problem.place and problem.place.removeprefix(f"{root}/"))
