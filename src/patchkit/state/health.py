"""Whether a recorded patch is still in the tree."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

from patchkit.state.ledger import Ledger, Record
from patchkit.state.merge import has_trace

State = Literal["applied", "edited", "lost"]


def file_state(
    ledger: Ledger, record: Record, path: str, content: bytes | None, release: str | None
) -> State:
    stack = [it.changes[path] for it in (record, *ledger.after(record.name)) if path in it.changes]
    if content == stack[-1].after and all(a.after == b.before for a, b in pairwise(stack)):
        return "applied"
    # An installer replaced the file: what looks like the patch's lines is upstream's now.
    upgraded = release != record.release and stack[0].before is not None
    return "edited" if has_trace(stack[0], content) and not upgraded else "lost"


def worst(states: Iterable[State]) -> State:
    return max(states, key=["applied", "edited", "lost"].index, default="applied")
