"""The parts of a parsed diff, and the parser for one hunk of a unified diff.

The end of a hunk is found from its lines as well as from the counts in its header, because the
counts are often wrong in a diff that was edited by hand.

A hunk with more lines than it counts is read whole. One with fewer may have been cut short, so it
needs `--recount`. A cut between two hunks shows only in a mail's diffstat.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, NamedTuple

Action = Literal["change", "add", "remove", "move", "copy", "mode"]
REGENERATE = "correct that line, or create the diff again"

_REVERSED_SIGN = {b"+": b"-", b"-": b"+", b" ": b" "}
_REVERSED_ACTION: dict[Action, Action] = {"add": "remove", "remove": "add", "copy": "remove"}

_RANGE = rb"\s*(\d{1,9})(?:\s*,\s*(\d{1,9}))?\s*"
_HEADER = re.compile(rb"\s*@@\s*-%b\+%b@@(.*)" % (_RANGE, _RANGE))
_HEADER_WITHOUT_RANGES = re.compile(rb"@@[ .]*(?:@@.*)?$")
_NEXT_FILE_OR_MAIL = re.compile(rb"diff |Index: |Only in |Binary files |From [0-9a-f]{40}")
_GIT_VERSION = re.compile(rb"\d+\.\d+")
_LIST_ITEM_OR_RULE = re.compile(rb"[-+] \S|-{3,}\s*$")
_SIGNS = (b" ", b"+", b"-")
_CHANGE_SIGNS = (b"+", b"-")

_OldAndNew = tuple[int, int]


class InvalidDiff(Exception):
    """The diff is malformed or ambiguous at line `number`."""

    def __init__(self, number: int, cause: str, next_step: str, *details: str) -> None:
        self.number, self.cause, self.next_step, self.details = number, cause, next_step, details


class Line(NamedTuple):
    sign: bytes
    text: bytes


@dataclass(frozen=True)
class Hunk:
    number: int
    """The line of the diff on which the hunk starts."""
    old_start: int | None
    """Counted from 0, like `new_start`. None if the header has no line numbers."""
    new_start: int | None
    heading: bytes
    """The function or class named in the header."""
    lines: Sequence[Line]
    missing: _OldAndNew | None = None
    """How many old and new lines the header counts beyond those that the hunk has."""
    may_be_truncated: bool = False
    """Whether the diff ends with this hunk, with no sign that an editor trimmed blank lines."""
    is_reversed: bool = False

    @property
    def old(self) -> list[bytes]:
        return [text for sign, text in self.lines if sign != b"+"]

    @property
    def new(self) -> list[bytes]:
        return [text for sign, text in self.lines if sign != b"-"]

    @property
    def context(self) -> tuple[int, int]:
        """The number of context lines before the first change, and after the last."""
        return _count_context(self.lines), _count_context(reversed(self.lines))

    def reverse(self) -> "Hunk":
        return replace(
            self,
            old_start=self.new_start,
            new_start=self.old_start,
            lines=[Line(_REVERSED_SIGN[sign], text) for sign, text in self.lines],
            missing=self.missing and (self.missing[1], self.missing[0]),
            is_reversed=True,
        )


class BinaryHunk(NamedTuple):
    """From `git diff --binary`: a file's whole content, or a delta against the other version."""

    is_delta: bool
    data: bytes


@dataclass(frozen=True)
class Section:
    """The part of a diff that is about one file."""

    number: int
    """The line of the diff on which the section starts."""
    action: Action
    old_path: str
    new_path: str
    hunks: Sequence[Hunk] = ()
    mail_number: int = 0
    """Which mail of the diff it is in."""
    is_git: bool = False
    """Whether it has git's header or prefixes, so that its paths start at a known folder."""
    mode: int | None = None
    """The new file mode, if the diff sets one."""
    blobs: tuple[str, str] | None = None
    """The abbreviated hashes of the old and the new file, from git's `index` line."""
    binary: Sequence[BinaryHunk] = ()
    """The forward hunk of a binary file, and then the reverse one if the diff has it."""
    unsupported: InvalidDiff | None = None
    """Why the section cannot be applied. It is no error if the file is left out anyway."""

    @property
    def is_executable(self) -> bool:
        return bool((self.mode or 0) & 0o100)

    def reverse(self) -> "Section":
        action = _REVERSED_ACTION.get(self.action, self.action)
        is_copy = self.action == "copy"
        return Section(
            self.number,
            action,
            old_path=self.new_path,
            new_path=self.old_path if action == "move" else self.new_path,
            hunks=[] if is_copy else [hunk.reverse() for hunk in self.hunks],
            blobs=self.blobs and (self.blobs[1], self.blobs[0]),
            binary=self.binary[1:],
        )


