"""Kernel-level checks of whether a process bound a port or opened a file."""

import ctypes
import os
import platform
import struct
from contextlib import contextmanager

_BIND_AND_LISTEN = {"x86_64": (49, 50), "aarch64": (200, 201)}
_SITECUSTOMIZE = """
import ctypes, struct
rules = ctypes.create_string_buffer({rules!r})
program = struct.pack("HP", {count}, ctypes.addressof(rules))
prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, number(1), number(0), number(0), number(0)) == 0  # no new privileges
assert prctl(22, number(2), program) == 0  # a seccomp filter
"""
_IN_OPEN = 0x20


def dying_at_a_port(folder):
    """A Python with this folder on its path is killed at `bind` or `listen`, even from C."""
    bind, listen = _BIND_AND_LISTEN[platform.machine()]
    load, if_equal, answer, allow, kill = 0x20, 0x15, 0x06, 0x7FFF0000, 0x80000000
    rules = [(load, 0, 0, 0), (if_equal, 2, 0, bind), (if_equal, 1, 0, listen)]
    rules += [(answer, 0, 0, allow), (answer, 0, 0, kill)]
    packed = b"".join(struct.pack("HBBI", *rule) for rule in rules)
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(rules=packed, count=len(rules)))
    return folder


@contextmanager
def never_opened(*files):
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert all(
            libc.inotify_add_watch(events.fileno(), bytes(file), _IN_OPEN) > 0 for file in files
        )
        yield
        assert events.read(4096) is None, "a watched file was opened"
        files[0].open().close()
        assert events.read(4096), "the watch does not work"
