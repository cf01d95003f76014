"""Taking one recorded change out of a file that may have moved on since."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from patchkit.ledger import Change
from patchkit.lines import Hunk, hunks
from patchkit.state.traces import ALIKE, likeness
from patchkit.syntax.source import decode, parse

_MOST_PAIRS = 2500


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
        start = _locate(ours.new, later, after, now)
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
        scores = {it: likeness(new[it], [old[one]]) for it in range(j, hunk.new.stop)}
        other = max(scores, key=scores.__getitem__, default=None)
        if other is not None and scores[other] >= max(
            ALIKE, likeness(new[other], old[one : hunk.old.stop])
        ):
            yield Hunk(range(i, one), range(j, other))
            yield Hunk(range(one, one + 1), range(other, other + 1))
            i, j = one + 1, other + 1
    yield Hunk(range(i, hunk.old.stop), range(j, hunk.new.stop))


def _locate(
    lines: range, later: Callable[[], list[Hunk]], after: list[bytes], now: list[bytes]
) -> int:
    """Where `lines` of the patched file now stand, whole and untouched."""
    # A diff is slow, and beside a similar block it can cut through lines that are in fact whole.
    if wanted := after[lines.start : lines.stop]:
        found = list(_occurrences(wanted, now))
        if len(found) == 1 and len(list(_occurrences(wanted, after))) == 1:
            return found[0]
    if any(_collide(hunk.old, lines) for hunk in later()):
        raise Overlap
    earlier = (hunk for hunk in later() if hunk.old.stop <= lines.start)
    return lines.start + sum(len(hunk.new) - len(hunk.old) for hunk in earlier)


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
