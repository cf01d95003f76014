"""Starting a command over an overlay: in this process's place, or as its child."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from patchkit.host.dispatch import Host
from patchkit.host.errors import refusal
from patchkit.host.launch.command import Launch
from patchkit.host.launch.overlay import Overlay, laid_out
from patchkit.host.scripts.startup import first_on, leading_here

FROM_A_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_PASSED_ON = (*FROM_A_TERMINAL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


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
                if number not in FROM_A_TERMINAL or not _is_in_the_foreground():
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


def _is_in_the_foreground() -> bool:
    """Then the terminal has sent its signal to the command too."""
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
