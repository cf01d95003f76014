"""A lock on a folder itself: that leaves no file behind, and a killed process lets go."""

import fcntl
import os
import pwd
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, Step, silent

WAIT_SECONDS = 10
"""Not for ever: two rollouts may each hold a host that the other needs."""


@contextmanager
def locked(
    folder: Path, progress: Progress = silent, unless: Callable[[], bool] = bool
) -> Iterator[bool]:
    """Gives False, and no lock, if `unless` comes true during the wait."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _try_lock(descriptor) or _wait(descriptor, folder, progress, unless)
    finally:
        os.close(descriptor)


def _wait(descriptor: int, folder: Path, progress: Progress, unless: Callable[[], bool]) -> bool:
    progress(Step(f"waiting for {_holder(descriptor)} to release the lock"))
    deadline = time.monotonic() + WAIT_SECONDS
    while not (is_held := _try_lock(descriptor)) and not unless():
        if time.monotonic() > deadline:
            raise refusal(
                f"{_holder(descriptor)} has held the lock for over {WAIT_SECONDS} s",
                "let it finish, or end it, then run the command again",
                place=str(folder),
            )
        time.sleep(0.01)
    progress(Step("working"))
    return is_held


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    """Its number, name and user. Never its arguments, which may hold a key."""
    status = os.fstat(descriptor)
    device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:"
    with suppress(OSError, ValueError):
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        held = [it[4:6] for it in rows if it[1] == "FLOCK" and it[5].endswith(f":{status.st_ino}")]
        # btrfs and overlayfs show another device here than to `stat`.
        pid, _ = max(held, key=lambda it: it[1].startswith(device))
        process = Path("/proc", pid)
        name = (process / "comm").read_text(errors="replace").strip()
        return f"process {pid} ({name}, run by {_user(process.stat().st_uid)})"
    return "a process that cannot be seen from here, such as one in another container,"


def _user(number: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(number).pw_name
    return f"user {number}"
