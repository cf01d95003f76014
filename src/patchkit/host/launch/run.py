"""Running a launch command with an overlay of patched modules.

The command replaces this process, runs as its child, or is relayed to another machine. A command
that the patches might not reach is refused first.

The patches reach the command through an import hook on PYTHONPATH, and through a mount namespace
where one is allowed. `sudo` does not work in a user namespace, so users other than root get one
only if the hook is not enough. Without a namespace, a shell script or binary that the server starts
can still drop PYTHONPATH unnoticed.
"""

import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from patchkit.host.dispatch import Host, TargetSpec, on_host
from patchkit.host.errors import refusal, suggest_command
from patchkit.host.launch.command import Launch, named_python
from patchkit.host.launch.overlay import PREFIX, Overlay, can_mount, mount_command, overlay_folder
from patchkit.host.scripts.startup import ISOLATING_OPTION, prepend, with_hook

_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_FORWARDED = (*_FROM_A_TERMINAL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

Relay = Callable[[str, str], Sequence[int]]
"""Takes new stdout and stderr as latin-1, and returns the signals received since the last call."""
_SECONDS_BETWEEN_RELAYS = 0.2
_SECONDS_TO_END = 8

# These start the server on another machine, or in a container.
_REMOTE_LAUNCHERS = ("ssh", "docker", "podman", "kubectl", "apptainer", "singularity", "sbatch")
_WRAP_THE_SERVER = "put `patchkit run ... --` before the server's own command"


@dataclass(frozen=True)
class Command:
    launch: Launch
    overlay: Overlay
    activated: str | None
    """An interpreter that the command should find first on its PATH."""

    @property
    def host(self) -> Host | None:
        return self.overlay.tree.host

    def replace_this_process(self) -> NoReturn:
        """Exec the command, so that it has the terminal, the signals and the exit code."""
        with overlay_folder(self.overlay) as (folder, _), self._starting():
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            words = self._words(folder)
            os.execve(words[0], words, self._environment(folder))

    def wait(self) -> int:
        with overlay_folder(self.overlay) as (folder, held_descriptors):
            process = self.start(folder, held_descriptors)

            def send(number: int) -> None:
                if number not in _FROM_A_TERMINAL or not _is_in_the_foreground():
                    process.send_signal(number)

            with catching_signals(send):
                return process.wait()

    def _words(self, folder: str) -> list[str]:
        # The full path, since Python finds its environment from the first word.
        words = [str(self.launch.program), *self.launch.words[1:]]
        return (
            [*mount_command(), f"{folder}/plan.json", *words] if self.overlay.is_mounted else words
        )

    def _environment(self, folder: str) -> dict[str, str]:
        environment = with_hook(self.launch.environment(), folder)
        if self.activated and "PATH" not in self.launch.variables:
            bin_folder, name = os.path.split(self.activated)
            if shutil.which(name) != self.activated:
                environment["PATH"] = prepend(environment.get("PATH", os.defpath), bin_folder)
        return environment

    def start(
        self, folder: str, held_descriptors: list[int], **options: Any
    ) -> "subprocess.Popen[bytes]":
        with self._starting():
            environment = self._environment(folder)
            return subprocess.Popen(
                self._words(folder), env=environment, pass_fds=held_descriptors, **options
            )

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise refusal(
                f"cannot start {self.launch.program}: {error.strerror}",
                "check that it is a program, or a script whose first line names one",
            ) from error


@contextmanager
def catching_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Catch the signals meant for the command. Ignored ones, as under nohup, stay ignored."""
    numbers = _FORWARDED if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, lambda received, _: handle(received))
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@on_host
def run_relayed(command: Command, relay: Relay) -> int:
    """Run a command for a client on another machine.

    If this is interrupted or the connection is lost, the command's process group is ended.
    """
    os.environ.setdefault("PYTHONUNBUFFERED", "1")  # or a pipe would hold the output back
    (output, to_output), (errors, to_errors) = os.pipe(), os.pipe()
    pipes = _Pipes(output, errors)
    with overlay_folder(command.overlay, to_errors) as (folder, held_descriptors):
        streams = {"stdin": subprocess.DEVNULL, "stdout": to_output, "stderr": to_errors}
        process = command.start(folder, held_descriptors, **streams, start_new_session=True)
        try:
            os.close(to_output)
            os.close(to_errors)
            while process.poll() is None:
                for number in relay(*pipes.read()):
                    send = os.killpg if number in _FROM_A_TERMINAL else os.kill
                    send(process.pid, number)
        finally:
            _end_group(process)
    deadline = time.monotonic() + _SECONDS_TO_END  # a daemon may keep them open
    while pipes.open and time.monotonic() < deadline:
        relay(*pipes.read())
    return process.returncode


@on_host
def should_mount(launch: Launch, where: TargetSpec) -> bool:
    """Whether the command gets a mount namespace. Refuses one that might run without the patches.

    The import hook alone is only enough for a Python that patchkit itself starts with it.
    """
    program = launch.words[0]
    if launch.program is None:
        raise refusal(
            f"there is no program {launch.shown_program!r}",
            "give its full path, or name its environment with --python",
        )
    environment, apply = launch.environment(), suggest_command("apply")
    if PREFIX in environment.get("PYTHONPATH", ""):
        raise refusal(
            "this is inside another `patchkit run`",
            "pass all the patches to a single `patchkit run`",
        )
    if os.path.basename(program) in _REMOTE_LAUNCHERS:
        cause = f"the patches would not reach what {program} starts"
        raise refusal(cause, f"{_WRAP_THE_SERVER}, or use {apply}")
    named_python(launch, where)
    isolating = next(filter(re.compile(ISOLATING_OPTION).fullmatch, launch.python_options), None)
    if launch.python and not isolating:
        # Other users would need a user namespace, in which setuid programs do not work.
        return os.geteuid() == 0 and can_mount(environment)
    if can_mount(environment):
        return True
    reason = "why: that needs a mount namespace, which this system or container does not allow"
    if isolating:
        cause = f"cannot patch a Python that is started with {isolating}"
        next_step = f"start Python without {isolating}, or use {apply}"
        raise refusal(cause, next_step, reason, place=launch.program)
    cause = f"{program} is not Python, and the patches might not reach the Pythons that it starts"
    raise refusal(cause, f"{_WRAP_THE_SERVER}, or use {apply}", reason)


@on_host
def set_variables(where: TargetSpec, variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Set variables for the interpreters that patchkit starts. Returns the previous values."""
    before = {name: os.environ.pop(name, None) for name in variables}
    os.environ.update({name: value for name, value in variables.items() if value is not None})
    return before


def _is_in_the_foreground() -> bool:
    """If so, the terminal has already sent its signal to the command."""
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class _Pipes:
    def __init__(self, *descriptors: int) -> None:
        self._all, self.open = descriptors, list(descriptors)

    def read(self) -> list[str]:
        """The new text on each pipe, after waiting briefly for some."""
        ready = select.select(self.open, [], [], _SECONDS_BETWEEN_RELAYS)[0]
        chunks = {pipe: os.read(pipe, 2**16) for pipe in ready}
        for ended in (pipe for pipe in ready if not chunks[pipe]):
            self.open.remove(ended)
            os.close(ended)
        # Text, because a connection caches all the bytes that it sends.
        return [chunks.get(pipe, b"").decode("latin-1") for pipe in self._all]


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
