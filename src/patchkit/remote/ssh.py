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

from patchkit.host.dispatch import TargetSpec, as_options
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.rpc.channel import MARK, PIECE, SECONDS_OF_SILENCE, packed

_SSH_FAILED = 255
_NO_ROUTE = re.compile(r"ssh: (connect to|Could not resolve) host|channel \d+: open failed")
_SECONDS_TO_UNDO = 10
_SECONDS_TO_EXIT = 1

_ENDED = "patchkit-ended "
"""Starts the last line, which has the exit status.

End of file is not enough, because a background job of the login shell may keep the stream open.
"""
_NO_PYTHON = 86

# Override settings meant for interactive logins or tunnels. Keys and routing stay as configured.
_SETTINGS = (
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # reuse a master but never be one: closing it would end other sessions
    "LogLevel=INFO",  # the default level, which prints the cause of a failure
    "ServerAliveInterval=15",  # ssh gives up after three of these
    "IgnoreUnknown=*",  # the next three need OpenSSH 8.7; a list would override the user's
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)
# BatchMode is not passed on to the ssh that logs in to a jump host, but the environment is.
_NO_PROMPTS = {
    "SSH_ASKPASS": str(Path(__file__).with_name("refuse_prompt.sh")),
    "SSH_ASKPASS_REQUIRE": "force",
}
_IGNORE_SIGNALS = ("/bin/sh", "-c", 'trap "" INT QUIT TERM USR1 USR2; exec "$@"', "sh")

# Sent first: if a start-up file hands standard input to another shell, that shell exits here.
_GUARD = "exit 1"

# The login shell parses this, so it is constant. User input is sent on standard input instead.
_SCRIPT = f"""exec sh -c 'read -r guard; IFS= read -r a; IFS= read -r b; status={_NO_PYTHON}; \
for p in "$a" "$a/bin/python" "$b/bin/python" "$b/.venv/bin/python" python3 python \
python3.14 python3.13 python3.12 python3.11 python3.10; do \
[ "$("$p" -ISc "import sys; print(sys.version_info >= (3, 10))" 2>/dev/null </dev/null)" \
= True ] || continue; "$p" -IBSXutf8 -c "import sys; exec(eval(sys.stdin.buffer.readline()))"; \
status=$?; break; done; printf "\\n{_ENDED}%s\\n" $status; exit $status'"""


