"""survival: count the changes that still apply one and two releases later, by tool."""

import argparse
import gc
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from benchmarks import corpus, whole_diffs
from benchmarks.agreement import EXPLAINED, changed_classes, compare
from benchmarks.line_tools import MERGE, carried
from patchkit import Patch, PatchkitError, Tree
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import Converter, edits_for
from patchkit.authoring.diffs.reading import read_changes
from patchkit.host.scripts.import_hook import compile_error
from patchkit.plan.planner import plan
from patchkit.verify.static import name_problems
from patchkit.workspace import Workspace

OURS = "patchkit"
LARGEST_PROJECT = "AMD-AGI/TraceLens"
TRAPS = [
    corpus.Move("217cd855", "sglang/srt/managers/io_struct.py", "0.5.9", "", "0.5.10"),
    corpus.Move("f1d9e38b", "sglang/srt/managers/io_struct.py", "0.5.5.post1", "", "0.5.7"),
    corpus.Move(
        "df4214ac", "vllm/distributed/kv_transfer/kv_connector/v1/base.py", "0.10.2", "", "0.14.0"
    ),
]


@dataclass
class Outcome:
    move: corpus.Move
    source: str
    is_left_out: bool = False
    applies: dict[str, bool] = field(default_factory=dict)
    merge_comparison: str = ""
    refusal: str = ""


_converter = cache(Converter)


def run(diff: corpus.Diff, moves: Sequence[corpus.Move]) -> list[Outcome]:
    base, outcomes = corpus.tree_of(f"{diff.framework}=={diff.base}"), []
    changes = {change.path: change for change in read_changes(diff.file.read_bytes(), base)}
    for path in dict.fromkeys(move.file for move in moves):
        change = changes[path]
        patch = Patch(
            "move",
            edits=_converter(base).convert([change]).edits,
            follow_moves=True,
        )
        is_left_out = _needs_another_file(change, base)
        for move in moves:
            if move.file != path:
                continue
            outcomes.append(outcome := Outcome(move, diff.source, is_left_out))
            if not is_left_out:
                _carry(patch, change, corpus.tree_of(f"{diff.framework}=={move.target}"), outcome)
    return outcomes


def _needs_another_file(change: FileChange, base: Tree) -> bool:
    """Return whether the change imports something that the base release lacks."""
    workspace = Workspace(base)
    workspace[change.path] = change.new
    ours = (problem for problem in name_problems(workspace) if change.path in str(problem.place))
    return any("is imported" in problem.cause for problem in ours)


def _carry(patch: Patch, change: FileChange, target: Tree, outcome: Outcome) -> None:
    workspace, path = Workspace(target), change.path

    @cache
    def faults(content: bytes) -> list[str]:
        trial = workspace.without_changes()
        trial[path] = content
        return list(_faults(trial))

    theirs = carried(change.old or b"", change.new or b"", target.read(path))
    # The bar is lower for line tools: only a syntax error or an undefined name fails them.
    outcome.applies = {
        tool: bool(result)
        and not any("undefined" in fault or "compile" in fault for fault in faults(result))
        for tool, result in theirs.items()
    }
    try:
        plan(patch, workspace)
        only_here = workspace.changed() == [path]
        outcome.refusal = "\n".join(faults(workspace[path]) if only_here else _faults(workspace))
    except PatchkitError as error:
        outcome.refusal = str(error)
    outcome.applies[OURS] = not outcome.refusal
    if merged := outcome.applies[MERGE] and theirs[MERGE]:
        if outcome.refusal:
            outcome.merge_comparison = "refused, as it is broken" if faults(merged) else "refused"
        else:
            outcome.merge_comparison = compare(workspace[path] or b"", merged)
        if outcome.merge_comparison == "different" and (outcome.move.diff, path) in EXPLAINED:
            outcome.merge_comparison += f": {EXPLAINED[outcome.move.diff, path]}"


def _faults(workspace: Workspace) -> Iterator[str]:
    if any(compile_error(workspace[path] or b"") for path in workspace.changed()):
        yield "it does not compile"
    else:
        yield from (problem.cause for problem in name_problems(workspace))


