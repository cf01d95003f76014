"""How many changes to one file still apply one and two releases later, beside the line tools."""

import argparse
import gc
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from benchmarks import corpus
from benchmarks.agreement import EXPLAINED, changed_classes, compare
from benchmarks.line_tools import MERGE, carried
from patchkit import Patch, PatchkitError, Tree
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import Twins, edits_for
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
    beside_the_merge: str = ""
    refusal: str = ""


_twins = cache(Twins)


def run(diff: corpus.Diff, moves: Sequence[corpus.Move]) -> list[Outcome]:
    base, outcomes = corpus.tree_of(f"{diff.framework}=={diff.base}"), []
    changes = {it.path: it for it in read_changes(diff.file.read_bytes(), base)}
    for path in dict.fromkeys(it.file for it in moves):
        change = changes[path]
        patch = Patch(
            "move", edits=edits_for([change], base, twins=_twins(base)), follow_moves=True
        )
        is_left_out = _needs_another_file(change, base)
        for move in (it for it in moves if it.file == path):
            outcomes.append(outcome := Outcome(move, diff.source, is_left_out))
            if not is_left_out:
                _carry(patch, change, corpus.tree_of(f"{diff.framework}=={move.target}"), outcome)
    return outcomes


def _needs_another_file(change: FileChange, base: Tree) -> bool:
    """Some projects keep a diff for each file, so this asks the base and not the diff."""
    workspace = Workspace(base)
    workspace[change.path] = change.new
    ours = (it for it in name_problems(workspace) if change.path in str(it.place))
    return any("is imported" in it.cause for it in ours)


def _carry(patch: Patch, change: FileChange, target: Tree, outcome: Outcome) -> None:
    workspace, path = Workspace(target), change.path

    @cache
    def faults(content: bytes) -> list[str]:
        trial = workspace.as_live()
        trial[path] = content
        return list(_faults(trial))

    theirs = carried(change.old or b"", change.new or b"", target.read(path))
    # A line tool is held to less: only a syntax error or an undefined name counts against it.
    outcome.applies = {
        tool: bool(result)
        and not any("undefined" in it or "compile" in it for it in faults(result))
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
            outcome.beside_the_merge = "refused, as it is broken" if faults(merged) else "refused"
        else:
            outcome.beside_the_merge = compare(workspace[path] or b"", merged)
        if outcome.beside_the_merge == "different" and (outcome.move.diff, path) in EXPLAINED:
            outcome.beside_the_merge += f": {EXPLAINED[outcome.move.diff, path]}"


def _faults(workspace: Workspace) -> Iterator[str]:
    if any(compile_error(workspace[path] or b"") for path in workspace.changed()):
        yield "it does not compile"
    else:
        yield from (it.cause for it in name_problems(workspace))


def spring(move: corpus.Move, diff: corpus.Diff) -> bool:
    """Whether a move on which a line tool goes wrong is refused, or changes the right classes."""
    base, target = (corpus.tree_of(f"{diff.framework}=={it}") for it in (move.base, move.target))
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
    kept = [it for it in outcomes if not it.is_left_out]
    print(f"{len(outcomes)} moves; {len(outcomes) - len(kept)} import what another file adds")
    others = [it for it in kept if it.source != LARGEST_PROJECT]
    groups = {"all": kept, f"without {LARGEST_PROJECT}": others}
    for title, group in [*groups.items()][: 1 + (others != kept)]:
        steps = [[it for it in group if it.move.step == step] for step in "12"]
        print(f"\n{f'{title} ({len(steps[0])} a step)':46}{'one later':>10}{'two later':>10}")
        for tool in kept[0].applies:
            shares = (sum(it.applies[tool] for it in step) / len(step) for step in steps)
            print(f"  {tool:44}", *(f"{it:9.1%}" for it in shares))
    print("\nwhere the three-way merge is clean")
    for kind, count in Counter(it.beside_the_merge for it in kept).most_common():
        print(f"  {count:5}  {kind}" if kind else "", end="\n" * bool(kind))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sdists", action="store_true", help="only the diffs that need no clone")
    parser.add_argument("--repositories", default=corpus.GITHUB, help="default: %(default)s")
    parser.add_argument("--verbose", action="store_true", help="print each refusal")
    options = parser.parse_args()
    diffs = {name: it for name, it in corpus.diffs().items() if it.in_sdist or not options.sdists}
    moves: dict[corpus.Diff, list[corpus.Move]] = defaultdict(list)
    for move in (it for it in corpus.moves() if it.diff in diffs):
        moves[diffs[move.diff]].append(move)
    corpus.fetch_diffs(moves, options.repositories)
    corpus.fetch_releases(
        f"{diff.framework}=={version}"
        for diff, group in moves.items()
        for version in (diff.base, *(it.target for it in group))
    )
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        outcomes = [it for group in pool.map(run, moves, moves.values()) for it in group]
    report(outcomes)
    for it in (it for it in outcomes if options.verbose and it.refusal):
        merge = " (the merge is clean)" * bool(it.beside_the_merge)
        print(f"\n{it.move.diff} {it.move.file} onto {it.move.target}{merge}\n{it.refusal}")
    traps = [it for it in TRAPS if it.diff in diffs]
    corpus.fetch_releases(f"{diffs[it.diff].framework}=={it.target}" for it in traps)
    print(
        "\nwhere a line tool reports success, and is wrong" if traps else "", end="\n" * bool(traps)
    )
    if [it for it in traps if not spring(it, diffs[it.diff])]:
        sys.exit("an edit landed in the wrong class")
    applied = Counter(tool for it in outcomes for tool, applies in it.applies.items() if applies)
    if applied.pop(OURS) <= max(applied.values()):
        sys.exit("patchkit carries no more changes than a line tool")
    if different := [it.move for it in outcomes if it.beside_the_merge == "different"]:
        sys.exit("these differ from a clean merge:\n" + "\n".join(map(str, different)))


if __name__ == "__main__":
    main()
