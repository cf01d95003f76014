"""Applying hunks to one file in memory. A hunk may move, but there is no fuzz and no guessing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from patchkit.authoring.diffs.hunks import (
    REGENERATE,
    Hunk,
    InvalidDiff,
    Line,
    excerpt,
    truncated_hunk,
)
from patchkit.host.caching import cached_property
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
_MIN_TRUNCATED_HEADING = 38  # `diff -p` cuts a heading at 40 characters, and then drops spaces
_MAX_MATCHES = 200


class Rejected(Exception):
    """The hunk or header at line `number` of the diff does not apply to its file."""

    def __init__(self, number: int, reason: str) -> None:
        self.number, self.reason = number, reason


def apply_hunks(content: bytes, hunks: Sequence[Hunk], blob: str = "") -> bytes:
    """Return the new content. `blob` is the hash of the file that the diff was made against."""
    file = _File(content, blob)
    for hunk in map(file.undo_tab_conversion, hunks):
        at = file.locate(hunk)
        if hunk.old_start not in (None, at):
            file.is_other_version = True
        file.reject_truncated(hunk, at)
        file.splices.append(file.splice(hunk, at))
    splices = sorted(file.splices)
    for first, second in pairwise(splices):
        if second.start < first.stop or (second.start, second.stop) == (first.start, first.stop):
            cause = f"this hunk overlaps the one of line {first.number}"
            raise InvalidDiff(second.number, cause, REGENERATE)
    lines, position = [], 0
    for splice in splices:
        lines += [*file.lines[position : splice.start], *splice.lines]
        position = splice.stop
    lines += file.lines[position:]
    # Only the last line may lack a newline.
    terminated = (line if line.endswith(b"\n") else line + file.newline(0) for line in lines[:-1])
    return b"".join([*terminated, *lines[-1:]])


def hunks_apply(content: bytes | None, hunks: Sequence[Hunk]) -> bool:
    if content is None:
        return False
    try:
        apply_hunks(content, hunks)
    except Rejected:
        return False
    return True


def already_applied(content: bytes, hunks: Sequence[Hunk]) -> list[Hunk]:
    """Return the hunks that apply only in reverse."""
    file = _File(content, "")
    file.is_other_version = True
    return [hunk for hunk in hunks if not file.accepts(hunk) and file.accepts(hunk.reverse())]


def has_blob_id(content: bytes, blob: str) -> bool:
    """Whether git's hash of a file starts with `blob`, before or after converting CRLF."""
    return any(
        blob_id(version, algorithm).startswith(blob)
        for version in (content, content.replace(b"\r\n", b"\n"))
        for algorithm in ("sha1", "sha256")
    )


class _Splice(NamedTuple):
    """The lines that replace `start:stop` of a file, from the hunk at line `number` of the diff."""

    start: int
    stop: int
    lines: list[bytes]
    number: int


