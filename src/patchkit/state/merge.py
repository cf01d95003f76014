"""Taking one recorded change out of a file that may have moved on since."""

from collections.abc import Sequence

from patchkit.lines import Hunk, hunks
from patchkit.state.ledger import Change
from patchkit.syntax.source import decode, parse


class Overlap(Exception):
    """Later edits lie inside the change's own lines."""


def without(change: Change, content: bytes | None) -> bytes | None:
    """`content` with the change undone and every other difference kept. Raises `Overlap`."""
    if content == change.after:
        return change.before
    if content is None or change.before is None or change.after is None:
        raise Overlap
    before, after, now = (it.splitlines(True) for it in (change.before, change.after, content))
    later = hunks(after, now)
    limit = len(now)
    result = list(now)
    for ours in reversed(hunks(before, after)):
        start = _locate(ours.new, later, after, now)
        if start + len(ours.new) > limit:
            raise Overlap
        result[start : start + len(ours.new)] = before[ours.old.start : ours.old.stop]
        limit = start
    return b"".join(result)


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
    before, after, now = (it.splitlines(True) for it in (change.before, change.after, content))
    ours = hunks(before, after)
    for hunk in reversed(hunks(after, now)):
        if any(_collide(hunk.old, it.new) for it in ours):
            now[hunk.new.start : hunk.new.stop] = after[hunk.old.start : hunk.old.stop]
    try:
        result = without(change, b"".join(now))
        if is_python:
            parse(decode(result or b"")[0])
    except (Overlap, SyntaxError):  # the edits that are left make no sense alone
        return change.before
    return result


def _locate(lines: range, later: list[Hunk], after: Sequence[bytes], now: Sequence[bytes]) -> int:
    """Where `lines` of the patched file now stand, whole and untouched."""
    if not any(_collide(hunk.old, lines) for hunk in later):
        earlier = (hunk for hunk in later if hunk.old.stop <= lines.start)
        return lines.start + sum(len(hunk.new) - len(hunk.old) for hunk in earlier)
    # Beside a similar block, a diff can cut through lines that are in fact whole.
    wanted = after[lines.start : lines.stop]
    found = _occurrences(wanted, now)
    if wanted and len(found) == 1 and len(_occurrences(wanted, after)) == 1:
        return found[0]
    raise Overlap


def _collide(theirs: range, ours: range) -> bool:
    if not ours:  # lines go back in here, and their order among other new lines would be a guess
        return theirs.start < ours.start < theirs.stop or theirs.start == ours.start == theirs.stop
    return theirs.start < ours.stop and ours.start < theirs.stop


def _occurrences(wanted: Sequence[bytes], lines: Sequence[bytes]) -> list[int]:
    return [index for index in range(len(lines)) if lines[index : index + len(wanted)] == wanted]
