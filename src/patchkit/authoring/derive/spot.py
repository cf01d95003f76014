"""Statements that came or went, between two that stayed."""

import ast
from dataclasses import dataclass

from patchkit.authoring.derive.quoting import quoted_lines
from patchkit.authoring.derive.site import Site
from patchkit.host.ast_walk import Run
from patchkit.linediff import Hunk
from patchkit.syntax.blocks import top_line
from patchkit.syntax.source import last_line

Kept = tuple[ast.stmt, ast.stmt]
"""One statement, before and after any change of its own."""


@dataclass(frozen=True)
class Spot:
    site: Site
    old: Run
    new: Run

    @classmethod
    def of(cls, site: Site, old: list[ast.stmt], new: list[ast.stmt], gap: Hunk) -> "Spot":
        return cls(
            site, Run(old, gap.old.start, gap.old.stop), Run(new, gap.new.start, gap.new.stop)
        )

    @property
    def removed(self) -> list[ast.stmt]:
        return self.old.block[self.old.start : self.old.stop]

    @property
    def added(self) -> list[ast.stmt]:
        return self.new.block[self.new.start : self.new.stop]

    @property
    def above(self) -> Kept | None:
        old, new = self.old.previous, self.new.previous
        return (old, new) if old and new else None

    @property
    def below(self) -> Kept | None:
        old, new = self.old.following, self.new.following
        return (old, new) if old and new else None

    def new_lines(self, run: Run | None = None) -> tuple[int, int]:
        """The lines of added statements, with the comment above them if that is new too."""
        run, source = run or self.new, self.site.new
        first, top = source.first_line(run.first), top_line(source, run)
        if self.old.start < len(self.old.block):
            old, there = self.site.old, Run.at(self.old.block, self.old.start)
            known = old.lines[top_line(old, there) - 1 : old.first_line(there.first) - 1]
            while top < first and source.lines[top - 1].strip() in map(str.strip, known):
                top += 1
        return top, last_line(run.last)

    def code(self, run: Run | None = None) -> str:
        run = run or self.new
        return quoted_lines(self.site.new, *self.new_lines(run), run.block[run.start : run.stop])
