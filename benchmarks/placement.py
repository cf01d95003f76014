"""placement: check where random edits land when they are ported to a later real release."""

import argparse
import ast
import copy
import gc
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache

from benchmarks import corpus, guard_oracle
from benchmarks.guard_oracle import Place
from benchmarks.line_tools import MERGE, merged
from patchkit import Patch, PatchkitError, Tree
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import Converter
from patchkit.host.scripts.import_hook import compile_error
from patchkit.plan.planner import plan
from patchkit.workspace import Workspace

PAIRS = [
    ("sglang==0.5.7", "sglang==0.5.9"),
    ("sglang==0.5.9", "sglang==0.5.10"),
    ("sglang==0.5.10", "sglang==0.5.14"),
    ("sglang==0.5.14", "sglang==0.5.16"),
    ("vllm==0.14.0", "vllm==0.15.0"),
    ("vllm==0.20.1", "vllm==0.22.0"),
]
OURS = "patchkit"
KINDS = ("insert", "return early", "remove", "replace", "add a keyword", "wrap")
_EDITS_PER_FILE = 10
_LARGEST_FILE = 120_000
_SIMPLE = (ast.Assign, ast.AugAssign, ast.Assert, ast.Expr, ast.Return, ast.Raise)

_converter = cache(Converter)


@dataclass(frozen=True)
class Job:
    base: str
    target: str
    path: str
    seed: int


@dataclass(frozen=True)
class Outcome:
    job: Job
    kind: str
    line: int
    in_changed_function: bool
    verdicts: dict[str, str]
    """For each tool: the oracle's verdict, `refused`, or `already there`."""
    message: str
    differs_from_merge: bool


