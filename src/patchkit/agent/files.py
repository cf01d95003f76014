"""Durable file operations that never write in place.

An installed file may be a link into uv's cache, so a new file is renamed over it.
"""

import fcntl
import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_syncing = True


class Access(NamedTuple):
    mode: int
    owner: int
    group: int

    @classmethod
    def of(cls, path: Path) -> "Access":
        """A file's own, or what suits a new file there, whatever the umask is."""
        exists = path.exists()
        status = nearest_existing(path).stat()
        mode = stat.S_IMODE(status.st_mode)
        return cls(mode if exists else mode & 0o664, status.st_uid, status.st_gid)


def nearest_existing(path: Path) -> Path:
    return next(it for it in (path, *path.parents) if it.exists())


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def staged(path: Path) -> Path:
    return path.with_name(f".{path.name}.patchkit-new")


def stage(path: Path, content: bytes, access: Access) -> None:
    staged(path).unlink(missing_ok=True)
    with open(staged(path), "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        _set_access(file.fileno(), access)
        _sync(file.fileno())


def write(path: Path, content: bytes, access: Access) -> None:
    stage(path, content, access)
    os.replace(staged(path), path)


def make_folder(path: Path) -> None:
    """Make a folder like its parent, so that whoever owns the tree can use it."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _set_access(path, Access.of(path.parent))
        sync_folder(path.parent)


def remove_empty(folders: Iterable[Path]) -> None:
    """One that has gained a file of someone else's stays."""
    for folder in sorted(folders, reverse=True):
        for empty in (folder / "__pycache__", folder):
            with suppress(OSError):
                empty.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder itself: that leaves no file behind, and a killed process lets go."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def stop_syncing() -> None:
    """For a process whose files are thrown away when it ends: it need not wait for the disk."""
    global _syncing
    _syncing = False


def drop_bytecode(source: Path, prefix: str | None) -> None:
    """Python may trust a cached file whatever happened to its source, so remove them all."""
    if source.suffix != ".py":
        return
    folders = [source.parent / "__pycache__"]
    if prefix:
        folders.append(Path(prefix, *source.parent.parts[1:]))
    for folder in folders:
        for cached in folder.glob(f"{glob.escape(source.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)


def _sync(descriptor: int) -> None:
    if _syncing:
        os.fsync(descriptor)


def _set_access(file: int | Path, access: Access) -> None:
    with suppress(PermissionError):  # only root can give a file away
        os.chown(file, access.owner, access.group)
    os.chmod(file, access.mode)
