"""Callbacks through which the library reports progress and notes."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """The work in progress. `done` and `total` count bytes, or whatever `unit` names."""

    text: str
    done: int = 0
    total: int | None = None
    unit: str = "bytes"
    may_prompt: bool = False
    """Whether another program, such as ssh, may be prompting on the terminal."""


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Discard a progress report."""


Note = Callable[[str], None]
"""Receives a remark for the user that is not an error."""


def ignore(text: str) -> None:
    """Discard a note."""
