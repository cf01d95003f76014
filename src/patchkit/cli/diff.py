"""`patchkit diff`."""

import os
import sys
from typing import Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import (
    Base,
    Exclude,
    Json,
    OneHost,
    Python,
    Recount,
    Target,
    patch_argument,
)

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "yellow"}  # "d" begins "diff --git"


def command(
    patches: Annotated[
        list[str] | None,
        patch_argument("The patches to show [default: the applied ones].", "[PATCH]..."),
    ] = None,
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Show the changes that patches make, as a unified diff."""
    with output.running(as_json) as progress:
        result = patchkit.diff(
            *patches or (),
            target=target,
            python=python,
            host=hosts.only(host),
            base=base,
            recount=recount,
            exclude=exclude or (),
            progress=progress,
        )
    unified = result.unified()
    if result.tree:
        output.tree_line(result.tree, err=True)
    output.notes(result.notes)
    if not result.files and patches:
        output.notes(["there is nothing to show"])
    elif not result.files:
        output.notes([output.no_patches(result.tree, target or python)])
    if as_json:
        output.print_json(
            tree=output.tree_json(result.tree),
            files=[file.path for file in result.files],
            diff=unified.decode(errors="surrogateescape"),
            notes=result.notes,
        )
    elif sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        for line in unified.decode(errors="replace").splitlines():
            typer.secho(line, fg=_COLOURS.get(line[:1]))
    else:
        typer.echo(unified, nl=False)
