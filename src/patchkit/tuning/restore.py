"""Putting the server's threshold back, however the sweep ends."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from patchkit.host.errors import PatchkitError, Problem
from patchkit.tuning.server import Server
from patchkit.tuning.setting import Setting


@contextmanager
def restoring(server: Server, original: Setting) -> Iterator[list[Problem]]:
    """If the threshold cannot be restored, an error says so too.

    After a body that succeeded, that problem goes into the yielded list, to save its results.
    """
    problems: list[Problem] = []
    with _exiting_on_signals():
        try:
            yield problems
        except BaseException as error:
            if problem := _restore(server, original):
                earlier = error.problems if isinstance(error, PatchkitError) else ()
                raise PatchkitError(*earlier, problem) from error
            raise
        if problem := _restore(server, original):
            problems.append(problem)


def _restore(server: Server, original: Setting) -> Problem | None:
    with suppress(KeyboardInterrupt, SystemExit):  # a second Ctrl-C gives up, and says so
        with suppress(PatchkitError):
            server.set_threshold(original)
            return None
        with suppress(PatchkitError):  # a server that refuses every change still has it
            if server.threshold() == original:
                return None
    return Problem(
        f"the server's threshold could not be put back to {original}",
        f"run `patchkit threshold {server.info.url} {original}`",
    )


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """By default SIGTERM and a closed terminal end Python without running its `except` blocks."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if in_main else ()
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
