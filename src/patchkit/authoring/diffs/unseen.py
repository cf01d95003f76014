"""Files that a tree cannot show, such as a repository's tests in an installed package.

Their hunks go into the patch unchecked, as exact text, and count wherever a tree has the files.
"""

from collections.abc import Sequence
from hashlib import sha256

from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.model import BadLine, Section
from patchkit.authoring.text_edits import for_hunk
from patchkit.edits.base import Edit
from patchkit.edits.move_file import MoveFile
from patchkit.edits.remove_file import RemoveFile


def split_off_unseen(
    sections: Sequence[Section], base: Base, notes: list[str]
) -> tuple[list[Section], list[Edit]]:
    """The sections that can be tried on the base, and edits for the others."""
    seen, edits = [], []
    reasons: dict[str, str | None] = {}
    for section in sections:
        path = section.old_path
        if path not in reasons:
            reasons[path] = None if section.action == "add" else base.cannot_show(path)
        reasons[section.new_path] = reason = reasons[path]
        if reason:
            edits += _edits(section, reason)
            notes.append(f"in the patch, but unchecked and left out on this tree: {path}: {reason}")
        else:
            seen.append(section)
    return seen, edits


def _edits(section: Section, reason: str) -> list[Edit]:
    old_path, path = section.old_path, section.new_path
    sides = [(b"".join(hunk.old), b"".join(hunk.new)) for hunk in section.hunks]
    if section.action == "remove":
        return [RemoveFile(old_path, sha256(b"".join(old for old, _ in sides)).hexdigest())]
    if section.action in ("add", "copy") or not all(old for old, _ in sides):
        raise BadLine(
            section.number,
            f"this change cannot be read without {old_path}, and {reason}",
            "give a checkout as the base, or take that file out of the diff",
        )
    edits: list[Edit] = [MoveFile(old_path, path)] if section.action == "move" else []
    for (old, new), hunk in zip(sides, section.hunks, strict=True):
        edits += for_hunk(path, old, new, hunk.heading)
    return edits
