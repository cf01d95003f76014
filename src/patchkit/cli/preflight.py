import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Hosts, Json, Python, Target
from patchkit.host.errors import PatchkitError

if TYPE_CHECKING:
    from patchkit import Preflight

_UNSURE = 3

PARSING = {"context_settings": {"allow_interspersed_args": False}}


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND...",
            help="The launch command, such as vllm serve MODEL.",
            show_default=False,
        ),
    ],
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if any check is skipped, including GPU checks.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check a launch command without loading weights.

    Runs the framework's own argument checks in the serving interpreter. Exits with 1 on a problem,
    and with 3 if the checks could not finish.
    """
    _hide_from_process_list(words)
    with output.running(as_json) as progress:
        answers = hosts.ask_each(
            host, patchkit.preflight, words, target=target, python=python, progress=progress
        )
    try:
        hosts.present_each(
            answers,
            as_json,
            lambda _, result: _present(result, strict, as_json),
            lambda result: _document(result, strict),
        )
    except typer.Exit as ending:
        is_definite = any(
            isinstance(answer, PatchkitError) or answer.problems for answer in answers.values()
        )
        if ending.exit_code and not (is_definite or strict):
            raise typer.Exit(_UNSURE) from None
        raise


def _passes(result: "Preflight", strict: bool) -> bool:
    return result.ok and not (strict and result.unchecked)


def _document(result: "Preflight", strict: bool) -> dict[str, object]:
    return {
        "ok": _passes(result, strict),
        "sure": result.is_sure,
        "tree": output.tree_json(result.tree),
        "python": result.python,
        "patches": [{"name": patch.name, "state": patch.state} for patch in result.patches],
        "model": result.model,
        "speculation": result.speculation,
        "errors": [*map(asdict, result.problems)],
        "unchecked": result.unchecked,
        "notes": result.notes,
    }


def _present(result: "Preflight", strict: bool, as_json: bool) -> None:
    if not as_json:
        _print_facts(result)
    output.notes(result.notes)
    output.problems(result.problems, "error: ", "red")
    if as_json:
        return
    if result.problems:
        output.line("Failed", output.counted(len(result.problems), "problem"), "red")
    elif strict and not _passes(result, strict):
        output.line(
            "Failed", "no problem was found, but --strict requires every check to run", "red"
        )
    elif not result.is_sure:
        output.line("Unsure", "no problem was found, but not all of the checks could run", "yellow")
    else:
        output.line("Passed", "the framework's own checks of these arguments")


def _print_facts(result: "Preflight") -> None:
    output.tree_line(result.tree)
    output.line("Python", result.python, "cyan")
    for patch in result.patches:
        output.line(patch.state, patch.name, output.STATE_COLOURS[patch.state])
    if result.model:
        output.line("Model", result.model, "cyan")
    if result.speculation is not None:
        rows = [
            f"{name} = {value if isinstance(value, str) else json.dumps(value)}"
            for name, value in result.speculation.items()
        ]
        for number, row in enumerate(rows or ["off: no speculative decoding"]):
            output.line("" if number else "Drafting", row, "cyan")
    for text in result.unchecked:
        output.line("Unchecked", text, "yellow")


def _hide_from_process_list(words: list[str]) -> None:
    """Blank the command, which may hold a key, at the end of this process's own command line."""
    tail = b"".join(os.fsencode(word) + b"\0" for word in words)
    with suppress(OSError):  # only Linux has these files
        if Path("/proc/self/cmdline").read_bytes().endswith(tail):
            end = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[46])
            with open("/proc/self/mem", "r+b", buffering=0) as memory:
                memory.seek(max(end - len(tail), 0))
                memory.write(bytes(len(tail)))
