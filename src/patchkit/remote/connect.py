"""Connecting a command to the machine, or machines, that `--host` names.

Commands that its errors suggest get the same options, so that they reach the same tree.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from patchkit.host.dispatch import Host, Location, Where
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import named_release
from patchkit.host.tree.tree import Tree

HostReference = str | Host | None
_R = TypeVar("_R")

_COMMAND = re.compile(
    r"`(patchkit (?:apply|revert|status|diff)\b(?![^`]*--(?:host|target) )[^`]*)`"
)


@contextmanager
def reaching(
    target: Location,
    python: Location,
    host: HostReference,
    progress: Progress,
    *,
    relays_signals: bool = False,
) -> Iterator[Where]:
    """Holds the one connection that serves a command."""
    where = Where(target, python, target.host if isinstance(target, Tree) else None)
    if host is not None and named_release(target):
        raise refusal(
            f"{target} would be a scratch copy, and those are made on this machine only",
            "leave out --host, or give --target a folder of that host",
        )
    if not isinstance(host, str):
        with _repeating(replace(where, host=host or where.host)) as where:
            yield where
        return
    from patchkit.remote.connection import Connection  # late: most runs are local

    with closing(Connection(host, replace(where, relays_signals=relays_signals))) as connection:
        connection.open(progress)
        progress(Step("working"))
        with _repeating(replace(where, host=connection)) as where:
            yield where


def each_host(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> tuple[dict[str, _R], dict[str, PatchkitError]]:
    """The results, and the errors of the hosts that have none."""
    from patchkit.remote.connection import side_by_side

    if isinstance(hosts, str):
        raise TypeError(f"hosts is a list of names, as in [{hosts!r}]")
    outcomes = side_by_side(
        hosts,
        Where(options.get("target"), options.get("python")),
        lambda host: command(*arguments, host=host, **options),
        options.get("progress", silent),
    ).items()
    return (
        {name: it for name, it in outcomes if not isinstance(it, PatchkitError)},
        {name: it for name, it in outcomes if isinstance(it, PatchkitError)},
    )


def with_options(text: str, target: Location, python: Location, host: str | None) -> str:
    given = {"--host": host, "--target": target, "--python": python}
    words = [it for name, value in given.items() if value for it in (name, os.fspath(value))]
    return _COMMAND.sub(lambda it: f"`{it[1]} {shlex.join(words)}`", text) if words else text


@contextmanager
def _repeating(where: Where) -> Iterator[Where]:
    try:
        yield where
    except PatchkitError as error:
        if not isinstance(where.target, Tree):  # nobody typed that
            given = where.target, where.python, where.host.name if where.host else None
            error.args = error.problems = tuple(
                replace(it, next_step=with_options(it.next_step, *given)) for it in error.problems
            )
        raise
