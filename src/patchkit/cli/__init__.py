"""The command line. Each command has a module here, and no other package prints."""

import errno
import gc
import sys
from functools import partial
from typing import Annotated, Any

import typer

from patchkit.cli import (
    apply,
    capture,
    catalogue,
    diff,
    import_diff,
    matrix,
    new_patch,
    options,
    output,
    preflight,
    probe,
    rebase,
    revert,
    run,
    snapshot,
    status,
    sweep,
    sync,
    threshold,
    wheel,
)

app = typer.Typer(
    name="patchkit",
    cls=options.Commands,
    help="Apply, verify and revert patches to an installed SGLang or vLLM.",
    epilog="Use `patchkit help COMMAND` for more information on a command.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # its tracebacks would print local variables
    context_settings={"help_option_names": ["-h", "--help"]},
)

_patching = partial(app.command, cls=options.Command, rich_help_panel="Patch a server")
_patching("apply")(apply.command)
_patching("revert")(revert.command)
_patching("status")(status.command)
_patching("diff")(diff.command)
_patching("sync")(sync.command)
_patching("wheel")(wheel.command)
_patching("list")(catalogue.list_command)
_patching("show")(catalogue.show_command)

_serving = partial(_patching, rich_help_panel="Launch and tune a server")
_serving("probe", context_settings=probe.SETTINGS)(probe.command)
_serving("preflight", context_settings={"allow_interspersed_args": False})(preflight.command)
_serving("run", cls=run.SplitAtDashes)(run.command)
_serving("sweep")(sweep.command)
_serving("threshold")(threshold.command)

_WRITING = "Write your own patches"
_writing = partial(_patching, rich_help_panel=_WRITING)
_writing("import")(import_diff.command)
_writing("capture")(capture.command)
_writing("rebase")(rebase.command)
_writing("backport")(rebase.backport_command)
_writing("new")(new_patch.command)
_writing("matrix")(matrix.command)
app.add_typer(snapshot.app, name="snapshot", rich_help_panel=_WRITING)


@app.command("help", cls=options.Command, rich_help_panel="Get help")
def _help(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[COMMAND]...", help="The command to describe.")
    ] = None,
) -> None:
    """Show help for a command."""
    current: Any = context.find_root()
    for name in names or ():
        command = getattr(current.command, "commands", {}).get(name)
        if command is None:
            raise typer.BadParameter(f"no such command {name!r}; `patchkit help` lists them")
        current = type(current)(command, current, name, **command.context_settings)
    typer.echo(current.get_help())


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"patchkit {version('patchkit-serving')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False,
        "--version",
        help="Show the version and exit.",
        callback=_print_version,
        is_eager=True,
    ),
) -> None:
    pass


def main() -> None:
    output.reopen_streams()
    gc.disable()  # runs are short, and most objects live until exit
    try:
        app(prog_name="patchkit")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        output.discard(sys.stdout)
        sys.exit(f"error: cannot write the output: {error.strerror}")
    finally:
        gc.freeze()  # skips the garbage collection at exit
