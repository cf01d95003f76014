"""Timing whole processes."""

import math
import os
import runpy
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parents[1]
PATCHKIT = Path(sys.executable).with_name("patchkit")
TYPER = "python -c 'import typer'"
# A child's peak memory starts at its parent's, so a small process launches and measures.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, it, os.devnull, os.O_WRONLY, 0) for it in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


class Samples:
    def __init__(self, folder: Path) -> None:
        os.environ["XDG_STATE_HOME"] = str(folder / "state")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed patchkit has its bytecode
        self._runs: dict[str, list[list[float]]] = defaultdict(list)

    def measure(self, name: str, *command: str | Path) -> None:
        run = subprocess.run([sys.executable, "-c", _LAUNCHER, *command], stdout=subprocess.PIPE)
        if run.returncode:
            sys.exit(f"this failed: {' '.join(map(str, command))}")
        self._runs[name].append([float(it) for it in run.stdout.split()])

    def call(self, name: str, function: str, *arguments: object, **options: object) -> None:
        """A function of the library, in a process of its own."""
        code = f"import patchkit; patchkit.{function}(*{arguments!r}, **{options!r})"
        self.measure(name, sys.executable, "-c", code)

    @property
    def names(self) -> list[str]:
        return [*self._runs]

    def seconds(self, name: str) -> float:
        return statistics.median(it[0] for it in self._runs[name])

    def memory(self, name: str) -> float:
        return max(it[1] for it in self._runs[name])

    def report(self, title: str, unit: str) -> None:
        """Median times, also as multiples of `unit`'s, and the peak of the largest process."""
        print(f"\n{title}\n{'':36}{'time':>9}{'ratio':>8}{'CPU':>9}{'memory':>9}{'runs':>5}")
        for name, runs in self._runs.items():
            seconds, memory = self.seconds(name), self.memory(name)
            ratio = seconds / self.seconds(unit)
            cpu = statistics.median(it[2] for it in runs)
            times = f"{seconds:7.2f} s{ratio:7.2f}x{cpu:7.2f} s"
            print(f"{name:36}{times}{memory:5.0f} MiB{len(runs):5}")


def from_tests(path: str) -> dict[str, Any]:
    """The names in one of the test suite's modules."""
    sys.path.append(str(CHECKOUT / "tests"))  # they import each other
    return runpy.run_path(str(CHECKOUT / "tests" / path))


def goal(what: str, figure: float, *, at_least: float = 0, at_most: float = math.inf) -> None:
    verdict = "met" if at_least <= figure <= at_most else "MISSED"
    bound = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"goal {verdict}: {what}: {figure:.2f} ({bound})")
