"""Running a command for someone on another machine."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from patchkit.host.dispatch import on_host
from patchkit.host.launch.overlay import laid_out
from patchkit.host.launch.run import FROM_A_TERMINAL, Command

Relay = Callable[[str, str], Sequence[int]]
"""Takes new output and errors as latin-1, and gives the signals that have come meanwhile."""

_SECONDS_BETWEEN_RELAYS = 0.2
_SECONDS_TO_END = 8


@on_host
def relayed(command: Command, relay: Relay) -> int:
    """Whatever stops this, a lost connection too, ends the command and its process group."""
    os.environ.setdefault("PYTHONUNBUFFERED", "1")  # or a pipe would hold the output back
    (output, to_output), (errors, to_errors) = os.pipe(), os.pipe()
    pipes = _Pipes(output, errors)
    with laid_out(command.overlay, command.launch.environment(), to_errors) as (folder, held):
        streams = {"stdin": subprocess.DEVNULL, "stdout": to_output, "stderr": to_errors}
        process = command.start(folder, held, **streams, start_new_session=True)
        try:
            os.close(to_output)
            os.close(to_errors)
            while process.poll() is None:
                for number in relay(*pipes.read()):
                    send = os.killpg if number in FROM_A_TERMINAL else os.kill
                    send(process.pid, number)
        finally:
            _end_group(process)
    deadline = time.monotonic() + _SECONDS_TO_END  # a daemon may keep them open
    while pipes.open and time.monotonic() < deadline:
        relay(*pipes.read())
    return process.returncode


class _Pipes:
    def __init__(self, *descriptors: int) -> None:
        self._all, self.open = descriptors, list(descriptors)

    def read(self) -> list[str]:
        """What has come on each, after a short wait for anything."""
        ready = select.select(self.open, [], [], _SECONDS_BETWEEN_RELAYS)[0]
        chunks = {it: os.read(it, 2**16) for it in ready}
        for ended in (it for it in ready if not chunks[it]):
            self.open.remove(ended)
            os.close(ended)
        # Not bytes, of which a connection keeps a copy.
        return [chunks.get(it, b"").decode("latin-1") for it in self._all]


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        deadline = time.monotonic() + _SECONDS_TO_END
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a lost connection is noticed more than once
                time.sleep(0.05)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
