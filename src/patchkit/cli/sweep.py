"""The `sweep` command."""

import gc
import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Json
from patchkit.cli.threshold import Url, server_line
from patchkit.host.errors import refusal

if TYPE_CHECKING:
    from patchkit import Level, Rate, SweepResult

_COLUMNS = "{:>6}{:>15}{:>15}{:>8}{:>8}{:>10}{:>9}{:>8}"
_PLOT_WIDTH = 80
_ASCII_FRAME = str.maketrans("─│┌┐└┘├┤┬┴┼", "-|+++++++++")


def command(
    url: Url,
    prompts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read prompts from this file: one per line, or JSONL."),
    ] = None,
    batches: Annotated[
        str | None, typer.Option(metavar="1,8,32", help="Measure only these batch sizes.")
    ] = None,
    max_batch: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Largest batch size to measure [default: the server's limit, at most 512].",
        ),
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Tokens to generate per request [default: 256].")
    ] = None,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Sampling temperature; match your traffic.")
    ] = 0.0,
    repeats: Annotated[int, typer.Option(metavar="N", help="Number of runs per measurement.")] = 3,
    allow_traffic: Annotated[
        bool,
        typer.Option("--allow-traffic", help="Run even if the server is handling other requests."),
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the plot, as .svg or .txt.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the batch size above which speculation is slower.

    Benchmarks a running server with speculation on and off, then restores its threshold. The
    server needs spec-disable and must be launched with a threshold other than 0. API keys are read
    as for `threshold`.
    """
    gc.enable()  # unlike the other commands, this one runs for minutes
    sizes = None if batches is None else _parse_batches(batches)
    with _reporting_interrupt(), output.running(as_json) as progress:
        if plot:
            _check_plot_path(plot)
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
        _print_json(result)
    else:
        _print_report(result)
    with output.running(as_json=False):  # the results are printed, even if this fails
        problems = [result.not_restored] if result.not_restored else []
        try:
            if plot:
                _save_plot(result, plot)
        except OSError as error:
            cause = f"the plot was not saved: {error.strerror}"
            problems.append(patchkit.Problem(cause, "check the free space there", str(plot)))
        if problems:
            raise patchkit.PatchkitError(*problems)


@contextmanager
def _reporting_interrupt() -> Iterator[None]:
    """Confirm on Ctrl-C that the threshold was restored; a failed restore raises instead."""
    try:
        yield
    except KeyboardInterrupt:
        output.line("Stopped", "the server's threshold is unchanged", "yellow", err=True)
        raise


def _parse_batches(text: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter(
            "expected integers, as in 1,8,32", param_hint="--batches"
        ) from None


def _check_plot_path(path: Path) -> None:
    if path.suffix not in (".svg", ".txt"):
        raise refusal(
            "the plot's file name must end in .svg or .txt", "choose another name", place=str(path)
        )
    writable = os.access(path if os.path.exists(path) else path.parent, os.W_OK)
    if os.path.isdir(path) or not (os.path.isdir(path.parent) and writable):
        raise refusal("cannot write the plot", "choose a writable file", place=str(path))


def _print_json(result: "SweepResult") -> None:
    def rate(measured: "Rate | None") -> dict[str, object] | None:
        return (
            {"median": measured.median, "spread": measured.spread} | asdict(measured)
            if measured
            else None
        )

    levels = [
        {
            "batch": level.batch,
            "on": rate(level.on),
            "off": rate(level.off),
            "tuned": rate(level.tuned),
        }
        | {"speedup": level.speedup, "faster": level.faster, "share": level.share}
        for level in result.levels
    ]
    output.print_json(**asdict(result) | {"levels": levels, "worst_share": result.worst_share})


def _print_report(result: "SweepResult") -> None:
    server_line(result.server)
    runs = len(result.levels[0].on.runs)
    work = f"{result.tokens} tokens per request; " + (
        f"medians of {runs} runs" if runs > 1 else "1 run"
    )
    if result.server.ranks > 1:
        work += "; batch sizes are per rank, and tok/s is for the whole server"
    output.line("Measured", work, "cyan")
    _show("", _table(result), "")
    if len(result.levels) > 1:
        _show(_plot(result, min(shutil.get_terminal_size().columns, _PLOT_WIDTH)), "")
    output.notes(result.notes)
    if not result.not_restored:
        output.line("Restored", f"the server's earlier threshold ({result.original})", "cyan")
    output.line("Found", result.finding)
    if result.worst_share is not None:
        share = f"{result.worst_share:.1%} of the faster setting's throughput at worst (goal: 95%)"
        output.line("Checked", f"N = {result.threshold} gave {share}")
    output.line("Next", result.advice)


def _table(result: "SweepResult") -> str:
    def rate(measured: "Rate") -> str:
        return _speed(measured) + (
            f" {f'±{measured.spread:.0%}':>4}" if len(measured.runs) > 1 else ""
        )

    def row(level: "Level") -> tuple[object, ...]:
        tuned = (_speed(level.tuned), f"{level.share:.0%}") if level.tuned else ("", "")
        compared = f"{level.speedup:.2f}x", level.faster, f"{level.on.tokens_per_step:.2f}"
        return level.batch, rate(level.on), rate(level.off), *compared, *tuned

    tuned = (f"N = {result.threshold}", "of best") if result.worst_share else ("", "")
    head = ("batch", "on, tok/s", "off, tok/s", "on/off", "faster", "tok/step", *tuned)
    return "\n".join(_COLUMNS.format(*cells).rstrip() for cells in (head, *map(row, result.levels)))


def _speed(rate: "Rate") -> str:
    return f"{rate.median:,.{1 if rate.median < 100 else 0}f}"


def _plot(result: "SweepResult", width: int) -> str:
    from patchkit.tuning.plot import plot

    return plot(result.levels, result.threshold, width)


def _show(*lines: str) -> None:
    text = "\n".join(lines)
    if not sys.stdout.encoding.lower().startswith("utf"):
        text = text.translate(_ASCII_FRAME).replace("±", "~")
    typer.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def _save_plot(result: "SweepResult", path: Path) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=io.StringIO(), record=True, width=_PLOT_WIDTH)
    console.print(Text.from_ansi(_plot(result, _PLOT_WIDTH)), no_wrap=True)
    console.print("", _table(result), sep="\n", highlight=False)
    as_svg = path.suffix == ".svg"
    saved = console.export_svg(title=result.server.model) if as_svg else console.export_text()
    path.write_text(saved, encoding="utf-8")
    output.line("Saved", str(path), err=True)
