import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import patchkit
from patchkit.cli import output, sweep_report
from patchkit.cli.options import Json
from patchkit.cli.threshold import Url


def command(
    url: Url,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own traffic: a prompt on each line, or JSONL."),
    ] = None,
    batches: Annotated[
        str | None, typer.Option(metavar="1,8,32", help="Measure only these batch sizes.")
    ] = None,
    max_batch: Annotated[
        int | None,
        typer.Option(metavar="N", help="The largest batch. By default the server's cap, to 512."),
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Tokens for each request. By default 256.")
    ] = None,
    temperature: Annotated[float, typer.Option(metavar="T", help="As in your traffic.")] = 0.0,
    repeats: Annotated[int, typer.Option(metavar="N", help="Runs of each measurement.")] = 3,
    allow_traffic: Annotated[
        bool, typer.Option("--allow-traffic", help="Run although the server has other requests.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the plot, as .svg or .txt.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the batch size at which speculation stops paying.

    Loads a running SGLang server with speculation on and off, then puts its threshold back. It
    needs spec-disable, and a launch with a threshold above 0. Keys come from SGLANG_API_KEY and
    SGLANG_ADMIN_API_KEY.
    """
    gc.enable()  # unlike the other commands, this one runs for minutes
    sizes = None if batches is None else _parse_batches(batches)
    with _reassuring(), output.running(as_json) as progress:
        if plot:
            sweep_report.check_plot_path(plot)
        result = patchkit.sweep(
            url,
            prompts=prompts,
            batches=sizes,
            max_batch=max_batch,
            tokens=tokens,
            temperature=temperature,
            repeats=repeats,
            allow_traffic=allow_traffic,
            progress=progress,
        )
    if as_json:
        output.notes(result.notes)
        sweep_report.print_json(result)
    else:
        sweep_report.print_report(result)
    with output.running(as_json=False):  # the figures are out, whatever fails from here on
        problems = [result.not_restored] if result.not_restored else []
        try:
            if plot:
                sweep_report.save_plot(result, plot)
        except OSError as error:
            cause = f"the plot was not saved: {error.strerror}"
            problems.append(patchkit.Problem(cause, "check the free space there", str(plot)))
        if problems:
            raise patchkit.PatchkitError(*problems)


@contextmanager
def _reassuring() -> Iterator[None]:
    """A failure to restore the threshold would have replaced the interrupt with an error."""
    try:
        yield
    except KeyboardInterrupt:
        output.line("Stopped", "the server's threshold is as it was", "yellow", err=True)
        raise


def _parse_batches(text: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter("write whole numbers, as 1,8,32", param_hint="--batches") from None
