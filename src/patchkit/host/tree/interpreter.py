"""Finding the Python that serves a tree, also in environments that are not active."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from patchkit.host.dispatch import Location, Where, on_host
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Note, ignore
from patchkit.host.redaction import without_values
from patchkit.host.tree.layout import is_namespace
from patchkit.host.tree.processes import leads_to, running_pythons, trusted_users
from patchkit.host.tree.tree import Tree

# The working folder may hold a `sglang` that shadows the install. -I would drop PYTHONPATH too.
_WITHOUT_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path); "
_PROBE_SECONDS = 60
NOT_FOUND_BY_ITSELF = "does not find this tree by itself"

SHARED_PLACES = ("/opt",)

# Of the tools that keep environments, those whose folder lies deeper than a plain search goes.
_IN_A_HOME = (
    ".cache/pypoetry/virtualenvs",
    ".local/share/mamba/envs",
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".pyenv/versions",
)
_MOST_ENTRIES = 1000  # a folder with more holds data


@dataclass(frozen=True)
class Interpreter:
    executable: str
    """Never resolved: following a venv's link would leave the venv."""
    pycache_prefix: str | None
    trees: Sequence[Tree]
    """The copy that it imports of each package that was asked about, or a namespace's parts."""
    single_files: Sequence[Path]
    """Those that are modules, not packages."""
    search_path: Sequence[Path]
    extension_suffixes: Sequence[str]
    environment: Path
    """Its `sys.prefix`."""


def script_command(executable: str, script: str) -> list[str]:
    """The command that runs one of `host/scripts/`, with no patchkit installed."""
    return [executable, "-B", "-c", f"{_WITHOUT_WORKING_FOLDER}exec({script_source(script)!r})"]


def script_source(script: str) -> str:
    return source_of(f"patchkit.host.scripts.{script}")


def source_of(module: str) -> str:
    spec: Any = importlib.util.find_spec(module)
    return str(spec.loader.get_source(spec.name))  # on another machine there is no file


def replies(output: bytes) -> list[str]:
    lines = output.decode(errors="replace").splitlines()
    return [line.removeprefix("patchkit ") for line in lines if line.startswith("patchkit ")]


