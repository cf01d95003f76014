"""scaling [ROUNDS [INPUT...]]: time ten times the input, in one process to exclude start-up.

The inputs are `files`, `module`, `patches` and `size`.
"""

import gc
import os
import resource
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import patchkit
from benchmarks import cases, packing
from benchmarks.measure import goal

INPUTS: dict[str, tuple[Callable[[int, Path], cases.Case], int]] = {
    "files": (cases.edits, 50),
    "module": (cases.one_module, 1),
    "patches": (cases.stack, 5),
    "size": (cases.file_size, 1),
}

Contents = dict[str, bytes | None]


class Timer:
    """Measures CPU time, with that of the processes that a command starts."""

    def __init__(self) -> None:
        self._runs: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        gc.collect()
        start = _cpu_seconds()
        yield
        self._runs[name].append(_cpu_seconds() - start)

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(seconds) for name, seconds in self._runs.items()}


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def patching(case: cases.Case, timed: Timer) -> list[Contents]:
    """Time the Python patches. Return the files that they change, before all and after each."""
    with timed("apply"):
        applied = patchkit.apply(case.patches, target=case.tree, verify="static")
    with timed("apply again"):
        patchkit.apply(case.patches, target=case.tree, verify="static")
    with timed("status"):
        patchkit.status(target=case.tree)
    with timed("diff"):
        (whole := patchkit.diff(target=case.tree)).unified()
    diffs = [patchkit.diff(patch.name, target=case.tree) for patch in applied.patches]
    with timed("revert"):
        patchkit.revert(target=case.tree)
    original = {file.path: file.old for file in whole.files}
    return [original, *({file.path: file.new for file in diff.files} for diff in diffs)]


def porting(states: list[Contents], timed: Timer, folder: Path) -> None:
    """Time the same change as commits and as a series of diffs.

    The trees have only the changed files, so that the fixed cost of a release hides no growth.
    """
    package = next(iter(states[0])).partition("/")[0]
    original: Contents = {f"{package}/__init__.py": b"", **states[0]}
    start = f"HEAD~{len(states) - 1}"
    repo = packing.repository(folder / "upstream", original, *states[1:])
    packing.git(repo, "format-patch", "--quiet", "--output-directory", folder / "series", start)
    series, manifest = folder / "series", folder / "patchkit.toml"
    entries = (f"[[patch]]\nuse = 'series/{file.name}'\n" for file in sorted(series.iterdir()))
    manifest.write_text("".join(entries))
    base = packing.write_files(folder / "base", original)
    # A file that upstream left alone is only copied. In one that differs, each edit is placed.
    changed: Contents = {path: b"# newer\n" + (old or b"") for path, old in original.items()}
    onto = packing.write_files(folder / "onto", changed)
    wheel = packing.wheel_of(base, package, "1.0", folder)

    with timed("import"):
        patchkit.import_diff(series, out=folder / "imported", target=base)
    with timed("capture"):
        patchkit.capture(out=folder / "captured", target=repo, since=start)
    with timed("rebase"):
        rebased = patchkit.rebase(series, base=base, onto=onto, out=folder / "rebased")
    with timed("backport"):
        out = folder / "backported.patch"
        backported = patchkit.backport(f"{start}..HEAD", repo=repo, target=onto, out=out)
    if not (rebased.ok and backported.ok):
        sys.exit(f"there should be no conflict: {[*rebased.conflicts, *backported.conflicts]}")
    with timed("wheel"):
        patchkit.wheel(series, target=wheel, out=folder / "dist", verify="static")
    with timed("apply diffs"):
        patchkit.apply(series, target=base, verify="static")
    patchkit.revert(target=base)
    with timed("sync"):
        patchkit.sync(manifest, target=base, verify="static")
    with timed("sync again"):
        patchkit.sync(manifest, target=base, verify="static")
    with timed("sync --check"):
        patchkit.sync(manifest, target=base, check=True)


def cpu_seconds(case: cases.Case, rounds: int, folder: Path) -> dict[str, float]:
    timed = Timer()
    for _ in range(rounds):
        porting(patching(case, timed), timed, Path(tempfile.mkdtemp(dir=folder)))
    return timed.medians()


def main(rounds: int, inputs: list[str], folder: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    cpu_seconds(cases.stack(2, folder), 1, folder)  # imports what the commands need
    for make, size in (INPUTS[name] for name in inputs):
        small, large = make(size, folder), make(10 * size, folder)
        once, tenfold = cpu_seconds(small, rounds, folder), cpu_seconds(large, rounds, folder)
        print(f"\n{small.title}, and {large.title} (CPU time)")
        ratios = {name: tenfold[name] / once[name] for name in once}
        for name, ratio in ratios.items():
            print(f"{name:14}{once[name]:8.3f} s{tenfold[name]:8.3f} s{ratio:7.1f}x")
        goal("the worst ratio", max(ratios.values()), at_most=12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1, sys.argv[2:] or [*INPUTS], Path(scratch))