class _File:
    def __init__(self, content: bytes, blob: str) -> None:
        self.is_exact_base = bool(blob) and has_blob_id(content, blob)
        self.is_other_version = bool(blob) and not self.is_exact_base
        """Whether the diff is known to be for another version, so its line numbers are no proof."""
        self.splices: list[_Splice] = []
        self.lines = at_newlines(content)
        self.stripped = _strip(self.lines)

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join([b"", *self.stripped, b""])

    def accepts(self, hunk: Hunk) -> bool:
        try:
            self.locate(self.undo_tab_conversion(hunk))
        except Rejected:
            return False
        return True

    def undo_tab_conversion(self, hunk: Hunk) -> Hunk:
        """Restore context lines whose leading spaces an editor has turned into tabs."""
        signs_with_tabs = {sign for sign, text in hunk.lines if text.startswith(b"\t")}
        if signs_with_tabs != {b" "} or self._find(_strip(hunk.old)):
            return hunk
        for width in (8, 4, 2):
            restored = replace(hunk, lines=[_expand_tabs(line, width) for line in hunk.lines])
            if self._find(_strip(restored.old)):
                return restored
        return hunk

    def locate(self, hunk: Hunk) -> int:
        """Return the index at which the hunk applies: where its header says, or its only match."""
        old, start = _strip(hunk.old), hunk.old_start
        if not (old or self.lines):
            return 0
        if start is not None and self._has_at(old, start) and self._trusts_line(hunk, start):
            matches = [start]
        else:
            matches = self._find_under_heading(old, hunk)
        if len(matches) > 1:
            numbers = ", ".join(str(match + 1) for match in matches[:5])
            raise Rejected(hunk.number, f"the hunk matches in several places, at lines {numbers}")
        if not matches:
            raise Rejected(hunk.number, self._explain_mismatch(hunk))
        at = matches[0]
        if at != start and not any(hunk.context) and self._is_in_a_branch(hunk, at):
            reason = "the hunk is not at its line, and has no context to show its branch"
            raise Rejected(hunk.number, reason)
        if self._has_result_at(hunk, at) or self._has_result_nearer(hunk, at):
            raise Rejected(hunk.number, "the file already has the hunk's new lines")
        if hunk.is_reversed and not self._is_anchored(hunk, at):
            raise Rejected(hunk.number, "the hunk has too little context to show it was applied")
        return at

    def reject_truncated(self, hunk: Hunk, at: int) -> None:
        """A hunk may lack only trailing blank lines, or lines past the end of the file."""
        if hunk.missing is None:
            return
        missing_old, missing_new = hunk.missing
        stop = at + len(hunk.old)
        following = self.stripped[stop : stop + max(missing_old, 0)]
        lacks_blank_lines = (
            missing_new == missing_old and not any(following) and not hunk.may_be_truncated
        )
        counts_past_the_end = not following and missing_old > 0 and missing_new <= missing_old
        if not (lacks_blank_lines or counts_past_the_end):
            raise truncated_hunk(hunk.number)

    def splice(self, hunk: Hunk, at: int) -> _Splice:
        """Context lines are taken from the file, and added lines get the file's line ending."""
        old = hunk.old
        endings_agree = all(
            in_diff.endswith(b"\r\n") == in_file.endswith(b"\r\n")
            for in_diff, in_file in zip(old, self.lines[at : at + len(old)], strict=True)
        )
        newline = None if endings_agree and (old or not self.lines) else self.newline(at)
        lines, position = [], at
        for sign, text in hunk.lines:
            if sign == b"+":
                lines.append(re.sub(rb"\r?\n", newline, text) if newline else text)
                continue
            if sign == b" ":
                lines.append(self.lines[position])
            position += 1
        leading, trailing = hunk.context
        changed = lines[leading : len(lines) - trailing]
        return _Splice(at + leading, position - trailing, changed, hunk.number)

    def newline(self, at: int) -> bytes:
        nearby = self.lines[max(at - 1, 0) : at + 1]
        return b"\r\n" if any(line.endswith(b"\r\n") for line in nearby) else b"\n"

    def _has_at(self, lines: list[bytes], at: int) -> bool:
        return 0 <= at <= len(self.lines) and self.stripped[at : at + len(lines)] == lines

    def _find(self, lines: list[bytes]) -> list[int]:
        if not lines:
            return []
        wanted = b"\n".join([b"", *lines, b""])
        matches: list[int] = []
        offset = self._text.find(wanted)
        while offset >= 0 and len(matches) < _MAX_MATCHES:
            matches.append(self._text.count(b"\n", 0, offset))
            offset = self._text.find(wanted, offset + 1)
        return matches

    def _find_under_heading(self, lines: list[bytes], hunk: Hunk) -> list[int]:
        matches = self._find(lines)
        if len(matches) == _MAX_MATCHES:
            return matches
        allowed = [at for at in matches if self._heading_allows(hunk, at)]
        return [at for at in allowed if self._is_under_heading(hunk, at)] or allowed

    def _trusts_line(self, hunk: Hunk, start: int) -> bool:
        if self.is_exact_base:
            return True
        return not self.is_other_version and self._heading_allows(hunk, start)

    def _heading_allows(self, hunk: Hunk, at: int) -> bool:
        """A hunk must be under its heading, unless it is top-level code or has a unique line."""
        is_top_level = not _DEFINITION.match(hunk.heading) and not _changed_indentation(hunk)
        if (is_top_level and any(hunk.context)) or self._is_under_heading(hunk, at):
            return True
        leading, _ = hunk.context
        first_lines = _strip([text for sign, text in hunk.lines[: leading + 1] if sign != b"+"])
        return any(_TOP_LEVEL.match(line) and len(self._find([line])) == 1 for line in first_lines)

    def _is_under_heading(self, hunk: Hunk, at: int) -> bool:
        """Many functions have the same lines, so git names the nearest definition above a hunk."""
        if not hunk.heading:
            return True
        # In a reversed diff, a heading may be a line that an earlier hunk restores.
        return any(
            _matches_heading(hunk.heading, line)
            for splices in ([], self.splices)
            for line in _possible_headings(self._lines_above(at, splices), hunk)
        )

    def _lines_above(self, at: int, splices: list[_Splice]) -> Iterator[bytes]:
        """Yield the lines above an index, nearest first, as they are after `splices`."""
        for splice in reversed(splices):
            if splice.stop <= at:
                yield from (self.stripped[index] for index in reversed(range(splice.stop, at)))
                yield from reversed(splice.lines)
                at = splice.start
        yield from (self.stripped[index] for index in reversed(range(at)))

    def _is_in_a_branch(self, hunk: Hunk, at: int) -> bool:
        return any(map(is_branch, headings(self.lines, at, _changed_indentation(hunk))))

    def _has_result_at(self, hunk: Hunk, at: int) -> bool:
        """An insertion with no context on one side still matches after it was applied."""
        (leading, trailing), new = hunk.context, _strip(hunk.new)
        growth = len(new) - len(hunk.old)
        if growth <= 0 or (leading and trailing):
            return False
        return self._has_at(new, at - growth if trailing else at)

    def _has_result_nearer(self, hunk: Hunk, at: int) -> bool:
        """Whether the hunk was applied near its own line, so that `at` is only similar code."""
        start = hunk.old_start
        if start is None or start == at or not all(hunk.context):
            return False
        return any(
            abs(result - start) < abs(at - start) and abs(result - at) >= len(hunk.old)
            for result in self._find_under_heading(_strip(hunk.new), hunk)
        )

    def _is_anchored(self, hunk: Hunk, at: int) -> bool:
        """Whether both ends of the hunk are fixed, by context or by the ends of the file."""
        leading, trailing = hunk.context
        if hunk.old and at == hunk.old_start and not (leading or trailing):
            return True
        return bool((leading or at == 0) and (trailing or at + len(hunk.old) == len(self.lines)))

    def _explain_mismatch(self, hunk: Hunk) -> str:
        old = _strip(hunk.old)
        if not old:
            return "the hunk has no context, and its line number is for another version of the file"
        if matches := self._find(old):
            return f"the hunk matches at line {matches[0] + 1}, not in `{excerpt(hunk.heading)}`"
        absent = next((line for line in old if line and not self._find([line])), None)
        if absent is None:
            return "the file has the hunk's lines, but not next to each other"
        for number, line in enumerate(self.stripped, 1):
            if line.split() == absent.split() and (b"\t" in line) != (b"\t" in absent):
                return f"the diff and line {number} of the file differ in tabs and spaces"
        return f"the file has no line `{excerpt(absent.strip())}`"


