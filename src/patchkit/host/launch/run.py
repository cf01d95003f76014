"""Running a launch command with an overlay of patched modules.

It replaces this process, runs as its child, or is relayed to another machine. A command whose
Python the patches would not reach is refused first.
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

from patchkit.host.dispatch import Host, Where, on_host
from patchkit.host.errors import refusal, suggest_command
from patchkit.host.launch.command import Launch, named_python
from patchkit.host.launch.overlay import PREFIX, Overlay, laid_out
from patchkit.host.scripts.startup import DEAF_PYTHON, first_on, leading_here

_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_PASSED_ON = (*_FROM_A_TERMINAL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

Relay = Callable[[str, str], Sequence[int]]
"""Takes new output and errors as latin-1, and gives the signals that have come meanwhile."""
_SECONDS_BETWEEN_RELAYS = 0.2
_SECONDS_TO_END = 8

_ELSEWHERE = "sudo|su|gosu|runuser|setpriv|ssh|docker|podman|kubectl|apptainer|singularity|sbatch"
_REPLACES_THE_PATH = re.compile(r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH\b)|(?:unset|-u) +PYTHONPATH\b")
_SERVER = r"\b(?:python[\d.]*|sglang serve|vllm serve) "
_FILE_NAME = re.compile(r"(?<![\w.~/+-])(?=[\w~+-]*[./])[\w.~/+-]+")
_MOST_SCRIPTS = 50
_LONGEST_SCRIPT = 2**20
_MOVE_IT = "put `patchkit run ... --` before the server's own command"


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
        """So the terminal, every signal and the exit code are the command's own."""
        with laid_out(self.overlay, self.launch.environment()) as (folder, _), self._starting():
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
                signal.signal(number, signal.SIG_DFL)
            os.execve(self._words[0], self._words, self._environment(folder))

    def wait(self) -> int:
        with laid_out(self.overlay, self.launch.environment()) as (folder, held):
            process = self.start(folder, held)

            def send(number: int) -> None:
                if number not in _FROM_A_TERMINAL or not _is_in_the_foreground():
                    process.send_signal(number)

            with catching_signals(send):
                return process.wait()

    @property
    def _words(self) -> list[str]:
        # In full, since Python finds its environment by the first word.
        return [str(self.launch.program), *self.launch.words[1:]]

    def _environment(self, folder: str) -> dict[str, str]:
        environment = leading_here(self.launch.environment(), folder)
        if self.activated and "PATH" not in self.launch.variables:
            home, name = os.path.split(self.activated)
            if shutil.which(name) != self.activated:
                environment["PATH"] = first_on(environment.get("PATH", os.defpath), home)
        return environment

    def start(self, folder: str, held: list[int], **options: Any) -> "subprocess.Popen[bytes]":
        with self._starting():
            environment = self._environment(folder)
            return subprocess.Popen(self._words, env=environment, pass_fds=held, **options)

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise refusal(
                f"{self._words[0]} does not start: {error.strerror}",
                "see that it is a program, or a script whose first line names one",
            ) from error


@contextmanager
def catching_signals(take: Callable[[int], None]) -> Iterator[None]:
    """Those that are meant for the command. One that is ignored, as under nohup, stays so."""
    numbers = _PASSED_ON if threading.current_thread() is threading.main_thread() else ()
    heard = [it for it in numbers if signal.getsignal(it) not in (signal.SIG_IGN, None)]
    before = {it: signal.signal(it, lambda number, _: take(number)) for it in heard}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@on_host
def relayed(command: Command, relay: Relay) -> int:
    """Run a command for a client on another machine.

    Whatever stops this, a lost connection too, ends the command and its process group.
    """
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
                    send = os.killpg if number in _FROM_A_TERMINAL else os.kill
                    send(process.pid, number)
        finally:
            _end_group(process)
    deadline = time.monotonic() + _SECONDS_TO_END  # a daemon may keep them open
    while pipes.open and time.monotonic() < deadline:
        relay(*pipes.read())
    return process.returncode


@on_host
def require_reach(launch: Launch, where: Where) -> None:
    program = launch.words[0]
    if launch.program is None:
        raise refusal(
            f"there is no program {launch.shown_program!r}",
            "give its full path, or name its environment with --python",
        )
    if any(
        PREFIX in launch.environment().get(name, "")
        for name in ("PYTHONPATH", "PYTHONPYCACHEPREFIX")
    ):
        raise refusal("this is inside another `patchkit run`", "give all the patches to one")
    if re.fullmatch(_ELSEWHERE, os.path.basename(program)):
        raise refusal(
            f"the patches would not reach what {program} starts",
            f"{_MOVE_IT}, or use {suggest_command('apply')}",
        )
    if launch.python is None:
        for text, place, is_named in _scripts(launch):
            if fault := _fault_in(text, is_named):
                cause = f"the command {fault}, so the patches would not reach the server"
                raise refusal(cause, f"{_MOVE_IT}, or use {suggest_command('apply')}", place=place)
    elif deaf := [it for it in launch.python_options if re.fullmatch(r"-\w*[IES]\w*", it)]:
        raise refusal(
            f"under {deaf[0]}, Python would not take the patches",
            f"start Python without {deaf[0]}, or use {suggest_command('apply')}",
            place=launch.program,
        )
    else:
        named_python(launch, where)


@on_host
def set_variables(where: Where, variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """For the interpreters that patchkit asks. Gives the values as they were."""
    before = {name: os.environ.pop(name, None) for name in variables}
    os.environ.update({name: value for name, value in variables.items() if value is not None})
    return before


def _is_in_the_foreground() -> bool:
    """Then the terminal has sent its signal to the command too."""
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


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


def _fault_in(script: str, is_named: bool) -> str | None:
    if deaf := DEAF_PYTHON.search(script):
        return "runs env -i" if deaf[1].startswith("env") else f"starts Python with {deaf[1]}"
    if elsewhere := re.search(rf"(?:^|[;&|(]|\bexec) *({_ELSEWHERE}) .*{_SERVER}", script, re.M):
        return f"goes through {elsewhere[1]}"
    # The bytecode that is planted makes up for this, though only in the Pythons known beforehand.
    return "replaces PYTHONPATH" if is_named and _REPLACES_THE_PATH.search(script) else None


def _scripts(launch: Launch) -> Iterator[tuple[str, str | None, bool]]:
    """The command's words, the shell scripts among them, and those that these name in turn.

    Each comes without its comments, and with whether the command itself names it.
    """
    command = " ".join(launch.words)
    yield command, None, True
    named = [str(launch.program), *launch.words[1:]]
    waiting, seen = [*named, *_FILE_NAME.findall(command)], set[str]()
    while waiting and len(seen) < _MOST_SCRIPTS:
        file = os.path.expanduser(waiting.pop(0))
        if os.path.realpath(file) not in seen and (text := _shell_script(file)):
            seen.add(os.path.realpath(file))
            yield text, file, file in named
            for name in _FILE_NAME.findall(text):  # perhaps after $DIR or $(dirname "$0")
                waiting += [name, f"{os.path.dirname(file) or '.'}/{name}"]


def _shell_script(file: str) -> str | None:
    if os.path.isfile(file):
        with suppress(OSError), open(file, errors="replace") as stream:
            text = stream.read(_LONGEST_SCRIPT)
            if file.endswith(".sh") or re.match(r"#!.*sh\b", text):
                return re.sub(r"(?m)^[ \t]*#.*|\\\n", "", text)
    return None
