from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.apply import print_changes, verification_json
from patchkit.cli.options import VERIFY_HELP, DryRun, Hosts, Json, Python, Target, Verify

if TYPE_CHECKING:
    from patchkit import SyncResult


def command(
    manifest: Annotated[
        str,
        typer.Argument(
            metavar="[FILE]", help="The manifest [default: patchkit.toml].", show_default=False
        ),
    ] = "patchkit.toml",
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing, and exit with 1 if the target differs.")
    ] = False,
    dry_run: DryRun = False,
    verify: Annotated[Verify, typer.Option(help=VERIFY_HELP)] = "auto",
    as_json: Json = False,
) -> None:
    """Make the target have exactly the patches of a manifest.

    Applies, updates and reverts patches: all of these changes, or none.
    """
    options = {"target": target, "python": python, "dry_run": dry_run, "verify": verify}
    if check:
        with output.running(as_json) as progress:
            answers = hosts.ask_each(
                host, patchkit.sync, manifest, check=True, progress=progress, **options
            )
        hosts.present_each(
            answers,
            as_json,
            lambda _, result: _print_notes(result) if as_json else _print_check(result),
            lambda result: {"ok": result.was_in_sync, **_document(result)},
        )
    with output.running(as_json) as progress:
        results = hosts.on_each(host, patchkit.sync, manifest, progress=progress, **options)
    with output.after_the_change():
        if as_json:
            for result in results.values():
                _print_notes(result)
            hosts.print_json(results, _document)
        else:
            hosts.print_each(results, _print_lines)


def _document(result: "SyncResult") -> dict[str, object]:
    document: dict[str, object] = {
        "trees": [output.tree_json(tree) for tree in result.trees],
        "patches": [{"name": name, "action": action} for name, action in result.actions.items()],
        "files": {},
        "notes": [],
    }
    if applied := result.applied:
        document |= {"files": applied.files, "notes": applied.notes, "dry_run": applied.dry_run}
        document |= verification_json(applied.verification)
    return document


def _print_notes(result: "SyncResult") -> None:
    output.notes(result.applied.notes if result.applied else ())


def _print_lines(result: "SyncResult") -> None:
    if result.applied is None:
        output.line("Unchanged", "the manifest and the target have no patches")
        return
    print_changes(result.applied)
    _print_actions(result, result.applied.dry_run)
    if result.applied.dry_run:
        output.line("Dry run", "nothing was written")


def _print_check(result: "SyncResult") -> None:
    for tree in result.trees:
        output.tree_line(tree)
    _print_notes(result)
    _print_actions(result, dry_run=True)
    if result.was_in_sync:
        output.line("In sync", "the target has the manifest's patches")
    else:
        output.line("Differs", "to make these changes, run the command without --check", "red")


def _print_actions(result: "SyncResult", dry_run: bool) -> None:
    for name, action in result.actions.items():
        if action == "unchanged":
            output.line("Unchanged", name)
        elif action == "already there":
            output.line("Unchanged", f"{name} is already there")
        elif dry_run:
            output.line("Would be", f"{action}: {name}", "yellow")
        else:
            output.line(action.capitalize(), name)
