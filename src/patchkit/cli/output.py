"""Lines, JSON and errors. Results go to standard output, and everything else to standard error."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import TextIO

import typer

from patchkit.cli.progress import showing_progress
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.progress import Progress
from patchkit.host.redaction import without_secrets
from patchkit.host.text import printable
from patchkit.host.tree.tree import Tree

STATE_COLOURS = {
    "applied": "green",
    "edited": "yellow",
    "lost": "red",
    "partial": "yellow",
    "outdated": "yellow",
    "absent": "red",
}
_VERB_WIDTH = 9
_QUOTED_COMMAND = re.compile(r"`patchkit [^`]*`")


def line(verb: str, text: str, colour: str = "green", *, err: bool = False) -> None:
    """One thing done, with its verb in a column."""
    labelled(f"{verb:>{_VERB_WIDTH}} ", text, colour, err=err)


def labelled(
    label: str, text: str, colour: str | None = None, *, err: bool = False, prose: bool = False
) -> None:
    """Text after a label. In a log it stays one line, for grep, unless it is `prose`.

    It is wrapped at spaces only, and not in a quoted command, so that both can be copied.
    """
    text = printable(text)
    if prose or (sys.stderr if err else sys.stdout).isatty():
        text = _QUOTED_COMMAND.sub(lambda it: it[0].replace(" ", "\0"), text)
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
    for path, fate in files.items():
        if dry_run:
            line("Would be", f"{fate}: {path}")
        else:
            line(fate.capitalize(), path)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def no_patches(tree: Tree | None, named: str | None) -> str:
    if tree is None and named:
        return f"no package of {named} has patches"
    if tree is None:
        return "no patched tree is known to this user; name one with --target"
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


def _with_safe_notes(document: object) -> object:
    """With several hosts, each has notes of its own."""
    if not isinstance(document, dict):
        return document
    safe = {name: _with_safe_notes(value) for name, value in document.items()}
    if isinstance(texts := document.get("notes"), list | tuple):
        safe["notes"] = [without_secrets(text) for text in texts]
    return safe


@contextmanager
def after_the_change() -> Iterator[None]:
    """Exit 1 would say that nothing changed, so a full log disk is let pass."""
    try:
        yield
    except OSError:
        discard(sys.stdout, sys.stderr)


def discard(*streams: TextIO) -> None:
    """Or Python fails on them again, as it flushes them at its exit."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def running(as_json: bool) -> Iterator[Progress]:
    """Show progress while the library works, and turn its refusal into messages and exit 1."""
    try:
        with showing_progress() as progress:
            yield progress
    except PatchkitError as error:
        problems(error.problems, "error: ", "red")
        if as_json:
            print_json(errors=[asdict(problem) for problem in error.problems])
        raise typer.Exit(1) from None
