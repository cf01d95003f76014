"""A file's changes as `ReplaceText` edits, each with as much context as makes it unique."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchkit.edits.replace_text import ReplaceText
from patchkit.lines import Hunk, hunks
from patchkit.syntax.mismatch import Mismatch

_CONTEXT = 2


def text_edits(path: str, old: bytes, new: bytes) -> list[ReplaceText] | None:
    """None for a binary file."""
    if b"\0" in old + new:
        return None
    before, after = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    edits = []
    for hunk in _merged(hunks(before, after)):
        above, below = after[: hunk.new.start], before[hunk.old.stop :]
        taken = b"".join(before[hunk.old.start : hunk.old.stop])
        put = b"".join(after[hunk.new.start : hunk.new.stop])
        if not (edit := _edit(path, above, taken, put, below)):
            return None
        edits.append(edit)
    return edits


def replacing(path: str, old: bytes, new: bytes) -> Iterator[ReplaceText]:
    """With plain newlines, which fit any copy of the file, and then with the very bytes."""
    exact = [it.decode(errors="surrogateescape") for it in (old, new)]
    for before, after in ([it.replace("\r\n", "\n") for it in exact], exact):
        if before != after:
            yield ReplaceText(path, before, after)


def _merged(found: Sequence[Hunk]) -> list[Hunk]:
    """Changes that would share lines of context become one."""
    merged: list[Hunk] = []
    for old, new in found:
        if merged and old.start - merged[-1].old.stop <= 2 * _CONTEXT:
            last = merged.pop()
            old, new = range(last.old.start, old.stop), range(last.new.start, new.stop)
        merged.append(Hunk(old, new))
    return merged


def _edit(
    path: str, above: list[bytes], taken: bytes, put: bytes, below: list[bytes]
) -> ReplaceText | None:
    content, wanted = (b"".join([*above, middle, *below]) for middle in (taken, put))
    context = _CONTEXT
    while True:
        head, tail = b"".join(above[-context:]), b"".join(below[:context])
        for edit in replacing(path, head + taken + tail, head + put + tail):
            with suppress(Mismatch):
                if edit.replaced(content) == wanted:
                    return edit
        if context >= max(len(above), len(below)):
            return None
        context *= 2
