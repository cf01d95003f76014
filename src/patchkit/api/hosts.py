"""Running a command on another machine, or on several."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from patchkit.host.dispatch import Host, Location, Where
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import named_release
from patchkit.host.tree.tree import Tree
from patchkit.remote.next_steps import repeating

HostReference = str | Host | None
_R = TypeVar("_R")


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
        with repeating(replace(where, host=host or where.host)) as where:
            yield where
        return
    from patchkit.remote.connection import Connection  # late: most runs are local

    with closing(Connection(host, replace(where, relays_signals=relays_signals))) as connection:
        connection.open(progress)
        progress(Step("working"))
        with repeating(replace(where, host=connection)) as where:
            yield where


def on_hosts(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R]:
    """Run `apply`, `revert` or another command on each host, side by side.

    Every host verifies before any writes. A failure undoes the others, and raises.
    """
    results, failures = each_host(hosts, command, *arguments, **options)
    named: dict[Problem, list[str]] = {}
    for host, error in failures.items():
        for problem in error.problems:
            named.setdefault(problem, []).append(host)
    if named:
        raise PatchkitError(
            *(replace(it, details=(f"host: {', '.join(named[it])}", *it.details)) for it in named)
        )
    return results


def each_host(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> tuple[dict[str, _R], dict[str, PatchkitError]]:
    """The results, and the errors of the hosts that have none."""
    from patchkit.remote.side_by_side import side_by_side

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
