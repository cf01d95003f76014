"""Connecting a command to the machine or machines that `--host` names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from patchkit.host.dispatch import Host, Location, TargetSpec, as_options
from patchkit.host.errors import PatchkitError, refusal, using_target_options
from patchkit.host.progress import Progress, Step, silent
from patchkit.host.tree.find import named_release
from patchkit.host.tree.tree import Tree

HostReference = str | Host | None
_R = TypeVar("_R")


@contextmanager
def connect(
    target: Location,
    python: Location,
    host: HostReference,
    progress: Progress,
    *,
    relays_signals: bool = False,
) -> Iterator[TargetSpec]:
    """Yield a command's target, keeping one ssh connection open if it is on another host."""
    where = TargetSpec(target, python, target.host if isinstance(target, Tree) else None)
    if host is not None and named_release(target):
        raise refusal(
            f"{target} selects a scratch copy, which cannot be made on a remote host",
            "omit --host, or pass a folder on that host as --target",
        )
    if not isinstance(host, str):
        with _suggesting_same_target(replace(where, host=host or where.host)) as where:
            yield where
        return
    from patchkit.remote.connection import Connection  # imported late: most runs are local

    with closing(Connection(host, replace(where, relays_signals=relays_signals))) as connection:
        connection.open(progress)
        progress(Step("working"))
        with _suggesting_same_target(replace(where, host=connection)) as where:
            yield where


def each_host(
    hosts: Sequence[str], command: Callable[..., _R], *arguments: Any, **options: Any
) -> tuple[dict[str, _R], dict[str, PatchkitError]]:
    """Run a command on all hosts. Return the results and the errors, each by host."""
    from patchkit.remote.connection import run_on_hosts

    if isinstance(hosts, str):
        raise TypeError(f"hosts is a list of names, as in [{hosts!r}]")
    outcomes = run_on_hosts(
        hosts,
        TargetSpec(options.get("target"), options.get("python")),
        lambda host: command(*arguments, host=host, **options),
        options.get("progress", silent),
    ).items()
    return (
        {name: outcome for name, outcome in outcomes if not isinstance(outcome, PatchkitError)},
        {name: outcome for name, outcome in outcomes if isinstance(outcome, PatchkitError)},
    )


@contextmanager
def _suggesting_same_target(where: TargetSpec) -> Iterator[TargetSpec]:
    """Make the commands that errors suggest select the same tree as this one."""
    if isinstance(where.target, Tree):  # a nested call: keep the options that the user gave
        yield where
        return
    host = where.host.name if where.host else None
    with using_target_options(as_options(where.target, where.python, host)):
        yield where
