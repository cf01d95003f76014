"""Which processes of this machine run a tree."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from patchkit.host.tree.command_line import python_line
from patchkit.host.tree.processes import PROC, Process, python_processes
from patchkit.host.tree.tree import Tree


def running(tree: Tree, before: float | None = None) -> list[int]:
    """Their ids, and with `before`, only of those that were running at that time."""
    pids = []
    for process, _ in _servers(tree):
        with suppress(OSError, IndexError):  # it has ended meanwhile
            if before is None or process.ran_before(before):
                pids.append(process.pid)
    return sorted(pids)


def running_pythons(tree: Tree) -> Iterator[Path]:
    """The interpreter that each was started with."""
    for _, launcher in _servers(tree):
        with suppress(OSError):
            if python := _started_by(launcher):
                yield python


def running_pycache_prefix(tree: Tree) -> str | None:
    """The PYTHONPYCACHEPREFIX of one that belongs to root, this user or the tree's owner."""
    for _, launcher in _servers(tree):
        prefix = launcher.variables.get("PYTHONPYCACHEPREFIX", "")
        with suppress(OSError):
            if os.path.isabs(prefix) and os.stat(f"{PROC}/{launcher.pid}").st_uid in trusted_users(
                tree
            ):
                return prefix
    return None


def trusted_users(tree: Tree) -> set[int]:
    """The import check runs the code of the tree's owner anyway."""
    return {0, os.geteuid(), tree.folder.stat().st_uid}


def leads_to(site: Path, tree: Tree) -> bool:
    """Whether a site-packages folder has the tree, or an editable install of it."""
    folders = _site_path(site, tree.package, Path)
    with suppress(OSError):
        return any(
            os.path.realpath(folder / tree.package) == str(tree.folder) for folder in folders
        )
    return False


def _servers(tree: Tree) -> Iterator[tuple[Process, Process]]:
    """Each process, with the one whose command started it, which may be itself."""
    for process in python_processes():
        with suppress(OSError, IndexError):  # it has ended meanwhile
            if launcher := _launcher(process, tree):
                yield process, launcher


def _started_by(process: Process) -> Path | None:
    """As it was typed, since following a venv's link would leave the venv."""
    folder = _typed_folder(process)
    if folder is None or not process.executable:
        return None
    python = Path(os.readlink(f"{PROC}/{process.pid}/cwd"), folder, Path(process.words[0]).name)
    # In a container, that path leads to another file than it does here.
    return python if python.samefile(f"{PROC}/{process.pid}/exe") else None


def _launcher(process: Process, tree: Tree) -> Process | None:
    """Python keeps no module's file open, so this goes by the command, and by where it imports."""
    launcher: Process | None = process
    while launcher and launcher.words[0].lower().startswith(f"{tree.package.lower()}::"):
        launcher = launcher.parent  # a worker has written a title over its command
    if launcher is None or (launcher is process and not _names(process.words, tree.package)):
        return None
    copies = (folder / tree.package for folder in _search_path(launcher, tree.package))
    regular = (tree.folder / "__init__.py").exists()
    copy = next(
        (it for it in copies if os.path.exists(it / "__init__.py" if regular else it)), None
    )
    return launcher if copy is not None and copy.samefile(tree.folder) else None


def _names(words: Sequence[str], package: str) -> bool:
    """Whether a command runs a module or a script of that name or folder, or imports it in -c."""
    if not os.path.basename(words[0]).startswith("python"):
        return False
    _, module, script, arguments = python_line(words[1:])
    if module:
        return module.partition(".")[0] == package
    if script:
        return package in Path(script).parts[-2:]
    code = " ".join(words[1 : len(words) - len(arguments)])
    return bool(re.search(rf"\b(import|from) {re.escape(package)}\b", code))


def _search_path(process: Process, package: str) -> Iterator[Path]:
    """What `sys.path` would be, less the standard library."""
    script = python_line(process.words[1:])[2]
    first = [os.path.dirname(script or ""), *process.variables.get("PYTHONPATH", "").split(":")]
    yield from (process.path(it) for position, it in enumerate(first) if it or not position)
    for site in _sites(process):
        yield from _site_path(site, package, process.path)


def _site_path(site: Path, package: str, locate: Callable[[str], Path]) -> Iterator[Path]:
    """A site-packages folder, and those that its editable installs add."""
    yield site
    for file in sorted(site.glob("*.pth")):
        lines = os.fsdecode(file.read_bytes()).splitlines()
        yield from (locate(it) for it in lines if it.startswith("/"))
    for file in site.glob("__editable__*finder.py"):  # setuptools's other kind
        mapped = re.findall(rf"'{re.escape(package)}': '(/[^']*)'", os.fsdecode(file.read_bytes()))
        yield from (locate(os.path.dirname(it)) for it in mapped)


def _typed_folder(process: Process) -> str | None:
    """Where the first word of its command lies."""
    typed, path = process.words[0], process.variables.get("PATH", "")
    name, folders = (
        os.path.basename(typed),
        [os.path.dirname(typed)] if "/" in typed else path.split(":"),
    )
    return next(
        (folder for folder in folders if os.path.lexists(process.path(f"{folder}/{name}"))), None
    )


def _sites(process: Process) -> Iterator[Path]:
    """Those of its virtual environment, of its user, and of the Python under it."""
    folder, variables = _typed_folder(process), process.variables
    own = [process.path(f"{folder}/..")] if folder else []
    prefixes = [it for it in own if (it / "pyvenv.cfg").exists()]
    prefixes.append(
        process.path(variables.get("PYTHONUSERBASE") or f"{variables.get('HOME')}/.local")
    )
    prefixes += [process.path(process.executable).parents[1]] if process.executable else own
    version = os.path.basename(process.executable) or "python"
    for prefix in prefixes:
        for layout in ("local/lib", "lib", "lib64"):
            yield from (prefix / layout).glob(f"{version}*/*-packages")
