"""The `probe` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Hosts, Json, Python, Target
from patchkit.host.dispatch import as_options
from patchkit.host.errors import suggest_command, using_target_options

if TYPE_CHECKING:
    from patchkit import Answer, Probed

# The arguments can be a server's flags. With -h as an option, -dph would ask for help.
PARSING = {"context_settings": {"ignore_unknown_options": True, "help_option_names": ["--help"]}}
_COLOURS = {"found": "green", "missing": "red", "unknown": "yellow"}
_LONGEST_VALUE = 300


def command(
    context: typer.Context,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME...",
            help="package.module, package.module:Class.method or --flag. Put -- before a flag "
            "that is also an option of probe, such as --host.",
            show_default=False,
        ),
    ],
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    as_json: Json = False,
) -> None:
    """Check whether a module, definition or flag exists.

    Reads the source, so it needs no GPU. Exits with 1 if a name is not found.
    """
    if "-h" in names:
        typer.echo(context.get_help())
        raise typer.Exit
    with output.running(as_json) as progress:
        answers = hosts.ask_each(
            host, patchkit.probe, *names, target=target, python=python, progress=progress
        )

    def print_lines(name: str, result: "Probed") -> None:
        if not as_json:
            with using_target_options(as_options(target, python, name)):
                _print_lines(result)

    hosts.present_each(answers, as_json, print_lines, _document)


def _document(result: "Probed") -> dict[str, object]:
    return {
        "ok": result.ok,
        "tree": output.tree_json(result.tree),
        "names": [asdict(answer) for answer in result.answers],
    }


def _print_lines(result: "Probed") -> None:
    output.tree_line(result.tree)
    for answer in result.answers:
        kind = f" ({answer.kind})" if answer.kind and answer.state == "found" else ""
        output.line(answer.state.capitalize(), answer.name + kind, _COLOURS[answer.state])
        for label, text in _details(answer):
            if text:
                output.labelled(f"{'':10}{label + ':':9}", text)


def _details(answer: "Answer") -> list[tuple[str, str | None]]:
    if answer.state != "found":
        adding = answer.patch and f"{suggest_command('apply', answer.patch)} adds it"
        return [
            ("why", answer.remark),
            *(("near", name) for name in answer.near),
            ("patch", adding),
        ]
    spellings = filter(None, [answer.defined_as, *answer.aliases])
    others = [name for name in spellings if name.replace(":", ".") != answer.name.replace(":", ".")]
    # A docstring's first paragraph says what the thing is. --json has all of it.
    help = answer.help if answer.kind == "flag" else (answer.help or "").partition("\n\n")[0]
    return [
        ("also" if answer.kind == "flag" else "from", ", ".join(others)),
        ("at", answer.place),
        ("type", _shortened(answer.type)),
        ("value" if answer.kind == "variable" else "default", _shortened(answer.default)),
        ("help", " ".join((help or "").split())),
        ("note", answer.remark),
    ]


def _shortened(code: str | None) -> str | None:
    return f"{code[:_LONGEST_VALUE]} ..." if code and len(code) > _LONGEST_VALUE else code
