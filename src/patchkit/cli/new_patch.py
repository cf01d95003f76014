"""The `new` command."""

import shlex
from typing import Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json


def command(
    path: Annotated[str, typer.Argument(metavar="PATH", help="The .py file or folder to create.")],
    releases: Annotated[
        str,
        typer.Option(
            "--releases",
            "-r",
            metavar="RANGE",
            help="The pinned releases to test on, which also select the package.",
        ),
    ] = "sglang==0.5.9",
    as_json: Json = False,
) -> None:
    """Create a patch and its test from a template."""
    with output.running(as_json):
        patch, test = patchkit.new_patch(path, releases=releases)
    with output.after_the_change():
        if as_json:
            output.print_json(patch=str(patch), test=str(test))
            return
        output.line("Wrote", str(patch))
        output.line("Wrote", str(test))
        output.line("Next", f"add your edits, then run: pytest {shlex.quote(str(test))}", "cyan")
