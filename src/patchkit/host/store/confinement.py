"""Seeing that a path, whoever wrote it, leads only where patchkit has business."""

import os
import stat
from pathlib import Path, PurePosixPath

from patchkit.host.errors import refusal
from patchkit.host.store.documents import is_foreign


def file_in(root: Path, path: str, state_home: Path) -> Path:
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
    if os.geteuid() == 0 and _is_borrowed(file):
        raise refusal(
            "the file is one user's link to another's file, which root does not copy",
            "run the command as the link's owner, or replace the link with a copy",
            place=str(file),
        )
    return file


def fault_of(path: Path, kind: int, package: Path) -> str | None:
    """What is wrong with a file or a folder of the state, if it is there."""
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


def _is_borrowed(file: Path) -> bool:
    if not (file.is_symlink() and file.exists()):
        return False
    return file.lstat().st_uid not in (0, file.stat().st_uid)
