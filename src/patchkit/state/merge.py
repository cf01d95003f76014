"""Undoing one recorded change in a file that may have been edited since."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from patchkit.host.store.ledger import Change
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.indentation import (
    all_headings,
    early_exits,
    first_indentation,
    headings,
    indentation,
)
from patchkit.syntax.source import decode, parse

_MAX_PAIRS = 2500
_MAX_DISTANCE = 50
_DEFINITION = re.compile(rb"@|(async +)?def |class ")

_LAYOUT = b" \t\r\n\f,'\"()\\"
_ASSIGNED = re.compile(rb"[\w.]+(?==|:.)")
_ALIKE = 0.6


class Overlap(Exception):
    """The change's own lines were edited later, or cannot be identified."""


def undo_change(change: Change, content: bytes | None) -> bytes | None:
    """Return `content` with the change undone and all other edits kept. Raises `Overlap`."""
    if content == change.after:
        return change.before
    if content is None or change.before is None or change.after is None:
        raise Overlap
    before, after, now = _lines(change.before, change.after, content)
    later = cache(lambda: hunks(after, now))
    limit = len(now)
    result = list(now)
    for ours in reversed(hunks(before, after)):
        indent = first_indentation(
            [*after[ours.new.start : ours.new.stop], *before[ours.old.start :]]
        )
        start = _locate(_Place(after, ours.new, indent), later, now)
        if start + len(ours.new) > limit:
            raise Overlap
        result[start : start + len(ours.new)] = before[ours.old.start : ours.old.stop]
        limit = start
    is_end_ours = now[-1:] == after[-1:] and _lacks_newline(content) == _lacks_newline(change.after)
    return _joined(result, _lacks_newline(change.before if is_end_ours else content))


def is_intact(change: Change, content: bytes | None) -> bool:
    try:
        undo_change(change, content)
    except Overlap:
        return False
    return True


def overriding(change: Change, content: bytes, is_python: bool) -> bytes | None:
    """Like `without`, but discard later edits of the change's own lines."""
    if change.before is None or change.after is None:
        return change.before
    before, after, now = _lines(change.before, change.after, content)
    ours = hunks(before, after)
    later = [part for hunk in hunks(after, now) for part in _parts(hunk, after, now)]
    for hunk in reversed(later):
        if any(_collide(hunk.old, own.new) for own in ours):
            now[hunk.new.start : hunk.new.stop] = after[hunk.old.start : hunk.old.stop]
    try:
        result = undo_change(change, _joined(now, _lacks_newline(content)))
        if is_python:
            parse(decode(result or b"")[0])
    except (Overlap, SyntaxError):  # the remaining edits depend on the change
        return change.before
    return result


def has_trace(
    change: Change, content: bytes | None, original: bytes | None = None, *, by_place: bool = True
) -> bool:
    """Return whether any of a change is left in `content`, perhaps edited.

    In doubt the answer is yes: an edited patch is refused, while a lost one would be left in the
    file. Lines of `original`, the file before any patch, never count as edited lines of the change.
    With `by_place`, any line at the change's position counts, if nothing else in the file differs.
    """
    if content == change.after:
        return True
    if content is None or content == change.before or change.after is None:
        return False
    if change.before is None:
        return True
    old_text, text = _without_layout(change.before), _without_layout(content)
    fresh = set(change.after.splitlines()).difference(change.before.splitlines())
    added = {line for line in map(_without_layout, fresh) if line not in old_text}
    if any(line in text for line in added):
        return True
    before, after, now = map(_lines_without_layout, (change.before, change.after, content))
    mine, theirs = hunks(before, after), hunks(before, now)
    known = set(_lines_without_layout(original or b""))
    # An upgrade differs in other places too.
    is_only_there = by_place and all(hunk.old in [ours.old for ours in mine] for hunk in theirs)
    for ours in mine:
        inserted = added.intersection(after[ours.new.start : ours.new.stop])
        removed = before[ours.old.start : ours.old.stop]
        near = [hunk for hunk in theirs if _touch(hunk.old, ours.old)]
        if near and not inserted:  # in doubt, unless it only took lines out and they are all back
            gone = b"".join(removed)
            if ours.new or not gone or text.count(gone) < old_text.count(gone):
                return True
        for hunk in near if inserted else ():
            rivals = [*removed, *before[hunk.old.start : hunk.old.stop]]
            lines = set(now[hunk.new.start : hunk.new.stop]) - known - {b""}
            if any(_rewords(line, inserted, rivals, is_only_there) for line in lines):
                return True
    return False


