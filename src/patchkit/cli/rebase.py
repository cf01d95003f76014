"""The commands `rebase` and `backport`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Base, Json, OneHost, Python, Recount, Target, patch_argument
from patchkit.host.progress import Progress

if TYPE_CHECKING:
    from patchkit import Rebased

_DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List the conflicts of all patches; write nothing.")
]
_Continue = Annotated[
    bool, typer.Option("--continue", help="Continue after resolving the conflicts.")
]
_Skip = Annotated[bool, typer.Option("--skip", help="Skip the conflicting patch and continue.")]
_Abort = Annotated[bool, typer.Option("--abort", help="Abort and delete the work folder.")]

_OUTCOMES = {
    "rebased": ("Rebased", "{}", "green"),
    "unchanged": ("Unchanged", "{} fits as it is", "green"),
    "already there": ("Upstream", "{} has nothing left to change", "yellow"),
    "skipped": ("Skipped", "{}", "yellow"),
    "conflict": ("Conflict", "in {}", "red"),
}


def command(
    patches: Annotated[
        list[str] | None,
        patch_argument(
            "A patch, diff, mailbox or folder; with --dry-run, a manifest.", "[PATCH]..."
        ),
    ] = None,
    onto: Annotated[
        str | None,
        typer.Option(metavar="TREE", help="The new tree or release, such as sglang==0.5.10."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="PATH", help="A new file or folder for the result.")
    ] = None,
    base: Base = None,
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    dry_run: _DryRun = False,
    recount: Recount = False,
    resume: _Continue = False,
    skip: _Skip = False,
    abort: _Abort = False,
    as_json: Json = False,
) -> None:
    """Port patches to another release or tree."""
    if resume or skip or abort:
        has_arguments = any((patches, onto, base, target, python, host, dry_run, recount))
        _resume(resume, skip, abort, has_arguments, out, as_json)
        return
    if not patches:
        raise typer.BadParameter("name a patch, or pass --continue, --skip or --abort")
    if not (onto or base):
        raise typer.BadParameter("name the new tree with --onto")
    _require_out(out, dry_run)
    machine = hosts.only(host)
    _run(
        as_json,
        lambda progress: patchkit.rebase(
            *patches,
            onto=onto,
            out=out,
            base=base,
            target=target,
            python=python,
            host=machine,
            dry_run=dry_run,
            recount=recount,
            progress=progress,
        ),
    )


def backport_command(
    commits: Annotated[
        str | None,
        typer.Argument(
            metavar="[COMMITS]", help="A commit, A..B or pull/1234.", show_default=False
        ),
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="REPO", help="Upstream's repository: a folder or a URL.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="PATH", help="A new .patch file, .py file or folder.")
    ] = None,
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    dry_run: _DryRun = False,
    resume: _Continue = False,
    skip: _Skip = False,
    abort: _Abort = False,
    as_json: Json = False,
) -> None:
    """Turn upstream's commits into a patch for the target."""
    if resume or skip or abort:
        has_arguments = any((commits, repo, target, python, host, dry_run))
        _resume(resume, skip, abort, has_arguments, out, as_json)
        return
    if not (commits and repo):
        raise typer.BadParameter("name the commits, and their repository with --repo")
    _require_out(out, dry_run)
    machine = hosts.only(host)
    _run(
        as_json,
        lambda progress: patchkit.backport(
            commits,
            repo=repo,
            out=out,
            target=target,
            python=python,
            host=machine,
            dry_run=dry_run,
            progress=progress,
        ),
    )


def _require_out(out: str | None, dry_run: bool) -> None:
    if not (out or dry_run):
        raise typer.BadParameter("give --out a path for the result, or pass --dry-run")


def _resume(
    resume: bool, skip: bool, abort: bool, has_arguments: bool, out: str | None, as_json: bool
) -> None:
    if has_arguments or sum((resume, skip, abort)) > 1:
        raise typer.BadParameter("--continue, --skip and --abort take only --out and --json")
    if not abort:
        _run(
            as_json,
            lambda progress: patchkit.continue_rebase(skip=skip, out=out, progress=progress),
        )
        return
    with output.running(as_json):
        workdir = patchkit.abort_rebase(out=out)
    if as_json:
        output.print_json(ok=True, workdir=None, conflicts=[], written=[])
    else:
        output.line("Aborted", f"deleted {workdir}")


def _run(as_json: bool, operation: Callable[[Progress], "Rebased"]) -> None:
    with output.running(as_json) as progress:
        result = operation(progress)
    with output.after_the_change():
        output.notes(result.notes)
        if as_json:
            _print_json(result)
        else:
            _print_lines(result)
    if not result.ok:
        raise typer.Exit(1)


def _print_json(result: "Rebased") -> None:
    output.print_json(
        ok=result.ok,
        tree=output.tree_json(result.tree),
        dry_run=result.dry_run,
        patches=[
            {
                "name": patch.name,
                "subject": patch.subject,
                "outcome": patch.outcome,
                "dropped": patch.is_dropped,
                "changed_upstream": patch.changed_upstream,
            }
            for patch in result.patches
        ],
        workdir=str(result.workdir) if result.workdir else None,
        conflicts=[asdict(conflict) for conflict in result.conflicts],
        written=[str(path) for path in result.written],
        notes=result.notes,
    )


def _print_lines(result: "Rebased") -> None:
    output.tree_line(result.tree)
    for patch in result.patches:
        verb, text, colour = _OUTCOMES[patch.outcome]
        if patch.outcome == "rebased" and result.command == "backport":
            verb = "Ported"
        if patch.outcome == "already there" and patch.is_dropped:
            text += ", and is dropped"
        title = f"{patch.name} ({patch.subject})" if patch.subject else patch.name
        output.line(verb, text.format(title), colour)
        for address in patch.changed_upstream:
            output.line("Review", f"{address}, which upstream changed too", "cyan")
    for conflict in result.conflicts:
        path = result.workdir / conflict.path if result.workdir else conflict.path
        output.labelled("conflict: ", f"{conflict.patch}: {conflict.cause}", "red")
        output.labelled("  ", f"at: {path}:{conflict.line}" if conflict.line else f"at: {path}")
        for detail in conflict.details:
            output.labelled("  ", detail)
    for path in result.written:
        output.line("Wrote", str(path))
    conflicts = output.counted(len(result.conflicts), "conflict")
    if result.workdir:
        output.line("Stopped", f"at {conflicts}; edit the files in {result.workdir}", "red")
        output.line("Next", f"`patchkit {result.command} --continue`, or --skip or --abort", "cyan")
    elif result.dry_run:
        output.line("Dry run", f"{conflicts}; nothing was written", "green" if result.ok else "red")
    elif not result.written:
        output.line("Done", "there was nothing to write")