def probe(python: str | os.PathLike[str], packages: Iterable[str]) -> Interpreter:
    typed = os.path.expanduser(python)
    found = shutil.which(os.path.join(typed, "bin", "python") if os.path.isdir(typed) else typed)
    next_step = "give --python the interpreter that runs the server, such as VENV/bin/python"
    if found is None:
        raise refusal(f"there is no Python interpreter at {typed}", next_step)
    executable = os.path.abspath(found)
    try:
        process = subprocess.run(
            [*script_command(executable, "find_packages"), *packages],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = getattr(error, "strerror", f"no answer in {_PROBE_SECONDS} s")
        raise refusal(f"{executable} does not run: {reason}", next_step) from error
    if not (answer := replies(process.stdout)):
        said = process.stderr.decode(errors="replace").strip().splitlines()[-1:]
        details = (f"it said: {without_values(line, os.environ)[:200]}" for line in said)
        raise refusal(f"{executable} is not a working Python 3", next_step, *details)
    environment, prefix, suffixes, *lists = json.loads(answer[-1])
    places, search_path = ([Path(it) for it in paths] for paths in lists)
    regular = [it.parent for it in places if it.name.startswith("__init__.")]
    folders = [*regular, *(it for it in places if it.is_dir() and is_namespace(it))]
    return Interpreter(
        executable,
        prefix and os.path.abspath(prefix),
        list(dict.fromkeys(Tree(it.resolve()) for it in folders)),
        [it for it in places if it.is_file() and it.parent not in regular],
        search_path,
        suffixes,
        Path(environment),
    )


@on_host
def serving(tree: Tree, where: Where, note: Note = ignore) -> Interpreter | None:
    """The interpreter that was named, or else the first that imports this very tree.

    `note` is told if a server would not import the tree.
    """
    if where.python is None:
        return None if tree.kind == "scratch" else _first_to_import(tree, where.target, note)
    interpreter = probe(where.python, [tree.package])
    if tree in interpreter.trees or tree.kind == "scratch":
        return interpreter
    if other := _copy_of(interpreter):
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
def stand_in(tree: Tree, where: Where) -> str:
    """A Python to try an import with, where none imports the tree.

    One that has another copy of the package has its dependencies too. For a scratch copy, those
    are another release's.
    """
    folders = [] if tree.kind == "scratch" else [*_own(tree, where.target), *_active()]
    at_hand = list(_working(folders, [tree.package]))
    best = next(filter(_copy_of, at_hand), at_hand[0] if at_hand else None)
    return best.executable if best else sys.executable


def active(packages: Iterable[str]) -> Interpreter | None:
    """What a plain `python` would run here."""
    return next(_working(_active(), packages), None)


def all_active(packages: Iterable[str]) -> list[Interpreter]:
    """The `active` Python, then those of other activated environments, as conda's under a venv."""
    seen: set[Path] = set()
    return [
        *islice(_working(_active(), packages, seen), 1),
        *_working(_activated(), packages, seen),
    ]


def _first_to_import(tree: Tree, target: Location, note: Note) -> Interpreter | None:
    others = []
    for interpreter in _candidates(tree, target):
        if tree in interpreter.trees:
            return interpreter
        others += [interpreter] if _copy_of(interpreter) else []
    if others:
        note(
            f"{others[0].executable} imports another copy of {tree.package}, so a server that it "
            f"runs does not have this tree's patches: {_copy_of(others[0])}"
        )
    return None


def _candidates(tree: Tree, target: Location) -> Iterator[Interpreter]:
    """The likeliest first. Each costs a process, so the search ends at the first that fits."""
    packages, seen = [tree.package], set[Path]()
    yield from _working(_own(tree, target), packages, seen)
    for python in running_pythons(tree):
        if _is_trusted(python, tree):
            with suppress(PatchkitError):
                # It may have the tree through its own folder or PYTHONPATH.
                yield replace(probe(python, packages), trees=[tree])
    yield from _working(_active(), packages, seen)
    kept = (prefix / "bin" for prefix in _environments_of(tree))
    yield from _working(
        (folder for folder in kept if _is_trusted(folder / "python", tree)), packages, seen
    )


def _copy_of(interpreter: Interpreter) -> str | None:
    """What it imports, with the reason if that is easy to overlook."""
    places = [*(it.folder for it in interpreter.trees), *interpreter.single_files]
    if not places:
        return None
    on_path = map(
        os.path.realpath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    )
    if str(places[0].parent) in on_path:
        return f"{places[0]} (through PYTHONPATH)"
    user_base = Path(os.path.expanduser(os.environ.get("PYTHONUSERBASE") or "~/.local"), "lib")
    is_users = places[0].is_relative_to(user_base.resolve())
    return f"{places[0]} (in the user's site-packages)" if is_users else str(places[0])


def _own(tree: Tree, target: Location) -> list[Path]:
    prefixes = [tree.root / ".venv", tree.root / "venv"]
    if tree.root.name in ("site-packages", "dist-packages"):
        prefixes = list(tree.root.parents[2:3])
    if target:  # a venv with an editable install of the tree
        prefixes.insert(0, Path(os.path.expanduser(target)))
    return [prefix / "bin" for prefix in prefixes]


def _activated() -> list[Path]:
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    return [Path(prefix, "bin") for prefix in prefixes]


def _active() -> list[Path]:
    """PATH tells which environment was activated last. One that is not on it was set by hand."""
    on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    activated = _activated()
    set_by_hand = takewhile(lambda folder: folder not in on_path, activated)
    return [*set_by_hand, *on_path, *activated, Path(sys.executable).parent]


def _working(
    folders: Iterable[Path], packages: Iterable[str], seen: set[Path] | None = None
) -> Iterator[Interpreter]:
    """The Python in each folder that has one, and is not among those `seen`."""
    seen = set() if seen is None else seen
    for folder in folders:
        python = next(filter(os.path.isfile, (folder / "python3", folder / "python")), None)
        if python and folder.resolve() not in seen:
            seen.add(folder.resolve())
            with suppress(PatchkitError):
                yield probe(python, packages)


def _environments_of(tree: Tree) -> Iterator[Path]:
    """The prefixes of those that have this tree installed. Only files are read to tell."""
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
    home = os.path.expanduser("~")
    for near in (tree.root, tree.folder.parent, tree.root.parent):
        yield from _folders_in(str(near))
    for place in (home, *SHARED_PLACES):
        for folder in _folders_in(place):
            yield folder
            yield from _folders_in(folder)  # ~/venvs/serve, /opt/app/.venv
            yield from _folders_in(f"{folder}/envs")  # conda's
    for place in _IN_A_HOME:
        yield from _folders_in(f"{home}/{place}")
    with suppress(OSError):
        yield from os.fsdecode(Path(home, ".conda/environments.txt").read_bytes()).splitlines()


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in islice(entries, _MOST_ENTRIES) if entry.is_dir())
    return []
