"""Whether anything of a change is left in a file, even reformatted or reworded."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher

from patchkit.host.store.ledger import Change
from patchkit.linediff import hunks

_LAYOUT = b" \t\r\n\f,'\"()\\"
_ASSIGNED = re.compile(rb"[\w.]+(?==|:.)")
ALIKE = 0.6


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


def _touch(one: range, other: range) -> bool:
    return one.start <= other.stop and other.start <= one.stop


def _rewords(
    line: bytes, ours: Collection[bytes], rivals: Collection[bytes], is_only_there: bool
) -> bool:
    """Whether a line is one of `ours` rewritten, and not one of the `rivals` that stood near."""
    if _assigned([line]) & (_assigned(ours) - _assigned(rivals)):
        return True
    score, rival = likeness(line, ours), likeness(line, rivals)
    return score >= max(ALIKE, rival) or (is_only_there and rival < ALIKE)


def _assigned(lines: Iterable[bytes]) -> set[bytes]:
    return {found[0] for found in map(_ASSIGNED.match, lines) if found}


def _bare(content: bytes) -> bytes:
    return content.translate(None, _LAYOUT)


def _bare_lines(content: bytes) -> list[bytes]:
    return list(map(_bare, content.splitlines()))


def likeness(line: bytes, others: Iterable[bytes]) -> float:
    return max((SequenceMatcher(None, line, other).ratio() for other in others), default=0.0)
