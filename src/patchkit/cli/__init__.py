"""The command line: a file for each command, and the only code that prints."""

import errno
import gc
import io
import sys

import typer

from patchkit.cli import (
    apply,
    capture,
    diff,
    import_diff,
    listing,
    matrix,
    new_patch,
    output,
    preflight,
    probe,
    revert,
    run,
    show,
    snapshot,
    status,
    sweep,
    threshold,
)

app = typer.Typer(
    name="patchkit",
    help="Patch an installed model server by syntax, with checks before and an exact way back.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # its tracebacks would print local variables
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("apply")(apply.command)
app.command("revert")(revert.command)
app.command("status")(status.command)
app.command("diff")(diff.command)
app.command("probe", context_settings=probe.SETTINGS)(probe.command)
app.command("run", cls=run.SplitAtDashes)(run.command)
app.command("preflight", context_settings={"allow_interspersed_args": False})(preflight.command)
app.command("list")(listing.command)
app.command("show")(show.command)
app.command("import")(import_diff.command)
app.command("capture")(capture.command)
app.command("new")(new_patch.command)
app.command("sweep")(sweep.command)
app.command("threshold")(threshold.command)
app.command("matrix")(matrix.command)
app.add_typer(snapshot.app, name="snapshot")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"patchkit {version('patchkit-serving')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", help="Show the version.", callback=_print_version, is_eager=True
    ),
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does
    gc.disable()  # a run is short, and what it makes lives to the end
    try:
        app(prog_name="patchkit")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        output.discard(sys.stdout)
        sys.exit(f"error: the output cannot be written: {error.strerror}")
    finally:
        gc.freeze()  # or Python would still collect once at exit
