"""The `matrix` command."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import hosts, output
from patchkit.cli.options import Base, Exclude, Json, OneHost, Python, Recount, patch_argument
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.host.redaction import printable

if TYPE_CHECKING:
    from patchkit import Cell, Matrix

_GAP = 2
_COLOURS = {"applies": "green", "already there": "cyan", "breaks": "red", "error": "yellow"}
_Column = list[tuple[str, str | None]]
"""A column's cells as (text, colour), starting with the heading."""


def command(
    patches: Annotated[
        list[str] | None,
        patch_argument("The patches to test [default: the whole catalogue].", "[PATCH]..."),
    ] = None,
    releases: Annotated[
        list[str] | None,
        typer.Option(
            "--releases",
            "-r",
            metavar="RANGE",
            help="The releases to test, such as vllm or 'sglang>=0.5.9,<0.5.14'. Can be repeated "
            "[default: all pinned releases].",
        ),
    ] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Also test releases newer than the pinned ones.")
    ] = False,
    together: Annotated[
        bool, typer.Option("--together", help="Apply the patches together instead of separately.")
    ] = False,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="TREE", help="Test the patches that this install has, if none is named."
        ),
    ] = None,
    python: Python = None,
    host: OneHost = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Markdown report.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Number of parallel jobs [default: CPU count]."),
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=1, max=86400, metavar="SECONDS", help="Time limit for each job.")
    ] = 120,
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Test patches against a range of releases.

    On each release, applies and verifies each patch, applies it again and reverts it. Exits with 1
    if any of this fails.
    """
    for name in patches or ():
        if re.match(r"\w+[<>=!~]=?\d", name) and not os.path.exists(name):
            raise typer.BadParameter(f"pass releases with -r, as in -r '{name}'")
    with output.running(as_json) as progress, explaining_os_errors():
        for path in filter(None, (markdown, junit)):
            _require_writable(path)
        result = patchkit.matrix(
            *patches or (),
            releases=releases or (),
            latest=latest,
            together=together,
            target=target,
            python=python,
            host=hosts.only(host),
            base=base,
            recount=recount,
            exclude=exclude or (),
            jobs=jobs,
            timeout=timeout,
            progress=progress,
        )
        for report, render in ((markdown, result.markdown), (junit, result.junit)):
            if report:
                report.parent.mkdir(parents=True, exist_ok=True)
                report.write_text(render(), encoding="utf-8")
    (_print_json if as_json else _print_lines)(result)
    raise typer.Exit(0 if result.ok else 1)


def _require_writable(report: Path) -> None:
    """Check a report's path before the run, which may take minutes."""
    nearest = next(path for path in (report, *report.absolute().parents) if path.exists())
    is_right_kind = not report.is_dir() if nearest == report else nearest.is_dir()
    if not is_right_kind or not os.access(nearest, os.W_OK):
        raise refusal("cannot write the report", "choose a writable file", place=str(report))


def _print_json(result: "Matrix") -> None:
    output.notes(result.notes)
    output.print_json(
        ok=result.ok,
        cells=[
            {
                "patch": cell.patch,
                "release": cell.release,
                **asdict(cell.verdict),
                "ran_on_engine": cell.ran_on_engine,
                "pinned": cell.pinned,
            }
            for cell in result.cells
        ],
        breaks=[
            {
                "patch": broken.first.patch,
                "outcome": broken.first.verdict.outcome,
                "first": broken.first.release,
                "last": broken.cells[-1].release,
                "after": broken.after and broken.after.release,
                "problems": [asdict(problem) for problem in broken.first.verdict.problems],
            }
            for broken in result.breaks
        ],
        notes=result.notes,
    )


def _print_lines(result: "Matrix") -> None:
    _print_grids(result)
    for broken in result.breaks:
        output.labelled(f"{broken.first.verdict.outcome}: ", broken.headline, "red")
        for problem in broken.first.verdict.problems:
            output.labelled("  ", problem.cause)
            place = [f"at: {problem.place}"] if problem.place else []
            for detail in (*place, *problem.details):
                output.labelled("    ", detail)
        for step in dict.fromkeys(problem.next_step for problem in broken.first.verdict.problems):
            output.labelled("  next: ", step, "cyan")
        typer.echo()
    output.notes(result.notes)
    if any(cell.label == "applies, has run" for cell in result.cells):
        output.notes(
            ['"has run" comes from the patch\'s own test results; see `patchkit show PATCH`']
        )
    output.line("Matrix", result.summary, "green" if result.ok else "red")


def _print_grids(matrix: "Matrix") -> None:
    """Print a grid for each package, with a row per release and a column per patch."""
    width = shutil.get_terminal_size().columns
    for package, grid in matrix.grids().items():
        rows = list(grid.values())
        releases: _Column = [(package, None), *((_release(row[0]), None) for row in rows)]
        patches = [_column(cells) for cells in zip(*rows, strict=True)]
        for block in _split_to_fit(patches, width - _width(releases)):
            _print_block([releases, *block, *_variant_columns(rows)], width)


def _release(cell: "Cell") -> str:
    return cell.version if cell.pinned else f"{cell.version} (new)"


def _column(cells: "Sequence[Cell]") -> _Column:
    return [
        (cells[0].patch, None),
        *((cell.label, _COLOURS[cell.verdict.outcome]) for cell in cells),
    ]


def _variant_columns(rows: "Sequence[Sequence[Cell]]") -> list[_Column]:
    """Return a column of variant names if the grid has only one patch, else no column."""
    names = [" ".join(printable(row[0].verdict.variant or "").split()) for row in rows]
    if len(rows[0]) > 1 or set(names) <= {"", "default"}:
        return []
    return [[(name, None) for name in ("variant", *names)]]


def _split_to_fit(columns: Sequence[_Column], room: int) -> Iterator[list[_Column]]:
    """Split the columns into groups that fit the terminal's width."""
    block: list[_Column] = []
    for column in columns:
        if block and sum(map(_width, (*block, column))) - _GAP > room:
            yield block
            block = []
        block.append(column)
    yield block


def _width(column: _Column) -> int:
    return max(len(text) for text, _ in column) + _GAP


def _truncate(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    return f"{text[: max(width - 3, 0)]}..."[:width]


def _print_block(columns: Sequence[_Column], room: int) -> None:
    widths = [_width(column) for column in columns]
    for number, row in enumerate(zip(*columns, strict=True)):
        line, left = "", room
        for (text, colour), width in zip(row, widths, strict=True):
            shown = _truncate(text, max(left, 0))
            line += output.styled(shown, colour, bold=number == 0) + " " * (width - len(shown))
            left -= width
        typer.echo(line.rstrip())
    typer.echo()
