"""The matrix as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from patchkit.compatibility.results import Cell, Matrix
from patchkit.host.text import printable


def report(matrix: Matrix) -> str:
    parts = [f"## patchkit matrix: {matrix.summary}", support_table(matrix)]
    for broken in matrix.breaks:
        problems = "\n".join(map(str, broken.first.verdict.problems))
        parts += [f"### {_text(broken.headline)}", _fenced(problems)]
    parts += [f"Note: {_text(note)}" for note in matrix.notes]
    for package, grid in matrix.grids().items():
        head = [package, *(cell.patch for cell in next(iter(grid.values())))]
        rows = ([version, *(cell.label for cell in row)] for version, row in grid.items())
        parts += ["<details><summary>Each release</summary>", _table(head, rows), "</details>"]
    return "\n\n".join(parts) + "\n"


def support_table(matrix: Matrix) -> str:
    """A row for each range of releases that fare alike."""
    rows = (
        [
            run[0].patch,
            f"{run[0].package} {_span(run)}",
            run[0].verdict.variant or "",
            f"{run[0].verdict.outcome} ({len(run)})",
            ", ".join(_engine_spans(run)) or "none",
        ]
        for run in matrix.runs(lambda cell: (cell.verdict.outcome, cell.verdict.variant))
    )
    return _table(["patch", "releases", "variant", "matrix", "has also run on"], rows)


def _engine_spans(cells: Sequence[Cell]) -> Iterator[str]:
    for ran, group in groupby(cells, lambda cell: cell.ran_on_engine):
        if ran:
            yield _span(list(group))


def _span(cells: Sequence[Cell]) -> str:
    return " to ".join(dict.fromkeys([cells[0].version, cells[-1].version]))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(map(_text, row))} |" for row in (head, *rows))
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@:]", r"\\\g<0>", printable(" ".join(text.split())))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"
