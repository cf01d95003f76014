"""Timing whole processes."""

import math
import os
import runpy
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

CHECKOUT = Path(__file__).parents[1]
PATCHKIT = Path(sys.executable).with_name("patchkit")
TYPER = "python -c 'import typer'"
# A child's peak memory starts at its parent's, so a small process launches and measures.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class _Run(NamedTuple):
    seconds: float
    memory: float
    cpu_seconds: float


class Samples:
    def __init__(self, folder: Path) -> None:
        os.environ["XDG_STATE_HOME"] = str(folder / "state")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed patchkit has its bytecode
        self._runs: dict[str, list[_Run]] = defaultdict(list)

    def measure(self, name: str, *command: str | Path, may_conflict: bool = False) -> None:
        """Measure a command. With `may_conflict`, exit status 1 is a result and no failure."""
        run = subprocess.run([sys.executable, "-c", _LAUNCHER, *command], stdout=subprocess.PIPE)
        if run.returncode not in ((0, 1) if may_conflict else (0,)):
            sys.exit(f"this failed: {' '.join(map(str, command))}")
        self._runs[name].append(_Run(*map(float, run.stdout.split())))

    def call(self, name: str, function: str, *arguments: object, **options: object) -> None:
        """Measure a library function in a new process."""
        code = f"import patchkit; patchkit.{function}(*{arguments!r}, **{options!r})"
        self.measure(name, sys.executable, "-c", code)

    @property
    def names(self) -> list[str]:
        return [*self._runs]

    def seconds(self, name: str) -> float:
        return statistics.median(run.seconds for run in self._runs[name])

    def memory(self, name: str) -> float:
        return max(run.memory for run in self._runs[name])

    def report(self, title: str, unit: str) -> None:
        """Print median times, their ratio to the time of `unit`, and peak memory."""
        print(f"\n{title}\n{'':36}{'time':>9}{'ratio':>8}{'CPU':>9}{'memory':>9}{'runs':>5}")
        for name, runs in self._runs.items():
            seconds, memory = self.seconds(name), self.memory(name)
            ratio = seconds / self.seconds(unit)
            cpu = statistics.median(run.cpu_seconds for run in runs)
            times = f"{seconds:7.2f} s{ratio:7.2f}x{cpu:7.2f} s"
            print(f"{name:36}{times}{memory:5.0f} MiB{len(runs):5}")


def from_tests(path: str) -> dict[str, Any]:
    """Run a module of the test suite, and return its globals."""
    sys.path.append(str(CHECKOUT / "tests"))  # they import each other
    return runpy.run_path(str(CHECKOUT / "tests" / path))


def goal(what: str, figure: float, *, at_least: float = 0, at_most: float = math.inf) -> None:
    verdict = "met" if at_least <= figure <= at_most else "MISSED"
    bound = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"goal {verdict}: {what}: {figure:.2f} ({bound})")
