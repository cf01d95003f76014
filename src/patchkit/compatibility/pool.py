"""Jobs side by side, each in a forked process and a temporary folder of its own.

A fork has the patches and libcst loaded already. It also takes a hang, a crash and all the memory
that a job used with it, which a pool of lasting workers would not.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Generic, TypeVar

from patchkit.host.errors import described

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Died:
    """How a job ended that gave no result."""

    how: str


def run_all(
    jobs: Mapping[Key, Callable[[Path], Result]], at_once: int, seconds: float
) -> Generator[tuple[Key, Result | Died], None, None]:
    """Each job's result, in the order in which they end."""
    waiting = list(jobs)
    running: dict[object, tuple[Key, _Worker[Result]]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                worker = _Worker(jobs[key := waiting.pop()], seconds)
                running[worker.process.sentinel] = key, worker
            for ended in wait([it.process.sentinel for _, it in running.values()]):
                key, worker = running.pop(ended)
                yield key, worker.result()
    finally:
        for _, worker in running.values():
            worker.process.kill()
            worker.result()


class _Worker(Generic[Result]):
    def __init__(self, job: Callable[[Path], Result], seconds: float) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="patchkit-matrix-")
        self._answer, self._seconds = Path(self._folder.name).resolve() / "answer", seconds
        self.process = multiprocessing.get_context("fork").Process(target=self._work, args=(job,))
        self.process.start()

    def result(self) -> Result | Died:
        self.process.join()
        status = self.process.exitcode or 0
        self.process.close()
        with self._folder, suppress(FileNotFoundError):
            if status == 0:
                answer: Result | Died = pickle.loads(self._answer.read_bytes())
                return answer
        if status == -signal.SIGALRM:
            return Died(f"it was stopped after {self._seconds:g} s")
        if status < 0:
            return Died(f"it crashed: {signal.strsignal(-status)}")
        return Died(f"it exited with status {status}")

    def _work(self, job: Callable[[Path], Result]) -> None:
        # The kernel keeps the time, so a hung job ends even if the run itself was killed.
        for number in (signal.SIGALRM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, self._seconds)
        os.dup2(2, 1)  # what a patch prints must not mix with the results
        sys.stdout = sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115 - for the process's life
        try:
            answer: Result | Died = job(self._answer.parent)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            answer = Died(f"{described(error)} ({frame.filename}:{frame.lineno})")
        self._answer.write_bytes(pickle.dumps(answer))
