import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Json, OneHost, Python, Target
from patchkit.remote.connect import connect

if TYPE_CHECKING:
    from patchkit import Captured


def _option(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def command(
    out: Annotated[str, _option("PATH", "Write the patch to this new .py file or folder.")],
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    manage: Annotated[
        bool | None,
        typer.Option(
            "--manage/--no-manage",
            help="Record the new patch as applied, so that revert can remove the edits. "
            "Prompts in a terminal; otherwise defaults to no.",
            show_default=False,
        ),
    ] = None,
    since: Annotated[
        str | None, _option("REF", "In a git checkout, include the commits made after REF.")
    ] = None,
    base: Annotated[
        str | None,
        _option("FILES", "The unedited files: a wheel, a tree or a release (sglang==0.5.9)."),
    ] = None,
    exclude: Annotated[
        list[str] | None, _option("GLOB", "Exclude matching files or folders. Can be repeated.")
    ] = None,
    name: Annotated[str | None, _option("NAME", "Name of the patch [default: from --out].")] = None,
    as_json: Json = False,
) -> None:
    """Create a patch from manual edits in the target."""
    machine = hosts.only(host)
    with ExitStack() as connection:  # stays open during the prompt
        with output.running(as_json) as progress:
            where = connection.enter_context(connect(target, python, machine, progress))
            result = patchkit.capture(
                out=out,
                target=target,
                python=python,
                host=where.host,
                name=name,
                since=since,
                base=base,
                exclude=exclude or (),
                manage=bool(manage),
                progress=progress,
            )
        _present(result, may_ask=manage is None, as_json=as_json)


def _present(result: "Captured", *, may_ask: bool, as_json: bool) -> None:
    with output.after_the_change():
        output.notes(result.notes)
        if as_json:
            _print_json(result)
            return
        _print_capture(result)
        if may_ask and _is_wanted(result):
            with output.running(as_json):
                result = result.manage()
        _print_management(result)


def _is_wanted(result: "Captured") -> bool:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        return False
    for path in result.rewritten:
        output.notes([f"--manage reformats {path} to match the patch, and saves your version"])
    try:
        return typer.confirm("Manage these edits, so that `patchkit revert` can remove them?")
    except typer.Abort:  # the patch is already written, so this is no failure
        typer.echo()
        return False


def _print_json(result: "Captured") -> None:
    output.print_json(
        tree=output.tree_json(result.tree),
        base=result.base,
        name=result.patch.name,
        variant=result.variant,
        files=result.files,
        passed_over=result.passed_over,
        written=list(map(str, result.written)),
        managed=result.managed,
        rewritten=result.rewritten if result.managed else [],
        saved=result.saved and str(result.saved),
        notes=result.notes,
    )


def _print_capture(result: "Captured") -> None:
    output.tree_line(result.tree)
    output.line("Against", result.base, "cyan")
    for path, why in result.passed_over.items():
        output.line("Skipped", f"{path} ({why})", "yellow")
    for path, kind in result.files.items():
        output.line("Found", f"{path} ({kind})")
    for written in result.written:
        output.line("Wrote", str(written))
    output.line("Captured", result.patch.name)


def _print_management(result: "Captured") -> None:
    if result.managed:
        for path in result.rewritten:
            output.line("Rewrote", f"{path}, to match the patch's formatting")
        if result.saved:
            output.line("Saved", f"your versions in {result.saved}", "cyan")
        output.line("Managed", f"{result.patch.name} is applied; `patchkit revert` removes it")
    else:
        output.line("Next", "for `patchkit revert` to work, run this again with --manage", "cyan")
