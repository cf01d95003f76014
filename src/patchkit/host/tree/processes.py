"""This machine's Python processes, as /proc shows them. One may end at any moment."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

PROC = "/proc"
# Fields of `stat`, counted from the one after the name.
_PARENT, _FAULTS_OF_CHILDREN, _START = 1, 8, 19


@dataclass(frozen=True)
class Process:
    pid: int
    executable: str
    """With links followed. Empty for another user's process."""
    words: list[str] = field(repr=False)  # they may hold a key

    @classmethod
    def of(cls, pid: int) -> "Process | None":
        """None for one that is known not to be Python, as most are."""
        executable = ""
        try:
            with suppress(PermissionError):
                executable = os.readlink(f"{PROC}/{pid}/exe").removesuffix(" (deleted)")
            if executable and not os.path.basename(executable).startswith("python"):
                return None
            return cls(pid, executable, _strings(f"{PROC}/{pid}/cmdline"))
        except OSError:
            return None

    @property
    def parent(self) -> "Process | None":
        return Process.of(int(_stat(f"{PROC}/{self.pid}")[_PARENT]))

    @cached_property
    def variables(self) -> dict[str, str]:
        with suppress(PermissionError):
            return dict(it.partition("=")[::2] for it in _strings(f"{PROC}/{self.pid}/environ"))
        return {}

    def path(self, name: str) -> Path:
        """A path of the process's, which may have another root, as in a container."""
        if self.executable:
            return Path(PROC, str(self.pid), "root" if name[:1] == "/" else "cwd", name.lstrip("/"))
        return Path(name if name[:1] == "/" else os.devnull)

    def ran_before(self, moment: float) -> bool:
        """Whether its program was running by then.

        Linux dates a process from its fork. One that has waited for a child may have been a script
        that applied a patch and then became the server, so there only its threads tell.
        """
        folder = f"{PROC}/{self.pid}"
        stats = [own := _stat(folder)]
        if int(own[_FAULTS_OF_CHILDREN]):
            threads = (it for it in os.listdir(f"{folder}/task") if it != str(self.pid))
            stats = [_stat(f"{folder}/task/{it}") for it in list(threads)[:1]]  # the oldest
        boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return any(boot + (int(it[_START]) + 1) / os.sysconf("SC_CLK_TCK") < moment for it in stats)


def python_processes() -> Iterator[Process]:
    """None at all on a system without /proc."""
    with suppress(OSError):
        pids = (int(it) for it in os.listdir(PROC) if it.isdigit())
        yield from filter(None, (Process.of(it) for it in pids if it != os.getpid()))


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def _strings(path: str) -> list[str]:
    with open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read().rstrip(b"\0")).split("\0")
