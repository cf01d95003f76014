"""Writing git's conflict markers around the changes that could not be placed, and finding them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from patchkit.authoring.changes import merge_close
from patchkit.git_tools import merge_file
from patchkit.linediff import at_newlines, hunks

_MARKER = re.compile(rb"^(?:<{7}|\|{7}|>{7})(?: |\r?$)", re.M)
_CONTEXT_LINES = 3


class Block(NamedTuple):
    """One conflict in a file. `line` is that of its first marker, counted from 1."""

    line: int
    ours: bytes
    base: bytes
    theirs: bytes


@dataclass(frozen=True)
class Markers:
    """Markers in git's diff3 style, labelled with the names of the tree and the patch."""

    tree: str
    patch: str

    def merge(self, ours: bytes, base: bytes, theirs: bytes) -> bytes:
        """Return `ours` with every change from `base` to `theirs` marked as a conflict.

        git would merge a change whose lines upstream left alone, even where the code around them
        now makes that unsafe. So the changed lines get a tag that no other version has, which
        forces a conflict, and lose it again afterwards.
        """
        base_tag, theirs_tag = os.urandom(8).hex().encode(), os.urandom(8).hex().encode()
        placeholder = base_tag + base_tag + b"\n"  # an insertion has no line of its own to tag
        base_lines, their_lines = at_newlines(base), at_newlines(theirs)
        for old, new in reversed(merge_close(hunks(base_lines, their_lines), _CONTEXT_LINES)):
            tagged = [base_tag + base_lines[index] for index in old]
            base_lines[old.start : old.stop] = tagged or [placeholder]
            their_lines[new.start : new.stop] = [theirs_tag + their_lines[index] for index in new]
            if not new:
                their_lines.insert(new.start, theirs_tag + theirs_tag + b"\n")
        labels = ("-L", self.tree, "-L", "base", "-L", self.patch)
        merged = merge_file(ours, b"".join(base_lines), b"".join(their_lines), "--diff3", *labels)
        for tag in (base_tag, theirs_tag):
            merged = merged.replace(tag + tag + b"\n", b"").replace(tag, b"")
        return merged

    def block(self, ours: bytes, base: bytes, theirs: bytes) -> bytes:
        """Return one conflict, for versions that have nothing in common to merge."""
        parts = [f"<<<<<<< {self.tree}".encode(), ours, b"||||||| base", base, b"======="]
        parts += [theirs, f">>>>>>> {self.patch}".encode()]
        return b"".join(part.removesuffix(b"\n") + b"\n" for part in parts if part)

    def excerpts(self, base: bytes, theirs: bytes) -> bytes:
        """Return each change as a conflict with some context, for a file that the tree lacks."""
        sides = at_newlines(base), at_newlines(theirs)
        blocks = []
        for hunk in merge_close(hunks(*sides), 2 * _CONTEXT_LINES):
            old, new = (
                b"".join(lines[max(span.start - _CONTEXT_LINES, 0) : span.stop + _CONTEXT_LINES])
                for lines, span in zip(sides, hunk, strict=True)
            )
            blocks.append(self.block(b"", old, new))
        return b"".join(blocks) or self.block(b"", base, theirs)

    def insert(self, content: bytes, changes: Sequence[tuple[int, bytes, bytes]]) -> bytes:
        """Insert conflicts that have no base file. Each is a line index, old text and new text."""
        lines = [line.removesuffix(b"\n") + b"\n" for line in at_newlines(content)]
        for index, old, new in sorted(changes, reverse=True):
            lines.insert(index, self.block(b"", old, new))
        return b"".join(lines)

    def find(self, content: bytes) -> list[Block]:
        return [
            Block(content.count(b"\n", 0, match.start()) + 1, *match.groups())
            for match in self._pattern.finditer(content)
        ]

    def resolve_identical(self, content: bytes) -> bytes:
        """Remove the markers where upstream has written just what the patch writes.

        Lines that both sides removed prove less: upstream may have moved them elsewhere.
        """

        def resolve(match: re.Match[bytes]) -> bytes:
            ours, base, theirs = match.groups()
            adds_lines = set(theirs.splitlines()) - set(base.splitlines()) - {b""}
            return ours if ours == theirs and adds_lines else match[0]

        return self._pattern.sub(resolve, content)

    @property
    def _pattern(self) -> re.Pattern[bytes]:
        pattern = rb"^<{7} %b\r?\n(.*?)^\|{7} base\r?\n(.*?)^={7}\r?\n(.*?)^>{7} [^\n]*\n"
        return re.compile(pattern % re.escape(self.tree.encode()), re.M | re.S)


def leftover_markers(content: bytes, original: bytes) -> list[int]:
    """Return the line of each unresolved conflict, unless the original has such lines too."""
    found = list(_MARKER.finditer(content))
    if len(found) <= len(_MARKER.findall(original)):
        return []
    openings = [match for match in found if match[0].startswith(b"<")]
    return [content.count(b"\n", 0, match.start()) + 1 for match in openings or found[:1]]
