from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import (
    VERIFY_HELP,
    Base,
    DryRun,
    Exclude,
    Hosts,
    Json,
    Python,
    Recount,
    Target,
    Verify,
    patch_argument,
)

if TYPE_CHECKING:
    from patchkit import ApplyResult, Verification


def command(
    patches: Annotated[
        list[str] | None,
        patch_argument("Catalogue names, patch files or folders of patches.", "[PATCH]..."),
    ] = None,
    target: Target = None,
    python: Python = None,
    host: Hosts = None,
    dry_run: DryRun = False,
    verify: Annotated[
        Verify,
        typer.Option(help=VERIFY_HELP),
    ] = "auto",
    lost: Annotated[
        bool,
        typer.Option("--lost", help="Reapply the patches that a reinstall or checkout removed."),
    ] = False,
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Verify and apply patches. If one fails, nothing changes."""
    if not (patches or lost):
        raise typer.BadParameter("name a patch, or pass --lost")
    with output.running(as_json) as progress:
        results = hosts.on_each(
            host,
            patchkit.apply,
            *patches or (),
            target=target,
            python=python,
            dry_run=dry_run,
            verify=verify,
            lost=lost,
            base=base,
            recount=recount,
            exclude=exclude or (),
            progress=progress,
        )
    with output.after_the_change():
        if as_json:
            weakest: dict[str, str] = {}
            for result in results.values():
                for module, level in result.verification.levels.items():
                    if weakest.get(module) != "static":
                        weakest[module] = level
            hosts.print_json(results, _document, verified=weakest)
        else:
            hosts.print_each(results, _print_lines)


def _document(result: "ApplyResult") -> dict[str, object]:
    output.notes(result.notes)
    return output.with_packages(result, _fields)


def _fields(result: "ApplyResult") -> dict[str, object]:
    return {
        "tree": output.tree_json(result.tree),
        "python": result.python,
        "dry_run": result.dry_run,
        "patches": [asdict(patch) for patch in result.patches],
        "files": result.files,
        **verification_json(result.verification),
        "notes": result.notes,
    }


def verification_json(verification: "Verification") -> dict[str, object]:
    return {
        "verified": verification.levels,
        "stand_in_python": verification.stand_in,
        "not_imported": {module: why for module, why in verification.modules.items() if why},
        "checks": {
            claim: "not run" if why else "passed" for claim, why in verification.checks.items()
        },
    }


def print_changes(result: "ApplyResult") -> None:
    """Print each package's checks and changed files, and the notes."""
    for package in result.packages or [result]:
        output.tree_line(package.tree)
        if package.python:
            output.line("Python", package.python, "cyan")
        print_verification(package.verification)
        if package.files and not result.dry_run:
            output.line("Backups", str(package.tree.store.folder), "cyan")
        output.file_lines(package.files, result.dry_run)
    output.notes(result.notes)


def _print_lines(result: "ApplyResult") -> None:
    print_changes(result)
    if not result.patches:
        output.line("Unchanged", "no patch is lost")
    for patch in result.patches:
        if patch.outcome == "not for this tree":
            output.line("Skipped", f"{patch.name}: {patch.outcome}", "yellow")
        elif patch.outcome != "applied":
            output.line("Unchanged", f"{patch.name} is {patch.outcome}")
        elif result.dry_run:
            output.line("Dry run", f"{patch.name} would apply; nothing was written")
        else:
            output.line("Applied", patch.name)


def print_stand_in(verification: "Verification", *, err: bool = False) -> None:
    if python := verification.stand_in:
        text = f"{python} stands in, as no interpreter imports this tree; name one with --python"
        output.line("Python", text, "yellow", err=err)


def print_verification(verification: "Verification") -> None:
    print_stand_in(verification)
    not_imported = [module for module, why in verification.modules.items() if why]
    if imported := len(verification.modules) - len(not_imported):
        output.line("Checked", f"{output.counted(imported, 'module')} (static, import)")
        for module in not_imported:
            output.line("Checked", f"{module} (static only)", "yellow")
    elif not_imported:
        modules = output.counted(len(not_imported), "module")
        output.line("Checked", f"{modules} (static only)", "yellow")
    for claim, why in verification.checks.items():
        output.line("Skipped" if why else "Passed", f"check: {claim}", "yellow" if why else "green")
    for why in dict.fromkeys([*verification.modules.values(), *verification.checks.values()]):
        if why:
            output.line("Skipped", f"import: {why}", "yellow")
