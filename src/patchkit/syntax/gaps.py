"""The places between statements."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.host.ast_walk import Run, is_docstring, region
from patchkit.syntax.blocks import Side


class Gap(NamedTuple):
    """The place before `block[index]`."""

    block: list[ast.stmt]
    at: int

    def meets(self, other: "Gap") -> bool:
        return self.block is other.block and self.at == other.at

    @property
    def position(self) -> tuple[int, int]:
        return region([self.block[self.at - 1]])[1] if self.at else region(self.block)[0]

    def anchor(self, side: Side) -> tuple[Side, Run]:
        if self.at == len(self.block) or (side == "after" and self.at):
            return "after", Run.at(self.block, self.at - 1)
        return "before", Run.at(self.block, self.at)


def start_of(block: list[ast.stmt]) -> Gap:
    """Below what has to stay first: the docstring and `__future__` imports."""
    futures = sum(isinstance(it, ast.ImportFrom) and it.module == "__future__" for it in block)
    return Gap(block, is_docstring(block[0]) + futures)


def unconditional(block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """A block, and those in it that run whenever it does: the bodies of `with` and `try`."""
    yield block
    for statement in block:
        if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
            yield from unconditional(statement.body)
