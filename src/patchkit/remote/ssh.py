"""A Python on another machine, through the system's OpenSSH client."""

import os
import shlex
import subprocess
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from patchkit.errors import PatchkitError, refusal
from patchkit.progress import Progress, Step
from patchkit.remote import bundle
from patchkit.remote.channel import MARK, SECONDS_OF_SILENCE, packed
from patchkit.target.host import Where

# What scp turns off too, since a host's settings may be meant for logins. Keys are left alone.
_OPTIONS = ("-T", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes")
_SILENCE = "-oServerAliveInterval=15"  # ssh gives up after three of these
_SHIELD = ("/bin/sh", "-c", 'trap "" INT QUIT TERM USR1 USR2; exec "$@"', "sh")
_NO_PYTHON = 86
_SSH_FAILED = 255
_SECONDS_TO_UNDO = 10

# A start-up file may hand standard input to another shell, which must not run what follows.
_GUARD = "exit 1"
# The login shell parses this, so it never varies. The user's words come on standard input.
_START = f"""exec sh -c 'read -r guard; IFS= read -r a; IFS= read -r b; \
for p in "$a" "$a/bin/python" "$b/bin/python" "$b/.venv/bin/python" python3 python \
python3.14 python3.13 python3.12 python3.11 python3.10; do \
[ "$("$p" -ISc "import sys; print(sys.version_info >= (3, 10))" 2>/dev/null </dev/null)" \
= True ] && exec "$p" -IBSXutf8 -c "import sys; exec(eval(sys.stdin.buffer.readline()))"; \
done; exit {_NO_PYTHON}'"""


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
        self._is_up, self._closed = False, threading.Event()

    def start(self, progress: Progress) -> None:
        progress(Step(f"connecting to {self._name}", may_prompt=True))
        try:
            client = shlex.split(os.environ.get("PATCHKIT_SSH", "")) or ["ssh"]
            client[:0] = _SHIELD if self._where.relays_signals else ()
            self._process = subprocess.Popen(
                [*client, *_OPTIONS, _SILENCE, "--", self._name, _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except (OSError, ValueError) as error:
            raise refusal(
                f"ssh does not run: {error}", "install OpenSSH's client, or correct PATCHKIT_SSH"
            ) from error
        self._listener = threading.Thread(target=self._listen, args=[progress], daemon=True)
        self._listener.start()
        boot = Path(__file__).with_name("boot.py").read_text("utf-8")
        places = (os.fspath(it or "") for it in (self._where.python, self._where.target))
        hints = (it.removeprefix("~/").replace("\n", " ") for it in places)
        lines = [_GUARD, *hints, ascii(boot), ""]
        self.exchange(os.fsencode("\n".join(lines)) + packed(bundle.sources()))
        self._is_up = True
        threading.Thread(target=self._beat, daemon=True).start()

    def exchange(self, data: bytes) -> bytes:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        if self._process.stdin.closed:
            raise refusal(f"the connection to {self._name} is closed", "name the host again")
        with suppress(BrokenPipeError):
            self._process.stdin.write(data)
            self._process.stdin.flush()
        for line in self._process.stdout:
            if line.startswith(MARK) and line.endswith(b"\n"):
                return line
        raise self.failure()

    def close(self) -> None:
        """The other end undoes what it has begun, and then ends."""
        self._closed.set()
        if process := getattr(self, "_process", None):
            with suppress(OSError):
                process.stdin.close()
            waiter = threading.Thread(target=process.wait)  # wait(timeout) polls, and returns late
            waiter.start()
            waiter.join(_SECONDS_TO_UNDO)
            process.kill()
            waiter.join()

    def failure(self) -> PatchkitError:
        self.close()
        self._listener.join(1)  # a shared master connection may keep that stream open
        said, status = [f"it said: {line}" for line in self._said], self._process.returncode
        if self._is_up:
            named = {"host": self._name, "target": self._where.target, "python": self._where.python}
            options = " ".join(f"--{k} {shlex.quote(os.fspath(v))}" for k, v in named.items() if v)
            return refusal(
                f"the connection to {self._name} was lost",
                f"run `patchkit status {options}`, which undoes a half-made change, and shows "
                "what the host has",
                *said,
            )
        if status == _NO_PYTHON:
            return refusal(
                f"{self._name} has no Python 3.10 or later on its PATH",
                "give --python the full path of the interpreter that runs the server there",
            )
        if status == _SSH_FAILED:
            cause, command = f"ssh cannot connect to {self._name}", "true"
        else:
            cause, command = f"Python did not start on {self._name}", "python3 -V"
        return refusal(cause, f"see that `ssh {shlex.quote(self._name)} {command}` works", *said)

    def _beat(self) -> None:
        """Or a host could not tell a slow command from a dead link, and would keep its lock."""
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):
            while not self._closed.wait(SECONDS_OF_SILENCE / 6):
                self._process.stdin.write(b"\n")
                self._process.stdin.flush()

    def _listen(self, progress: Progress) -> None:
        for line in self._process.stderr or ():
            if text := line.decode(errors="replace").strip(" \r\n@")[:300]:
                self._said.append(text)
                if not self._is_up:  # it may ask for a touch of a key, or give a login address
                    progress(Step(f"{self._name}: {text}", may_prompt=True))