def jobs(edits: int, seed: int) -> Iterator[Job]:
    """Yield a random sample of the files that changed between each pair of releases."""
    for base, target in PAIRS:
        old, new = corpus.tree_of(base), corpus.tree_of(target)
        paths = sorted(file.relative_to(old.root).as_posix() for file in old.folder.rglob("*.py"))
        changed = [
            path
            for path in paths
            if b"def " in (content := old.read(path) or b"") and len(content) < _LARGEST_FILE
            if new.read(path) not in (None, content)
        ]
        count = min(edits // _EDITS_PER_FILE // len(PAIRS), len(changed))
        for path in random.Random(seed).sample(changed, count):
            yield Job(base, target, path, seed)


def run(job: Job) -> list[Outcome]:
    """Half of a file's edits are made in functions that upstream went on to change."""
    base, target = corpus.tree_of(job.base), corpus.tree_of(job.target)
    old, later = base.read(job.path) or b"", target.read(job.path) or b""
    if compile_error(old) or compile_error(later):  # newer syntax than this Python's
        return []
    rng, places = random.Random(repr(job)), guard_oracle.places(old)
    changed = _changed_scopes(places, guard_oracle.places(later))
    anywhere = [place for place in places if _is_editable(place, old)]
    groups = anywhere, [place for place in anywhere if place.scope in changed]
    outcomes = []
    for group in groups:
        for place in rng.sample(group, min(len(group), _EDITS_PER_FILE // 2)):
            kind, new = _edited(old, place.statement, rng)
            made = guard_oracle.changed_place(places, guard_oracle.places(new))
            assert made
            verdicts, message, differs = _carry(FileChange(job.path, old, new), made, base, target)
            line, is_changed = place.statement.lineno, place.scope in changed
            outcomes.append(Outcome(job, kind, line, is_changed, verdicts, message, differs))
    return outcomes


def _changed_scopes(old: list[Place], new: list[Place]) -> set[tuple[str, ...]]:
    was, now = (
        {(place.scope, place.guards, guard_oracle.head(place.statement)) for place in side}
        for side in (old, new)
    )
    return {scope for scope, *_ in was ^ now}


def _is_editable(place: Place, code: bytes) -> bool:
    """Return whether a statement is in a function, alone on its lines, and not a docstring."""
    node = place.statement
    if not (place.is_in_function and isinstance(node, _SIMPLE)):
        return False
    lines = _lines(code)
    rest = lines[(node.end_lineno or 0) - 1][node.end_col_offset :].strip()
    is_alone = not lines[node.lineno - 1][: node.col_offset].strip() and rest[:1] in (b"", b"#")
    return is_alone and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


@lru_cache(maxsize=1)
def _lines(code: bytes) -> list[bytes]:
    return code.splitlines(keepends=True)


def _edited(code: bytes, node: ast.stmt, rng: random.Random) -> tuple[str, bytes]:
    lines = _lines(code)
    above, own, below = (
        lines[: node.lineno - 1],
        lines[node.lineno - 1 : node.end_lineno],
        lines[node.end_lineno :],
    )
    indent, value = own[0][: node.col_offset], getattr(node, "value", None)
    while True:
        match kind := rng.choice(KINDS):
            case "insert":
                new = [indent + b"probe_of_ours()\n", *own]
            case "return early":
                new = [indent + b"if probe_of_ours():\n", indent + b"    return\n", *own]
            case "remove":
                new = []
            case "replace":
                new = [indent + b"probed = probe_of_ours()\n"]
            case "add a keyword" if isinstance(value, ast.Call):
                call = ast.Call(
                    value.func, value.args, [*value.keywords, ast.keyword("probe", ast.Constant(1))]
                )
                vars(changed := copy.copy(node))["value"] = call
                new = [indent + ast.unparse(changed).encode() + b"\n"]
                if len(own) > 2 and own[-2].endswith(b",\n") and own[-1].strip() == b")":
                    new = [*own[:-1], indent + b"    probe=1,\n", own[-1]]
            case "wrap" if b'"""' not in b"".join(own):
                new = [indent + b"if probe_of_ours():\n", *(b"    " + line for line in own)]
            case _:
                continue
        if not compile_error(result := b"".join([*above, *new, *below])):
            return kind, result


def _carry(
    change: FileChange, made: Place, base: Tree, target: Tree
) -> tuple[dict[str, str], str, bool]:
    later, workspace = target.read(change.path) or b"", Workspace(target)
    merge = merged(change.old or b"", change.new or b"", later)
    merge = None if merge is None or compile_error(merge) else merge
    verdicts = {MERGE: _verdict(made, later, merge)}
    patch = Patch(
        "random",
        edits=_converter(base).convert([change]).edits,
        follow_moves=True,
    )
    try:
        message = "\n".join(plan(patch, workspace).notes)
    except PatchkitError as error:
        return verdicts | {OURS: "refused"}, str(error), False
    path = next(iter(workspace.changed()), change.path)
    result = workspace[path] or b""
    verdicts[OURS] = _verdict(
        made, workspace.live(path) or b"", None if compile_error(result) else result
    )
    is_comparable = (
        merge and applies(verdicts[MERGE]) and not verdicts[MERGE].startswith("misplaced")
    )
    differs = bool(is_comparable) and _heads(merge or b"") != _heads(workspace[change.path] or b"")
    return verdicts, message, differs


def _verdict(made: Place, before: bytes, after: bytes | None) -> str:
    if after is None:
        return "refused"
    old, new = _places(before), _places(after)
    if landed := guard_oracle.changed_place(old, new):
        return guard_oracle.judge(made, landed, new)
    removed = guard_oracle.head(made.statement)
    is_left = any(
        guard_oracle.head(place.statement) == removed
        and (place.scope, place.guards) == (made.scope, made.guards)
        for place in old
    )
    return (
        "misplaced: wrongly reported as already there"
        if is_left or "probe" in removed
        else "already there"
    )


@lru_cache(maxsize=4)
def _places(code: bytes) -> list[Place]:
    return guard_oracle.places(code)


def _heads(code: bytes) -> list[tuple[object, ...]]:
    """Return a form of the code that ignores the order of keywords."""
    return [
        (place.scope, *sorted(re.findall(r"\w+", guard_oracle.head(place.statement))))
        for place in _places(code)
    ]


def applies(verdict: str) -> bool:
    return verdict != "refused"


def report(title: str, outcomes: Sequence[Outcome]) -> None:
    columns = ("same", "extended", "moved", "already there", "misplaced", "refused")
    print(
        f"\n{f'{title} ({len(outcomes)})':36}", *(f"{name:>13}" for name in ("applies", *columns))
    )
    for tool in (MERGE, OURS):
        counts = Counter(outcome.verdicts[tool].partition(":")[0] for outcome in outcomes)
        figures = (len(outcomes) - counts["refused"], *(counts[name] for name in columns))
        print(f"  {tool:34}", *(f"{figure:13}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edits", type=int, default=6000, help="at most; default: %(default)s")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="print what only the merge carries")
    options = parser.parse_args()
    corpus.fetch_releases(release for pair in PAIRS for release in pair)
    with ProcessPoolExecutor(initializer=gc.set_threshold, initargs=(100_000,)) as pool:
        groups = pool.map(run, jobs(options.edits, options.seed), chunksize=5)
        outcomes = [outcome for group in groups for outcome in group]
    report("all edits", outcomes)
    report("in functions that changed", [each for each in outcomes if each.in_changed_function])
    misplaced = [each for each in outcomes if each.verdicts[OURS].startswith("misplaced")]
    different = [each for each in outcomes if each.differs_from_merge]
    print(f"\n{len(different)} differ from a clean merge that is well placed")
    lost = [
        each
        for each in outcomes
        if applies(each.verdicts[MERGE]) and not applies(each.verdicts[OURS])
    ]
    for each in [*misplaced, *different, *(lost if options.verbose else ())]:
        job = each.job
        print(f"\n{each.kind} at {job.base}/{job.path}:{each.line} onto {job.target}")
        print(each.verdicts, each.message, sep="\n")
    if misplaced:
        sys.exit(f"{len(misplaced)} edits were misplaced")
    ours, theirs = (
        sum(applies(each.verdicts[tool]) for each in outcomes) for tool in (OURS, MERGE)
    )
    if ours < theirs:
        sys.exit(f"patchkit carries fewer edits than {MERGE}")


if __name__ == "__main__":
    main()
