"""A script that removes the folder of a `patchkit run` once no process needs it.

It is nobody's child, so it outlives a command that is killed, or that kills its own children.
"""

import fcntl
import os
import shutil
import signal
import sys
import threading

_SECONDS_FOR_WORKERS = 1


def keep(folder: str, warning: str) -> None:
    with open(os.path.join(folder, "running"), "rb") as running:
        held = os.open(folder, os.O_RDONLY)
        used = os.open(os.path.join(folder, "used"), os.O_CREAT, 0o600)
        if os.fork():
            os._exit(0)
        fcntl.lockf(running, fcntl.LOCK_SH)  # the command itself has ended
    # Whoever reads the command's errors waits for this process too, but not for a daemon's sake.
    timer = threading.Timer(_SECONDS_FOR_WORKERS, os.dup2, [1, 2])
    timer.start()
    fcntl.flock(held, fcntl.LOCK_EX)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        os.write(2, b"" if os.fstat(used).st_size else os.fsencode(warning))
    finally:
        os._exit(0)


if __name__ == "__main__":
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    keep(*sys.argv[1:])
