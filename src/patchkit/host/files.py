"""Durable file operations that never write in place, and locks on folders.

An installed file may be a link into uv's cache, so a new file is renamed over it. A lock is taken
on the folder itself, so it leaves no file behind and is released when its process is killed.
"""

import errno
import fcntl
import os
import pwd
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from patchkit.host.errors import refusal
from patchkit.host.progress import Progress, Step, silent

MAX_BYTES = 256 * 2**20
STAGED_SUFFIX = ".patchkit-new"
_NOT_REMOVABLE = (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY)
_syncing = True

WAIT_SECONDS = 10
"""The wait for a lock is limited, since two rollouts may each hold a host that the other needs."""


class Access(NamedTuple):
    mode: int
    owner: int
    group: int

    @classmethod
    def of(cls, path: Path) -> "Access":
        """Return a file's mode and owner. A new file takes its folder's, whatever the umask is."""
        exists = path.exists()
        status = nearest_existing(path).stat()
        mode = stat.S_IMODE(status.st_mode)
        return cls(mode if exists else mode & 0o664, status.st_uid, status.st_gid)


def nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())


def read(path: Path, max_bytes: int = MAX_BYTES) -> bytes | None:
    """A regular file's content, or None if it is missing. A pipe or a device could hang."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        _require_small(path, status.st_size, max_bytes)
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def names(folder: Path) -> list[str]:
    """List a folder. Unlike `glob`, this raises if the folder cannot be read."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: Path) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.lstat()  # a read-only mount refuses even to remove what is not there
        path.unlink()


def staged(path: Path) -> Path:
    return path.with_name(f".{path.name}{STAGED_SUFFIX}")


def stage(path: Path, content: bytes, access: Access) -> None:
    """Write a file's next version beside it, ready to be renamed over it."""
    create(staged(path), content, access, error_path=path)


def create(path: Path, content: bytes, access: Access, error_path: Path | None = None) -> None:
    """Write a new file directly, so a crash may leave it incomplete. Errors name `error_path`."""
    _require_small(error_path or path, len(content), MAX_BYTES)
    remove(path)
    with _opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, error_path) as descriptor:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        # Drop set-user-ID, as the kernel does when a file is written.
        _set_access(descriptor, access._replace(mode=access.mode & 0o777))
        _sync(descriptor)


def write(path: Path, content: bytes, access: Access) -> None:
    stage(path, content, access)
    os.replace(staged(path), path)


def make_folder(path: Path, access: Access | None = None) -> None:
    """Create a folder, by default with its parent's access, so that the tree's owner can use it."""
    if path.is_dir() and access is None:
        return
    make_folder(path.parent)
    path.mkdir(exist_ok=True)
    with _opened(path, os.O_DIRECTORY | os.O_NOFOLLOW) as descriptor:
        _set_access(descriptor, access or Access.of(path.parent))
    sync_folder(path.parent)


def remove_empty(folders: Iterable[Path]) -> None:
    """Remove those of the folders that are empty, the deepest first."""
    for folder in sorted(filter(Path.is_dir, folders), reverse=True):
        try:
            folder.rmdir()
        except OSError as error:
            if error.errno not in _NOT_REMOVABLE:
                raise


def sync_folder(path: Path) -> None:
    with _opened(path, os.O_DIRECTORY) as descriptor:
        _sync(descriptor)


def stop_syncing() -> None:
    """Skip fsync from now on, in a process whose files are thrown away when it ends."""
    global _syncing
    _syncing = False


@contextmanager
def locked(
    folder: Path, progress: Progress = silent, give_up: Callable[[], bool] = lambda: False
) -> Iterator[bool]:
    """Lock a folder. Yields False, and no lock, if `give_up` becomes true during the wait."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield _try_lock(descriptor) or _wait(descriptor, folder, progress, give_up)
    finally:
        os.close(descriptor)


@contextmanager
def _opened(path: Path, flags: int, error_path: Path | None = None) -> Iterator[int]:
    try:
        descriptor = os.open(path, flags, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        error.filename = str(error_path or path)  # a descriptor's errors name no file
        raise


def _require_small(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise OSError(errno.EFBIG, f"File larger than {max_bytes // 2**20} MiB", str(path))


def _sync(descriptor: int) -> None:
    if _syncing:
        os.fsync(descriptor)


def _set_access(descriptor: int, access: Access) -> None:
    # Only root can change a file's owner, and in a container only to a mapped user. If that
    # fails, set only the group, which any member of it can do.
    for owner in (access.owner, -1):
        try:
            os.chown(descriptor, owner, access.group)
            break
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno != errno.EINVAL:
                raise
    os.chmod(descriptor, access.mode)


def _wait(descriptor: int, folder: Path, progress: Progress, give_up: Callable[[], bool]) -> bool:
    progress(Step(f"waiting for {_holder(descriptor)} to release the lock"))
    deadline = time.monotonic() + WAIT_SECONDS
    while not (is_held := _try_lock(descriptor)) and not give_up():
        if time.monotonic() > deadline:
            raise refusal(
                f"{_holder(descriptor)} has held the lock for over {WAIT_SECONDS} s",
                "let it finish, or end it, then run the command again",
                place=str(folder),
            )
        time.sleep(0.01)
    progress(Step("working"))
    return is_held


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    """Describe the process that holds a lock, without its arguments, which may hold a key."""
    status = os.fstat(descriptor)
    device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:"
    with suppress(OSError, ValueError):
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        inode = f":{status.st_ino}"
        held = [row[4:6] for row in rows if row[1] == "FLOCK" and row[5].endswith(inode)]
        # btrfs and overlayfs show another device here than to `stat`.
        pid, _ = max(held, key=lambda lock: lock[1].startswith(device))
        process = Path("/proc", pid)
        name = (process / "comm").read_text(errors="replace").strip()
        return f"process {pid} ({name}, run by {_user(process.stat().st_uid)})"
    return "a process that cannot be seen from here, such as one in another container,"


def _user(number: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(number).pw_name
    return f"user {number}"
