"""Who holds a lock, as far as Linux shows it."""

import os
import pwd
from contextlib import suppress
from pathlib import Path


def holder_of(descriptor: int) -> str:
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
