import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import output
from patchkit.cli.options import Base, Exclude, Json, Recount, patch_argument
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.host.redaction import printable

if TYPE_CHECKING:
    from patchkit import Cell, Matrix

_GAP = 2
_COLOURS = {"applies": "green", "already there": "cyan", "breaks": "red", "error": "yellow"}
_Column = list[tuple[str, str | None]]
"""Texts and their colours, the heading first."""


def command(
    patches: Annotated[
        list[str] | None,
        patch_argument(
            "Names, paths or folders of patches; by default, the catalogue.", "[PATCH]..."
        ),
    ] = None,
    releases: Annotated[
        list[str] | None,
        typer.Option(
            "--releases",
            "-r",
            metavar="RANGE",
            help="Such as vllm or 'sglang>=0.5.9,<0.5.14'; repeat it for more. "
            "By default, all that are pinned.",
        ),
    ] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Also try releases that are newer than the lock.")
    ] = False,
    together: Annotated[
        bool, typer.Option("--together", help="Apply the patches in one run, not one by one.")
    ] = False,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Markdown report.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cells at once; by default, one a core.")
    ] = None,
    timeout: Annotated[
        int, typer.Option(min=1, max=86400, metavar="SECONDS", help="The limit for each cell.")
    ] = 120,
    base: Base = None,
    recount: Recount = False,
    exclude: Exclude = None,
    as_json: Json = False,
) -> None:
    """Try patches on releases: apply, verify, apply again, revert.

    Exits with 1 if any fails.
    """
    for name in patches or ():
        if re.match(r"\w+[<>=!~]=?\d", name) and not os.path.exists(name):
            raise typer.BadParameter(f"releases go after -r, as in -r '{name}'")
    with output.running(as_json) as progress, explaining_os_errors():
        for path in filter(None, (markdown, junit)):
            _require_writable(path)
        result = patchkit.matrix(
            *patches or (),
            releases=releases or (),
            latest=latest,
            together=together,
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
    """Before the run, which may take minutes."""
    nearest = next(it for it in (report, *report.absolute().parents) if it.exists())
    if nearest.is_dir() == (nearest == report) or not os.access(nearest, os.W_OK):
        raise refusal(
            "a report cannot be written there", "name a file that you may write", place=str(report)
        )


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
                "patch": it.first.patch,
                "outcome": it.first.verdict.outcome,
                "first": it.first.release,
                "last": it.cells[-1].release,
                "after": it.after and it.after.release,
                "problems": [asdict(problem) for problem in it.first.verdict.problems],
            }
            for it in result.breaks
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
        for step in dict.fromkeys(it.next_step for it in broken.first.verdict.problems):
            output.labelled("  next: ", step, "cyan")
        typer.echo()
    output.notes(result.notes)
    if any(cell.label == "applies, has run" for cell in result.cells):
        output.notes(['"has run" is from the evidence: `patchkit show` says what ran'])
    output.line("Matrix", result.summary, "green" if result.ok else "red")


def _print_grids(matrix: "Matrix") -> None:
    """The matrix as a grid: a row for each release, and a column for each patch."""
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
