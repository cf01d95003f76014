"""The results of a matrix, and its Markdown and JUnit XML reports."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from patchkit.host.errors import Problem
from patchkit.host.redaction import printable

Outcome = Literal["applies", "already there", "breaks", "error"]
"""`breaks` means that the patch fails. `error` means that the job could not run or finish."""
Stage = Literal["fetch", "apply", "apply again", "revert"]


@dataclass(frozen=True)
class Verdict:
    """The outcome of one patch on one release."""

    outcome: Outcome
    variant: str | None = None
    stage: Stage | None = None
    """Where it failed, if that is known. Verifying is part of `apply`."""
    problems: Sequence[Problem] = ()
    seconds: float = 0.0
    notes: Sequence[str] = ()
    """Notes on skipped edits, on moved code, and on patches that upstream already has."""
    partial: bool = False
    """Whether any edit was skipped."""

    @property
    def ok(self) -> bool:
        return self.outcome in ("applies", "already there")


@dataclass(frozen=True)
class Cell:
    """One patch on one release, with its verdict."""

    patch: str
    package: str
    version: str
    verdict: Verdict
    ran_on_engine: bool
    """Whether the patch's evidence names this release. The matrix itself runs no engine."""
    pinned: bool

    @property
    def release(self) -> str:
        return f"{self.package}=={self.version}"

    @property
    def label(self) -> str:
        if self.verdict.outcome == "applies" and self.verdict.partial:
            return "applies in part"
        is_tested = self.ran_on_engine and self.verdict.outcome == "applies"
        return "applies, has run" if is_tested else self.verdict.outcome


@dataclass(frozen=True)
class Break:
    """Consecutive releases on which a patch fails. `after` is the working one before them."""

    cells: Sequence[Cell]
    after: Cell | None

    @property
    def first(self) -> Cell:
        return self.cells[0]

    @property
    def headline(self) -> str:
        first, more = self.first, len(self.cells) - 1
        verb = "first breaks" if first.verdict.outcome == "breaks" else "could not be tested"
        stage = f" ({first.verdict.stage})" if first.verdict.stage else ""
        return (
            f"{first.patch} {verb} on {first.package} {first.version}{stage}"
            + (f", and on {more} more up to {self.cells[-1].version}" if more else "")
            + (f"; it works on {self.after.version}" if self.after else "")
        )


@dataclass(frozen=True)
class Matrix:
    """The result of `matrix`. Cells are sorted by patch, package and version."""

    cells: Sequence[Cell]
    notes: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return all(cell.verdict.ok for cell in self.cells)

    @property
    def breaks(self) -> list[Break]:
        found, working = [], {}
        for run in self.runs(lambda cell: cell.verdict.ok or cell.verdict.outcome):
            column = run[0].patch, run[0].package
            if run[0].verdict.ok:
                working[column] = run[-1]
            else:
                found.append(Break(run, working.pop(column, None)))
        return found

    @property
    def summary(self) -> str:
        return f"{sum(cell.verdict.ok for cell in self.cells)} of {len(self.cells)} passed"

    def runs(self, key: Callable[[Cell], Hashable]) -> Iterator[list[Cell]]:
        """Group one patch's consecutive releases of one package for as long as `key` is equal."""
        for _, run in groupby(self.cells, lambda cell: (cell.patch, cell.package, key(cell))):
            yield list(run)

    def grids(self) -> dict[str, dict[str, list[Cell]]]:
        """Return the cells by package and then by version, with one cell per patch."""
        grids: dict[str, dict[str, list[Cell]]] = {}
        for cell in self.cells:
            grids.setdefault(cell.package, {}).setdefault(cell.version, []).append(cell)
        return grids

    def markdown(self) -> str:
        return _markdown_report(self)

    def junit(self) -> str:
        return _junit_report(self)


def support_table(matrix: Matrix) -> str:
    """A row for each range of releases with the same result."""
    rows = (
        [
            run[0].patch,
            f"{run[0].package} {_version_range(run)}",
            run[0].verdict.variant or "",
            f"{run[0].verdict.outcome} ({len(run)})",
            ", ".join(_tested_ranges(run)) or "none",
        ]
        for run in matrix.runs(lambda cell: (cell.verdict.outcome, cell.verdict.variant))
    )
    return _table(["patch", "releases", "variant", "matrix", "has also run on"], rows)


def _markdown_report(matrix: Matrix) -> str:
    parts = [f"## patchkit matrix: {matrix.summary}", support_table(matrix)]
    for broken in matrix.breaks:
        problems = "\n".join(map(str, broken.first.verdict.problems))
        parts += [f"### {_escape(broken.headline)}", _fenced(problems)]
    parts += [f"Note: {_escape(note)}" for note in matrix.notes]
    for package, grid in matrix.grids().items():
        head = [package, *(cell.patch for cell in next(iter(grid.values())))]
        rows = ([version, *(cell.label for cell in row)] for version, row in grid.items())
        parts += ["<details><summary>Each release</summary>", _table(head, rows), "</details>"]
    return "\n\n".join(parts) + "\n"


def _tested_ranges(cells: Sequence[Cell]) -> Iterator[str]:
    for ran, group in groupby(cells, lambda cell: cell.ran_on_engine):
        if ran:
            yield _version_range(list(group))


def _version_range(cells: Sequence[Cell]) -> str:
    return " to ".join(dict.fromkeys([cells[0].version, cells[-1].version]))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(map(_escape, row))} |" for row in (head, *rows))
    return "\n".join([first, "|---" * len(head) + "|", *rest])


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@:]", r"\\\g<0>", printable(" ".join(text.split())))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def _junit_report(matrix: Matrix) -> str:
    """The matrix as JUnit XML: a suite for each patch, and a case for each release."""
    root = Element("testsuites", _totals("patchkit matrix", matrix.cells))
    for patch, group in groupby(matrix.cells, lambda cell: cell.patch):
        cells = list(group)
        SubElement(root, "testsuite", _totals(patch, cells)).extend(map(_case, cells))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _totals(name: str, cells: Sequence[Cell]) -> dict[str, str]:
    outcomes = Counter(cell.verdict.outcome for cell in cells)
    return {
        "name": name,
        "tests": str(len(cells)),
        "failures": str(outcomes["breaks"]),
        "errors": str(outcomes["error"]),
        "time": f"{sum(cell.verdict.seconds for cell in cells):.3f}",
    }


def _case(cell: Cell) -> Element:
    verdict = cell.verdict
    time = f"{verdict.seconds:.3f}"
    case = Element("testcase", classname=cell.patch, name=cell.release, time=time)
    if not verdict.ok:
        tag = "failure" if verdict.outcome == "breaks" else "error"
        message = printable(verdict.problems[0].cause)
        failure = SubElement(case, tag, message=message, type=verdict.stage or "run")
        failure.text = printable("\n".join(map(str, verdict.problems)))
    return case
