"""What the matrix found."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from patchkit.host.errors import Problem

Outcome = Literal["applies", "already there", "breaks", "error"]
"""`breaks` is a verdict on the patch. `error` is none: it could not be tried, or hung or died."""
Stage = Literal["fetch", "apply", "apply again", "revert"]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    variant: str | None = None
    stage: Stage | None = None
    """Where it failed, if that is known. Verifying is part of `apply`."""
    problems: Sequence[Problem] = ()
    seconds: float = 0.0
    notes: Sequence[str] = ()
    """The edits that were left out and so not tried, or that followed their code."""

    @property
    def ok(self) -> bool:
        return self.outcome in ("applies", "already there")


@dataclass(frozen=True)
class Cell:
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
        is_proven = self.ran_on_engine and self.verdict.outcome == "applies"
        return "applies, has run" if is_proven else self.verdict.outcome


@dataclass(frozen=True)
class Break:
    """Releases in a row that a patch fails on, and the working one just before them, if any."""

    cells: Sequence[Cell]
    after: Cell | None

    @property
    def first(self) -> Cell:
        return self.cells[0]

    @property
    def headline(self) -> str:
        first, more = self.first, len(self.cells) - 1
        verb = "first breaks" if first.verdict.outcome == "breaks" else "has no verdict"
        stage = f" ({first.verdict.stage})" if first.verdict.stage else ""
        return (
            f"{first.patch} {verb} on {first.package} {first.version}{stage}"
            + (f", and on {more} more up to {self.cells[-1].version}" if more else "")
            + (f"; it works on {self.after.version}" if self.after else "")
        )


@dataclass(frozen=True)
class Matrix:
    """The cells stand in order of patch, then package, then version."""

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

    def runs(self, alike: Callable[[Cell], Hashable]) -> Iterator[list[Cell]]:
        """One patch's cells for consecutive releases of one package, as long as they are alike."""
        for _, run in groupby(self.cells, lambda cell: (cell.patch, cell.package, alike(cell))):
            yield list(run)

    def grids(self) -> dict[str, dict[str, list[Cell]]]:
        """For each package, and each of its versions, a cell for each patch."""
        grids: dict[str, dict[str, list[Cell]]] = {}
        for cell in self.cells:
            grids.setdefault(cell.package, {}).setdefault(cell.version, []).append(cell)
        return grids

    def markdown(self) -> str:
        from patchkit.compatibility.markdown import report  # late: it imports this module

        return report(self)

    def junit(self) -> str:
        from patchkit.compatibility.junit import report  # late: it imports this module

        return report(self)
