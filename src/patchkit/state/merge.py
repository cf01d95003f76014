"""Finding one recorded change in a file that may have been edited since, and taking it out."""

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

_MOST_PAIRS = 2500
_FARTHEST = 50
_DEFINITION = re.compile(rb"@|(async +)?def |class ")

_LAYOUT = b" \t\r\n\f,'\"()\\"
_ASSIGNED = re.compile(rb"[\w.]+(?==|:.)")
_ALIKE = 0.6


class Overlap(Exception):
    """Later edits lie inside the change's own lines."""


def without(change: Change, content: bytes | None) -> bytes | None:
    """`content` with the change undone and every other difference kept. Raises `Overlap`."""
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
    is_end_ours = now[-1:] == after[-1:] and _is_open(content) == _is_open(change.after)
    return _joined(result, _is_open(change.before if is_end_ours else content))


def is_intact(change: Change, content: bytes | None) -> bool:
    try:
        without(change, content)
    except Overlap:
        return False
    return True


def overriding(change: Change, content: bytes, is_python: bool) -> bytes | None:
    """Like `without`, but the edits that lie inside the change's lines go too."""
    if change.before is None or change.after is None:
        return change.before
    before, after, now = _lines(change.before, change.after, content)
    ours = hunks(before, after)
    for hunk in reversed([it for whole in hunks(after, now) for it in _parts(whole, after, now)]):
        if any(_collide(hunk.old, it.new) for it in ours):
            now[hunk.new.start : hunk.new.stop] = after[hunk.old.start : hunk.old.stop]
    try:
        result = without(change, _joined(now, _is_open(content)))
        if is_python:
            parse(decode(result or b"")[0])
    except (Overlap, SyntaxError):  # the edits that are left make no sense alone
        return change.before
    return result


def has_trace(
    change: Change, content: bytes | None, original: bytes | None = None, *, by_place: bool = True
) -> bool:
    """In doubt it is, since an edited patch is refused, while a lost one is left where it stands.

    The lines of `original`, the file before any patch, are no rewording of the change's. With
    `by_place`, any line counts that stands just where the change's did, if nothing else differs.
    """
    if content == change.after:
        return True
    if content is None or content == change.before or change.after is None:
        return False
    if change.before is None:
        return True
    old_text, text = _bare(change.before), _bare(content)
    fresh = set(change.after.splitlines()).difference(change.before.splitlines())
    added = {line for line in map(_bare, fresh) if line not in old_text}
    if any(line in text for line in added):
        return True
    before, after, now = map(_bare_lines, (change.before, change.after, content))
    mine, theirs = hunks(before, after), hunks(before, now)
    known = set(_bare_lines(original or b""))
    # An upgrade differs in other places too.
    is_only_there = by_place and all(it.old in [ours.old for ours in mine] for it in theirs)
    for ours in mine:
        put_in = added.intersection(after[ours.new.start : ours.new.stop])
        taken_out = before[ours.old.start : ours.old.stop]
        near = [it for it in theirs if _touch(it.old, ours.old)]
        if near and not put_in:  # in doubt, unless it only took lines out and they are all back
            gone = b"".join(taken_out)
            if ours.new or not gone or text.count(gone) < old_text.count(gone):
                return True
        for hunk in near if put_in else ():
            rivals = [*taken_out, *before[hunk.old.start : hunk.old.stop]]
            lines = set(now[hunk.new.start : hunk.new.stop]) - known - {b""}
            if any(_rewords(line, put_in, rivals, is_only_there) for line in lines):
                return True
    return False


def _lines(*contents: bytes) -> list[list[bytes]]:
    """Each with its ending, or a line added at the end would count as an edit of the last one."""
    split = [it.splitlines(True) for it in contents]
    first = next((it[0] for it in split if len(it) > 1), b"\n")
    for lines in (it for it in split if it and _is_open(it[-1])):
        lines[-1] += first[len(first.rstrip(b"\r\n")) :]
    return split


def _is_open(content: bytes) -> bool:
    return content[-1:] not in b"\r\n"


def _joined(lines: list[bytes], is_open: bool) -> bytes:
    content = b"".join(lines)
    return content.removesuffix(b"\n").removesuffix(b"\r") if is_open else content


def _parts(hunk: Hunk, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[Hunk]:
    """Neighbouring edits make one hunk. A line that was only reworded is an edit of its own."""
    i, j = hunk.old.start, hunk.new.start
    for one in hunk.old if len(hunk.old) * len(hunk.new) <= _MOST_PAIRS else ():
        scores = {it: _likeness(new[it], [old[one]]) for it in range(j, hunk.new.stop)}
        other = max(scores, key=scores.__getitem__, default=None)
        if other is not None and scores[other] >= max(
            _ALIKE, _likeness(new[other], old[one : hunk.old.stop])
        ):
            yield Hunk(range(i, one), range(j, other))
            yield Hunk(range(one, one + 1), range(other, other + 1))
            i, j = one + 1, other + 1
    yield Hunk(range(i, hunk.old.stop), range(j, hunk.new.stop))


class _Place(NamedTuple):
    """Lines of the patched file. Where the change only removed some, there are none."""

    file: list[bytes]
    lines: range
    indent: int

    def is_at(self, start: int, now: list[bytes]) -> bool:
        """Whether that is the same branch, with no neighbour on the other side."""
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
        for index in range(self.lines.start - 1, max(self.lines.start - _FARTHEST, 0) - 1, -1):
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
        """Its name tells it from others, wherever in its scope it is moved."""
        lines = (self.file[index].strip() for index in self.lines)
        return bool(_DEFINITION.match(next(filter(None, lines), b"")))

    def _has_its_headings(self, start: int, now: list[bytes]) -> bool:
        """A heading may have been reworded: then the old one is gone, and the new one is new."""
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
        above, below = (self._landmark(side, now) for side in sides)
        return (above is None or above < start) and (below is None or start <= below)

    def _landmark(self, side: range, now: list[bytes]) -> int | None:
        """Where the nearest line of the same block is now, of those that both files have once."""
        for line in filter(bytes.strip, (self.file[index] for index in side[:_FARTHEST])):
            if indentation(line) < self.indent:
                break
            if self.file.count(line) == now.count(line) == 1:
                return now.index(line)
        return None


def _locate(place: _Place, later: Callable[[], list[Hunk]], now: list[bytes]) -> int:
    """Where the lines now stand, whole and untouched. A look-alike elsewhere is not them."""
    after, lines, _ = place
    # A diff is slow, and beside a similar block it can cut through lines that are in fact whole.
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
    if not ours:  # lines go back in here, and their order among other new lines would be a guess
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
    """Whether a line is one of `ours` rewritten, and not one of the `rivals` that stood near."""
    if _assigned([line]) & (_assigned(ours) - _assigned(rivals)):
        return True
    score, rival = _likeness(line, ours), _likeness(line, rivals)
    return score >= max(_ALIKE, rival) or (is_only_there and rival < _ALIKE)


def _assigned(lines: Iterable[bytes]) -> set[bytes]:
    return {found[0] for found in map(_ASSIGNED.match, lines) if found}


def _bare(content: bytes) -> bytes:
    return content.translate(None, _LAYOUT)


def _bare_lines(content: bytes) -> list[bytes]:
    return list(map(_bare, content.splitlines()))


def _likeness(line: bytes, others: Iterable[bytes]) -> float:
    return max((SequenceMatcher(None, line, other).ratio() for other in others), default=0.0)
