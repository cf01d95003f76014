"""The private temporary folder that holds the patched modules for `patchkit run`."""

import fcntl
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.host.scripts.startup import hold
from patchkit.host.tree.interpreter import probe, script_source
from patchkit.host.tree.tree import Tree

PREFIX = "patchkit-run-"
FALLBACK_TEMP = "/dev/shm"
"""Used if /tmp is unsafe: Kubernetes mounts an `emptyDir` writable by all, with no sticky bit."""
_LOWEST_DESCRIPTOR = 100  # shell scripts reuse the low descriptors


@dataclass(frozen=True)
class Overlay:
    tree: Tree
    contents: Mapping[str, bytes | None]
    """The patched modules, by path. None removes one."""
    is_mounted: bool
    """Whether the command gets a mount namespace, as well as the import hook."""
    unused_warning: str = ""
    """Written to standard error at the end, if no process imported the package."""
    python: str | None = None
    """The serving interpreter, if it is known."""


def can_mount(environment: Mapping[str, str]) -> bool:
    """Whether this process may have a mount namespace. Most containers forbid that."""
    command = [*mount_command(), tempfile.gettempdir()]
    test = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    return test.returncode == 0


def mount_command() -> list[str]:
    return [sys.executable, "-ISc", script_source("private_mounts")]


@contextmanager
def overlay_folder(overlay: Overlay, errors: int = 2) -> Iterator[tuple[str, list[int]]]:
    """Create the folder. Yields it with the descriptors that keep it from being removed."""
    home = _safe_temp_folder()
    _remove_stale(home)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=home))
    with ExitStack() as stack:
        stack.callback(_remove_if_free, folder)
        held = _renumbered(hold(str(folder)), stack)
        running = _renumbered(os.open(folder / "running", os.O_CREAT | os.O_WRONLY, 0o600), stack)
        fcntl.lockf(running, fcntl.LOCK_EX)  # unlike the other lock, no child inherits this one
        _fill(folder, overlay)
        cleanup = [sys.executable, "-ISc", script_source("overlay_cleanup")]
        subprocess.run(
            [*cleanup, folder, overlay.unused_warning],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd="/",
            start_new_session=True,
        )
        yield str(folder), [held, running]


def _fill(folder: Path, overlay: Overlay) -> None:
    tree, modules, mounted = overlay.tree, {}, {}
    # Removals go first, since a package may replace a module of the same name.
    for path, content in sorted(overlay.contents.items(), key=lambda item: item[1] is not None):
        file, name = tree.place(path), tree.as_installed(path)
        modules[tree.module_of(path)] = (file, _write(folder / "patched" / name, content))
        if overlay.is_mounted:  # the hook reads its own copies even if nothing imports them
            mounted[file] = _write(folder / "mounted" / name, content)
    plan = {
        "package_folder": str(tree.folder),
        "is_scratch": tree.kind == "scratch",
        "modules": modules,
        "mounted": mounted,
        "other_copies": _other_copies(overlay) if overlay.is_mounted else [],
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    (folder / "patchkit_hook.py").write_text(script_source("import_hook"), "utf-8")
    (folder / "sitecustomize.py").write_text(script_source("startup"), "utf-8")


def _write(file: Path, content: bytes | None) -> str | None:
    if content is None:
        return None
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    file.chmod(0o644)  # the command may switch to another user
    # Newer than the original by a whole second, so that no cached bytecode matches it.
    os.utime(file, (0, time.time() + 1))
    return str(file)


def _other_copies(overlay: Overlay) -> list[str]:
    """What the serving interpreter would import instead of the tree, without PYTHONPATH."""
    tree = overlay.tree
    trees = probe(overlay.python, [tree.package], ["-E"]).trees if overlay.python else []
    is_regular = (tree.folder / "__init__.py").exists()
    return [str(other.folder) for other in trees if is_regular and other.folder != tree.folder]


def _safe_temp_folder() -> Path:
    homes = [Path(name).resolve() for name in (tempfile.gettempdir(), FALLBACK_TEMP)]
    for home in homes:
        is_usable = os.access(home, os.W_OK) and os.pathsep not in str(home)
        if is_usable and all(map(_is_private, (home, *home.parents))):
            return home
    raise refusal(
        f"the patched modules would not be safe in {homes[0]}",
        "set TMPDIR to a folder that no other user can replace, with no ':' in its path",
    )


def _is_private(folder: Path) -> bool:
    """Whether no other user can replace a folder that we create in this one."""
    status = folder.stat()
    is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX
    return not is_open and status.st_uid in (os.geteuid(), os.stat("/").st_uid)


def _remove_stale(home: Path) -> None:
    """Remove the folders whose cleanup process died, as when a container was stopped."""
    for folder in home.glob(f"{PREFIX}*"):
        with suppress(OSError):  # `running` is created only once the folder is locked
            if folder.lstat().st_uid == os.geteuid() and (folder / "running").exists():
                _remove_if_free(folder)


def _remove_if_free(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)


def _renumbered(descriptor: int, stack: ExitStack) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD, _LOWEST_DESCRIPTOR)
    os.close(descriptor)
    stack.callback(os.close, moved)
    return moved
