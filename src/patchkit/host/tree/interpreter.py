"""Finding the Python that serves a tree, also in environments that are not active."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from patchkit.host.dispatch import Location, TargetSpec, on_host
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Note, ignore
from patchkit.host.redaction import without_values
from patchkit.host.tree.layout import is_namespace
from patchkit.host.tree.processes import leads_to, running_pythons, trusted_users
from patchkit.host.tree.tree import Tree

# The working folder may hold a `sglang` that shadows the install. -I would drop PYTHONPATH too.
_WITHOUT_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path); "
_PROBE_SECONDS = 60
_NAME_A_PYTHON = "give --python the interpreter that runs the server, such as VENV/bin/python"
NOT_FOUND_BY_ITSELF = "does not find this tree by itself"

SHARED_PLACES = ("/opt",)

# Where tools keep environments in a home folder. The general search skips hidden folders.
_TOOL_FOLDERS = (
    ".cache/pypoetry/virtualenvs",
    ".conda/envs",
    ".local/share/mamba/envs",
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".pyenv/versions",
    ".venvs",
    ".virtualenvs",
)
# Limits that keep the search quick in a home folder full of data.
_MAX_DEPTH, _MAX_FOLDERS, _MAX_ENTRIES = 5, 2000, 1000
_IMPORTED_PACKAGE = re.compile(rb"\n(?:import|from) (\w+)")


@dataclass(frozen=True)
class Interpreter:
    executable: str
    """Never resolved: following a venv's link would leave the venv."""
    pycache_prefix: str | None
    trees: Sequence[Tree]
    """Its copy of each package that was asked about. A namespace package may have several."""
    compiled_files: Sequence[Path]
    """The packages that it imports as a single compiled module."""
    search_path: Sequence[Path]
    environment: Path
    """Its `sys.prefix`."""


