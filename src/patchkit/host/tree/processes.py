"""Which processes run a tree, and what has to be restarted or recompiled after it changes.

Processes are read from /proc, and one may end at any moment.

These servers are not seen: a user's own script with no titled workers, Ray's workers, a server in
another container, and one found through another user's PYTHONPATH unless patchkit is root.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host.caching import cached_property
from patchkit.host.dispatch import on_host
from patchkit.host.tree.command_line import python_line
from patchkit.host.tree.tree import Tree

_PROC = "/proc"

# Fields of `stat`, counted from the one after the name.
_PARENT, _FAULTS_OF_CHILDREN, _START = 1, 8, 19

_MAX_PIDS_SHOWN = 8

# The code in compiled graphs. vLLM's cache only notices changes in the files that it traced.
_GRAPH_SOURCES = ("compilation/", "model_executor/", "ir/", "kernels/", "_custom_ops.py")


def running_pythons(tree: Tree) -> Iterator[Path]:
    """The interpreters of the processes that are running this tree."""
    for _, launcher in _servers(tree):
        with suppress(OSError):
            if python := _started_by(launcher):
                yield python


def running_pycache_prefix(tree: Tree) -> str | None:
    """The PYTHONPYCACHEPREFIX of a server that belongs to root, this user or the tree's owner."""
    for _, launcher in _servers(tree):
        prefix = launcher.variables.get("PYTHONPYCACHEPREFIX", "")
        with suppress(OSError):
            if os.path.isabs(prefix) and os.stat(f"{_PROC}/{launcher.pid}").st_uid in trusted_users(
                tree
            ):
                return prefix
    return None


def trusted_users(tree: Tree) -> set[int]:
    """Root, this user, and the tree's owner, whose code the import check runs anyway."""
    return {0, os.geteuid(), tree.location.stat().st_uid}


def leads_to(site: Path, tree: Tree) -> bool:
    """Whether a site-packages folder has the tree, or an editable install of it."""
    folders = _site_path(site, tree.package, Path)
    with suppress(OSError):
        return any(
            os.path.realpath(folder / tree.package) == str(tree.folder) for folder in folders
        )
    return False


@on_host
def notes_on_what_becomes_stale(tree: Tree, changed: Sequence[str]) -> list[str]:
    """Notes on what changing these files makes stale. Call it before the commit: it may raise."""
    return (
        [*_restart_note(tree, _running(tree)), *_compile_cache_note(tree, changed)]
        if changed
        else []
    )


@on_host
def notes_on_stale_servers(tree: Tree, patched: Sequence[str]) -> list[str]:
    """A note on the servers that started before the state or one of these files last changed."""
    files = (tree.store.ledger, *(tree.root / path for path in patched))
    times = [file.stat().st_mtime for file in files if file.exists()]
    return _restart_note(tree, _running(tree, before=max(times))) if times else []


@dataclass(frozen=True)
class _Process:
    pid: int
    executable: str
    """With links followed. Empty for another user's process."""
    words: list[str] = field(repr=False)  # they may hold a key

    @classmethod
    def of(cls, pid: int) -> "_Process | None":
        """None if the process has ended, or is known not to be Python."""
        executable = ""
        try:
            with suppress(PermissionError):
                executable = os.readlink(f"{_PROC}/{pid}/exe").removesuffix(" (deleted)")
            if executable and not os.path.basename(executable).startswith("python"):
                return None
            return cls(pid, executable, _strings(f"{_PROC}/{pid}/cmdline"))
        except OSError:
            return None

    @property
    def parent(self) -> "_Process | None":
        return _Process.of(int(_stat(f"{_PROC}/{self.pid}")[_PARENT]))

    @cached_property
    def variables(self) -> dict[str, str]:
        with suppress(PermissionError):
            return dict(
                entry.partition("=")[::2] for entry in _strings(f"{_PROC}/{self.pid}/environ")
            )
        return {}

    def path(self, name: str) -> Path:
        """A path as the process sees it. It may have another root, as in a container."""
        if self.executable:
            return Path(
                _PROC, str(self.pid), "root" if name[:1] == "/" else "cwd", name.lstrip("/")
            )
        return Path(name if name[:1] == "/" else os.devnull)

    def ran_before(self, moment: float) -> bool:
        """Whether its program was running by then.

        Linux records when a process forked, not when it called exec. One that has waited for a
        child may be a script that applied a patch and then became the server, so its oldest
        thread is used instead.
        """
        folder = f"{_PROC}/{self.pid}"
        stats = [own := _stat(folder)]
        if int(own[_FAULTS_OF_CHILDREN]):
            threads = (thread for thread in os.listdir(f"{folder}/task") if thread != str(self.pid))
            stats = [_stat(f"{folder}/task/{thread}") for thread in list(threads)[:1]]  # the oldest
        boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return any(
            boot + (int(stat[_START]) + 1) / os.sysconf("SC_CLK_TCK") < moment for stat in stats
        )


def _python_processes() -> Iterator[_Process]:
    """Yields nothing on a system without /proc."""
    with suppress(OSError):
        pids = (int(name) for name in os.listdir(_PROC) if name.isdigit())
        yield from filter(None, (_Process.of(pid) for pid in pids if pid != os.getpid()))


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def _strings(path: str) -> list[str]:
    with open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read().rstrip(b"\0")).split("\0")


