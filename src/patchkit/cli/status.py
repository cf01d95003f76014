from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json, Python, Target

if TYPE_CHECKING:
    from patchkit import Status

_COLOURS = {"applied": "green", "edited": "yellow", "lost": "red", "partial": "yellow"}
_MEANINGS = {
    "edited": "changed by hand since; `patchkit revert` keeps edits outside the patch's lines",
    "lost": "reinstalled, removed or checked out over; apply it again, or revert what is left",
    "partial": "only the edits that fit are in; mend the rest by hand and capture it, or revert",
}


def command(target: Target = None, python: Python = None, as_json: Json = False) -> None:
    """Show whether each patch is applied, edited or lost.

    Exits with 1 if any is not applied.
    """
    with output.running(as_json) as progress:
        result = patchkit.status(target=target, python=python, progress=progress)
    output.notes(result.notes)
    if as_json:
        output.print_json(
            tree=output.tree_json(result.tree),
            python=result.python,
            patches=[asdict(patch) for patch in result.patches],
            notes=result.notes,
        )
    else:
        _print_lines(result, target or python)
    raise typer.Exit(0 if result.ok else 1)


def _print_lines(result: "Status", named: str | None) -> None:
    if result.tree:
        output.tree_line(result.tree)
        output.line("Python", result.python or "not known; name it with --python", "cyan")
    for patch in result.patches:
        meaning = f": {_MEANINGS[patch.state]}" if patch.state in _MEANINGS else ""
        output.line(patch.state, patch.name + meaning, _COLOURS[patch.state])
        for path, state in patch.files.items():
            if state != "applied":
                output.line("", f"{path} ({state})")
    if not result.patches:
        output.line("Patches", output.no_patches(result.tree, named), "cyan")
