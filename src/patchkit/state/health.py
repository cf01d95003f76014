"""Whether a recorded patch is still in the tree."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal

from patchkit.lines import hunks
from patchkit.state.ledger import Change, Ledger, Record, changes_to
from patchkit.target.tree import Tree

State = Literal["applied", "edited", "lost"]
PatchState = Literal[State, "partial"]

_LAYOUT = b" \t\r\n\f,'\"()\\"
_ALIKE = 0.6


def file_state(
    ledger: Ledger, record: Record, path: str, content: bytes | None, tree: Tree
) -> State:
    stack = changes_to(path, (record, *ledger.after(record.name)))
    is_other_release = tree.release_of(record.changes) != record.release
    if tree.release and not tree.distributions:  # no RECORD tells, and older state has no release
        is_other_release = is_other_release and record.release is not None
        if is_other_release and stack[0].before is not None:
            return "lost"
    if is_other_release and (content is None or tree.is_as_shipped(path, content)):
        return "lost"  # even if upstream has made the very same change
    if content == stack[-1].after and all(a.after == b.before for a, b in pairwise(stack)):
        return "applied"
    # An installer replaced the file: what looks like the patch's lines is upstream's now.
    upgraded = is_other_release and stack[0].before is not None
    return "edited" if has_trace(stack[0], content) and not upgraded else "lost"


def worst(states: Iterable[State]) -> State:
    return max(states, key=["applied", "edited", "lost"].index, default="applied")


def has_trace(change: Change, content: bytes | None) -> bool:
    """Whether anything of the change is left in `content`, even reformatted or reworded.

    In doubt it is, since an edited patch is refused, while a lost one is left where it stands.
    """
    if content == change.after:
        return True
    if content is None or content == change.before or change.after is None:
        return False
    if change.before is None:
        return True
    before, after, now = (
        [line.translate(None, _LAYOUT) for line in it.splitlines()]
        for it in (change.before, change.after, content)
    )
    old_text, text = b"".join(before), b"".join(now)
    added = {line for line in set(after) - set(before) if line not in old_text}
    if any(line in text for line in added):
        return True
    theirs = hunks(before, now)
    for ours in hunks(before, after):
        put_in = added.intersection(after[ours.new.start : ours.new.stop])
        taken_out = before[ours.old.start : ours.old.stop]
        for hunk in theirs:
            if hunk.old.start <= ours.old.stop and ours.old.start <= hunk.old.stop:
                lines = now[hunk.new.start : hunk.new.stop]
                if not put_in or any(
                    _likeness(line, put_in) >= max(_ALIKE, _likeness(line, taken_out))
                    for line in lines
                ):
                    return True
    return False


def _likeness(line: bytes, others: Iterable[bytes]) -> float:
    return max((SequenceMatcher(None, line, other).ratio() for other in others), default=0.0)
