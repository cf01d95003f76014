"""Durable file operations that never write in place.

An installed file may be a link into uv's cache, so a new file is renamed over it.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

MOST_BYTES = 256 * 2**20
STAGED = ".patchkit-new"

_STAYS = (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY)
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


def read(path: Path, most_bytes: int = MOST_BYTES) -> bytes | None:
    """Regular files only: a pipe would never answer, and a device never end."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        _require_small(path, status.st_size, most_bytes)
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def names(folder: Path) -> list[str]:
    """Unlike `glob`, it does not take a folder that cannot be read for an empty one."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.lstat()  # a read-only mount refuses even to remove what is not there
        path.unlink()


def staged(path: Path) -> Path:
    return path.with_name(f".{path.name}{STAGED}")


def stage(path: Path, content: bytes, access: Access) -> None:
    create(staged(path), content, access, shown=path)


def create(path: Path, content: bytes, access: Access, shown: Path | None = None) -> None:
    """A crash may leave a part of it."""
    _require_small(shown or path, len(content), MOST_BYTES)
    remove(path)
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, shown) as descriptor:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        # As when the kernel sees a write: new content does not inherit set-user-ID.
        _set_access(descriptor, access._replace(mode=access.mode & 0o777))
        _sync(descriptor)


def write(path: Path, content: bytes, access: Access) -> None:
    stage(path, content, access)
    os.replace(staged(path), path)


def make_folder(path: Path, access: Access | None = None) -> None:
    """By default like its parent, so that whoever owns the tree can use it."""
    if path.is_dir() and access is None:
        return
    make_folder(path.parent)
    path.mkdir(exist_ok=True)
    with _opened(path, os.O_DIRECTORY | os.O_NOFOLLOW) as descriptor:
        _set_access(descriptor, access or Access.of(path.parent))
    sync_folder(path.parent)


def remove_empty(folders: Iterable[Path]) -> None:
    """The deepest first. One that has gained a file of someone else's stays."""
    for folder in sorted(filter(Path.is_dir, folders), reverse=True):
        try:
            folder.rmdir()
        except OSError as error:
            if error.errno not in _STAYS:
                raise


def sync_folder(path: Path) -> None:
    with _opened(path, os.O_DIRECTORY) as descriptor:
        _sync(descriptor)


def stop_syncing() -> None:
    """For a process whose files are thrown away when it ends: it need not wait for the disk."""
    global _syncing
    _syncing = False


@contextmanager
def _opened(path: Path, flags: int, shown: Path | None = None) -> Iterator[int]:
    try:
        descriptor = os.open(path, flags, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        error.filename = str(shown or path)  # a descriptor's errors name no file
        raise


def _require_small(path: Path, size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise OSError(errno.EFBIG, f"File larger than {most_bytes // 2**20} MiB", str(path))


def _sync(descriptor: int) -> None:
    if _syncing:
        os.fsync(descriptor)


def _set_access(descriptor: int, access: Access) -> None:
    # Only root can give a file away, and in a container only to the users that it knows. A member
    # of the file's group can still keep that.
    for owner in (access.owner, -1):
        try:
            os.chown(descriptor, owner, access.group)
            break
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno != errno.EINVAL:
                raise
    os.chmod(descriptor, access.mode)
