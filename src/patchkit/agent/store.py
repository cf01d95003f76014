"""A tree's state folder: the ledger, the backups and the journal."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from patchkit.agent import files
from patchkit.errors import refusal


def digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Store:
    root: Path
    folder: Path

    @property
    def ledger(self) -> Path:
        return self.folder / "state.json"

    @property
    def journal(self) -> Path:
        return self.folder / "journal.json"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    @property
    def saved(self) -> Path:
        return self.folder / "saved"

    def locked(self) -> AbstractContextManager[None]:
        return files.locked(self.root)

    @contextmanager
    def claimed(self, rollout: str | None) -> Iterator[bool]:
        """Whether this host is the first of a rollout here: several may mount the same tree."""
        if rollout is None:
            yield True
            return
        claim = files.staged(self.folder / rollout)
        files.make_folder(self.folder)
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            yield False
            return
        try:
            yield True
        finally:
            with suppress(OSError):
                claim.unlink()
                self._remove_if_empty()

    def file(self, path: str) -> Path:
        """The file at a path of the tree. The last link is not followed: a rename replaces it."""
        file = self.root / path
        if file.name == ".." or not file.parent.resolve().is_relative_to(self.root):
            raise refusal(
                f"the path leads out of the tree, to {file.parent.resolve()}",
                "patch the tree that really holds the file",
                place=str(file),
            )
        return file

    def create(self) -> None:
        files.make_folder(self.backups)
        ignore = self.folder / ".gitignore"  # the tree may lie inside someone's checkout
        if not ignore.exists():
            files.write(ignore, b"*\n", files.Access.of(ignore))

    def back_up(self, content: bytes, access: files.Access) -> None:
        backup = self.backups / str(digest(content))
        if files.read(backup) != content:
            files.write(backup, content, access)

    def backup(self, name: str) -> bytes:
        content = files.read(self.backups / name) if re.fullmatch("[0-9a-f]{64}", name) else None
        if content is None or digest(content) != name:
            raise refusal(
                f"a backup is {'missing' if content is None else 'corrupt'}",
                f"restore the package (git checkout, or reinstall), then delete {self.folder}",
                place=str(self.backups / name),
            )
        return content

    def tidy(self) -> None:
        """Drop the backups that the ledger does not name, and the folder when nothing is left."""
        ledger = files.read(self.ledger) or b""
        for leftover in (*self.backups.glob("*"), *self.folder.glob(".*.patchkit-new")):
            if leftover.name.encode() not in ledger:
                leftover.unlink()
        if not ledger and not self.saved.exists():
            (self.folder / ".gitignore").unlink(missing_ok=True)
        self._remove_if_empty()

    def _remove_if_empty(self) -> None:
        for folder in (self.backups, self.folder, self.folder.parent):
            with suppress(OSError):
                folder.rmdir()