def excerpt(line: bytes) -> str:
    """Shorten a line for a message."""
    text = line.rstrip().decode(errors="replace")
    return text if len(text) <= 100 else f"{text[:97]}..."


def line_at(lines: Sequence[bytes], index: int) -> bytes:
    """Return a line, or nothing past the end."""
    return lines[index] if index < len(lines) else b""


def is_hunk_header(line: bytes) -> bool:
    return line.startswith(b"@@") or _HEADER.match(line) is not None


def is_file_header(lines: Sequence[bytes], at: int) -> bool:
    return [line[:4].replace(b"\t", b" ") for line in lines[at : at + 2]] == [b"--- ", b"+++ "]


def truncated_hunk(number: int) -> InvalidDiff:
    return InvalidDiff(
        number,
        "this hunk has fewer lines than its header says",
        "if the diff was cut off, get all of it; if only the counts are wrong, pass --recount",
    )


def read_hunk(lines: Sequence[bytes], at: int, notes: list[str], recount: bool) -> tuple[Hunk, int]:
    """Parse the hunk whose header is `lines[at]`. Also return the index of the line after it.

    With `recount`, a hunk may be shorter than its header says.
    """
    number = at + 1
    starts, counts, heading = _read_header(lines[at], number)
    stop, counted_stop = _find_end(lines, at + 1, counts)
    extra = lines[counted_stop:stop] if counted_stop else []
    counts_are_right = counted_stop and not any(line.startswith(_CHANGE_SIGNS) for line in extra)
    end = counted_stop if counted_stop and counts_are_right else stop
    while not counts_are_right and _is_empty(lines[end - 1]):
        end -= 1
    body = read_body(lines[at + 1 : end], drop_cr=lines[at].endswith(b"\r\n"))
    if not any(line.sign in _CHANGE_SIGNS for line in body):
        raise InvalidDiff(
            number, "the hunk changes nothing, so it is cut off or damaged", REGENERATE
        )
    if not counts_are_right and not _starts_next_part(line_at(lines, stop)):
        _reject_wrapped_line(lines, stop, number)
        if extra and _is_empty(extra[0]) and _may_be_prose(extra):
            raise InvalidDiff(
                number,
                "cannot tell whether the lines below the hunk are part of it",
                "correct the hunk's counts, or delete that text",
            )

    old_count = sum(line.sign != b"+" for line in body)
    new_count = sum(line.sign != b"-" for line in body)
    missing = None
    if counts and not recount and (old_count < counts[0] or new_count < counts[1]):
        missing = counts[0] - old_count, counts[1] - new_count
    if counts and not counts_are_right:
        notes.append(
            f"line {number} of the diff counts {counts[0]} old and {counts[1]} new lines; the "
            f"hunk was read as written, with {old_count} and {new_count}"
        )
    old_start = start_index(starts[0], old_count) if starts else None
    new_start = start_index(starts[1], new_count) if starts else None
    return Hunk(number, old_start, new_start, heading, body, missing, stop == len(lines)), stop


def start_index(line_number: int, count: int) -> int:
    """Convert a range's start to an index. An empty range gives the line before it."""
    return max(line_number - 1, 0) if count else line_number


