"""Running a function on the machine that has the tree, be that this one or another."""

import contextvars
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar

_TURN_SECONDS = 0.0001
_R = TypeVar("_R")
Location = str | os.PathLike[str] | None
Question = tuple[Callable[..., Any], tuple[Any, ...]]
_P = ParamSpec("_P")
_S = TypeVar("_S")

Stage = Literal["verified", "staged", "written", "closed"]
Reached = Callable[[Stage], None]
"""Told how far a commit has come. It raises to have the commit undone."""


class Host(Protocol):
    """Another machine, for the length of one command."""

    name: str

    @property
    def rollout(self) -> str | None:
        """Names the run, if other hosts take part in it."""

    def reach(self, stage: Stage) -> None:
        """Wait until those have come as far. Raises if one has failed."""

    def shared(self, kind: Callable[[], _R]) -> _R:
        """One object of a kind, such as a cache, for all the hosts that take part."""

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any: ...

    def ask_ahead(self, questions: Sequence[Question]) -> None:
        """Make these calls in one round trip, and keep their answers until `forget`."""

    def forget(self) -> None: ...

    def resumed(self) -> AbstractContextManager[None]:
        """Connect once more, if the command is over."""


@dataclass(frozen=True)
class Where:
    """What `--target`, `--python` and `--host` say."""

    target: Location = None
    python: Location = None
    host: Host | None = None
    relays_signals: bool = False
    """Whether the connection must outlive a Ctrl-C, to pass it on."""


def as_options(target: Location, python: Location, host: str | None) -> list[str]:
    """Return the command-line options that select this target."""
    words = []
    for option, value in (("--host", host), ("--target", target), ("--python", python)):
        if value:
            words += [option, os.fspath(value)]
    return words


class _Placed(Protocol):
    @property
    def host(self) -> Host | None: ...


_T = TypeVar("_T", bound=_Placed)


def on_host(function: Callable[Concatenate[_T, _P], _R]) -> Callable[Concatenate[_T, _P], _R]:
    """Run it where its first argument lies. There, that argument has no host.

    On another machine each call is a round trip, and only `patchkit.host` can be imported.
    """

    @wraps(function)
    def dispatch(placed: _T, /, *arguments: _P.args, **options: _P.kwargs) -> _R:
        if placed.host is None:
            return function(placed, *arguments, **options)
        result: _R = placed.host.call(dispatch, placed, *arguments, **options)
        return result

    return dispatch


def meanwhile(
    placed: _Placed, waiting: Callable[[], _R], working: Callable[[], _S]
) -> tuple[_R, _S]:
    """Work while waiting for another process. A connection takes one call at a time."""
    if placed.host:
        return waiting(), working()
    from concurrent.futures import ThreadPoolExecutor  # late: it loads logging

    context = contextvars.copy_context()
    # Starting a process takes many system calls, and after each the thread would wait its turn.
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_TURN_SECONDS)
    try:
        with ThreadPoolExecutor(max_workers=1) as pool:
            future = pool.submit(context.run, waiting)
            done = working()
            return future.result(), done
    finally:
        sys.setswitchinterval(usual)