class Ssh:
    """One ssh process. `where` has hints for finding Python, and the options to show in errors."""

    def __init__(self, name: str, where: TargetSpec) -> None:
        if not name or name.startswith("-") or not name.isprintable() or " " in name:
            raise refusal(
                f"{name!r} is not a valid host",
                "pass one ssh destination to --host: box, user@box or ssh://user@box:2222",
            )
        self._name, self._where = name, where
        self._stderr_tail: deque[str] = deque(maxlen=4)
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_up, self._closed, self._ended = False, threading.Event(), threading.Event()
        self._status: int | None = None

    @property
    def was_login_refused(self) -> bool:
        """Whether the host answered but refused the login. It may need a password, or be busy."""
        return self._status == _SSH_FAILED and not any(
            map(_NO_ROUTE.match, list(self._stderr_tail))
        )

    def start(self, progress: Progress, may_prompt: bool = True) -> None:
        progress(Step(f"connecting to {self._name}", may_prompt=True))
        try:
            self._process = process = subprocess.Popen(
                _ssh_command(self._name, self._where, may_prompt),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=None if may_prompt else os.environ | _NO_PROMPTS,
            )
        except (OSError, ValueError) as error:
            raise refusal(
                f"cannot run ssh: {error}", "install OpenSSH's client, or correct PATCHKIT_SSH"
            ) from error
        self._stderr_reader = _start_thread(self._read_stderr, process.stderr, progress)
        _start_thread(self._read_stdout, process.stdout)
        self.exchange(_first_input(self._where))
        self._is_up = True
        self._stderr_tail.clear()
        _start_thread(self._send_heartbeats)

    def exchange(self, data: bytes) -> bytes:
        if self._closed.is_set():
            self.close()  # it may have been closed before the process started
            raise refusal(
                f"the connection to {self._name} is closed",
                "pass the host's name again, to open a new connection",
            )
        try:
            self._send(data)
            if message := self._messages.get():
                return message
        except BaseException:
            self.close()  # after Ctrl-C, the next call would get this one's answer
            raise
        raise self.failure()

    def close(self) -> None:
        """Close the connection. The remote end rolls back unfinished work, then exits."""
        self._closed.set()
        if (process := getattr(self, "_process", None)) is None:
            return
        waiter = _start_thread(process.wait)
        _start_thread(_close_quietly, process.stdin)  # blocks while a write is in progress
        if self._ended.wait(_SECONDS_TO_UNDO if self._is_up else 0):
            waiter.join(_SECONDS_TO_EXIT)  # wait(timeout) polls, and returns late
        process.send_signal(signal.SIGHUP)  # lets ssh restore the terminal's echo at a prompt
        waiter.join(_SECONDS_TO_EXIT)
        process.kill()
        waiter.join()
        self._messages.put(b"")  # wakes a thread that is still waiting

    def failure(self) -> PatchkitError:
        """Close the connection, and return an error that explains why it failed."""
        self.close()
        self._stderr_reader.join(_SECONDS_TO_EXIT)  # a master connection may keep that stream open
        details = [f"stderr: {line}" for line in list(self._stderr_tail)]
        if self._is_up:
            options = shlex.join(as_options(self._where.target, self._where.python, self._name))
            return refusal(
                f"the connection to {self._name} was lost",
                f"run `patchkit status {options}`, which rolls back any unfinished change and "
                "shows the host's state",
                *details,
            )
        if self._status is None:
            self._status = self._process.returncode
        if self._status == _NO_PYTHON:
            return refusal(
                f"{self._name} has no Python 3.10 or later on its PATH",
                "pass the full path of the server's interpreter as --python",
            )
        if self._status == _SSH_FAILED:
            cause, command = f"ssh cannot connect to {self._name}", "true"
        else:
            cause, command = f"Python did not start on {self._name}", "python3 -V"
        return refusal(
            cause, f"check that `ssh {shlex.quote(self._name)} {command}` works", *details
        )

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # the reader notices a lost connection
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def _send_heartbeats(self) -> None:
        """Keep the link alive, so that the host can tell a slow command from a lost connection."""
        while not self._closed.wait(SECONDS_OF_SILENCE / 6):
            self._send(b"\n")

    def _read_stdout(self, stream: IO[bytes]) -> None:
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

    def _read_stderr(self, stream: IO[bytes], progress: Progress) -> None:
        with stream:
            for line in stream:
                if text := line.decode(errors="replace").strip(" \r\n@")[:300]:
                    self._stderr_tail.append(text)
                    if not self._is_up:  # ssh may ask for a security key or print a login URL
                        progress(Step(f"{self._name}: {text}", may_prompt=True))


def host_sources() -> dict[str, str]:
    """Return the source of each module to send, by name. Packages are left empty."""
    package = Path(__file__).parents[1]
    return {
        ".".join(file.relative_to(package.parent).with_suffix("").parts): file.read_text("utf-8")
        for file in (package / "host").rglob("*.py")
        if file.stem != "__init__"
    }


def _start_thread(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _close_quietly(stream: IO[bytes]) -> None:
    with suppress(OSError):
        stream.close()


def _ssh_command(name: str, where: TargetSpec, may_prompt: bool) -> list[str]:
    """Build the ssh command. ssh uses a setting's first value, so PATCHKIT_SSH overrides ours."""
    client = shlex.split(os.environ.get("PATCHKIT_SSH", "")) or ["ssh"]
    settings = [f"-o{setting}" for setting in _SETTINGS]
    if not may_prompt:
        settings.append("-oBatchMode=yes")
    wrapper = _IGNORE_SIGNALS if where.relays_signals else ()
    return [*wrapper, *client, "-T", "-x", *settings, "--", name, _SCRIPT]


def _first_input(where: TargetSpec) -> bytes:
    """Return what `_SCRIPT` reads: the guard, two hints, the boot script and the modules."""
    sources = host_sources()
    boot = sources["patchkit.host.rpc.boot"]
    places = (os.fspath(place or "") for place in (where.python, where.target))
    hints = (place.removeprefix("~/").replace("\n", " ") for place in places)
    return os.fsencode("\n".join([_GUARD, *hints, ascii(boot), ""])) + packed(sources)
