"""A script that removes the folder of a `patchkit run` once no process needs it.

It runs as a daemon, so it outlives a command that is killed, or that kills its own children.
"""

import fcntl
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

_SECONDS_FOR_WORKERS = 1


def clean_up(folder: str, warning: str) -> None:
    with open(os.path.join(folder, "running"), "rb") as running:
        held = os.open(folder, os.O_RDONLY)
        used = os.open(os.path.join(folder, "used"), os.O_CREAT, 0o600)
        # Opened now, since patchkit itself may remove the folder first.
        copies = [os.open(copy, os.O_RDONLY) for copy in Path(folder, "mounted").rglob("*.py")]
        if os.fork():
            os._exit(0)
        fcntl.lockf(running, fcntl.LOCK_SH)  # waits until the command itself has ended
    # Release standard error soon, or its reader would wait for a daemon that the command started.
    timer = threading.Timer(_SECONDS_FOR_WORKERS, os.dup2, [1, 2])
    timer.start()
    fcntl.flock(held, fcntl.LOCK_EX)
    # The mounted copies start with an access time of 0.
    was_used = os.fstat(used).st_size or any(os.fstat(copy).st_atime for copy in copies)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        os.write(2, b"" if was_used else os.fsencode(warning))
    finally:
        os._exit(0)


if __name__ == "__main__":
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    clean_up(*sys.argv[1:])
