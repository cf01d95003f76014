"""Applying a diff's hunks in memory: perhaps at an offset, but never with fuzz or by a guess."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.hunks import REMAKE, BadLine, Hunk, Section, shown
from patchkit.host.git import blob_id
from patchkit.linediff import at_newlines
from patchkit.syntax.indentation import (
    first_indentation,
    heading_of,
    headings,
    indentation,
    is_branch,
)

_DEFINITION = re.compile(rb"\s*(?:async +)?((?:class|def) +\w+)")
_TOP_LEVEL = re.compile(rb"[A-Za-z_$]")
_SHORTEST_CUT = 38  # `diff -p` cuts a heading at 40 characters, and then drops spaces
_MOST_PLACES = 200

Read = Callable[[str], bytes | None]


class Misfit(Exception):
    """The diff's line `number` is not true of a file."""

    def __init__(self, number: int, reason: str) -> None:
        self.number, self.reason = number, reason


def fitted(content: bytes, hunks: Sequence[Hunk], blob: str = "") -> bytes:
    """`blob` is how git's hash of the diff's own file begins, where the diff says."""
    file = _File(content, blob)
    for hunk in hunks:
        at = file.place(hunk)
        file.is_another |= hunk.old_start not in (None, at)
        file.require_whole(hunk, at)
        file.splices.append(file.splice(hunk, at))
    splices = sorted(file.splices)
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


def cut_off(hunk: Hunk) -> BadLine:
    return BadLine(
        hunk.number,
        "this hunk has fewer lines than it counts",
        "if the diff was cut off, get all of it; if only the counts are wrong, pass --recount",
    )


@dataclass
class Replay:
    """Applies a diff's sections in turn, in memory. A series of mails may touch a file many times.

    `misfits` has the first of each file that does not fit.
    """

    read: Read
    misfits: dict[str, Misfit] = field(default_factory=dict)
    contents: dict[str, bytes | None] = field(default_factory=dict)
    _origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, sections: Iterable[Section], read: Read, stop_at_misfit: bool = False) -> "Replay":
        replay = cls(read)
        for _, mail in groupby(sections, lambda it: it.mail):
            before_mail = dict(replay.contents)
            for section in mail:
                try:
                    # Git copies a file as it was before the commit's other changes.
                    replay._apply(
                        section, before_mail if section.action == "copy" else replay.contents
                    )
                except Misfit as misfit:
                    replay.misfits.setdefault(section.old_path, misfit)
                    if stop_at_misfit:
                        return replay
        return replay

    def changes(self) -> list[FileChange]:
        moves = {
            to: origin
            for to, origin in self._origins.items()
            if self.read(to) is None
            and self.contents[to] is not None
            and self.read(origin) is not None
            and self.contents[origin] is None
        }
        origins = set(moves.values())
        return [
            FileChange(path, self.read(moves.get(path, path)), new, moves.get(path))
            for path, new in self.contents.items()
            if path not in origins and new != self.read(path)
        ]

    def _content(self, path: str, changed: Mapping[str, bytes | None]) -> bytes | None:
        return changed[path] if path in changed else self.read(path)

    def _apply(self, section: Section, so_far: Mapping[str, bytes | None]) -> None:
        action, old_path, new_path = section.action, section.old_path, section.new_path
        old = self._content(old_path, so_far)
        makes_all = not any(hunk.old or hunk.old_start for hunk in section.hunks)
        if old is None and not (action == "add" or (action == "change" and makes_all)):
            raise Misfit(section.number, "the file is not there")
        if action in ("add", "move", "copy") and self._content(new_path, self.contents) is not None:
            raise Misfit(section.number, f"{new_path} is there already")
        if old is None and (cut := next((it for it in section.hunks if it.lacking), None)):
            raise cut_off(cut)
        new = fitted(old or b"", section.hunks, section.blobs[0] if old and section.blobs else "")
        if action == "remove" and new and section.hunks:
            raise Misfit(section.number, "the file has more lines than the diff removes with it")
        if action == "move":
            self.contents[old_path] = None
            self._origins[new_path] = self._origins.pop(old_path, old_path)
        self.contents[new_path] = None if action == "remove" else new


class _Splice(NamedTuple):
    start: int
    stop: int
    lines: list[bytes]
    number: int


def _has_hash(content: bytes, blob: str) -> bool:
    return any(
        blob_id(form, algorithm).startswith(blob)
        for form in (content, content.replace(b"\r\n", b"\n"))
        for algorithm in ("sha1", "sha256")
    )


def _keys(lines: Sequence[bytes]) -> list[bytes]:
    """Editors and mail programs change what a line ends in."""
    return [line.rstrip() for line in lines]


