"""Applying hunks to a file. A hunk may lie at an offset, but never with fuzz, or by a guess."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from patchkit.authoring.diffs.hunks import REMAKE
from patchkit.authoring.diffs.model import BadLine, Hunk, shown
from patchkit.lines import at_newlines

_DEFINITION = re.compile(rb"\s*(?:async +)?((?:class|def) +\w+)")
_MOST_PLACES = 20


class Misfit(Exception):
    """The diff's line `number` is not true of a file."""

    def __init__(self, number: int, reason: str) -> None:
        self.number, self.reason = number, reason


class _Splice(NamedTuple):
    start: int
    stop: int
    lines: list[bytes]
    number: int


def fitted(content: bytes, hunks: Sequence[Hunk]) -> bytes:
    file, offset, splices = _File(content), 0, []
    for hunk in hunks:
        at = file.place(hunk, offset)
        offset = 0 if hunk.old_start is None else at - hunk.old_start
        file.require_whole(hunk, at)
        splices.append(file.splice(hunk, at))
    splices.sort()
    for one, other in pairwise(splices):
        if other.start < one.stop or other[:2] == one[:2]:
            raise BadLine(other.number, f"this hunk overlaps the one of line {one.number}", REMAKE)
    lines, done = [], 0
    for splice in splices:
        lines += [*file.lines[done : splice.start], *splice.lines]
        done = splice.stop
    lines += file.lines[done:]
    ended = (it if it.endswith(b"\n") else it + file.newline(0) for it in lines[:-1])
    return b"".join([*ended, *lines[-1:]])


def fits(content: bytes | None, hunks: Sequence[Hunk]) -> bool:
    try:
        return content is not None and fitted(content, hunks) is not None
    except Misfit:
        return False


def _keys(lines: Sequence[bytes]) -> list[bytes]:
    """Editors and mail programs change what a line ends in."""
    return [line.rstrip() for line in lines]


class _File:
    def __init__(self, content: bytes) -> None:
        self.lines = at_newlines(content)
        self.keys = _keys(self.lines)

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join([b"", *self.keys, b""])

    def place(self, hunk: Hunk, offset: int) -> int:
        """Where the header says, or as far from there as the hunk before, or the only place."""
        old, start = _keys(hunk.old), hunk.old_start
        stated = [] if start is None else [start + offset, start]
        places = [at for at in stated if self._has(old, at)][:1]
        if not (places or old or self.lines):
            return 0
        places = places or [it for it in self._find(old) if self._is_under(hunk.heading, it)]
        if len(places) > 1:
            lines = ", ".join(str(at + 1) for at in places[:5])
            raise Misfit(hunk.number, f"the hunk is not at its line, and fits at lines {lines}")
        if not places:
            raise Misfit(hunk.number, self._difference(hunk))
        if self._is_made(hunk, places[0]):
            raise Misfit(hunk.number, "the hunk's new lines are there already")
        return places[0]

    def require_whole(self, hunk: Hunk, at: int) -> None:
        """A hunk may lack only blank lines, or lines that it counts past the file's end."""
        if hunk.lacking is None:
            return
        (old, new), stop = hunk.lacking, at + len(hunk.old)
        rest = self.keys[stop : stop + max(old, 0)]
        is_trimmed = new == old and not any(rest) and not hunk.ends_abruptly
        if not (is_trimmed or (not rest and new <= old and old > 0)):
            raise cut_off(hunk)

    def splice(self, hunk: Hunk, at: int) -> _Splice:
        """Unchanged lines are the file's. Unless the diff has its line ends, new ones get them."""
        old = hunk.old
        pairs = zip(old, self.lines[at : at + len(old)], strict=True)
        ends_agree = all(a.endswith(b"\r\n") == b.endswith(b"\r\n") for a, b in pairs)
        newline = None if ends_agree and (old or not self.lines) else self.newline(at)
        lines, position = [], at
        for sign, text in hunk.lines:
            if sign == b" ":
                lines.append(self.lines[position])
            elif sign == b"+":
                lines.append(re.sub(rb"\r?\n", newline, text) if newline else text)
            position += sign != b"+"
        leading, trailing = hunk.context
        changed = lines[leading : len(lines) - trailing]
        return _Splice(at + leading, position - trailing, changed, hunk.number)

    def newline(self, at: int) -> bytes:
        near = self.lines[max(at - 1, 0) : at + 1]
        return b"\r\n" if any(line.endswith(b"\r\n") for line in near) else b"\n"

    def _has(self, keys: list[bytes], at: int) -> bool:
        return 0 <= at <= len(self.keys) and self.keys[at : at + len(keys)] == keys

    def _find(self, keys: list[bytes]) -> list[int]:
        sought, found, start = b"\n".join([b"", *keys, b""]), list[int](), -1
        while (
            keys
            and len(found) < _MOST_PLACES
            and (start := self._text.find(sought, start + 1)) >= 0
        ):
            found.append(self._text.count(b"\n", 0, start))
        return found

    def _is_under(self, heading: bytes, at: int) -> bool:
        """Git names the class or function above a hunk, and equal lines stand in many of them."""
        if not (named := _DEFINITION.match(heading)):
            return True
        for line in reversed(self.keys[:at]):
            if found := _DEFINITION.match(line):
                if found[1] == named[1]:
                    return True
                if not line[:1].isspace():
                    break
        return not re.search(rb"\n\s*(?:async +)?%b\b" % named[1], self._text)

    def _is_made(self, hunk: Hunk, at: int) -> bool:
        """With no context on one side, a hunk would fit again after it was applied."""
        (leading, trailing), new = hunk.context, _keys(hunk.new)
        growth = len(new) - len(hunk.old)
        if growth <= 0 or (leading and trailing):
            return False
        return self._has(new, at - growth if trailing else at)

    def _difference(self, hunk: Hunk) -> str:
        old = _keys(hunk.old)
        if places := self._find(old):
            return f"the hunk's lines are at line {places[0] + 1}, not in `{shown(hunk.heading)}`"
        if absent := next((key for key in old if not self._find([key])), None):
            return f"the file has no line `{shown(absent.strip())}`"
        return "the hunk's lines do not stand together in the file"


def cut_off(hunk: Hunk) -> BadLine:
    return BadLine(
        hunk.number,
        "this hunk has fewer lines than it counts",
        "if the diff was cut off, get all of it; if only the counts are wrong, pass --recount",
    )
