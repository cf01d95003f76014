"""Running jobs in parallel, each in its own forked process and temporary folder.

A fork starts with the patches and libcst already loaded. Unlike with long-lived workers, a hang, a
crash or a job's memory use cannot affect later jobs.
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

from patchkit.host.errors import describe_error

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Died:
    """Why a job ended without a result."""

    how: str


def run_all(
    jobs: Mapping[Key, Callable[[Path], Result]], max_parallel: int, seconds: float
) -> Generator[tuple[Key, Result | Died], None, None]:
    """Yield each job's key and result, in order of completion."""
    waiting = list(jobs)
    running: dict[object, tuple[Key, _Worker[Result]]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < max_parallel:
                worker = _Worker(jobs[key := waiting.pop()], seconds)
                running[worker.process.sentinel] = key, worker
            for ended in wait([active.process.sentinel for _, active in running.values()]):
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
        # Use a kernel timer, so that a hung job ends even if the parent was killed.
        for number in (signal.SIGALRM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, self._seconds)
        os.dup2(2, 1)  # a patch's output must not mix with the results
        sys.stdout = sys.stderr = open(2, "w", closefd=False)  # noqa: SIM115 - for the process's life
        try:
            answer: Result | Died = job(self._answer.parent)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            answer = Died(f"{describe_error(error)} ({frame.filename}:{frame.lineno})")
        self._answer.write_bytes(pickle.dumps(answer))
