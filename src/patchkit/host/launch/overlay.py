"""The private folder from which a command's Pythons take the patched modules."""

import fcntl
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.host.scripts.startup import hold
from patchkit.host.tree.interpreter import script_source
from patchkit.host.tree.tree import Tree

PREFIX = "patchkit-run-"
SECOND_HOME = "/dev/shm"
"""Kubernetes mounts an `emptyDir` at /tmp open to all, without the sticky bit."""
_ABOVE_A_SCRIPTS_OWN = 100  # shell scripts reuse the low descriptors


@dataclass(frozen=True)
class Overlay:
    tree: Tree
    contents: Mapping[str, bytes | None]
    """Of modules, by path. None removes one."""
    if_unused: str = ""
    """What to write to standard error, should no process import the package."""
    python: str | None = None
    """The serving one, if it is known."""


@contextmanager
def laid_out(
    overlay: Overlay, environment: Mapping[str, str], errors: int = 2
) -> Iterator[tuple[str, list[int]]]:
    """The folder, and the descriptors that a command inherits to keep it there."""
    home = _safe_home()
    _sweep(home)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=home))
    with ExitStack() as stack:
        stack.callback(_remove_if_free, folder)
        held = _moved_up(hold(str(folder)), stack)
        running = _moved_up(os.open(folder / "running", os.O_CREAT | os.O_WRONLY, 0o600), stack)
        fcntl.lockf(running, fcntl.LOCK_EX)  # unlike the other lock, no child inherits this one
        _fill(folder, overlay, environment)
        subprocess.run(
            [sys.executable, "-ISc", script_source("overlay_cleanup"), folder, overlay.if_unused],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd="/",
            start_new_session=True,
        )
        yield str(folder), [held, running]


def _fill(folder: Path, overlay: Overlay, environment: Mapping[str, str]) -> None:
    tree, modules = overlay.tree, {}
    # A module may give way to a package of its name, so the removed ones go first.
    for path, content in sorted(overlay.contents.items(), key=lambda it: it[1] is not None):
        copy = folder / "patched" / tree.as_installed(path)
        modules[tree.module_of(path)] = (tree.place(path), None if content is None else str(copy))
        if content is not None:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    plan = {
        "package_folder": str(tree.folder),
        "stands_in": tree.kind == "scratch",
        "modules": modules,
        "pycache_prefix": environment.get("PYTHONPYCACHEPREFIX") or None,
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    (folder / "patchkit_hook.py").write_text(script_source("import_hook"), "utf-8")
    (folder / "sitecustomize.py").write_text(script_source("startup"), "utf-8")
    on_path = (shutil.which(name, path=environment.get("PATH")) for name in ("python", "python3"))
    for python in {
        os.path.realpath(found): found for found in (*on_path, overlay.python) if found
    }.values():
        command = [python, "-BIS", f"{folder}/sitecustomize.py", str(folder)]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)


def _safe_home() -> Path:
    homes = [Path(it).resolve() for it in (tempfile.gettempdir(), SECOND_HOME)]
    for home in homes:
        is_usable = os.access(home, os.W_OK) and os.pathsep not in str(home)
        if is_usable and all(map(_keeps_others_out, (home, *home.parents))):
            return home
    raise refusal(
        f"the patched modules would not be safe in {homes[0]}",
        "set TMPDIR to a folder that no other user can replace, with no ':' in its path",
    )


def _keeps_others_out(folder: Path) -> bool:
    """Whether nobody else can put another folder in the place of one of ours."""
    status = folder.stat()
    is_open = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX
    return not is_open and status.st_uid in (os.geteuid(), os.stat("/").st_uid)


def _sweep(home: Path) -> None:
    """When a container stops or a machine loses power, the keeper goes with it."""
    for folder in home.glob(f"{PREFIX}*"):
        with suppress(OSError):  # a folder that is yet to be held has no such file
            if folder.lstat().st_uid == os.geteuid() and (folder / "running").exists():
                _remove_if_free(folder)


def _remove_if_free(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)


def _moved_up(descriptor: int, stack: ExitStack) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD, _ABOVE_A_SCRIPTS_OWN)
    os.close(descriptor)
    stack.callback(os.close, moved)
    return moved
