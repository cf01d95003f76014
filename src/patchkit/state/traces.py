"""Whether anything of a change is left in a file, even reformatted or reworded."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from patchkit.ledger import Change
from patchkit.lines import hunks

_LAYOUT = b" \t\r\n\f,'\"()\\"
ALIKE = 0.6


def has_trace(change: Change, content: bytes | None, original: bytes | None = None) -> bool:
    """In doubt it is, since an edited patch is refused, while a lost one is left where it stands.

    The lines of `original`, the file before any patch, are no rewording of the change's.
    """
    if content == change.after:
        return True
    if content is None or content == change.before or change.after is None:
        return False
    if change.before is None:
        return True
    before, after, now = map(_bare_lines, (change.before, change.after, content))
    old_text, text = b"".join(before), b"".join(now)
    added = {line for line in set(after) - set(before) if line not in old_text}
    if any(line in text for line in added):
        return True
    theirs, known = hunks(before, now), set(_bare_lines(original or b""))
    for ours in hunks(before, after):
        put_in = added.intersection(after[ours.new.start : ours.new.stop])
        taken_out = before[ours.old.start : ours.old.stop]
        near = [it for it in theirs if _touch(it.old, ours.old)]
        if near and not put_in:  # in doubt, unless it only took lines out and they are all back
            gone = b"".join(taken_out)
            if ours.new or not gone or text.count(gone) < old_text.count(gone):
                return True
        for hunk in near if put_in else ():
            rivals = [*taken_out, *before[hunk.old.start : hunk.old.stop]]
            lines = set(now[hunk.new.start : hunk.new.stop]) - known
            if any(_rewords(line, put_in, rivals) for line in lines):
                return True
    return False


def _touch(one: range, other: range) -> bool:
    return one.start <= other.stop and other.start <= one.stop


def _rewords(line: bytes, ours: Iterable[bytes], rivals: Iterable[bytes]) -> bool:
    return (score := likeness(line, ours)) >= ALIKE and score >= likeness(line, rivals)


def _bare_lines(content: bytes) -> list[bytes]:
    return [line.translate(None, _LAYOUT) for line in content.splitlines()]


def likeness(line: bytes, others: Iterable[bytes]) -> float:
    return max((SequenceMatcher(None, line, other).ratio() for other in others), default=0.0)
