from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import DryRun, Hosts, Json, Python, Target, patch_argument

if TYPE_CHECKING:
    from patchkit import RevertResult


def command(
    patches: Annotated[
        list[str] | None, patch_argument("The patches to revert [default: all].", "[PATCH]...")
    ] = None,
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Revert even over later manual edits, which are saved first."),
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Remove applied patches and restore the original code."""
    with output.running(as_json) as progress:
        results = hosts.on_each(
            host,
            patchkit.revert,
            *patches or (),
            target=target,
            python=python,
            force=force,
            dry_run=dry_run,
            progress=progress,
        )
    with output.after_the_change():
        if as_json:
            hosts.print_json(results, _document)
        else:
            hosts.print_each(
                results, lambda result: _print_lines(result, patches or [], target or python)
            )


def _document(result: "RevertResult") -> dict[str, object]:
    output.notes(result.notes)
    return output.with_packages(result, _fields)


def _fields(result: "RevertResult") -> dict[str, object]:
    return {
        "tree": output.tree_json(result.tree),
        "dry_run": result.dry_run,
        "reverted": result.reverted,
        "files": result.files,
        "saved": result.saved and str(result.saved),
        "notes": result.notes,
    }


def _print_lines(result: "RevertResult", asked: list[str], named: str | None) -> None:
    for package in result.packages or [result]:
        if package.tree:
            output.tree_line(package.tree)
        if package.saved:
            output.line("Saved", f"copies in {package.saved}", "cyan")
        output.file_lines(package.files, result.dry_run)
    output.notes(result.notes)
    for name in result.reverted:
        if result.dry_run:
            output.line("Dry run", f"{name} would be reverted; nothing was written")
        else:
            output.line("Reverted", name)
    if not result.reverted:
        absent = (
            f"not applied: {', '.join(asked)}" if asked else output.no_patches(result.tree, named)
        )
        output.line("Unchanged", absent)