def _running(tree: Tree, before: float | None = None) -> list[int]:
    """The ids of the tree's servers. With `before`, only those already running at that time."""
    pids = []
    for process, _ in _servers(tree):
        with suppress(OSError, IndexError):  # it has ended meanwhile
            if before is None or process.ran_before(before):
                pids.append(process.pid)
    return sorted(pids)


def _servers(tree: Tree) -> Iterator[tuple[_Process, _Process]]:
    """Each process that runs the tree, with its launcher, which may be the process itself."""
    for process in _python_processes():
        with suppress(OSError, IndexError):  # it has ended meanwhile
            if launcher := _launcher(process, tree):
                yield process, launcher


def _started_by(process: _Process) -> Path | None:
    """The process's interpreter as it was typed, since resolving links would leave a venv."""
    folder = _typed_folder(process)
    if folder is None or not process.executable:
        return None
    python = Path(os.readlink(f"{_PROC}/{process.pid}/cwd"), folder, Path(process.words[0]).name)
    # In a container, that path leads to another file than it does here.
    return python if python.samefile(f"{_PROC}/{process.pid}/exe") else None


def _launcher(process: _Process, tree: Tree) -> _Process | None:
    """The process that launched this one on the tree, judged by its command and search path."""
    launcher: _Process | None = process
    while launcher and launcher.words[0].lower().startswith(f"{tree.package.lower()}::"):
        launcher = launcher.parent  # a worker has written a title over its command
    if launcher is None or (launcher is process and not _runs_package(process.words, tree.package)):
        return None
    copies = (folder / tree.package for folder in _search_path(launcher, tree.package))
    if tree.is_single_file:
        module = next(filter(os.path.isfile, (f"{copy}.py" for copy in copies)), None)
        return launcher if module and tree.location.samefile(module) else None
    regular = (tree.folder / "__init__.py").exists()
    copy = next(
        (copy for copy in copies if os.path.exists(copy / "__init__.py" if regular else copy)), None
    )
    return launcher if copy is not None and copy.samefile(tree.folder) else None


def _runs_package(words: Sequence[str], package: str) -> bool:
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


def _search_path(process: _Process, package: str) -> Iterator[Path]:
    """What `sys.path` would be, without the standard library."""
    script = python_line(process.words[1:])[2]
    yield process.path(os.path.dirname(script or ""))
    yield from map(process.path, filter(None, process.variables.get("PYTHONPATH", "").split(":")))
    for site in _sites(process):
        yield from _site_path(site, package, process.path)


def _site_path(site: Path, package: str, locate: Callable[[str], Path]) -> Iterator[Path]:
    """A site-packages folder, and those that its editable installs add."""
    yield site
    for file in sorted(site.glob("*.pth")):
        lines = os.fsdecode(file.read_bytes()).splitlines()
        yield from (locate(line) for line in lines if line.startswith("/"))
    for file in site.glob("__editable__*finder.py"):  # setuptools's other kind
        mapped = re.findall(rf"'{re.escape(package)}': '(/[^']*)'", os.fsdecode(file.read_bytes()))
        yield from (locate(os.path.dirname(folder)) for folder in mapped)


def _typed_folder(process: _Process) -> str | None:
    """The folder of the first word of its command."""
    typed, path = process.words[0], process.variables.get("PATH", "")
    name = os.path.basename(typed)
    folders = [os.path.dirname(typed)] if "/" in typed else path.split(":")
    return next(
        (folder for folder in folders if os.path.lexists(process.path(f"{folder}/{name}"))), None
    )


def _sites(process: _Process) -> Iterator[Path]:
    """The site-packages folders of its virtual environment, its user and its base Python."""
    folder, variables = _typed_folder(process), process.variables
    own = [process.path(f"{folder}/..")] if folder else []
    prefixes = [prefix for prefix in own if (prefix / "pyvenv.cfg").exists()]
    prefixes.append(
        process.path(variables.get("PYTHONUSERBASE") or f"{variables.get('HOME')}/.local")
    )
    prefixes += [process.path(process.executable).parents[1]] if process.executable else own
    version = os.path.basename(process.executable) or "python"
    for prefix in prefixes:
        for layout in ("local/lib", "lib", "lib64"):
            yield from (prefix / layout).glob(f"{version}*/*-packages")


def _restart_note(tree: Tree, pids: Sequence[int]) -> list[str]:
    if not pids:
        return []
    named = ", ".join(map(str, pids[:_MAX_PIDS_SHOWN]))
    more = f" and {len(pids) - _MAX_PIDS_SHOWN} more" if len(pids) > _MAX_PIDS_SHOWN else ""
    return [
        f"restart the server: {tree.package} has been running since before the last change to "
        f"this tree (pid {named}{more})"
    ]


def _compile_cache_note(tree: Tree, changed: Sequence[str]) -> list[str]:
    graph_sources = tuple(f"{tree.path_of('vllm')}/{source}" for source in _GRAPH_SOURCES)
    if tree.package != "vllm" or not any(path.startswith(graph_sources) for path in changed):
        return []
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "vllm")
    cache = os.path.expanduser(
        Path(os.environ.get("VLLM_CACHE_ROOT", default), "torch_compile_cache")
    )
    note = (
        f"vLLM may reuse graphs that it compiled before this change; move {cache} away, or "
        "launch with VLLM_DISABLE_COMPILE_CACHE=1"
    )
    return [note] if os.path.isdir(cache) else []
