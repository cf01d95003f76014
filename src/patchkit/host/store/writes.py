"""What a commit is asked to do, and how far it has come."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Stage = Literal["verified", "staged", "written", "closed"]
Reached = Callable[[Stage], None]
"""Told how far a commit has come. It raises to have the commit undone."""


class Write(NamedTuple):
    """None stands for a file that does not exist."""

    path: str
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """For a file that is moved or put back. Any other keeps its own, or gets its folder's."""
