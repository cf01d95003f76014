"""Parsing the hunks of a context diff (`diff -c`), which lists old and new lines separately."""

import re
from collections import deque
from collections.abc import Sequence

from patchkit.authoring.diffs.hunks import (
    REGENERATE,
    Hunk,
    InvalidDiff,
    Line,
    line_at,
    read_body,
    start_index,
)

SEPARATOR = b"*" * 15

_OLD_RANGE = re.compile(rb"\*\*\* (\d{1,9})(?:,(\d{1,9}))? \*\*\*\*")
_NEW_RANGE = re.compile(rb"--- (\d{1,9})(?:,(\d{1,9}))? ----")
_BODY_LINE = re.compile(rb"([-+! ]?)(?:[ \t]|(?=\r?\n))")


def is_context_header(lines: Sequence[bytes], at: int) -> bool:
    names = [line[:4] for line in lines[at : at + 2]]
    return names == [b"*** ", b"--- "] and line_at(lines, at + 2).startswith(SEPARATOR)


def read_context_hunk(lines: Sequence[bytes], at: int) -> tuple[Hunk, int]:
    """Parse the hunk that starts at `lines[at]`. Also return the index of the line after it."""
    damaged = InvalidDiff(at + 1, "this hunk is cut off or damaged", REGENERATE)
    if not (old_range := _OLD_RANGE.match(line_at(lines, at + 1))):
        raise damaged
    old, end = _read_side(lines, at + 2, _length(old_range))
    if not (new_range := _NEW_RANGE.match(line_at(lines, end))):
        raise damaged
    new, end = _read_side(lines, end + 1, _length(new_range))

    # diff omits a side that has only context lines.
    old = old or [line for line in new if line.sign == b" "]
    new = new or [line for line in old if line.sign == b" "]
    body = _interleave(deque(old), deque(new))
    if not (body and _has_length(old, old_range) and _has_length(new, new_range)):
        raise damaged
    old_start = start_index(int(old_range[1]), len(old))
    new_start = start_index(int(new_range[1]), len(new))
    return Hunk(at + 1, old_start, new_start, lines[at].lstrip(b"*").strip(), body), end


def _length(line_range: re.Match[bytes]) -> int:
    first, last = line_range.groups()
    return int(last or first) - int(first) + 1


def _has_length(side: Sequence[Line], line_range: re.Match[bytes]) -> bool:
    """A range with a single number has one line or none."""
    is_single_number = line_range[2] is None
    return len(side) == _length(line_range) or (is_single_number and not side)


def _read_side(lines: Sequence[bytes], at: int, count: int) -> tuple[list[Line], int]:
    found: list[bytes] = []
    while count and (match := _BODY_LINE.match(line := line_at(lines, at))):
        found.append((match[1] or b" ") + line[match.end() :])
        at, count = at + 1, count - 1
    if line_at(lines, at).startswith(b"\\"):
        found.append(lines[at])
        at += 1
    if not any(line.strip() for line in found):  # blank lines after an omitted side
        found = []
    return read_body(found, drop_cr=lines[at - len(found) - 1].endswith(b"\r\n")), at


def _interleave(old: deque[Line], new: deque[Line]) -> list[Line]:
    """Merge the sides as a unified diff has them. Return nothing if they do not belong together."""
    if any(line.sign == b"!" for line in old) != any(line.sign == b"!" for line in new):
        return []
    body = []
    while old or new:
        if old and old[0].sign != b" ":
            body.append(Line(b"-", old.popleft().text))
        elif new and new[0].sign != b" ":
            body.append(Line(b"+", new.popleft().text))
        elif old and new and old[0].text.rstrip() == new.popleft().text.rstrip():
            body.append(old.popleft())
        else:
            return []
    return body if any(line.sign != b" " for line in body) else []