def avoids_trap(move: corpus.Move, diff: corpus.Diff) -> bool:
    """Return whether a move that fools line tools is refused, or changes the right classes."""
    base, target = (
        corpus.tree_of(f"{diff.framework}=={version}") for version in (move.base, move.target)
    )
    [change] = read_changes(diff.file.read_bytes(), base, move.file)
    workspace = Workspace(target)
    try:
        plan(Patch("trap", edits=edits_for([change], base), follow_moves=True), workspace)
        outcome = next(_faults(workspace), "")
    except PatchkitError as error:
        outcome = error.problems[0].cause
    touched = changed_classes(target.read(move.file), workspace[move.file])
    is_safe = bool(outcome) or touched <= changed_classes(change.old, change.new)
    outcome = f"refused ({outcome})" if outcome else f"changes {', '.join(sorted(touched))}"
    print(f"  {move.file} onto {move.target}: {outcome}")
    return is_safe


def report(outcomes: Sequence[Outcome]) -> None:
    kept = [outcome for outcome in outcomes if not outcome.is_left_out]
    print(f"{len(outcomes)} moves; {len(outcomes) - len(kept)} import what another file adds")
    others = [outcome for outcome in kept if outcome.source != LARGEST_PROJECT]
    groups = {"all": kept}
    if others != kept:
        groups[f"without {LARGEST_PROJECT}"] = others
    for title, group in groups.items():
        steps = [[outcome for outcome in group if outcome.move.step == step] for step in "12"]
        print(f"\n{f'{title} ({len(steps[0])} a step)':46}{'one later':>10}{'two later':>10}")
        for tool in kept[0].applies:
            shares = (sum(outcome.applies[tool] for outcome in step) / len(step) for step in steps)
            print(f"  {tool:44}", *(f"{share:9.1%}" for share in shares))
    print("\nwhere the three-way merge is clean")
    for kind, count in Counter(outcome.merge_comparison for outcome in kept).most_common():
        if kind:
            print(f"  {count:5}  {kind}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sdists", action="store_true", help="only the diffs that need no clone")
    parser.add_argument("--repositories", default=corpus.GITHUB, help="default: %(default)s")
    parser.add_argument("--verbose", action="store_true", help="print each refusal")
    parser.add_argument("--whole", action="store_true", help="rebase whole diffs, not single files")
    options = parser.parse_args()
    diffs = {
        name: diff for name, diff in corpus.diffs().items() if diff.in_sdist or not options.sdists
    }
    moves: dict[corpus.Diff, list[corpus.Move]] = defaultdict(list)
    for move in corpus.moves():
        if move.diff in diffs:
            moves[diffs[move.diff]].append(move)
    corpus.fetch_diffs(moves, options.repositories)
    corpus.fetch_releases(
        f"{diff.framework}=={version}"
        for diff, group in moves.items()
        for version in (diff.base, *(move.target for move in group))
    )
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        if options.whole:
            targets = [min(group, key=lambda move: move.step).target for group in moves.values()]
            ports = list(pool.map(whole_diffs.port, moves, targets))
            whole_diffs.report(ports, LARGEST_PROJECT, options.verbose)
            return
        outcomes = [outcome for group in pool.map(run, moves, moves.values()) for outcome in group]
    report(outcomes)
    for outcome in outcomes:
        if options.verbose and outcome.refusal:
            move = outcome.move
            merge = " (the merge is clean)" if outcome.merge_comparison else ""
            print(f"\n{move.diff} {move.file} onto {move.target}{merge}\n{outcome.refusal}")
    traps = [trap for trap in TRAPS if trap.diff in diffs]
    corpus.fetch_releases(f"{diffs[trap.diff].framework}=={trap.target}" for trap in traps)
    if traps:
        print("\nwhere a line tool reports success, and is wrong")
    if [trap for trap in traps if not avoids_trap(trap, diffs[trap.diff])]:
        sys.exit("an edit landed in the wrong class")
    applied = Counter(
        tool for outcome in outcomes for tool, applies in outcome.applies.items() if applies
    )
    if applied.pop(OURS) <= max(applied.values()):
        sys.exit("patchkit carries no more changes than a line tool")
    if different := [
        outcome.move for outcome in outcomes if outcome.merge_comparison == "different"
    ]:
        sys.exit("these differ from a clean merge:\n" + "\n".join(map(str, different)))


if __name__ == "__main__":
    main()
