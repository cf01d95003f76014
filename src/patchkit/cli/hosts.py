"""One command for no `--host`, one or several."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import typer

import patchkit
from patchkit.cli import output

_R = TypeVar("_R")


def on_each(
    hosts: Sequence[str] | None, command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R]:
    """The results by host. This machine's has the empty name."""
    if hosts and len(set(hosts)) > 1:
        return patchkit.on_hosts(hosts, command, *arguments, **options)
    host = hosts[0] if hosts else None
    return {host or "": command(*arguments, host=host, **options)}


def only(hosts: Sequence[str] | None) -> str | None:
    if hosts and len(set(hosts)) > 1:
        raise typer.BadParameter("this command takes one host", param_hint="--host")
    return hosts[0] if hosts else None


def print_each(results: Mapping[str, _R], print_lines: Callable[[_R], None]) -> None:
    for host, result in results.items():
        if len(results) > 1:
            output.line("Host", host, "magenta")
        print_lines(result)


def print_json(
    results: Mapping[str, _R], document: Callable[[_R], dict[str, object]], **overall: object
) -> None:
    """With several hosts, each has its object under `hosts`, beside what holds `overall`."""
    documents = {host: document(result) for host, result in results.items()}
    if len(documents) > 1:
        output.print_json(**overall, hosts=documents)
    else:
        output.print_json(**documents.popitem()[1])
