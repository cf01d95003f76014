"""A tree's state folder: the ledger, the backups and the journal.

Root may work on a tree that another user can write, so nothing in it is trusted. Documents have a
checksum, every value in them is validated, and no path may lead out of the tree.

These checks cover the files on disk, and not a process that swaps folders during the run.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from patchkit.host import files
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.files import Access

LEDGER_PATH = ""
"""The ledger's path in a commit. The real file does not always lie under the root."""
MAX_DOCUMENT_BYTES = 16 * 2**20
IGNORE = ".gitignore"

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udc7f\udd00-\udfff]")
_MAX_PATH_DEPTH = 200
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Store:
    """The state folder of one package. `root` is the root of its tree."""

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
        """The journal of a commit that has taken effect."""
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
        """Whether an interrupted run has left temporary files or empty folders."""
        names = files.names(self.folder)
        if any(name == self.finished.name or name.endswith(files.STAGED_SUFFIX) for name in names):
            return True
        if not names:  # an empty folder is a leftover, unless it is a mount point
            empty = self.folder if self.folder.is_dir() else self.folder.parent
            return empty.is_dir() and not files.names(empty) and not os.path.ismount(empty)
        return not self.ledger.exists() and (self.backups.name in names or names == [IGNORE])

    def file(self, path: str) -> Path:
        """The file at a path of the tree. If it is a link, a rename will replace the link."""
        return _file_in(self.root, path, self.folder.parent)

    def at(self, path: str) -> Path:
        """Like `file`, but also for `LEDGER_PATH`."""
        return self.ledger if path == LEDGER_PATH else self.file(path)

    def read(self, file: Path, max_bytes: int = MAX_DOCUMENT_BYTES) -> bytes | None:
        self._require(file, stat.S_IFREG)
        return files.read(file, max_bytes)

    def create(self) -> None:
        files.make_folder(self.backups)
        ignore = self.folder / IGNORE  # the tree may lie inside someone's checkout
        if not ignore.exists():
            files.write(ignore, b"*\n", Access.of(ignore))

    def back_up(self, content: bytes, access: Access) -> None:
        backup = self.backups / str(digest(content))
        if self.read(backup, files.MAX_BYTES) != content:
            files.write(backup, content, access)

    def has_backup(self, name: str) -> bool:
        return (self.backups / name).exists()

    def backup(self, name: str) -> bytes:
        content = self.read(self.backups / name, files.MAX_BYTES)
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
        """Refuse state folders that are links, or that a stranger has planted."""
        for folder in (self.folder.parent, self.folder, self.backups, self.saved):
            self._require(folder, stat.S_IFDIR)

    def _require(self, path: Path, kind: int) -> None:
        if fault := _problem_with(path, kind, self.root / self.folder.name):
            raise refusal(
                f"the state is not as patchkit writes it: {path.name} {fault}",
                "find out who put that there, and move it away",
                place=str(path),
            )


class Write(NamedTuple):
    """One file's change in a commit. None stands for a file that does not exist."""

    path: str
    old: bytes | None
    new: bytes | None
    mode: int | None = None
    """The mode to set. By default a file keeps its own, and a new file gets its folder's."""


def folders_above(paths: Iterable[str]) -> set[str]:
    """Every folder that holds one of these files, except the root."""
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}


def with_checksum(document: dict[str, Any]) -> bytes:
    return json.dumps({**document, "checksum": _checksum(document)}, indent=2).encode() + b"\n"


@contextmanager
def reading_document(data: bytes, what: str, newest: int, place: str) -> Iterator[dict[str, Any]]:
    """Parse a state document, and report any error in the block as damage.

    The checksum is optional, since earlier releases wrote none.
    """
    try:
        document = json.loads(data)
        if (number := document.get("format", 1)) > newest:
            raise refusal(
                f"{what} has format {number!s:.20}, and this patchkit reads {newest}",
                "upgrade patchkit",
                place=place,
            )
        yield document
        if "checksum" in document and document.pop("checksum") != _checksum(document):
            raise ValueError("it does not have its checksum")
    except _MALFORMED as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise damaged(f"{what} is damaged: {reason:.200}", place) from error


def damaged(cause: str, place: object) -> PatchkitError:
    return refusal(
        cause,
        "put that file back from a copy; or restore the package (git checkout, or reinstall) "
        "and move the state folder away",
        place=str(place),
    )


def is_foreign(path: PurePosixPath) -> bool:
    """Whether a path is in `.git` or `.patchkit`, whose files get run or trusted."""
    return any(part.lower() in (".git", ".patchkit") for part in path.parts)


def tree_path(value: str) -> str:
    parts = value.split("/")
    if {"", ".", ".."} & {*parts} or len(parts) > _MAX_PATH_DEPTH or _CONTROL.search(value):
        raise ValueError(f"{value!r} is not a path inside the tree")
    if is_foreign(PurePosixPath(value)):
        raise ValueError(f"{value!r} belongs to git or to patchkit")
    return value


def hash_or_none(value: str | None) -> str | None:
    if value is not None and not re.fullmatch("[0-9a-f]{64}", value):
        raise ValueError(f"{value!r} is not a hash")
    return value


def checked_name(value: str) -> str:
    if not value or _CONTROL.search(value):
        raise ValueError(f"{value!r} is not a name")
    return value


def label(value: str) -> str:
    """Escape the control characters in a text that is only displayed."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], value)


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _file_in(root: Path, path: str, state_home: Path) -> Path:
    file = root / path
    real = Path(os.path.realpath(file.parent), file.name)
    if file.name == ".." or not real.parent.is_relative_to(root):
        raise refusal(
            f"the path leads out of the tree, to {real.parent}",
            "patch the tree that really holds the file",
            place=str(file),
        )
    # A git folder that lies in the tree may have any name.
    private = state_home if state_home.name == ".patchkit" else state_home.parent
    is_private = private.is_relative_to(root) and real.is_relative_to(private)
    if is_private or is_foreign(PurePosixPath(real.relative_to(root))):
        raise refusal(
            f"the path leads to {real}, which belongs to git or to patchkit",
            "leave that file out",
            place=str(file),
        )
    if os.geteuid() == 0 and _links_to_other_user(file):
        raise refusal(
            "the file is a link to another user's file, which patchkit does not copy as root",
            "run the command as the link's owner, or replace the link with a copy",
            place=str(file),
        )
    return file


def _problem_with(path: Path, kind: int, package: Path) -> str | None:
    """What is wrong with an existing file or folder of the state, if anything."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(status.st_mode):
        return "is a link"
    if stat.S_IFMT(status.st_mode) != kind:
        return f"is not a {'folder' if kind == stat.S_IFDIR else 'regular file'}"
    if status.st_uid not in (0, os.geteuid()) and path.parent.stat().st_mode & stat.S_ISVTX:
        # Anyone can put a file into a folder like /tmp, but not into a package that lies there.
        owner = package.stat().st_uid if package.exists() else None
        return None if status.st_uid == owner else "belongs to another user than the package"
    return None


def _links_to_other_user(file: Path) -> bool:
    if not (file.is_symlink() and file.exists()):
        return False
    return file.lstat().st_uid not in (0, file.stat().st_uid)