def _strip(lines: Sequence[bytes]) -> list[bytes]:
    """Lines are compared without trailing whitespace, which editors and mail programs change."""
    return [line.rstrip() for line in lines]


def _expand_tabs(line: Line, width: int) -> Line:
    if not line.text.startswith(b"\t"):
        return line
    code = line.text.lstrip(b" \t")
    # The first tab includes the column of the sign.
    return Line(line.sign, line.text.removesuffix(code).expandtabs(width)[1:] + code)


def _changed_indentation(hunk: Hunk) -> int:
    return first_indentation(text for sign, text in hunk.lines if sign != b" ")


def _possible_headings(lines_above: Iterator[bytes], hunk: Hunk) -> Iterator[bytes]:
    """Yield the nearest top-level line, and the definitions that git's Python driver may pick."""
    leading = hunk.old[: hunk.context[0]]
    # If the hunk starts a definition itself, its heading may be any earlier one.
    starts_definition = any(map(_DEFINITION.match, leading))
    depth = float("inf")
    for line in lines_above:
        is_top_level, is_definition = _TOP_LEVEL.match(line), _DEFINITION.match(line)
        if is_top_level or (is_definition and (starts_definition or indentation(line) < depth)):
            yield line
            depth = indentation(line)
        # The Python driver skips other top-level lines, such as those of a long string.
        if is_top_level and (is_definition or not _DEFINITION.match(hunk.heading)):
            return


def _matches_heading(heading: bytes, line: bytes) -> bool:
    is_truncated = len(heading) >= _MIN_TRUNCATED_HEADING and line.strip().startswith(heading)
    return is_truncated or heading_of(heading) == heading_of(line)
