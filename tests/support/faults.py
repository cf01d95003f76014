"""Ways to make a run go wrong: at one file operation, by a kill, or on a mount of its own."""

import ctypes
import errno
import os
import pickle
import signal
import subprocess
import sys
import traceback
from unittest import mock

import pytest

from patchkit.host import store_io

FAULTS = ["kill", "ENOSPC", "EACCES", "EIO", "Ctrl-C"]
_AUDITED = {"open", "fcntl.flock"} | {
    f"os.{name}"
    for name in "chmod chown listdir mkdir remove rename rmdir scandir".split()  # noqa: SIM905
}
_NEW_MOUNTS = 0x20000


class Killed(BaseException):
    """No file operation succeeds after it, so the disk is as a kill would leave it."""


class Operations:
    """Sees every operation under a folder. An audit hook stays for good, so make it `in_child`."""

    def __init__(self, folder, *, with_stat=False):
        self.folder, self.seen, self.plan, self.is_dead = str(folder), [], None, False
        sys.addaudithook(lambda event, details: event in _AUDITED and self._meet(event, *details))
        write = os.write

        def half_then_rest(descriptor, content):
            done = write(descriptor, content[: len(content) // 2]) if self._is_next() else 0
            self._meet("write", descriptor)
            return done or write(descriptor, content)

        os.write, os.fsync = half_then_rest, lambda descriptor: self._meet("fsync", descriptor)
        for name in ("stat", "lstat") if with_stat else ():
            setattr(os, name, self._watched(name, getattr(os, name)))

    def run(self, action, fault=None, number=None):
        """What the action raised, if anything, with a fault at one of its operations."""
        self.seen, self.plan, self.is_dead = [], (fault, number), False
        try:
            action()
        except (Killed, KeyboardInterrupt, Exception) as error:
            return error
        finally:
            self.plan = None
        return None

    def _watched(self, name, function):
        def call(path, **options):
            self._meet(name, path)
            return function(path, **options)

        return call

    def _is_next(self):
        return self.plan and self.plan[1] == len(self.seen)

    def _meet(self, event, path, *rest):
        if self.plan is None:
            return
        path = os.readlink(f"/proc/self/fd/{path}") if isinstance(path, int) else str(path)
        if not path.startswith(self.folder):
            return
        fault = self.plan[0] if self._is_next() else None
        self.seen.append((event, path, *map(str, rest[:1])))
        self.is_dead |= fault == "kill"
        if self.is_dead:
            raise Killed
        if fault == "Ctrl-C":
            raise KeyboardInterrupt
        if (event, fault) == ("os.chown", "EACCES"):  # that is no fault: only root may do it
            fault = "EIO"
        if fault:
            raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)), path)


def requests_of(command):
    """What a command would have committed. Planning once makes many commits cheap."""

    def pretend(*requests, **options):
        return [store_io.CommitResult() for _ in requests]

    with mock.patch.object(store_io, "write", side_effect=pretend) as write:
        command()
    return write.call_args.args


def in_child(action):
    """Its result, from a process that it may spoil."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            outcome = "return", action()
        except pytest.skip.Exception as reason:
            outcome = "skip", str(reason)
        except BaseException:
            outcome = "fail", traceback.format_exc()
        try:
            with open(writing, "wb") as stream:
                pickle.dump(outcome, stream)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as stream:
        data = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    how, value = pickle.loads(data) if data else ("return", status)
    return value if how == "return" else getattr(pytest, how)(value)


def killed_at(command, name):
    """Run a command, and really kill it just before a file gets this name."""

    def kill(event, arguments):
        if event == "os.rename" and os.path.basename(arguments[1]) == name:
            os.kill(os.getpid(), signal.SIGKILL)

    assert in_child(lambda: [sys.addaudithook(kill), command()]) == -signal.SIGKILL


def mount(*arguments):
    """Only `in_child`: no other process sees the mount, and it goes when this one ends."""
    if ctypes.CDLL(None).unshare(_NEW_MOUNTS):
        pytest.skip("this user cannot mount")
    for words in (["--make-rprivate", "/"], arguments):
        if subprocess.run(["mount", *words]).returncode:
            pytest.skip("this machine refuses the mount")
