"""Files that a tree cannot show, such as a repository's tests in an installed package.

Their hunks go into the patch unchecked, as exact text, and count wherever a tree has the files.
"""

from collections.abc import Sequence
from hashlib import sha256

from patchkit.authoring.diffs.apply_hunks import cut_off
from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.model import BadLine, Section
from patchkit.authoring.text_edits import for_hunk
from patchkit.edits.add_file import AddFile
from patchkit.edits.base import Edit
from patchkit.edits.move_file import MoveFile
from patchkit.edits.remove_file import RemoveFile
from patchkit.host.tree.beside import held_beside


def split_off_unseen(
    sections: Sequence[Section], base: Base, notes: list[str]
) -> tuple[list[Section], list[Edit]]:
    """The sections that can be tried on the base, and edits for the others."""
    seen, edits = [], []
    reasons: dict[str, str | None] = {}
    for section in sections:
        path = section.old_path
        if section.action == "binary":
            _leave_out_binary(section, base, notes)
            continue
        if section.mode and section.action != "add":
            _leave_out_mode(section, base, notes)
        if section.action == "mode":
            continue
        if path not in reasons:
            reasons[path] = None if section.action == "add" else base.cannot_show(path)
        reasons[section.new_path] = reason = reasons[path]
        if reason:
            edits += _edits(section, reason)
            notes.append(f"in the patch, but unchecked and left out on this tree: {path}: {reason}")
        else:
            seen.append(section)
    return seen, edits


def _leave_out_binary(section: Section, base: Base, notes: list[str]) -> None:
    path = section.new_path
    if base.tree.locate(path) or held_beside(base.tree, (path,)):
        raise BadLine(
            section.number,
            f"a file differs, and the diff does not have its text: {path} is binary",
            "take it out of the diff, and put it into the patch with AddFile",
        )
    notes.append(f"not in the patch: {path}: it is binary, and lies outside the package")


def _leave_out_mode(section: Section, base: Base, notes: list[str]) -> None:
    """A patch cannot change a mode. That matters only to a script which has to be run."""
    path, wanted = section.old_path, section.mode or 0
    located = base.tree.locate(path)
    mode = base.tree.mode(located) if located and base.has(path) else None
    if mode is not None and mode & 0o100 == wanted & 0o100:
        return
    if mode is not None and wanted & 0o100 and (base.read(path) or b"").startswith(b"#!"):
        raise BadLine(
            section.number,
            f"the diff makes the script {path} executable, and a patch cannot change a mode",
            "run `chmod +x` on it first",
        )
    notes.append(f"{path}: a patch cannot change a mode, so mode 100{wanted:o} is left out")


def _edits(section: Section, reason: str) -> list[Edit]:
    for hunk in section.hunks:
        if hunk.lacking:
            raise cut_off(hunk)
    old_path, path = section.old_path, section.new_path
    sides = [(b"".join(hunk.old), b"".join(hunk.new)) for hunk in section.hunks]
    if section.action == "remove":
        return [RemoveFile(old_path, sha256(b"".join(old for old, _ in sides)).hexdigest())]
    if section.action == "change" and [(hunk.old, hunk.old_start) for hunk in section.hunks] == [
        ([], 0)
    ]:
        return [RemoveFile(path, sha256().hexdigest()), AddFile(path, sides[0][1])]  # it was empty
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
