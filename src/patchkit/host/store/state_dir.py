"""A tree's state folder: the ledger, the backups and the journal.

Root may work on a tree that another user can write, so nothing in it is taken on trust.
"""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.host.files import Access
from patchkit.host.store import confinement
from patchkit.host.store.documents import damaged

LEDGER_PATH = ""
"""Stands for the ledger among a tree's paths, as it does not always lie under the root."""
MOST_DOCUMENT_BYTES = 16 * 2**20
IGNORE = ".gitignore"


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
    def finished(self) -> Path:
        """The journal of a commit that has happened."""
        return self.folder / "journal.done"

    @property
    def backups(self) -> Path:
        return self.folder / "backups"

    @property
    def saved(self) -> Path:
        return self.folder / "saved"

    def is_in_use(self) -> bool:
        return any(map(os.path.lexists, (self.ledger, self.journal))) or self.has_leftovers()

    def has_leftovers(self) -> bool:
        names = files.names(self.folder)
        if any(it == self.finished.name or it.endswith(files.STAGED) for it in names):
            return True
        if not names:  # an empty folder is one, unless it is a volume for the state
            empty = self.folder if self.folder.is_dir() else self.folder.parent
            return empty.is_dir() and not files.names(empty) and not os.path.ismount(empty)
        return not self.ledger.exists() and (self.backups.name in names or names == [IGNORE])

    def file(self, path: str) -> Path:
        """The file at a path of the tree. The last link is not followed: a rename replaces it."""
        return confinement.file_in(self.root, path, self.folder.parent)

    def at(self, path: str) -> Path:
        return self.ledger if path == LEDGER_PATH else self.file(path)

    def read(self, file: Path, most_bytes: int = MOST_DOCUMENT_BYTES) -> bytes | None:
        self._require(file, stat.S_IFREG)
        return files.read(file, most_bytes)

    def create(self) -> None:
        files.make_folder(self.backups)
        ignore = self.folder / IGNORE  # the tree may lie inside someone's checkout
        if not ignore.exists():
            files.write(ignore, b"*\n", Access.of(ignore))

    def back_up(self, content: bytes, access: Access) -> None:
        backup = self.backups / str(digest(content))
        if self.read(backup, files.MOST_BYTES) != content:
            files.write(backup, content, access)

    def has_backup(self, name: str) -> bool:
        return (self.backups / name).exists()

    def backup(self, name: str) -> bytes:
        content = self.read(self.backups / name, files.MOST_BYTES)
        if content is None or digest(content) != name:
            state = "missing" if content is None else "corrupt"
            raise damaged(f"a backup is {state}", self.backups / name)
        return content

    def save(self, run: str, path: str, content: bytes) -> None:
        """Keep a copy of a file of the tree, which no command ever removes."""
        copy = self.saved / run / path
        for folder in reversed(copy.relative_to(self.folder).parents):
            self._require(self.folder / folder, stat.S_IFDIR)
        files.make_folder(copy.parent)
        files.write(copy, content, Access.of(self.file(path)))
        files.sync_folder(copy.parent)

    def require_sound(self) -> None:
        for folder in (self.folder.parent, self.folder, self.backups, self.saved):
            self._require(folder, stat.S_IFDIR)

    def _require(self, path: Path, kind: int) -> None:
        if fault := confinement.fault_of(path, kind, self.root / self.folder.name):
            raise refusal(
                f"the state is not as patchkit writes it: {path.name} {fault}",
                "find out who put that there, and move it away",
                place=str(path),
            )
