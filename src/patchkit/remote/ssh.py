"""Starting a Python on another machine through OpenSSH, and sending it `patchkit.host`."""

import os
import queue
import re
import shlex
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from patchkit.host.dispatch import Where, as_options
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.rpc.channel import MARK, PIECE, SECONDS_OF_SILENCE, packed

_SSH_FAILED = 255
_NO_ROUTE = re.compile(r"ssh: (connect to|Could not resolve) host|channel \d+: open failed")
_SECONDS_TO_UNDO = 10
_SECONDS_TO_EXIT = 1

_ENDED = "patchkit-ended "
"""Begins the last line, with the exit status. A job of the login shell may keep the stream open."""
_NO_PYTHON = 86

# A host's settings may be meant for logins or tunnels. Keys and routes are left alone.
_SETTINGS = (
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # an open master is used; ours would take others' sessions down with it
    "LogLevel=INFO",  # the default, at which a failure has its cause
    "ServerAliveInterval=15",  # ssh gives up after three of these
    "IgnoreUnknown=*",  # the rest came with OpenSSH 8.7. A list would replace the user's own
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)
_SHIELD = ("/bin/sh", "-c", 'trap "" INT QUIT TERM USR1 USR2; exec "$@"', "sh")

# A start-up file may hand standard input to another shell, which must not run what follows.
_GUARD = "exit 1"

# The login shell parses this, so it never varies. The user's words come on standard input.
_SCRIPT = f"""exec sh -c 'read -r guard; IFS= read -r a; IFS= read -r b; status={_NO_PYTHON}; \
for p in "$a" "$a/bin/python" "$b/bin/python" "$b/.venv/bin/python" python3 python \
python3.14 python3.13 python3.12 python3.11 python3.10; do \
[ "$("$p" -ISc "import sys; print(sys.version_info >= (3, 10))" 2>/dev/null </dev/null)" \
= True ] || continue; "$p" -IBSXutf8 -c "import sys; exec(eval(sys.stdin.buffer.readline()))"; \
status=$?; break; done; printf "\\n{_ENDED}%s\\n" $status; exit $status'"""


