"""A script that runs a command in a mount namespace where the package has the patched files.

Every process that the command starts inherits the namespace, whatever its environment or options.
No other process sees the mounts, and they end with the last process that has them.

Its arguments are the plan's file and the command. Given only a folder, it tests whether this system
allows it to mount over that.
"""

import ctypes
import json
import os
import signal
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_libc = ctypes.CDLL(None, use_errno=True)


def _enter_namespace() -> None:
    """Root keeps its privileges. Any other user needs a user namespace to be allowed to mount."""
    user, group = os.geteuid(), os.getegid()
    _check(_libc.unshare(_CLONE_NEWNS | _CLONE_NEWUSER if user else _CLONE_NEWNS))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount("none", "/", _MS_REC | _MS_SLAVE)  # mounts may propagate in, but not out


def _replace_files(copies: Mapping[str, str | None]) -> None:
    """Show each copy in place of its file. None hides the file."""
    hidden = defaultdict(set)
    for file in map(Path, copies):
        folder = next(parent for parent in file.parents if parent.is_dir())
        hidden[folder].add(file.relative_to(folder).parts[0])
        if (cache := file.parent / "__pycache__").is_dir():
            hidden[cache].update(cached.name for cached in cache.glob(f"{file.stem}.*.pyc"))
    for folder in sorted(hidden):
        _cover(folder, hidden[folder])
    for path, copy in copies.items():
        if copy:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).touch()
            _mount(copy, path, _MS_BIND)


def _cover(folder: Path, hidden: Collection[str]) -> None:
    """Put a tmpfs over a folder, with the folder's own entries except the hidden ones."""
    original = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # it still leads under the mount
    mode = stat.S_IMODE(os.fstat(original).st_mode) | stat.S_IRWXU
    _mount("patchkit", str(folder), 0, b"tmpfs", f"mode={mode:o}".encode())
    for entry in Path(f"/proc/self/fd/{original}").iterdir():
        target = folder / entry.name
        if entry.name in hidden:
            continue
        if entry.is_symlink():
            target.symlink_to(os.readlink(entry))
            continue
        if entry.is_dir():
            target.mkdir()
        else:
            target.touch()
        _mount(str(entry), str(target), _MS_BIND | _MS_REC)
    os.close(original)


def _mount(
    source: str, target: str, flags: int, kind: bytes | None = None, options: bytes | None = None
) -> None:
    paths = map(os.fsencode, (source, target))
    _check(_libc.mount(*paths, kind, ctypes.c_ulong(flags), options), target)


def _check(result: int, path: str | None = None) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


def _run(plan_file: str, *command: str) -> None:
    plan = json.loads(Path(plan_file).read_bytes())
    # Not os.environ, to which Python may have added a locale.
    variables = filter(None, Path("/proc/self/environ").read_bytes().split(b"\0"))
    environment = dict(variable.partition(b"=")[::2] for variable in variables)
    try:
        _enter_namespace()
        _replace_files(plan["mounted"])
        for other_copy in plan["other_copies"]:
            _mount(plan["package_folder"], other_copy, _MS_BIND | _MS_REC)
        with suppress(OSError):
            os.chdir(os.getcwd())  # in case the working folder is now under a mount
    except OSError as error:
        sys.exit(f"patchkit run: error: cannot mount the patched files: {error}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        sys.exit(f"patchkit run: error: cannot start {command[0]}: {error.strerror}")


if __name__ == "__main__":
    if sys.argv[2:]:
        _run(*sys.argv[1:])
    else:
        _enter_namespace()
        _mount("patchkit", sys.argv[1], 0, b"tmpfs")
