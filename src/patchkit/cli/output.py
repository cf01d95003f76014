"""Printing results to standard output, and errors and progress to standard error."""

import io
import json
import os
import re
import shutil
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TextIO

import typer

from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress, Step
from patchkit.host.redaction import printable, without_secrets
from patchkit.host.tree.tree import Tree

STATE_COLOURS = {
    "applied": "green",
    "edited": "yellow",
    "lost": "red",
    "partial": "yellow",
    "shadowed": "red",
    "outdated": "yellow",
    "absent": "red",
}
_VERB_WIDTH = 9
_QUOTED_COMMAND = re.compile(r"`patchkit [^`]*`")

_PROGRESS_DELAY_SECONDS = 0.5


def line(verb: str, text: str, colour: str = "green", *, err: bool = False) -> None:
    """Print a status line, with its verb right-aligned in the first column."""
    labelled(f"{verb:>{_VERB_WIDTH}} ", text, colour, err=err)


def labelled(
    label: str, text: str, colour: str | None = None, *, err: bool = False, prose: bool = False
) -> None:
    """Print text after a coloured label.

    The text is wrapped on a terminal, or always if it is `prose`; in a log it stays on one line for
    grep. Paths and quoted commands are never split, so that they can be copied.
    """
    text = printable(text)
    if prose or (sys.stderr if err else sys.stdout).isatty():
        text = _QUOTED_COMMAND.sub(lambda match: match[0].replace(" ", "\0"), text)
        width = max(shutil.get_terminal_size().columns - len(label), 20)
        parts = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * len(label)}".join(parts).replace("\0", " ")
    typer.echo((styled(label, colour, bold=bool(colour)) + text).rstrip(), err=err)


def styled(text: str, colour: str | None, *, bold: bool) -> str:
    if text and (colour or bold) and not os.environ.get("NO_COLOR"):
        return typer.style(text, fg=colour, bold=bold)
    return text


def tree_line(tree: Tree, *, err: bool = False) -> None:
    text = f"{tree.root} ({tree.package} {tree.version or 'of unknown version'}, {tree.kind})"
    line("Tree", f"{tree.host.name}:{text}" if tree.host else text, "cyan", err=err)


def file_lines(files: Mapping[str, str], dry_run: bool) -> None:
    for path, outcome in files.items():
        if dry_run:
            line("Would be", f"{outcome}: {path}")
        else:
            line(outcome.capitalize(), path)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def no_patches(tree: Tree | None, named: str | None) -> str:
    if tree is None and named:
        return f"no package of {named} has patches"
    if tree is None:
        return "no patched install is recorded for this user; choose one with --target"
    return f"no patches are recorded in {tree.store.folder}"


def notes(texts: Iterable[str]) -> None:
    for text in texts:
        labelled("note: ", without_secrets(text), "yellow", err=True)


def problems(found: Iterable[Problem], label: str, colour: str) -> None:
    for problem in found:
        labelled(label, problem.cause, colour, err=True)
        place = [f"at: {problem.place}"] if problem.place else []
        for detail in (*place, *problem.details):
            labelled("  ", detail, err=True)
        labelled("  next: ", problem.next_step, "cyan", err=True)


def with_packages(result: Any, fields: Callable[[Any], dict[str, object]]) -> dict[str, object]:
    """Return a result's JSON object. If it spans several packages, each has one of its own too."""
    parts = {"packages": [fields(package) for package in result.packages]}
    return fields(result) | parts if result.packages else fields(result)


def tree_json(tree: Tree | None) -> dict[str, object] | None:
    if tree is None:
        return None
    return {
        "host": tree.host and tree.host.name,
        "root": str(tree.root),
        "package": tree.package,
        "version": tree.version,
        "kind": tree.kind,
        "state_folder": str(tree.store.folder),
    }


def print_json(**document: object) -> None:
    typer.echo(json.dumps(_with_safe_notes(document), indent=2))


@contextmanager
def after_the_change() -> Iterator[None]:
    """Ignore output errors once a change is made: exit code 1 would mean that nothing changed."""
    try:
        yield
    except OSError:
        discard(sys.stdout, sys.stderr)


def discard(*streams: TextIO) -> None:
    """Redirect broken streams to /dev/null, so that flushing them at exit does not fail."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def running(as_json: bool) -> Iterator[Progress]:
    """Show progress during the block. On a `PatchkitError`, print it and exit with 1."""
    try:
        with showing_progress() as progress:
            yield progress
    except PatchkitError as error:
        problems(error.problems, "error: ", "red")
        if as_json:
            print_json(errors=[asdict(problem) for problem in error.problems])
        raise typer.Exit(1) from None


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Show progress on standard error: a spinner or bar on a terminal, plain lines in a log.

    Nothing is shown or imported if the block finishes quickly.
    """
    steps, finished = [Step("working")], threading.Event()

    def watch() -> None:
        finished.wait(_PROGRESS_DELAY_SECONDS)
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


def reopen_streams() -> None:
    """Reopen standard output and error to tolerate unencodable text and closed pipes."""
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)


def _with_safe_notes(document: object) -> object:
    """Redact secrets in every `notes` list, including those nested under each host."""
    if not isinstance(document, dict):
        return document
    safe = {name: _with_safe_notes(value) for name, value in document.items()}
    if isinstance(texts := document.get("notes"), list | tuple):
        safe["notes"] = [without_secrets(text) for text in texts]
    return safe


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

    if steps[-1].may_prompt:  # a prompt may have started while rich was being imported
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
    """Print steps as plain lines: in a log, or on a terminal while a prompt may be showing."""
    shown = {"working", "planning"}
    while not finished.is_set() and (steps[-1].may_prompt or not sys.stderr.isatty()):
        text = steps[-1].text
        would_follow_a_question = text.startswith("connecting to ") and sys.stderr.isatty()
        if text not in shown and not would_follow_a_question:
            shown.add(text)
            typer.echo(f"{printable(text)} ...", err=True)
        finished.wait(0.1)


class _Pipe(io.FileIO):
    """A file that ignores a closed pipe, so that `| grep -q` does not change the exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _reopened(stream: TextIO | None) -> TextIO:
    """Return a tolerant copy of the stream, which is None if it was closed with `>&-`."""
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)
    file = io.BufferedWriter(_Pipe(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(file, encoding, errors="backslashreplace", line_buffering=True)
