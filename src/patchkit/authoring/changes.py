"""A file before and after a change, and the `ReplaceText` edits that make that change."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from patchkit.edits.files import ReplaceText
from patchkit.host.tree.tree import Tree
from patchkit.linediff import Hunk, at_newlines, hunks
from patchkit.syntax.mismatch import Mismatch

_CONTEXT = 2


@dataclass(frozen=True)
class FileChange:
    """One file before and after. None stands for a file that does not exist.

    A path inside the package begins with the package's name, wherever the tree keeps that folder.
    Any other is relative to the repository's root.
    """

    path: str
    old: bytes | None
    new: bytes | None
    moved_from: str | None = None
    executable: bool = False
    """Whether a new file is executable."""

    @property
    def change_kind(self) -> str:
        if self.moved_from:
            return "moved"
        if self.old is None:
            return "added"
        return "removed" if self.new is None else "changed"


def patch_path(tree: Tree, path: str) -> str:
    """Convert a path from the tree's root to the form that `FileChange` has."""
    return tree.as_installed(path) if tree.in_package(path) else path


def text_edits(path: str, old: bytes, new: bytes) -> list[ReplaceText] | None:
    """Return edits that turn `old` into `new` when made in order, or None for a binary file."""
    if b"\0" in old + new:
        return None
    before, after = at_newlines(old), at_newlines(new)
    line_counts, edits = Counter(_without_endings(before)), []
    for hunk in merge_close(hunks(before, after), 2 * _CONTEXT):
        if not (edit := _unique_edit(path, before, after, hunk, line_counts)):
            return None
        edits.append(edit)
        line_counts.subtract(_without_endings(before[hunk.old.start : hunk.old.stop]))
        line_counts.update(_without_endings(after[hunk.new.start : hunk.new.stop]))
    return edits


def edits_for_hunk(path: str, old: bytes, new: bytes, heading: bytes) -> list[ReplaceText]:
    """Convert a hunk whose file is not available. The edit must be under the hunk's heading."""
    edit = next(_replacements(path, old, new), None)
    if edit is None:
        return []
    above = [heading + b"\n"] if heading else []
    return [replace(edit, under=edit.headings_at(above + at_newlines(old), len(above)))]


def _replacements(path: str, old: bytes, new: bytes) -> Iterator[ReplaceText]:
    """Yield an edit with LF, which matches any line ending, and then one with the exact bytes."""
    exact = [text.decode(errors="surrogateescape") for text in (old, new)]
    normalized = [text.replace("\r\n", "\n") for text in exact]
    for before, after in (normalized, exact):
        if before != after:
            yield ReplaceText(path, before, after)


def merge_close(found: Sequence[Hunk], max_gap: int) -> list[Hunk]:
    """Merge the hunks that have at most `max_gap` unchanged lines between them."""
    merged: list[Hunk] = []
    for old, new in found:
        if merged and old.start - merged[-1].old.stop <= max_gap:
            last = merged.pop()
            old, new = range(last.old.start, old.stop), range(last.new.start, new.stop)
        merged.append(Hunk(old, new))
    return merged


def _without_endings(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line.rstrip(b"\r\n") for line in lines)


def _unique_edit(
    path: str, before: list[bytes], after: list[bytes], hunk: Hunk, line_counts: Counter[bytes]
) -> ReplaceText | None:
    """Return an edit for one hunk, with as much context as it needs to match only once.

    The earlier hunks are already made, so the file is `after` above this one and `before` from
    there on. `line_counts` counts the lines of that file.
    """
    removed, added = before[hunk.old.start : hunk.old.stop], after[hunk.new.start : hunk.new.stop]

    def with_context(middle: list[bytes], size: int) -> list[bytes]:
        above = after[max(hunk.new.start - size, 0) : hunk.new.start]
        return [*above, *middle, *before[hunk.old.stop : hunk.old.stop + size]]

    context, whole_file = _CONTEXT, max(hunk.new.start, len(before) - hunk.old.stop)
    while True:
        old, new = with_context(removed, context), with_context(added, context)
        # Text with a unique whole line cannot match elsewhere, so a small window is enough to test
        # it. The first line and an unterminated last one may match part of another line.
        whole_lines = _without_endings(line for line in old[1:] if line.endswith(b"\n"))
        has_unique_line = any(line_counts[line] == 1 for line in whole_lines)
        window = context + len(new) if has_unique_line else whole_file
        content = b"".join(with_context(removed, window))
        expected = b"".join(with_context(added, window))
        for edit in _replacements(path, b"".join(old), b"".join(new)):
            with suppress(Mismatch):
                if edit.replaced(content) == expected:
                    lines = after[: hunk.new.start] + before[hunk.old.start :]
                    start = max(hunk.new.start - context, 0)
                    return replace(edit, under=edit.headings_at(lines, start))
        if context >= whole_file:
            return None
        context *= 2
