"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from patchkit.patch.discovery import catalogue_names


def complete_patch(incomplete: str) -> list[str]:
    return [name for name in catalogue_names() if name.startswith(incomplete)]


def patch_argument(help: str, metavar: str) -> object:
    return typer.Argument(
        metavar=metavar, help=help, autocompletion=complete_patch, show_default=False
    )


Target = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TREE",
        help="A repository root, the package's folder, a site-packages folder, a virtual "
        "environment, or sglang==0.5.9 for a scratch copy of that release.",
    ),
]
Python = Annotated[
    str | None,
    typer.Option("--python", metavar="EXE", help="The serving interpreter. Enough by itself."),
]
Hosts = Annotated[
    list[str] | None,
    typer.Option(
        "--host", metavar="HOST", help="The ssh host that has the tree. Repeat for several."
    ),
]
OneHost = Annotated[
    list[str] | None, typer.Option("--host", metavar="HOST", help="The ssh host that has the tree.")
]
Base = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="TREE",
        help="The tree that a diff was made against, such as sglang==0.5.9.",
    ),
]
Recount = Annotated[
    bool,
    typer.Option("--recount", help="Read a diff in which a hunk has fewer lines than it counts."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Do everything but write.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
