"""A sweep's result as a table, a plot, JSON or a file."""

import io
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from patchkit.cli import output
from patchkit.cli.threshold import server_line
from patchkit.host.errors import refusal

if TYPE_CHECKING:
    from patchkit import Level, Rate, SweepResult

_COLUMNS = "{:>6}{:>15}{:>15}{:>8}{:>8}{:>10}{:>9}{:>8}"
_PLOT_WIDTH = 80
_ASCII_FRAME = str.maketrans("─│┌┐└┘├┤┬┴┼", "-|+++++++++")


def check_plot_path(path: Path) -> None:
    if path.suffix not in (".svg", ".txt"):
        raise refusal("a plot is saved as .svg or .txt", "change the name", place=str(path))
    writable = os.access(path if os.path.exists(path) else path.parent, os.W_OK)
    if os.path.isdir(path) or not (os.path.isdir(path.parent) and writable):
        raise refusal("the plot cannot be written", "name a writable file", place=str(path))


def print_json(result: "SweepResult") -> None:
    def rate(it: "Rate | None") -> dict[str, object] | None:
        return {"median": it.median, "spread": it.spread} | asdict(it) if it else None

    levels = [
        {"batch": it.batch, "on": rate(it.on), "off": rate(it.off), "tuned": rate(it.tuned)}
        | {"speedup": it.speedup, "faster": it.faster, "share": it.share}
        for it in result.levels
    ]
    output.print_json(**asdict(result) | {"levels": levels, "worst_share": result.worst_share})


def print_report(result: "SweepResult") -> None:
    server_line(result.server)
    runs = len(result.levels[0].on.runs)
    work = f"{result.tokens} tokens a request; " + (
        f"medians of {runs} runs" if runs > 1 else "1 run"
    )
    if result.server.ranks > 1:
        work += "; the batch is each rank's, and tok/s the whole server's"
    output.line("Measured", work, "cyan")
    _show("", _table(result), "")
    if len(result.levels) > 1:
        _show(_plot(result, min(shutil.get_terminal_size().columns, _PLOT_WIDTH)), "")
    output.notes(result.notes)
    if not result.not_restored:
        output.line("Restored", f"the server's earlier threshold ({result.original})", "cyan")
    output.line("Found", result.finding)
    if result.worst_share is not None:
        share = f"{result.worst_share:.1%} of the better side at its worst; the goal is 95%"
        output.line("Checked", f"N = {result.threshold} gave {share}")
    output.line("Next", result.advice)


def _table(result: "SweepResult") -> str:
    def rate(it: "Rate") -> str:
        return _speed(it) + (f" {f'±{it.spread:.0%}':>4}" if len(it.runs) > 1 else "")

    def row(it: "Level") -> tuple[object, ...]:
        tuned = (_speed(it.tuned), f"{it.share:.0%}") if it.tuned else ("", "")
        compared = f"{it.speedup:.2f}x", it.faster, f"{it.on.tokens_per_step:.2f}"
        return it.batch, rate(it.on), rate(it.off), *compared, *tuned

    tuned = (f"N = {result.threshold}", "of best") if result.worst_share else ("", "")
    head = ("batch", "on, tok/s", "off, tok/s", "on/off", "faster", "tok/step", *tuned)
    return "\n".join(_COLUMNS.format(*it).rstrip() for it in (head, *map(row, result.levels)))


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


def save_plot(result: "SweepResult", path: Path) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=io.StringIO(), record=True, width=_PLOT_WIDTH)
    console.print(Text.from_ansi(_plot(result, _PLOT_WIDTH)), no_wrap=True)
    console.print("", _table(result), sep="\n", highlight=False)
    as_svg = path.suffix == ".svg"
    saved = console.export_svg(title=result.server.model) if as_svg else console.export_text()
    path.write_text(saved, encoding="utf-8")
    output.line("Saved", str(path), err=True)
