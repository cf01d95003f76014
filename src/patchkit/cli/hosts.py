"""Running a command locally, on one `--host` or on several, and printing the results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NoReturn, TypeGuard, TypeVar

import typer

import patchkit
from patchkit.cli import output
from patchkit.host.errors import PatchkitError

_R = TypeVar("_R")


def are_several(hosts: Sequence[str] | None) -> TypeGuard[Sequence[str]]:
    """Return whether more than one distinct host was given."""
    return len(set(hosts or ())) > 1


def on_each(
    hosts: Sequence[str] | None, command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R]:
    """Run the command and return its results by host. The local machine's name is ""."""
    if are_several(hosts):
        return patchkit.on_hosts(hosts, command, *arguments, **options)
    host = hosts[0] if hosts else None
    return {host or "": command(*arguments, host=host, **options)}


def ask_each(
    hosts: Sequence[str] | None, command: Callable[..., _R], *arguments: Any, **options: Any
) -> dict[str, _R | PatchkitError]:
    """Like `on_each`, for read-only commands: a host's error is returned as its result."""
    if not are_several(hosts):
        return {**on_each(hosts, command, *arguments, **options)}
    from patchkit.remote.connect import each_host

    results, failures = each_host(hosts, command, *arguments, **options)
    return {host: failures.get(host) or results[host] for host in hosts}


def present_each(
    answers: Mapping[str, _R | PatchkitError],
    as_json: bool,
    print_lines: Callable[[str, _R], None],
    document: Callable[[_R], dict[str, object]],
) -> NoReturn:
    """Print each host's result, then exit with 0 if every `document` has a true `ok`."""
    documents: dict[str, dict[str, object]] = {}
    for host, answer in answers.items():
        if len(answers) > 1:
            output.line("Host", host, "magenta", err=as_json)
        if isinstance(answer, PatchkitError):
            output.problems(answer.problems, "error: ", "red")
            documents[host] = {"ok": False, "errors": [*map(asdict, answer.problems)]}
        else:
            print_lines(host, answer)
            documents[host] = document(answer)
    failed = [host for host, result in documents.items() if not result["ok"]]
    if as_json:
        print_json(documents, dict, ok=not failed)
    elif len(answers) > 1:
        verdict = f"failed on {', '.join(failed)}" if failed else f"all {len(answers)} are OK"
        output.line("Hosts", verdict, "red" if failed else "green")
    raise typer.Exit(1 if failed else 0)


def only(hosts: Sequence[str] | None) -> str | None:
    """Return the host of a command that accepts at most one."""
    if are_several(hosts):
        raise typer.BadParameter("this command takes one --host")
    return hosts[0] if hosts else None


def print_each(results: Mapping[str, _R], print_lines: Callable[[_R], None]) -> None:
    for host, result in results.items():
        if len(results) > 1:
            output.line("Host", host, "magenta")
        print_lines(result)


def print_json(
    results: Mapping[str, _R], document: Callable[[_R], dict[str, object]], **overall: object
) -> None:
    """Print one host's document, or those of several under `hosts`, next to `overall`."""
    documents = {host: document(result) for host, result in results.items()}
    if len(documents) > 1:
        output.print_json(**overall, hosts=documents)
    else:
        output.print_json(**documents.popitem()[1])
