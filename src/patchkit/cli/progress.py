"""Progress on standard error: a spinner or a bar on a terminal, and a plain line in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from patchkit.host.progress import Progress, Step
from patchkit.host.text import printable

_PATIENCE_SECONDS = 0.5


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Shows nothing, and loads nothing, for a run that is over at once."""
    steps, finished = [Step("working")], threading.Event()

    def watch() -> None:
        finished.wait(_PATIENCE_SECONDS)
        while not finished.is_set():
            _log(steps, finished)
            if not finished.is_set():
                _animate(steps, finished)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield steps.append
    finally:
        finished.set()
        watcher.join()


def _animate(steps: list[Step], finished: threading.Event) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner = Spinner("dots", style="cyan")

    def view() -> Table:
        step, row = steps[-1], Table.grid(padding=(0, 1))
        bar = [ProgressBar(step.total, step.done, width=24)] if step.total else []
        row.add_row(spinner, Text(step.text), *bar, _count(step))
        return row

    if steps[-1].may_prompt:  # it came while rich was loading
        return
    with Live(
        console=Console(stderr=True), transient=True, get_renderable=view, refresh_per_second=10
    ):
        while not (steps[-1].may_prompt or finished.wait(0.01)):
            pass


def _count(step: Step) -> str:
    if not step.total:
        return ""
    if step.unit == "bytes":
        return f"{step.done / 2**20:.1f}/{step.total / 2**20:.1f} MiB"
    return f"{step.done}/{step.total} {step.unit}"


def _log(steps: list[Step], finished: threading.Event) -> None:
    """On a terminal, only while an animation would wipe out a question."""
    shown = {"working", "planning"}
    while not finished.is_set() and (steps[-1].may_prompt or not sys.stderr.isatty()):
        text = steps[-1].text
        would_follow_a_question = text.startswith("connecting to ") and sys.stderr.isatty()
        if text not in shown and not would_follow_a_question:
            shown.add(text)
            typer.echo(f"{printable(text)} ...", err=True)
        finished.wait(0.1)