class Ssh:
    """One connection. `where` says where a Python may be, and what a later command would name."""

    def __init__(self, name: str, where: Where) -> None:
        if not name or name.startswith("-") or not name.isprintable() or " " in name:
            raise refusal(
                f"{name!r} is not a host",
                "give --host one name as ssh takes it: box, user@box or ssh://user@box:2222",
            )
        self._name, self._where = name, where
        self._said: deque[str] = deque(maxlen=4)
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_up, self._closed, self._ended = False, threading.Event(), threading.Event()
        self._status: int | None = None

    @property
    def was_turned_away(self) -> bool:
        """By a host that answers: it may want a password, or be busy with other logins."""
        return self._status == _SSH_FAILED and not any(map(_NO_ROUTE.match, list(self._said)))

    def start(self, progress: Progress, may_prompt: bool = True) -> None:
        progress(Step(f"connecting to {self._name}", may_prompt=True))
        try:
            command, pipe = _ssh_command(self._name, self._where, may_prompt), subprocess.PIPE
            self._process = process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except (OSError, ValueError) as error:
            raise refusal(
                f"ssh does not run: {error}", "install OpenSSH's client, or correct PATCHKIT_SSH"
            ) from error
        self._listener = _started(self._listen, process.stderr, progress)
        _started(self._receive, process.stdout)
        self.exchange(_first_input(self._where))
        self._is_up = True
        self._said.clear()
        _started(self._beat)

    def exchange(self, data: bytes) -> bytes:
        if self._closed.is_set():
            self.close()  # it may have come before the process did
            raise refusal(f"the connection to {self._name} is closed", "name the host again")
        try:
            self._send(data)
            if message := self._messages.get():
                return message
        except BaseException:
            self.close()  # after Ctrl-C, the next call would get this one's answer
            raise
        raise self.failure()

    def close(self) -> None:
        """The other end undoes what it has begun, and then ends."""
        self._closed.set()
        if (process := getattr(self, "_process", None)) is None:
            return
        waiter = _started(process.wait)
        _started(_shut, process.stdin)  # which waits for a write under way
        if self._ended.wait(_SECONDS_TO_UNDO if self._is_up else 0):
            waiter.join(_SECONDS_TO_EXIT)  # wait(timeout) polls, and returns late
        process.send_signal(signal.SIGHUP)  # at a prompt, ssh then turns the terminal's echo on
        waiter.join(_SECONDS_TO_EXIT)
        process.kill()
        waiter.join()
        self._messages.put(b"")  # for a thread that still waits

    def failure(self) -> PatchkitError:
        self.close()
        self._listener.join(_SECONDS_TO_EXIT)  # a master connection may keep that stream open
        said = [f"it said: {line}" for line in list(self._said)]
        if self._is_up:
            options = shlex.join(as_options(self._where.target, self._where.python, self._name))
            return refusal(
                f"the connection to {self._name} was lost",
                f"run `patchkit status {options}`, which undoes a half-made change, and shows "
                "what the host has",
                *said,
            )
        if self._status is None:
            self._status = self._process.returncode
        if self._status == _NO_PYTHON:
            return refusal(
                f"{self._name} has no Python 3.10 or later on its PATH",
                "give --python the full path of the interpreter that runs the server there",
            )
        if self._status == _SSH_FAILED:
            cause, command = f"ssh cannot connect to {self._name}", "true"
        else:
            cause, command = f"Python did not start on {self._name}", "python3 -V"
        return refusal(cause, f"see that `ssh {shlex.quote(self._name)} {command}` works", *said)

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # the end of the other stream tells of it
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _beat(self) -> None:
        """Or a host could not tell a slow command from a dead link, and would keep its lock."""
        while not self._closed.wait(SECONDS_OF_SILENCE / 6):
            self._send(b"\n")

    def _receive(self, stream: IO[bytes]) -> None:
        pieces: list[bytes] = []
        with stream:
            for line in stream:
                if line.startswith(PIECE):
                    pieces.append(line[len(PIECE) : -1])
                elif line.startswith(MARK) and line.endswith(b"\n"):
                    self._messages.put(b"".join([MARK, *pieces, line[len(MARK) :]]))
                    pieces.clear()
                elif status := re.fullmatch(rf"{_ENDED}(\d{{1,3}})\n".encode(), line):
                    self._status = int(status[1])
                    break
        self._ended.set()
        self._messages.put(b"")

    def _listen(self, stream: IO[bytes], progress: Progress) -> None:
        with stream:
            for line in stream:
                if text := line.decode(errors="replace").strip(" \r\n@")[:300]:
                    self._said.append(text)
                    if not self._is_up:  # it may ask for a touch of a key, or give a login address
                        progress(Step(f"{self._name}: {text}", may_prompt=True))


def host_sources() -> dict[str, str]:
    """The modules that are sent to another machine.

    By module. The packages around them are left empty.
    """
    package = Path(__file__).parents[1]
    return {
        ".".join(file.relative_to(package.parent).with_suffix("").parts): file.read_text("utf-8")
        for file in (package / "host").rglob("*.py")
        if file.stem != "__init__"
    }


def _started(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _shut(stream: IO[bytes]) -> None:
    with suppress(OSError):
        stream.close()


def _ssh_command(name: str, where: Where, may_prompt: bool) -> list[str]:
    """The first value of a setting counts, so those in PATCHKIT_SSH win."""
    client = shlex.split(os.environ.get("PATCHKIT_SSH", "")) or ["ssh"]
    settings = [f"-o{it}" for it in (*_SETTINGS, *([] if may_prompt else ["BatchMode=yes"]))]
    shield = _SHIELD if where.relays_signals else ()
    return [*shield, *client, "-T", "-x", *settings, "--", name, _SCRIPT]


def _first_input(where: Where) -> bytes:
    sources = host_sources()
    boot = sources["patchkit.host.rpc.boot"]
    places = (os.fspath(it or "") for it in (where.python, where.target))
    hints = (it.removeprefix("~/").replace("\n", " ") for it in places)
    return os.fsencode("\n".join([_GUARD, *hints, ascii(boot), ""])) + packed(sources)
