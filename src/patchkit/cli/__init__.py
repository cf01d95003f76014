"""The command line. Each command has a module here, and no other package prints."""

import errno
import gc
import sys
from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any

import typer

from patchkit.cli import options, output

# Each command's `module:function` in this package, under its heading in the help.
_COMMANDS = {
    "Patch a server": {
        "apply": "apply:command",
        "revert": "revert:command",
        "status": "status:command",
        "diff": "diff:command",
        "sync": "sync:command",
        "wheel": "wheel:command",
        "list": "catalogue:list_command",
        "show": "catalogue:show_command",
    },
    "Launch and tune a server": {
        "probe": "probe:command",
        "preflight": "preflight:command",
        "run": "run:command",
        "sweep": "sweep:command",
        "threshold": "threshold:command",
    },
    "Write your own patches": {
        "import": "import_diff:command",
        "capture": "capture:command",
        "rebase": "rebase:command",
        "backport": "rebase:backport_command",
        "new": "new_patch:command",
        "matrix": "matrix:command",
        "snapshot": "snapshot:app",
    },
}
_NAMES = [name for commands in _COMMANDS.values() for name in commands]


def build_app(names: Collection[str] = _NAMES) -> typer.Typer:
    """Return the application with these commands, by default all."""
    app = typer.Typer(
        name="patchkit",
        cls=options.Commands,
        callback=_options,
        help="Apply, verify and revert patches to an installed SGLang or vLLM.",
        epilog="Use `patchkit help COMMAND` for more information on a command.",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # its tracebacks would print local variables
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for heading, commands in _COMMANDS.items():
        for name, reference in commands.items():
            if name in names:
                _add_command(app, name, reference, heading)
    app.command("help", cls=options.Command, rich_help_panel="Get help")(_help)
    return app


def _add_command(app: typer.Typer, name: str, reference: str, heading: str) -> None:
    """A module that needs its own parsing has typer's options for that in `PARSING`."""
    module_name, _, attribute = reference.partition(":")
    module = import_module(f"{__name__}.{module_name}")
    command = getattr(module, attribute)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name, rich_help_panel=heading)
    else:
        parsing = {"cls": options.Command, **getattr(module, "PARSING", {})}
        app.command(name, rich_help_panel=heading, **parsing)(command)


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
    # Loading every command would take a tenth of the time of `status`.
    app = build_app([name for name in sys.argv[1:2] if name in _NAMES] or _NAMES)
    try:
        app(prog_name="patchkit")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        output.discard(sys.stdout)
        sys.exit(f"error: cannot write the output: {error.strerror}")
    finally:
        gc.freeze()  # skips the garbage collection at exit
