import shlex
from typing import Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json


def command(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A new .py file, or a new folder for a patch.py.")
    ],
    releases: Annotated[
        str,
        typer.Option(
            "--releases",
            "-r",
            metavar="RANGE",
            help="The pinned releases that its test tries. They also name the package.",
        ),
    ] = "sglang==0.5.9",
    as_json: Json = False,
) -> None:
    """Write a small patch to start from, and its test."""
    with output.running(as_json):
        patch, test = patchkit.new_patch(path, releases=releases)
    with output.after_the_change():
        if as_json:
            output.print_json(patch=str(patch), test=str(test))
            return
        output.line("Wrote", str(patch))
        output.line("Wrote", str(test))
        output.line("Next", f"put in your edits, then: pytest {shlex.quote(str(test))}", "cyan")
