"""Timing whole processes."""

import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

PATCHKIT = Path(sys.executable).with_name("patchkit")
# A child's peak memory starts at its parent's, so a small process launches and measures.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, it, os.devnull, os.O_WRONLY, 0) for it in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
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

    def report(self, title: str, compared: list[str], peers: list[str]) -> None:
        """Median times, the peak memory of the largest process, and how many times as fast."""
        print(f"\n{title} ({time.strftime('%F')}, Python {sys.version.split()[0]})")
        print(f"{'':30}{'time':>9}{'CPU':>9}{'memory':>9}{'runs':>5}")
        for name, runs in self._runs.items():
            seconds, memory = self._median(name, 0), max(it[2] for it in runs)
            ratios = (f"  {self._median(it, 0) / seconds:.1f}x {it.split()[0]}" for it in peers)
            print(
                f"{name:30}{seconds:7.2f} s{self._median(name, 1):7.2f} s{memory:5.0f} MiB"
                f"{len(runs):5}{''.join(ratios) if name in compared else ''}"
            )

    def _median(self, name: str, figure: int) -> float:
        return statistics.median(it[figure] for it in self._runs[name])
