"""scaling: time ten times the edits, patches or file size, in one process to exclude start-up."""

import gc
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import patchkit
from benchmarks import cases
from benchmarks.measure import goal

ROUNDS = 3


def cpu_seconds(case: cases.Case) -> dict[str, float]:
    calls: dict[str, Callable[[], object]] = {
        "apply": lambda: patchkit.apply(case.patches, target=case.tree, verify="static"),
        "apply again": lambda: patchkit.apply(case.patches, target=case.tree, verify="static"),
        "status": lambda: patchkit.status(target=case.tree),
        "diff": lambda: patchkit.diff(target=case.tree).unified(),
        "revert": lambda: patchkit.revert(target=case.tree),
    }
    runs = defaultdict(list)
    for name, call in [*calls.items()] * ROUNDS:
        gc.collect()
        start = time.process_time()
        call()
        runs[name].append(time.process_time() - start)
    return {name: statistics.median(seconds) for name, seconds in runs.items()}


def main(folder: Path) -> None:
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    for make, size in ((cases.edits, 50), (cases.stack, 5), (cases.file_size, 1)):
        small, large = make(size, folder), make(10 * size, folder)
        once, tenfold = cpu_seconds(small), cpu_seconds(large)
        print(f"\n{small.title}, and {large.title} (CPU time)")
        ratios = {name: tenfold[name] / once[name] for name in once}
        for name, ratio in ratios.items():
            print(f"{name:14}{once[name]:8.3f} s{tenfold[name]:8.3f} s{ratio:7.1f}x")
        goal("the worst ratio", max(ratios.values()), at_most=12)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
