"""Which processes of this machine run a tree."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from patchkit.target.launch_words import python_line
from patchkit.target.processes import Process, python_processes
from patchkit.target.tree import Tree


def running(tree: Tree, before: float | None = None) -> list[int]:
    """Their ids, and with `before`, only of those that were running at that time."""
    pids = []
    for process in python_processes():
        with suppress(OSError, IndexError):  # it has ended meanwhile
            if _runs(process, tree) and (before is None or process.ran_before(before)):
                pids.append(process.pid)
    return sorted(pids)


def _runs(process: Process, tree: Tree) -> bool:
    """Python keeps no module's file open, so this goes by the command, and by where it imports."""
    launcher: Process | None = process
    while launcher and launcher.words[0].lower().startswith(f"{tree.package.lower()}::"):
        launcher = launcher.parent  # a worker has written a title over its command
    if launcher is None or (launcher is process and not _names(process.words, tree.package)):
        return False
    copies = (folder / tree.package for folder in _search_path(launcher, tree.package))
    regular = (tree.folder / "__init__.py").exists()
    copy = next(
        (it for it in copies if os.path.exists(it / "__init__.py" if regular else it)), None
    )
    return copy is not None and copy.samefile(tree.folder)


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
        yield site
        for file in sorted(site.glob("*.pth")):
            lines = os.fsdecode(file.read_bytes()).splitlines()
            yield from (process.path(it) for it in lines if it.startswith("/"))
        for file in site.glob("__editable__*finder.py"):  # setuptools's other kind
            mapped = re.findall(
                rf"'{re.escape(package)}': '(/[^']*)'", os.fsdecode(file.read_bytes())
            )
            yield from (process.path(os.path.dirname(it)) for it in mapped)


def _sites(process: Process) -> Iterator[Path]:
    """Those of its virtual environment, of its user, and of the Python under it."""
    typed, variables = process.words[0], process.variables
    folders = [os.path.dirname(typed)] if "/" in typed else variables.get("PATH", "").split(":")
    found = (
        it for it in folders if os.path.lexists(process.path(f"{it}/{os.path.basename(typed)}"))
    )
    own = [process.path(f"{it}/..") for it in [next(found, None)] if it]
    prefixes = [it for it in own if (it / "pyvenv.cfg").exists()]
    prefixes.append(
        process.path(variables.get("PYTHONUSERBASE") or f"{variables.get('HOME')}/.local")
    )
    prefixes += [process.path(process.executable).parents[1]] if process.executable else own
    version = os.path.basename(process.executable) or "python"
    for prefix in prefixes:
        for layout in ("local/lib", "lib", "lib64"):
            yield from (prefix / layout).glob(f"{version}*/*-packages")
