"""A parsed unified diff that is not yet tied to any tree, and reading one of its hunks.

A hunk's lines decide where it ends, since its counts go wrong when people edit a diff.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, NamedTuple

Action = Literal["change", "add", "remove", "move", "copy", "binary", "mode"]
_OPPOSITE_SIGN = {b"+": b"-", b"-": b"+", b" ": b" "}
_OPPOSITE_ACTION: dict[Action, Action] = {"add": "remove", "remove": "add", "copy": "remove"}

_RANGE = rb"\s*(\d{1,9})(?:\s*,\s*(\d{1,9}))?\s*"
_HEADER = re.compile(rb"\s*@@\s*-%b\+%b@@(.*)" % (_RANGE, _RANGE))
_HEADER_WITHOUT_LINES = re.compile(rb"@@[ .]*(?:@@.*)?$")
_NEXT_PART = re.compile(rb"diff |Index: |Only in |Binary files |From [0-9a-f]{40}")
_GIT_VERSION = re.compile(rb"\d+\.\d+")
_SIGNS = (b" ", b"+", b"-")
_CHANGES = (b"+", b"-")
REMAKE = "correct that line, or make the diff again"
_Pair = tuple[int, int] | None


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


def begins_hunk(line: bytes) -> bool:
    return line.startswith(b"@@") or _HEADER.match(line) is not None


def begins_file(lines: Sequence[bytes], at: int) -> bool:
    return [line[:4].replace(b"\t", b" ") for line in lines[at : at + 2]] == [b"--- ", b"+++ "]


def read_hunk(lines: Sequence[bytes], at: int, notes: list[str], recount: bool) -> tuple[Hunk, int]:
    """The hunk whose header is `lines[at]`, and the index of the first line after it.

    With `recount`, lines that it counts and does not have are not taken to be missing.
    """
    starts, counts, heading = _header(lines[at], at + 1)
    stop, counted_stop = _extent(lines, at + 1, counts)
    rest = lines[counted_stop:stop] if counted_stop else []
    is_as_counted = counted_stop and not any(line.startswith(_CHANGES) for line in rest)
    end = counted_stop if counted_stop and is_as_counted else stop
    while not is_as_counted and _is_empty(lines[end - 1]):
        end -= 1
    # A header that ends in CR shows that the diff as a whole was converted.
    body = _body(lines[at + 1 : end], drop_cr=lines[at].endswith(b"\r\n"))
    if not any(line.sign in _CHANGES for line in body):
        raise BadLine(at + 1, "the hunk changes nothing, so it is cut off or damaged", REMAKE)
    old, new = (sum(line.sign != other for line in body) for other in _CHANGES)
    lacking = None
    if not is_as_counted and not _is_boundary(lines, stop):
        _require_no_strays(lines, stop, at + 1)
        if rest and _is_empty(rest[0]) and not _goes_on_as_hunk(rest):
            raise BadLine(
                at + 1,
                "the lines below the hunk could be more of it, or text",
                "correct the hunk's counts, or delete that text",
            )
    if counts and not recount and (old < counts[0] or new < counts[1]):
        lacking = counts[0] - old, counts[1] - new
    if counts and not is_as_counted:
        notes.append(
            f"line {at + 1} of the diff counts {counts[0]} old and {counts[1]} new lines; the "
            f"hunk was read as it stands, with {old} and {new}"
        )
    # An empty side gives the line before it, and any other its own first line.
    old_start, new_start = (
        (max(starts[0] - bool(old), 0), max(starts[1] - bool(new), 0)) if starts else (None, None)
    )
    return Hunk(at + 1, old_start, new_start, heading, body, lacking, stop == len(lines)), stop


def _header(line: bytes, number: int) -> tuple[_Pair, _Pair, bytes]:
    if found := _HEADER.match(line):
        old_start, old_count, new_start, new_count = (int(it or 1) for it in found.groups()[:4])
        return (old_start, new_start), (old_count, new_count), found[5].strip()
    if _HEADER_WITHOUT_LINES.match(line.rstrip()):
        return None, None, b""
    if line.startswith(b"@@@"):
        raise BadLine(number, "this is the combined diff of a merge", "diff against one parent")
    raise BadLine(
        number, f"`{shown(line)}` is not a hunk's header", "write it like `@@ -10,6 +10,7 @@`"
    )


def _extent(lines: Sequence[bytes], at: int, counts: _Pair) -> tuple[int, int | None]:
    """Where the lines that look like a hunk's stop, and where the counts were met, if they were."""
    old = new = 0
    counted_stop = None
    while at < len(lines):
        line = lines[at]
        sign = b" " if _is_empty(line) else line[:1]
        is_full = counts is not None and old >= counts[0] and new >= counts[1]
        if sign == b"\\":
            counted_stop = at + 1 if counted_stop == at else counted_stop
        elif (
            sign not in _SIGNS
            or (sign == b"-" and _ends_hunk(lines, at, is_full))
            or (is_full and begins_hunk(line))
        ):
            break
        else:
            old, new = old + (sign != b"+"), new + (sign != b"-")
            counted_stop = at + 1 if (old, new) == counts else counted_stop
        at += 1
    return at, counted_stop


def _ends_hunk(lines: Sequence[bytes], at: int, is_full: bool) -> bool:
    """A file's header and a mail's signature both look like removed lines."""
    if lines[at].rstrip() == b"--":
        below = b"".join(lines[at + 1 : at + 2])
        goes_on = below.startswith((*_SIGNS, b"diff ")) or begins_hunk(below)
        return (is_full and not goes_on) or _GIT_VERSION.match(below) is not None
    return begins_file(lines, at) and (is_full or any(map(begins_hunk, lines[at + 2 : at + 3])))


def _body(lines: Sequence[bytes], drop_cr: bool) -> list[Line]:
    body: list[Line] = []
    for line in lines:
        if drop_cr and line.endswith(b"\r\n"):
            line = line[:-2] + b"\n"
        if _is_empty(line):
            body.append(Line(b" ", line))
        elif not line.startswith(b"\\"):
            body.append(Line(line[:1], line[1:]))
        elif body:
            body[-1] = Line(body[-1].sign, body[-1].text.removesuffix(b"\n"))
    return body


def _is_empty(line: bytes) -> bool:
    """An unchanged empty line, once its one space has been stripped."""
    return line in (b"\n", b"\r\n")


def _goes_on_as_hunk(rest: Sequence[bytes]) -> bool:
    """A list in a text below the diff has a space after each dash, and no unchanged lines."""
    return any(line.strip() and not re.match(rb"[-+] \S|-{3,}\s*$", line) for line in rest)


def _is_boundary(lines: Sequence[bytes], at: int) -> bool:
    """Whether the diff goes on at this line with something that cannot be part of a hunk."""
    line = lines[at] if at < len(lines) else b""
    return line.startswith(b"-") or begins_hunk(line) or _NEXT_PART.match(line) is not None


def _require_no_strays(lines: Sequence[bytes], stop: int, header: int) -> None:
    """Changes below a line that lost its first column would be taken for text, and dropped."""
    for at in range(stop, len(lines)):
        if _NEXT_PART.match(lines[at]) or begins_file(lines, at):
            return
        if lines[at].startswith(_CHANGES):
            raise BadLine(
                stop + 1,
                f"`{shown(lines[stop])}` lies in the hunk of line {header}, and does not begin "
                "with a space, + or -",
                f"a mail program or an editor may have wrapped it; {REMAKE}",
            )
