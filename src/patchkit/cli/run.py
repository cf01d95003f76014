from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer

from patchkit.cli import apply, hosts, output
from patchkit.cli.options import (
    VERIFY_HELP,
    Base,
    Command,
    Exclude,
    OneHost,
    Python,
    Recount,
    Target,
    Verify,
    patch_argument,
)
from patchkit.host.errors import PatchkitError, explaining_os_errors

if TYPE_CHECKING:
    from patchkit import ApplyResult

_COMMAND = "patchkit.command"


class SplitAtDashes(Command):
    """Splits the patches from the command before parsing, since the parser drops `--`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[end + 1 :]
        asks_for_help = {*args} & {*ctx.help_option_names} or ctx.resilient_parsing
        if args and not (ctx.meta[_COMMAND] or asks_for_help):
            raise typer.BadParameter("put -- and a command after the patches", ctx)
        return super().parse_args(ctx, args[:end])


PARSING = {"cls": SplitAtDashes}


def command(
    context: typer.Context,
    patches: Annotated[
        list[str],
        patch_argument(
            "The patches, as for apply, then -- and the command to run.", "PATCH... -- COMMAND"
        ),
    ],
    target: Target = None,
    python: Python = None,
    host: OneHost = None,
    verify: Annotated[Verify, typer.Option(help=VERIFY_HELP)] = "auto",
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
) -> None:
    """Run a command with patches, without changing the install.

    Verifies the patches as apply does, and exits with the command's exit code.
    """
    from patchkit.api.run import prepare, run_and_wait
    from patchkit.remote.connect import connect  # late: these load libcst

    words = context.meta[_COMMAND]
    with ExitStack() as stack:
        with output.running(as_json=False) as progress:
            connecting = connect(target, python, hosts.only(host), progress, relays_signals=True)
            where = stack.enter_context(connecting)
            planned, ready = prepare(
                patches, words, where, verify, base, progress, recount, exclude or ()
            )
        _print_lines(planned)
        try:
            if ready.host is None:
                with explaining_os_errors():
                    ready.replace_this_process()
            code = run_and_wait(ready)
        except PatchkitError as error:
            output.problems(error.problems, "error: ", "red")
            code = 1
    raise typer.Exit(code if code >= 0 else 128 - code)  # as a shell reports a signal


def _print_lines(planned: "ApplyResult") -> None:
    """Print on standard error, since standard output belongs to the command."""
    output.tree_line(planned.tree, err=True)
    if planned.python:
        output.line("Python", planned.python, "cyan", err=True)
    apply.print_stand_in(planned.verification, err=True)
    reasons = {**planned.verification.modules, **planned.verification.checks}.values()
    if levels := [*planned.verification.levels.values()]:
        imported = f"{levels.count('imported')} of them by import"
        output.line("Checked", f"{output.counted(len(levels), 'module')}, {imported}", err=True)
    for why in dict.fromkeys(filter(None, reasons)):
        output.line("Skipped", f"import: {why}", "yellow", err=True)
    output.notes(planned.notes)
    for patch in planned.patches:
        if patch.outcome == "not for this tree":
            output.line("Skipped", f"{patch.name}: {patch.outcome}", "yellow", err=True)
        else:
            how = "for this command only" if patch.outcome == "applied" else patch.outcome
            output.line("In effect", f"{patch.name} ({how})", err=True)
