"""The files that a diff is applied to, and edits for those that a tree does not have.

An installed package lacks its repository's tests, for example. Paths are as `FileChange` has them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from patchkit.authoring.changes import for_hunk
from patchkit.authoring.diffs.apply_hunks import cut_off
from patchkit.authoring.diffs.hunks import BadLine, Section
from patchkit.edits.base import Edit
from patchkit.edits.files import AddFile, MoveFile, RemoveFile
from patchkit.host.tree.layout import held_beside
from patchkit.host.tree.tree import Tree, files_named
from patchkit.workspace import Workspace


@dataclass(frozen=True)
class Base:
    tree: Tree
    workspace: Workspace

    @property
    def package(self) -> str:
        return self.tree.package

    def __str__(self) -> str:
        version = self.tree.version
        return f"{self.package} {version}" if version else str(self.tree.folder)

    def changed(self, contents: Mapping[str, bytes | None]) -> "Base":
        workspace = self.workspace.branch()
        for path, content in contents.items():
            if located := self.tree.locate(path):
                workspace[located] = content
        return Base(self.tree, workspace)

    def expect(self, paths: Iterable[str]) -> None:
        """These will be asked about."""
        self.tree.expect(paths=filter(None, map(self.tree.locate, paths)))

    def read(self, path: str) -> bytes | None:
        located = self.tree.locate(path)
        return self.workspace[located] if located and not self.is_folder(path) else None

    def is_folder(self, path: str) -> bool:
        located = self.tree.locate(path) if path != self.package else self.tree.path_of(path)
        return located is not None and self.tree.is_folder(located)

    def has(self, path: str) -> bool:
        """Any part of a path may be asked for, so a link that leads elsewhere is no error."""
        located = self.tree.locate(path)
        if located is None or self.tree.is_link(located):
            return False
        return self.read(path) is not None or self.tree.withholds(located)

    def cannot_show(self, path: str) -> str | None:
        """Why this tree lacks a file that the diff's author may well have had."""
        if (located := self.tree.locate(path)) is None:
            return "it lies outside the package, and this tree is not a repository"
        if self.tree.withholds(located) and self.read(path) is None:
            return "a release is unpacked with its .py files only"
        return None

    def named(self, name: str) -> list[str]:
        """The package's files of that name, in any folder."""
        return files_named(self.tree, name)


def split_off_unseen(
    sections: Sequence[Section], base: Base, notes: list[str]
) -> tuple[list[Section], list[Edit]]:
    """The sections that can be tried on the base, and edits for the files that it does not have.

    The hunks of those files go into the patch unchecked, as exact text.
    """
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
