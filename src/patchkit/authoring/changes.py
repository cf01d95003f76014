"""A file before and after, as a diff or a hand edit gives it, and `ReplaceText` edits for that."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from patchkit.edits.files import ReplaceText
from patchkit.linediff import Hunk, at_newlines, hunks
from patchkit.syntax.mismatch import Mismatch

_CONTEXT = 2


@dataclass(frozen=True)
class FileChange:
    """One file before and after. None stands for a file that does not exist.

    A path inside the package begins with the package's name, wherever the tree keeps that folder.
    Any other is relative to the repository's top.
    """

    path: str
    old: bytes | None
    new: bytes | None
    moved_from: str | None = None
    executable: bool = False
    """Of a new file."""

    @property
    def fate(self) -> str:
        if self.moved_from:
            return "moved"
        return "added" if self.old is None else "removed" if self.new is None else "changed"


def text_edits(path: str, old: bytes, new: bytes) -> list[ReplaceText] | None:
    """Edits that were checked to give `new`, one after the other. None for a binary file."""
    if b"\0" in old + new:
        return None
    before, after = at_newlines(old), at_newlines(new)
    counts, edits = Counter(_plain(before)), []
    for hunk in _merged(hunks(before, after)):
        if not (edit := _edit(path, before, after, hunk, counts)):
            return None
        edits.append(edit)
        counts.subtract(_plain(before[it] for it in hunk.old))
        counts.update(_plain(after[it] for it in hunk.new))
    return edits


def replacing(path: str, old: bytes, new: bytes) -> Iterator[ReplaceText]:
    """With plain newlines, which fit any copy of the file, and then with the very bytes."""
    exact = [it.decode(errors="surrogateescape") for it in (old, new)]
    for before, after in ([it.replace("\r\n", "\n") for it in exact], exact):
        if before != after:
            yield ReplaceText(path, before, after)


def for_hunk(path: str, old: bytes, new: bytes, heading: bytes) -> list[ReplaceText]:
    """For a hunk whose file is not at hand. Its heading counts unless it has one of its own."""
    for edit in replacing(path, old, new):
        lines = [heading + b"\n", *at_newlines(old)] if heading else at_newlines(old)
        return [replace(edit, under=edit.headings_at(lines, bool(heading)))]
    return []


def _merged(found: Sequence[Hunk]) -> list[Hunk]:
    """Changes that would share lines of context become one."""
    merged: list[Hunk] = []
    for old, new in found:
        if merged and old.start - merged[-1].old.stop <= 2 * _CONTEXT:
            last = merged.pop()
            old, new = range(last.old.start, old.stop), range(last.new.start, new.stop)
        merged.append(Hunk(old, new))
    return merged


def _plain(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line.rstrip(b"\r\n") for line in lines)


def _edit(
    path: str, before: list[bytes], after: list[bytes], hunk: Hunk, counts: Counter[bytes]
) -> ReplaceText | None:
    """The file is `after` above the hunk and `before` from there on, and `counts` has its lines."""
    taken, put = [before[it] for it in hunk.old], [after[it] for it in hunk.new]

    def around(middle: list[bytes], reach: int) -> list[bytes]:
        above = after[max(hunk.new.start - reach, 0) : hunk.new.start]
        return [*above, *middle, *before[hunk.old.stop : hunk.old.stop + reach]]

    context, whole = _CONTEXT, max(hunk.new.start, len(before) - hunk.old.stop)
    while True:
        old, new = around(taken, context), around(put, context)
        # Text with a whole line that the file has once can stand nowhere else. The first line and
        # an unfinished last one may match a part of another.
        is_pinned = 1 in (counts[it] for it in _plain(it for it in old[1:] if it.endswith(b"\n")))
        reach = context + len(new) if is_pinned else whole
        content, wanted = (b"".join(around(middle, reach)) for middle in (taken, put))
        for edit in replacing(path, b"".join(old), b"".join(new)):
            with suppress(Mismatch):
                if edit.replaced(content) == wanted:
                    lines = after[: hunk.new.start] + before[hunk.old.start :]
                    start = max(hunk.new.start - context, 0)
                    return replace(edit, under=edit.headings_at(lines, start))
        if context >= whole:
            return None
        context *= 2
