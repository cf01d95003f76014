"""A unified diff, read but not yet tied to any tree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, NamedTuple

Action = Literal["change", "add", "remove", "move", "copy", "binary", "mode"]

_OPPOSITE_SIGN = {b"+": b"-", b"-": b"+", b" ": b" "}
_OPPOSITE_ACTION: dict[Action, Action] = {"add": "remove", "remove": "add", "copy": "remove"}


class BadLine(Exception):
    """Something is wrong with a diff, at its line of that number."""

    def __init__(self, number: int, cause: str, next_step: str, *details: str) -> None:
        self.number, self.cause, self.next_step, self.details = number, cause, next_step, details


class Line(NamedTuple):
    sign: bytes
    text: bytes


@dataclass(frozen=True)
class Hunk:
    """`number` is its header's line in the diff. The starts count from 0, where it gives any."""

    number: int
    old_start: int | None
    new_start: int | None
    heading: bytes
    lines: Sequence[Line]
    lacking: tuple[int, int] | None = None
    """Where it has fewer lines than it counts: how many old and new lines are not there."""
    ends_abruptly: bool = False
    """Whether the diff ends with it, and shows no sign that blank lines were trimmed off."""

    @property
    def old(self) -> list[bytes]:
        return [text for sign, text in self.lines if sign != b"+"]

    @property
    def new(self) -> list[bytes]:
        return [text for sign, text in self.lines if sign != b"-"]

    @property
    def context(self) -> tuple[int, int]:
        """How many unchanged lines lead, and how many trail."""
        leading, trailing = (
            len(list(takewhile(lambda line: line.sign == b" ", lines)))
            for lines in (self.lines, reversed(self.lines))
        )
        return leading, trailing

    def opposite(self) -> "Hunk":
        lines = [Line(_OPPOSITE_SIGN[sign], text) for sign, text in self.lines]
        return replace(self, old_start=self.new_start, new_start=self.old_start, lines=lines)


@dataclass(frozen=True)
class Section:
    """What a diff says about one file, from its line `number` on."""

    number: int
    action: Action
    old_path: str
    new_path: str
    hunks: Sequence[Hunk] = ()
    mail: int = 0
    is_git: bool = False
    """Whether it had git's header or prefixes, so that its paths start at a known folder."""
    mode: int | None = None
    """The new mode, if the diff gives a new file one or changes it."""
    blobs: tuple[str, str] | None = None
    """The starts of git's hashes of the file, before and after."""

    def opposite(self) -> "Section":
        action = _OPPOSITE_ACTION.get(self.action, self.action)
        hunks = [] if self.action == "copy" else [hunk.opposite() for hunk in self.hunks]
        old_path = self.new_path
        new_path = self.old_path if action == "move" else old_path
        return Section(self.number, action, old_path, new_path, hunks)


@dataclass
class Parsed:
    sections: list[Section] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    may_end_early: bool = False
    """Whether the last line is an added one, and has no newline."""


def shown(line: bytes) -> str:
    text = line.rstrip().decode(errors="replace")
    return text if len(text) <= 100 else f"{text[:97]}..."
