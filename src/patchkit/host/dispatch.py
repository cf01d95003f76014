"""Running a function on the machine that has the tree, whether local or remote."""

import contextvars
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar

_SWITCH_INTERVAL_SECONDS = 0.0001
_R = TypeVar("_R")
Location = str | os.PathLike[str] | None
Call = tuple[Callable[..., Any], tuple[Any, ...]]
_P = ParamSpec("_P")
_S = TypeVar("_S")

Stage = Literal["verified", "staged", "written", "closed"]
Reached = Callable[[Stage], None]
"""Called at each stage of a commit. Raising an error rolls the commit back."""


class Host(Protocol):
    """A remote machine, for the duration of one command."""

    name: str

    @property
    def rollout(self) -> str | None:
        """An ID for the run if other hosts take part in it, else None."""

    def reach(self, stage: Stage) -> None:
        """Wait until the other hosts reach this stage. Raise if one has failed."""

    def shared(self, kind: Callable[[], _R]) -> _R:
        """Return an instance of `kind`, such as a cache, that all hosts in the run share."""

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any: ...

    def call_ahead(self, calls: Sequence[Call]) -> None:
        """Make these calls in one round trip, and cache their results until `forget`."""

    def forget(self) -> None: ...

    def resumed(self) -> AbstractContextManager[None]:
        """Reconnect for the duration of the block, if the command has already ended."""


@dataclass(frozen=True)
class TargetSpec:
    """The values of `--target`, `--python` and `--host`."""

    target: Location = None
    python: Location = None
    host: Host | None = None
    relays_signals: bool = False
    """Whether the connection must survive Ctrl-C, in order to forward it."""


def as_options(target: Location, python: Location, host: str | None) -> list[str]:
    """Return the command-line options that select this target."""
    words = []
    for option, value in (("--host", host), ("--target", target), ("--python", python)):
        if value:
            words += [option, os.fspath(value)]
    return words


class _HasHost(Protocol):
    @property
    def host(self) -> Host | None: ...


_T = TypeVar("_T", bound=_HasHost)


def on_host(function: Callable[Concatenate[_T, _P], _R]) -> Callable[Concatenate[_T, _P], _R]:
    """Make a function run on the host of its first argument. There, that argument's host is None.

    On a remote host each call is a round trip, and only `patchkit.host` can be imported.
    """

    @wraps(function)
    def dispatch(subject: _T, /, *arguments: _P.args, **options: _P.kwargs) -> _R:
        if subject.host is None:
            return function(subject, *arguments, **options)
        result: _R = subject.host.call(dispatch, subject, *arguments, **options)
        return result

    return dispatch


def run_concurrently(
    subject: _HasHost, waiting: Callable[[], _R], working: Callable[[], _S]
) -> tuple[_R, _S]:
    """Run `working` while `waiting` waits for another process, and return both results.

    With a remote host they run in turn, because a connection handles one call at a time.
    """
    if subject.host:
        return waiting(), working()
    from concurrent.futures import ThreadPoolExecutor  # slow to import: it loads logging

    context = contextvars.copy_context()
    # Starting a process takes many system calls, and after each one the thread must wait for the
    # GIL. A short switch interval cuts that wait.
    previous = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        with ThreadPoolExecutor(max_workers=1) as pool:
            future = pool.submit(context.run, waiting)
            done = working()
            return future.result(), done
    finally:
        sys.setswitchinterval(previous)
