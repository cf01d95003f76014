"""A script that runs a command, and ends all its descendants when it or patchkit exits.

It reads the job from standard input. When that closes, as when patchkit is killed, it ends
the command. It prints the command's exit status once all descendants are gone.
"""

import _thread
import marshal
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36


def supervise(command: list[str], environment: dict[str, str], stdin: int, output: int) -> int:
    if sys.platform == "linux":
        _adopt_orphans()
    streams = [
        (os.POSIX_SPAWN_DUP2, stdin, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    child = os.posix_spawnp(command[0], command, environment, file_actions=streams, setpgroup=0)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _end(child))
    _thread.start_new_thread(_end_with_input, (child,))
    status = os.waitpid(child, 0)[1]
    _end(child, os.killpg)
    _end_orphans()
    return os.waitstatus_to_exitcode(status)


def _adopt_orphans() -> None:
    """Become the parent of orphaned descendants, even of those that start a new session."""
    with suppress(ImportError):  # a Python built without libffi still ends the process group
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _end(pid: int, kill: Callable[[int, int], None] = os.kill) -> None:
    with suppress(OSError):
        kill(pid, signal.SIGKILL)


def _end_with_input(pid: int) -> None:
    os.read(0, 1)
    _end(pid)


def _end_orphans() -> None:
    """Repeats, since ending an orphan makes this process the parent of its children."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in filter(_is_child, filter(str.isdigit, os.listdir("/proc"))):
                    _end(int(pid))
                os.wait()
    except ChildProcessError:
        return


def _is_child(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stream:
            return int(stream.read().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False


if __name__ == "__main__":
    os.write(1, b"%d" % supervise(*marshal.load(sys.stdin.buffer)))
    os._exit(0)
