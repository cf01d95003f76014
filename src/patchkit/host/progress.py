"""How slow steps report to whoever is waiting."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """What is going on now. It may count bytes, or whatever `unit` names."""

    text: str
    done: int = 0
    total: int | None = None
    unit: str = "bytes"
    may_prompt: bool = False
    """Whether another program may be asking something on the terminal."""


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Report nothing."""


Note = Callable[[str], None]
"""Takes what the user should know of a step that went on."""


def ignore(text: str) -> None:
    """Keep no note."""