class _File:
    def __init__(self, content: bytes, blob: str) -> None:
        self.is_own = bool(blob) and _has_hash(content, blob)
        self.is_another = bool(blob) and not self.is_own
        """Whether it is known not to be the diff's own file, so that line numbers prove nothing."""
        self.splices: list[_Splice] = []
        self.lines = at_newlines(content)
        self.keys = _keys(self.lines)

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join([b"", *self.keys, b""])

    def place(self, hunk: Hunk) -> int:
        """Where the header says, or else the only place. Either is under the hunk's heading."""
        old, start = _keys(hunk.old), hunk.old_start
        if not (old or self.lines):
            return 0
        if start is not None and self._has(old, start) and self._is_trusted(hunk, start):
            places = [start]
        elif len(places := self._find(old)) < _MOST_PLACES:
            places = [at for at in places if self._may_be_at(hunk, at)]
            places = [at for at in places if self._is_under(hunk, at)] or places
        if len(places) > 1:
            lines = ", ".join(str(at + 1) for at in places[:5])
            raise Misfit(hunk.number, f"the hunk fits at lines {lines}, and nothing tells which")
        if not places:
            raise Misfit(hunk.number, self._difference(hunk))
        if places != [start] and not any(hunk.context) and self._is_in_a_branch(hunk, places[0]):
            reason = "the hunk is not at its line, and has no context to show its branch"
            raise Misfit(hunk.number, reason)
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

    def _is_trusted(self, hunk: Hunk, start: int) -> bool:
        return self.is_own or (not self.is_another and self._may_be_at(hunk, start))

    def _may_be_at(self, hunk: Hunk, at: int) -> bool:
        """The heading binds, unless the hunk lies outside it or names its own place."""
        leading = hunk.context[0]
        is_a_neighbour = not _DEFINITION.match(hunk.heading) and not _indentation(hunk)
        if (is_a_neighbour and any(hunk.context)) or self._is_under(hunk, at):
            return True
        own = _keys(hunk.old[: leading + (hunk.lines[leading].sign == b"-")])
        return any(_TOP_LEVEL.match(line) and len(self._find([line])) == 1 for line in own)

    def _is_under(self, hunk: Hunk, at: int) -> bool:
        """Equal lines stand in many functions. Git names the nearest definition above a hunk."""
        if not hunk.heading:
            return True
        # Read backwards, a diff has the headings of the file that its earlier hunks give.
        return any(
            _is_heading(hunk.heading, line)
            for splices in ([], self.splices)
            for line in _possible_headings(self._upwards(at, splices), hunk)
        )

    def _upwards(self, at: int, splices: list[_Splice]) -> Iterator[bytes]:
        for splice in reversed(splices):
            if splice.stop <= at:
                yield from (self.keys[index] for index in range(at - 1, splice.stop - 1, -1))
                yield from reversed(splice.lines)
                at = splice.start
        yield from (self.keys[index] for index in range(at - 1, -1, -1))

    def _is_in_a_branch(self, hunk: Hunk, at: int) -> bool:
        return any(map(is_branch, headings(self.lines, at, _indentation(hunk))))

    def _is_made(self, hunk: Hunk, at: int) -> bool:
        """With no context on one side, a hunk would fit again after it was applied."""
        (leading, trailing), new = hunk.context, _keys(hunk.new)
        growth = len(new) - len(hunk.old)
        if growth <= 0 or (leading and trailing):
            return False
        return self._has(new, at - growth if trailing else at)

    def _difference(self, hunk: Hunk) -> str:
        old = _keys(hunk.old)
        if not old:
            return "the hunk has no context, and its line number is of another version of the file"
        if places := self._find(old):
            return f"the hunk's lines are at line {places[0] + 1}, not in `{shown(hunk.heading)}`"
        if absent := next((key for key in old if not self._find([key])), None):
            return f"the file has no line `{shown(absent.strip())}`"
        return "the hunk's lines do not stand together in the file"


def _indentation(hunk: Hunk) -> int:
    return first_indentation(text for sign, text in hunk.lines if sign != b" ")


def _possible_headings(upwards: Iterator[bytes], hunk: Hunk) -> Iterator[bytes]:
    """The nearest top-level line; and for git's Python driver, the nearest definitions."""
    leading = hunk.old[: hunk.context[0]]
    # Below a definition in the hunk itself, the heading is just some earlier one.
    is_any = any(map(_DEFINITION.match, leading))
    depth = float("inf")
    for line in upwards:
        if _TOP_LEVEL.match(line) or (
            _DEFINITION.match(line) and (is_any or indentation(line) < depth)
        ):
            yield line
            depth = indentation(line)
        # That driver looks past other top-level lines, such as those of a long string.
        if _TOP_LEVEL.match(line) and (
            _DEFINITION.match(line) or not _DEFINITION.match(hunk.heading)
        ):
            return


def _is_heading(heading: bytes, line: bytes) -> bool:
    is_cut = len(heading) >= _SHORTEST_CUT and line.strip().startswith(heading)
    return is_cut or heading_of(heading) == heading_of(line)
