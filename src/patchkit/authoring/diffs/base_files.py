"""The files that a diff is applied to, and edits for those that the tree does not have.

For example, an installed package lacks its repository's tests. Paths are as in `FileChange`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from patchkit.authoring.changes import edits_for_hunk
from patchkit.authoring.diffs.apply_hunks import has_blob_id
from patchkit.authoring.diffs.binary import apply_binary_hunk
from patchkit.authoring.diffs.hunks import InvalidDiff, Section, truncated_hunk
from patchkit.edits.base import Edit
from patchkit.edits.files import AddFile, MoveFile, RemoveFile, SetExecutable
from patchkit.host.tree.outside import installed_outside
from patchkit.host.tree.tree import Tree
from patchkit.workspace import Workspace


@dataclass(frozen=True)
class Base:
    """A tree, perhaps with changes in memory."""

    tree: Tree
    workspace: Workspace

    @property
    def package(self) -> str:
        return self.tree.package

    def __str__(self) -> str:
        version = self.tree.version
        return f"{self.package} {version}" if version else str(self.tree.folder)

    def with_contents(self, contents: Mapping[str, bytes | None]) -> "Base":
        workspace = self.workspace.branch()
        for path, content in contents.items():
            if located := self.tree.locate(path):
                workspace[located] = content
        return Base(self.tree, workspace)

    def prefetch(self, paths: Iterable[str]) -> None:
        """Fetch these files from a remote host in one round trip."""
        self.tree.prefetch(paths=filter(None, map(self.tree.locate, paths)))

    def read(self, path: str) -> bytes | None:
        located = self.tree.locate(path)
        return self.workspace[located] if located and not self.is_folder(path) else None

    def is_folder(self, path: str) -> bool:
        located = self.tree.path_of(path) if path == self.package else self.tree.locate(path)
        return located is not None and self.tree.is_folder(located)

    def has(self, path: str) -> bool:
        """Whether the file exists. Paths are tried as guesses, so a link is not an error here."""
        located = self.tree.locate(path)
        if located is None or self.tree.is_link(located):
            return False
        return self.read(path) is not None or self.tree.is_missing_from_copy(located)

    def why_unavailable(self, path: str) -> str | None:
        """Explain why this tree cannot have a file that the diff's author may have had."""
        if (located := self.tree.locate(path)) is None:
            return "it is outside the package, and this tree is not a repository"
        if self.tree.is_missing_from_copy(located) and self.read(path) is None:
            return "a release is unpacked with its .py files only"
        return None


def split_off_unavailable(
    sections: Sequence[Section], base: Base, notes: list[str]
) -> tuple[list[Section], list[Edit]]:
    """Return the sections that can be tried on the base, and edits for all the others.

    The hunks of those others go into the patch unchecked, as exact text.
    """
    available, edits = [], []
    reasons: dict[str, str | None] = {}
    for section in sections:
        path = section.old_path
        if section.unsupported:
            _skip_or_raise(section.unsupported, section.new_path, base, notes)
            continue
        if path not in reasons:
            reasons[path] = None if section.action == "add" else base.why_unavailable(path)
        reasons[section.new_path] = reason = reasons[path]
        if reason is None:
            available.append(section)
        elif (unchecked := _unchecked_edits(section)) or section.action == "mode":
            edits += unchecked
            if section.mode:
                edits.append(SetExecutable(section.new_path, executable=section.is_executable))
            notes.append(f"in the patch, but unchecked and left out on this tree: {path}: {reason}")
        else:
            error = InvalidDiff(
                section.number,
                f"this change cannot be read without {path}, but {reason}",
                "use a checkout as the base, or leave that file out with --exclude",
            )
            _skip_or_raise(error, section.new_path, base, notes)
    return available, edits


def _skip_or_raise(error: InvalidDiff, path: str, base: Base, notes: list[str]) -> None:
    """A section that cannot be converted matters only if the tree has a place for its file."""
    if base.tree.locate(path) or installed_outside(base.tree, (path,)):
        raise error
    notes.append(f"not in the patch, and not needed on this tree: {error.cause}")


def _unchecked_edits(section: Section) -> list[Edit]:
    """Convert a section without its file. Return nothing if the section does not say enough."""
    old_path, path, hunks = section.old_path, section.new_path, section.hunks
    for hunk in hunks:
        if hunk.missing:
            raise truncated_hunk(hunk.number)
    if section.action in ("add", "copy"):
        return []
    if (old := _whole_old_file(section)) is not None:
        edits: list[Edit] = [RemoveFile(old_path, sha256(old).hexdigest())]
        if section.action == "remove":
            return edits
        if section.binary:
            return [
                *edits,
                AddFile(path, apply_binary_hunk(old, section.binary[0], section.number)),
            ]
        return [*edits, AddFile(path, b"".join(hunks[0].new))]
    if section.binary or section.action == "remove" or not all(hunk.old for hunk in hunks):
        return []
    edits = [MoveFile(old_path, path)] if section.action == "move" else []
    for hunk in hunks:
        edits += edits_for_hunk(path, b"".join(hunk.old), b"".join(hunk.new), hunk.heading)
    return edits


def _whole_old_file(section: Section) -> bytes | None:
    """Return the old file's content, where the section has all of it."""
    if section.binary:
        return next((hunk.data for hunk in section.binary[1:] if not hunk.is_delta), None)
    if section.action == "remove":
        if section.blobs and not section.hunks and not has_blob_id(b"", section.blobs[0]):
            return None
        return b"".join(line for hunk in section.hunks for line in hunk.old)
    was_empty = [(hunk.old, hunk.old_start) for hunk in section.hunks] == [([], 0)]
    return b"" if was_empty and section.action == "change" else None
