"""The matrix as a grid: a row for each release, and a column for each patch."""

import shutil
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from patchkit.cli import output
from patchkit.host.text import printable

if TYPE_CHECKING:
    from patchkit import Cell, Matrix

_GAP = 2
_COLOURS = {"applies": "green", "already there": "cyan", "breaks": "red", "error": "yellow"}

_Column = list[tuple[str, str | None]]
"""Texts and their colours, the heading first."""


def print_grids(matrix: "Matrix") -> None:
    width = shutil.get_terminal_size().columns
    for package, grid in matrix.grids().items():
        rows = list(grid.values())
        releases: _Column = [(package, None), *((_release(row[0]), None) for row in rows)]
        patches = [_column(cells) for cells in zip(*rows, strict=True)]
        for block in _blocks(patches, width - _width(releases)):
            _print_block([releases, *block, *_variants(rows)], width)


def _release(cell: "Cell") -> str:
    return cell.version if cell.pinned else f"{cell.version} (new)"


def _column(cells: "Sequence[Cell]") -> _Column:
    return [(cells[0].patch, None), *((it.label, _COLOURS[it.verdict.outcome]) for it in cells)]


def _variants(rows: "Sequence[Sequence[Cell]]") -> list[_Column]:
    """There is room for them beside a single patch."""
    names = [" ".join(printable(row[0].verdict.variant or "").split()) for row in rows]
    if len(rows[0]) > 1 or set(names) <= {"", "default"}:
        return []
    return [[(name, None) for name in ("variant", *names)]]


def _blocks(columns: Sequence[_Column], room: int) -> Iterator[list[_Column]]:
    """Columns that do not fit go in a further grid."""
    block: list[_Column] = []
    for column in columns:
        if block and sum(map(_width, (*block, column))) - _GAP > room:
            yield block
            block = []
        block.append(column)
    yield block


def _width(column: _Column) -> int:
    return max(len(text) for text, _ in column) + _GAP


def _print_block(columns: Sequence[_Column], room: int) -> None:
    widths = [_width(column) for column in columns]
    for number, row in enumerate(zip(*columns, strict=True)):
        line, left = "", room
        for (text, colour), width in zip(row, widths, strict=True):
            shown = text if len(text) <= left else f"{text[: max(left - 3, 0)]}..."[: max(left, 0)]
            line += output.styled(shown, colour, bold=number == 0) + " " * (width - len(shown))
            left -= width
        typer.echo(line.rstrip())
    typer.echo()