def script_command(executable: str, script: str, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one of `host/scripts/`, with no patchkit installed."""
    code = f"{_WITHOUT_WORKING_FOLDER}exec({script_source(script)!r})"
    return [executable, *options, "-B", "-c", code]


def script_source(script: str) -> str:
    return source_of(f"patchkit.host.scripts.{script}")


def source_of(module: str) -> str:
    spec: Any = importlib.util.find_spec(module)
    return str(spec.loader.get_source(spec.name))  # on another machine there is no file


def replies(output: bytes) -> list[str]:
    """Return a script's answers: the lines that start with `patchkit `. Others are noise."""
    lines = output.decode(errors="replace").splitlines()
    return [line.removeprefix("patchkit ") for line in lines if line.startswith("patchkit ")]


def probe(
    python: str | os.PathLike[str], packages: Iterable[str], options: Sequence[str] = ()
) -> Interpreter:
    """Ask an interpreter where it would import these packages from."""
    with _probing(python, packages, options) as answer:
        return answer()


@contextmanager
def _probing(
    python: str | os.PathLike[str], packages: Iterable[str], options: Sequence[str] = ()
) -> Iterator[Callable[[], Interpreter]]:
    """Start a `probe`, and yield the function that waits for it. Leaving the block ends it."""
    typed = os.path.expanduser(python)
    found = shutil.which(os.path.join(typed, "bin", "python") if os.path.isdir(typed) else typed)
    if found is None:
        raise refusal(f"there is no Python interpreter at {typed}", _NAME_A_PYTHON)
    executable = os.path.abspath(found)
    try:
        process = subprocess.Popen(
            [*script_command(executable, "find_packages", options), *packages],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise refusal(f"{executable} does not run: {error.strerror}", _NAME_A_PYTHON) from error
    with process:
        try:
            yield lambda: _answer_of(process, executable)
        finally:
            process.kill()


def _answer_of(process: "subprocess.Popen[bytes]", executable: str) -> Interpreter:
    try:
        output, errors = process.communicate(timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired as error:
        cause = f"{executable} does not run: no answer in {_PROBE_SECONDS} s"
        raise refusal(cause, _NAME_A_PYTHON) from error
    if not (answer := replies(output)):
        last_line = errors.decode(errors="replace").strip().splitlines()[-1:]
        details = (f"its output: {without_values(line, os.environ)[:200]}" for line in last_line)
        raise refusal(f"{executable} is not a working Python 3", _NAME_A_PYTHON, *details)
    environment, prefix, *lists = json.loads(answer[-1])
    places, search_path = (list(map(Path, paths)) for paths in lists)
    regular = [place.parent for place in places if place.name.startswith("__init__.")]
    folders = [*regular, *(place for place in places if place.is_dir() and is_namespace(place))]
    modules = [place for place in places if place.is_file() and place.parent not in regular]
    folders += [module.with_suffix("") for module in modules if module.suffix == ".py"]
    return Interpreter(
        executable,
        prefix and os.path.abspath(prefix),
        list(dict.fromkeys(Tree(folder.resolve()) for folder in folders)),
        [place for place in modules if place.suffix != ".py"],
        search_path,
        Path(environment),
    )


@on_host
def serving_interpreter(tree: Tree, where: TargetSpec, note: Note = ignore) -> Interpreter | None:
    """The interpreter that was named, or else the likeliest one that imports this tree.

    `note` is called if a server would not import the tree.
    """
    if where.python is None:
        return None if tree.kind == "scratch" else _likeliest(tree, where.target, note)
    interpreter = probe(where.python, [tree.package])
    if tree in interpreter.trees or tree.kind == "scratch":
        return interpreter
    if other := _imported_copy(interpreter):
        raise refusal(
            f"{interpreter.executable} imports another copy of {tree.package} than the target",
            "leave out --target to use the copy that it imports, or name another --python",
            f"target: {tree.folder}",
            f"imports: {other}",
        )
    note(
        f"{interpreter.executable} {NOT_FOUND_BY_ITSELF}; a server has the patches "
        f"only if it starts in {tree.folder.parent}, or with that folder on PYTHONPATH"
    )
    return interpreter


@on_host
def stand_in(tree: Tree, where: TargetSpec) -> str:
    """A Python to try an import with, if none imports the tree.

    One that has another copy of the package is preferred, since it has the dependencies too. For a
    scratch copy it is not, since they would be those of another release.
    """
    folders = (
        []
        if tree.kind == "scratch"
        else [*_own_bin_folders(tree, where.target), *_active_bin_folders()]
    )
    available = list(_interpreters_in(folders, [tree.package]))
    best = next(filter(_imported_copy, available), available[0] if available else None)
    return best.executable if best else sys.executable


def active(packages: Iterable[str]) -> Interpreter | None:
    """What a plain `python` would run here."""
    return next(_interpreters_in(_active_bin_folders(), packages), None)


def all_active(packages: Iterable[str]) -> list[Interpreter]:
    """The `active` Python, then those of other activated environments, as conda's under a venv."""
    seen: set[Path] = set()
    return [
        *islice(_interpreters_in(_active_bin_folders(), packages, seen), 1),
        *_interpreters_in(_activated_bin_folders(), packages, seen),
    ]


def _likeliest(tree: Tree, target: Location, note: Note) -> Interpreter | None:
    packages = [tree.package]
    seen: set[Path] = set()
    asked: list[Interpreter] = []

    def importing_the_tree(interpreters: Iterable[Interpreter]) -> Iterator[Interpreter]:
        for interpreter in interpreters:
            asked.append(interpreter)
            if tree in interpreter.trees:
                yield interpreter

    def first_in(folders: Iterable[Path]) -> Interpreter | None:
        return next(importing_the_tree(_interpreters_in(folders, packages, seen)), None)

    if named := first_in(_named_bin_folders(tree, target)):
        return named
    for python in running_pythons(tree):
        if _is_trusted(python, tree):
            with suppress(PatchkitError):
                # The server may find the tree through its working folder or PYTHONPATH.
                return replace(probe(python, packages), trees=[tree])
    # The rest are guesses: an environment for docs or linting may have the same checkout.
    own = first_in(_own_bin_folders(tree, target))
    with _asking_at_once([] if own else _active_bin_folders(), packages, seen) as on_path:
        found = [prefix / "bin" for prefix in _environments_of(tree)]
        guesses = [own] if own else list(islice(importing_the_tree(on_path), 1))
    trusted = (folder for folder in found if _is_trusted(folder / "python", tree))
    guesses += importing_the_tree(_interpreters_in(trusted, packages, seen))
    if guesses:
        return guesses[0] if len(guesses) == 1 else _with_most_dependencies(guesses, tree)
    if other := next(filter(_imported_copy, asked), None):
        note(
            f"{other.executable} imports another copy of {tree.package}, so a server that it "
            f"runs does not have this tree's patches: {_imported_copy(other)}"
        )
    return None


def _with_most_dependencies(interpreters: Sequence[Interpreter], tree: Tree) -> Interpreter:
    """The first of those that can satisfy the most of the package's imports."""
    imports = Counter(
        name.decode()
        for _, content in tree.scan_modules()
        for name in _IMPORTED_PACKAGE.findall(b"\n" + content)
    )

    def satisfied(interpreter: Interpreter) -> int:
        folders = filter(os.path.isdir, interpreter.search_path)
        names = {file.name.partition(".")[0] for folder in folders for file in folder.glob("*")}
        return sum(imports[name] for name in names - {tree.package, *sys.stdlib_module_names})

    return max(interpreters, key=satisfied)


def _imported_copy(interpreter: Interpreter) -> str | None:
    """The copy of the package that it imports, with the reason if that is easy to overlook."""
    places = [*(tree.location for tree in interpreter.trees), *interpreter.compiled_files]
    if not places:
        return None
    on_path = map(
        os.path.realpath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    )
    if str(places[0].parent) in on_path:
        return f"{places[0]} (through PYTHONPATH)"
    user_base = Path(os.path.expanduser(os.environ.get("PYTHONUSERBASE") or "~/.local"), "lib")
    is_in_user_site = places[0].is_relative_to(user_base.resolve())
    return f"{places[0]} (in the user's site-packages)" if is_in_user_site else str(places[0])


def _named_bin_folders(tree: Tree, target: Location) -> list[Path]:
    """The bin folders of the environment that --target names, and of the one the tree is in."""
    prefixes = [Path(os.path.expanduser(target))] if target else []
    if tree.root.name in ("site-packages", "dist-packages"):
        prefixes += tree.root.parents[2:3]
    return [prefix / "bin" for prefix in prefixes]


def _own_bin_folders(tree: Tree, target: Location) -> list[Path]:
    return [*_named_bin_folders(tree, target), tree.root / ".venv/bin", tree.root / "venv/bin"]


def _activated_bin_folders() -> list[Path]:
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return [Path(prefix, "bin") for prefix in prefixes]


def _active_bin_folders() -> list[Path]:
    """In the order of PATH, after any VIRTUAL_ENV or CONDA_PREFIX that was set by hand."""
    on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    activated = _activated_bin_folders()
    set_by_hand = takewhile(lambda folder: folder not in on_path, activated)
    return [*set_by_hand, *on_path, *activated, Path(sys.executable).parent]


def _interpreters_in(
    folders: Iterable[Path], packages: Iterable[str], seen: set[Path] | None = None
) -> Iterator[Interpreter]:
    """The Python in each folder that has one, asked in turn. Folders in `seen` are skipped."""
    seen = set() if seen is None else seen
    for folder in folders:
        with _asking_at_once([folder], packages, seen) as answers:
            yield from answers


@contextmanager
def _asking_at_once(
    folders: Iterable[Path], packages: Iterable[str], seen: set[Path]
) -> Iterator[Iterator[Interpreter]]:
    """Like `_interpreters_in`, but all start now: a version manager's shim alone can take 0.1 s."""
    started: dict[Path, Callable[[], Interpreter]] = {}

    def answers() -> Iterator[Interpreter]:
        for folder, answer in started.items():
            seen.add(folder)
            with suppress(PatchkitError):
                yield answer()

    with ExitStack() as running:
        for folder in folders:
            python = next(filter(os.path.isfile, (folder / "python3", folder / "python")), None)
            if python and (real := folder.resolve()) not in seen and real not in started:
                with suppress(PatchkitError):
                    started[real] = running.enter_context(_probing(python, packages))
        yield answers()


def _environments_of(tree: Tree) -> Iterator[Path]:
    """The environments that have this tree installed, judged by their files alone."""
    seen = set()
    for prefix in _prefixes(tree):
        if prefix not in seen and os.path.exists(f"{prefix}/bin/python"):
            seen.add(prefix)
            sites = Path(prefix).glob("lib/python*/site-packages")
            if any(leads_to(site, tree) for site in sites):
                yield Path(prefix)


def _is_trusted(python: Path, tree: Tree) -> bool:
    """Whether only root, this user and the tree's owner could have made this interpreter."""
    with suppress(OSError):
        owners = trusted_users(tree)
        sites = python.parents[1].glob("lib/python*/site-packages")
        files = [python, python.resolve(), *sites]
        parts = {*files, *(folder for file in files for folder in file.parents)}
        return all(part.lstat().st_uid in owners for part in parts)
    return False


def _prefixes(tree: Tree) -> Iterator[str]:
    """Folders that may be environments, the likeliest first."""
    home = os.path.expanduser("~")
    for near in (tree.root, tree.folder.parent, tree.root.parent):
        yield from _folders_in(str(near))
    for place in (home, *SHARED_PLACES):
        yield from _folders_below(place)
    for place in _TOOL_FOLDERS:
        yield from _folders_in(f"{home}/{place}")
    with suppress(OSError):
        yield from os.fsdecode(Path(home, ".conda/environments.txt").read_bytes()).splitlines()


def _folders_below(top: str) -> Iterator[str]:
    """Breadth first. Packages, environments and deeper hidden folders are not entered."""
    waiting = deque([(top, 1)])
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            return
        parent, depth = waiting.popleft()
        for folder in _folders_in(parent):
            yield folder
            name = os.path.basename(folder)
            is_skipped = name in ("node_modules", ".cache") or (depth > 1 and name.startswith("."))
            if os.path.exists(f"{folder}/bin/python"):
                yield from _folders_in(f"{folder}/envs")  # conda's
            elif not (is_skipped or depth == _MAX_DEPTH or os.path.exists(f"{folder}/__init__.py")):
                waiting.append((folder, depth + 1))


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in islice(entries, _MAX_ENTRIES) if entry.is_dir())
    return []