def _lines(*contents: bytes) -> list[list[bytes]]:
    """Split files into lines, adding any missing final newline.

    Without it, a line added at the end would count as an edit of the last line.
    """
    split = [content.splitlines(True) for content in contents]
    first = next((lines[0] for lines in split if len(lines) > 1), b"\n")
    newline = first[len(first.rstrip(b"\r\n")) :]
    for lines in split:
        if lines and _lacks_newline(lines[-1]):
            lines[-1] += newline
    return split


def _lacks_newline(content: bytes) -> bool:
    return content[-1:] not in b"\r\n"


def _joined(lines: list[bytes], lacks_newline: bool) -> bytes:
    content = b"".join(lines)
    return content.removesuffix(b"\n").removesuffix(b"\r") if lacks_newline else content


def _parts(hunk: Hunk, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[Hunk]:
    """Split a hunk of adjacent edits, so that each reworded line is a hunk of its own."""
    i, j = hunk.old.start, hunk.new.start
    for one in hunk.old if len(hunk.old) * len(hunk.new) <= _MAX_PAIRS else ():
        scores = {at: _similarity(new[at], [old[one]]) for at in range(j, hunk.new.stop)}
        other = max(scores, key=scores.__getitem__, default=None)
        if other is not None and scores[other] >= max(
            _ALIKE, _similarity(new[other], old[one : hunk.old.stop])
        ):
            yield Hunk(range(i, one), range(j, other))
            yield Hunk(range(one, one + 1), range(other, other + 1))
            i, j = one + 1, other + 1
    yield Hunk(range(i, hunk.old.stop), range(j, hunk.new.stop))


class _Place(NamedTuple):
    """The lines that a change put into the patched file. Empty if it only removed lines."""

    file: list[bytes]
    lines: range
    indent: int

    def is_at(self, start: int, now: list[bytes]) -> bool:
        """Return whether `start` is the same place: same block, same order of neighbours."""
        if self._is_a_definition:
            return self._has_its_headings(start, now)
        return (
            self._has_its_headings(start, now)
            and self._keeps_its_order(start, now)
            and self._is_in_its_block(start, now)
        )

    def _is_in_its_block(self, start: int, now: list[bytes]) -> bool:
        """Return whether `start` is in the same block, of several with equal headings.

        Blocks are counted from the nearest line above that both files have exactly once.
        """
        for index in range(self.lines.start - 1, max(self.lines.start - _MAX_DISTANCE, 0) - 1, -1):
            line = self.file[index]
            if line.strip() and self.file.count(line) == now.count(line) == 1:
                at = now.index(line)
                was, found = self.file[index + 1 : self.lines.start], now[at + 1 : start]
                return at < start and self._count_outer(was) == self._count_outer(found)
        return True

    def _count_outer(self, lines: list[bytes]) -> int:
        """Count the lines of code that are indented less than these."""
        outer = (line.strip() for line in lines if indentation(line) < self.indent)
        return sum(bool(line) and not line.startswith((b"#", b"//")) for line in outer)

    def has_a_neighbour_at(self, start: int, now: list[bytes]) -> bool:
        above, below, stop = self.lines.start, self.lines.stop, start + len(self.lines)
        return (
            self._is_a_definition
            or self.file[:above][-1:] == now[:start][-1:]
            or self.file[below : below + 1] == now[stop : stop + 1]
        )

    @property
    def _is_a_definition(self) -> bool:
        """A definition is identified by its name, wherever it moves in its scope."""
        lines = (self.file[index].strip() for index in self.lines)
        return bool(_DEFINITION.match(next(filter(None, lines), b"")))

    def _has_its_headings(self, start: int, now: list[bytes]) -> bool:
        """Return whether the headings above `start` are the same, or were reworded in place."""
        sides = (self.file, self.lines.start, self.indent), (now, start, self.indent)
        was, found = (set(headings(*side)) for side in sides)
        lost = (was - found) | (early_exits(*sides[0]) - early_exits(*sides[1]))
        if not lost and was == found:
            return True
        old, new = all_headings(self.file), all_headings(now)
        is_gone = all(new[heading] < old[heading] for heading in lost)
        return is_gone and all(new[heading] > old[heading] for heading in found - was)

    def _keeps_its_order(self, start: int, now: list[bytes]) -> bool:
        sides = range(self.lines.start - 1, -1, -1), range(self.lines.stop, len(self.file))
        above, below = (self._nearest_unique_line(side, now) for side in sides)
        return (above is None or above < start) and (below is None or start <= below)

    def _nearest_unique_line(self, side: range, now: list[bytes]) -> int | None:
        """Return the index in `now` of the block's nearest line that both files have once."""
        for line in filter(bytes.strip, (self.file[index] for index in side[:_MAX_DISTANCE])):
            if indentation(line) < self.indent:
                break
            if self.file.count(line) == now.count(line) == 1:
                return now.index(line)
        return None


def _locate(place: _Place, later: Callable[[], list[Hunk]], now: list[bytes]) -> int:
    """Return where the change's lines are now. Raises `Overlap` unless they are unchanged."""
    after, lines, _ = place
    # Try a search first: a diff is slow, and can misalign lines next to a similar block.
    if wanted := after[lines.start : lines.stop]:
        found = list(_occurrences(wanted, now))
        is_alone = len(found) == 1 and len(list(_occurrences(wanted, after))) == 1
        if is_alone and place.has_a_neighbour_at(found[0], now) and place.is_at(found[0], now):
            return found[0]
    if any(_collide(hunk.old, lines) for hunk in later()):
        raise Overlap
    earlier = (hunk for hunk in later() if hunk.old.stop <= lines.start)
    start = lines.start + sum(len(hunk.new) - len(hunk.old) for hunk in earlier)
    if not place.is_at(start, now):
        raise Overlap
    return start


def _collide(theirs: range, ours: range) -> bool:
    if not ours:  # the order of restored lines and other new lines would be a guess
        return theirs.start < ours.start < theirs.stop or theirs.start == ours.start == theirs.stop
    return theirs.start < ours.stop and ours.start < theirs.stop


def _occurrences(wanted: list[bytes], lines: list[bytes]) -> Iterator[int]:
    index = -1
    for _ in range(lines.count(wanted[0])):
        index = lines.index(wanted[0], index + 1)
        if lines[index : index + len(wanted)] == wanted:
            yield index


def _touch(one: range, other: range) -> bool:
    return one.start <= other.stop and other.start <= one.stop


def _rewords(
    line: bytes, ours: Collection[bytes], rivals: Collection[bytes], is_only_there: bool
) -> bool:
    """Return whether a line is a rewording of `ours`, rather than of the nearby `rivals`."""
    if _assigned([line]) & (_assigned(ours) - _assigned(rivals)):
        return True
    score, rival = _similarity(line, ours), _similarity(line, rivals)
    return score >= max(_ALIKE, rival) or (is_only_there and rival < _ALIKE)


def _assigned(lines: Iterable[bytes]) -> set[bytes]:
    return {found[0] for found in map(_ASSIGNED.match, lines) if found}


def _without_layout(content: bytes) -> bytes:
    """Remove the characters that a formatter may change."""
    return content.translate(None, _LAYOUT)


def _lines_without_layout(content: bytes) -> list[bytes]:
    return list(map(_without_layout, content.splitlines()))


def _similarity(line: bytes, others: Iterable[bytes]) -> float:
    return max((SequenceMatcher(None, line, other).ratio() for other in others), default=0.0)
