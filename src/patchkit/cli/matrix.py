import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import patchkit
from patchkit.cli import grid, output
from patchkit.cli.options import Base, Json, Recount, patch_argument
from patchkit.host.errors import explaining_os_errors, refusal

if TYPE_CHECKING:
    from patchkit import Matrix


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
    grid.print_grids(result)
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