def read_body(lines: Iterable[bytes], drop_cr: bool) -> list[Line]:
    """Split the sign off each line. `drop_cr` is for a diff that was saved with CRLF."""
    body: list[Line] = []
    for line in lines:
        if drop_cr and line.endswith(b"\r\n"):
            line = line[:-2] + b"\n"
        if _is_empty(line) or line.startswith(b"\t"):  # a context line that lost its space
            body.append(Line(b" ", line))
        elif not line.startswith(b"\\"):
            body.append(Line(line[:1], line[1:]))
        elif body:  # "\ No newline at end of file"
            body[-1] = Line(body[-1].sign, body[-1].text.removesuffix(b"\n"))
    return body


def _count_context(lines: Iterable[Line]) -> int:
    return len(list(takewhile(lambda line: line.sign == b" ", lines)))


def _read_header(line: bytes, number: int) -> tuple[_OldAndNew | None, _OldAndNew | None, bytes]:
    """Return the start lines, the counts and the heading."""
    if match := _HEADER.match(line):
        old_start, old_count, new_start, new_count = map(int, match.groups(b"1")[:4])
        return (old_start, new_start), (old_count, new_count), match[5].strip()
    if _HEADER_WITHOUT_RANGES.match(line.rstrip()):
        return None, None, b""
    if line.startswith(b"@@@"):
        raise InvalidDiff(number, "this is the combined diff of a merge", "diff against one parent")
    raise InvalidDiff(
        number, f"`{excerpt(line)}` is not a hunk header", "write it like `@@ -10,6 +10,7 @@`"
    )


def _find_end(lines: Sequence[bytes], at: int, counts: _OldAndNew | None) -> tuple[int, int | None]:
    """Return where the lines stop looking like a hunk, and where its counts are met, if at all."""
    old_count = new_count = 0
    counted_stop = None
    while at < len(lines):
        line = lines[at]
        is_complete = counts is not None and old_count >= counts[0] and new_count >= counts[1]
        sign = b" " if _is_empty(line) or line.startswith(b"\t") else line[:1]
        if sign == b"\\":
            if counted_stop == at:
                counted_stop += 1
        elif (
            sign not in _SIGNS
            or (sign == b"-" and _is_header_or_signature(lines, at, is_complete))
            or (is_complete and is_hunk_header(line))
        ):
            break
        else:
            old_count += sign != b"+"
            new_count += sign != b"-"
            if (old_count, new_count) == counts:
                counted_stop = at + 1
        at += 1
    return at, counted_stop


def _is_header_or_signature(lines: Sequence[bytes], at: int, is_complete: bool) -> bool:
    """Tell the next file's `---` line and a mail's `-- ` line from a removed line."""
    if lines[at].rstrip() == b"--":
        following = line_at(lines, at + 1)
        diff_continues = following.startswith((*_SIGNS, b"diff ")) or is_hunk_header(following)
        return (is_complete and not diff_continues) or _GIT_VERSION.match(following) is not None
    return is_file_header(lines, at) and (is_complete or is_hunk_header(line_at(lines, at + 2)))


def _is_empty(line: bytes) -> bool:
    return line in (b"\n", b"\r\n")


def _may_be_prose(lines: Sequence[bytes]) -> bool:
    """Whether these lines could be a bulleted list below the diff."""
    return all(not line.strip() or _LIST_ITEM_OR_RULE.match(line) for line in lines)


def _starts_next_part(line: bytes) -> bool:
    return line.startswith(b"-") or is_hunk_header(line) or bool(_NEXT_FILE_OR_MAIL.match(line))


def _reject_wrapped_line(lines: Sequence[bytes], stop: int, hunk_number: int) -> None:
    """Raise if changes follow a line with no sign. They would otherwise be dropped as prose."""
    for at in range(stop, len(lines)):
        if _NEXT_FILE_OR_MAIL.match(lines[at]) or is_file_header(lines, at):
            return
        if lines[at].startswith(_CHANGE_SIGNS):
            raise InvalidDiff(
                stop + 1,
                f"`{excerpt(lines[stop])}` is inside the hunk of line {hunk_number}, but does not "
                "start with a space, + or -",
                f"a mail program or an editor may have wrapped it; {REGENERATE}",
            )
