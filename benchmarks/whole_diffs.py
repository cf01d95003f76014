"""Whole diffs, one release later: the places that need a person, with `rebase` and with git."""

import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import patchkit
from benchmarks import corpus
from benchmarks.agreement import EXPLAINED, compare
from benchmarks.line_tools import merge_conflicts, merged
from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.reading import read_changes
from patchkit.git_tools import Blob, format_diff
from patchkit.host.progress import silent
from patchkit.porting.patch_set import PatchSet
from patchkit.porting.steps import Run

MANY_FILES = 10


@dataclass
class Port:
    """One diff, carried to the next release."""

    diff: corpus.Diff
    target: str
    files: int
    refusal_on_base: str
    conflicts: Sequence[patchkit.Conflict]
    git_places: Counter[str] = field(default_factory=Counter)
    """The number of conflicts in each file. A missing file has one."""
    comparisons: dict[str, str] = field(default_factory=dict)
    """How each file compares with git's, where neither has a conflict."""


def port(diff: corpus.Diff, target: str) -> Port:
    base, onto = (corpus.tree_of(f"{diff.framework}=={name}") for name in (diff.base, target))
    changes = read_changes(diff.file.read_bytes(), base)
    changes = [change for change in changes if base.locate(change.path)]
    with tempfile.NamedTemporaryFile(suffix=".diff") as file:
        # Some diffs are series. Both tools get the series as one change.
        file.write(_as_one_diff(changes))
        file.flush()
        run = Run(PatchSet([file.name], False, silent).series(base, onto, None), None, silent)
    result = Port(diff, target, len(changes), _refusal(diff, base), run.start().conflicts)
    clean_modules = {change.path for change in changes if change.path.endswith(".py")}
    clean_modules -= {conflict.path for conflict in result.conflicts}
    for change in changes:
        theirs = onto.read(change.moved_from or change.path)
        if places := _git_places(change, theirs):
            result.git_places[change.path] = places
        elif change.old and change.new and theirs and change.path in clean_modules:
            by_git = merged(change.old, change.new, theirs) or b""
            result.comparisons[change.path] = compare(run.workspace[change.path] or b"", by_git)
    return result


def _as_one_diff(changes: Sequence[FileChange]) -> bytes:
    before = {
        change.moved_from or change.path: Blob(change.old)
        for change in changes
        if change.old is not None
    }
    return format_diff(
        before, {change.path: Blob(change.new) for change in changes if change.new is not None}
    )


def _refusal(diff: corpus.Diff, base: patchkit.Tree) -> str:
    try:
        patchkit.apply(diff.file, target=base, dry_run=True, verify="static")
    except patchkit.PatchkitError as error:
        return error.problems[0].cause
    return ""


def _git_places(change: FileChange, target: bytes | None) -> int:
    if target in (change.old, change.new):
        return 0
    if target is None or change.old is None or change.new is None:
        return 1
    return merge_conflicts(change.old, change.new, target)


def report(ports: Sequence[Port], largest_project: str, verbose: bool) -> None:
    groups: Mapping[str, Sequence[Port]] = {
        "all": ports,
        "without the largest project": [
            result for result in ports if result.diff.source != largest_project
        ],
        f"{MANY_FILES} or more files": [result for result in ports if result.files >= MANY_FILES],
    }
    print(f"{'':30}{'diffs':>7}{'apply to base':>15}{'clean: rebase, git':>20}{'places':>12}")
    for title, group in groups.items():
        on_base = sum(not result.refusal_on_base for result in group)
        clean_for_us = sum(not result.conflicts for result in group)
        clean_for_git = sum(not result.git_places for result in group)
        our_places = sum(len(result.conflicts) for result in group)
        git_places = sum(result.git_places.total() for result in group)
        clean, places = f"{clean_for_us}, {clean_for_git}", f"{our_places}, {git_places}"
        print(f"{title:30}{len(group):7}{on_base:15}{clean:>20}{places:>12}")
    print("\nfiles in which neither has a conflict")
    kinds = Counter(kind for result in ports for kind in result.comparisons.values())
    for kind, count in kinds.most_common():
        print(f"  {count:5}  {kind}")
    for result in ports if verbose else ():
        _print_details(result)
    different = [
        (result.diff.sha256[:8], path)
        for result in ports
        for path, kind in result.comparisons.items()
        if kind == "different"
    ]
    if unexplained := [entry for entry in different if entry not in EXPLAINED]:
        sys.exit("these differ from a clean merge:\n" + "\n".join(map(str, unexplained)))


def _print_details(result: Port) -> None:
    name = result.diff.sha256[:8]
    if result.refusal_on_base:
        print(f"{name} on its base: {result.refusal_on_base}")
    for conflict in result.conflicts:
        place = f"{conflict.path}:{conflict.line} (git: {result.git_places[conflict.path]})"
        print(f"{name} onto {result.target}: {place}: {conflict.cause}")
        for detail in conflict.details:
            print(f"    {detail}")
