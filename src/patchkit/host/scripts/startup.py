"""The `sitecustomize` of `patchkit run`: every Python of the command begins here.

Beside it lie `plan.json`, the patched modules, and `import_hook.py` as `patchkit_hook.py`. Python
finds this folder through PYTHONPATH or, should a script replace that, through `plant_bytecode`.
"""

import fcntl
import functools
import importlib
import importlib.machinery
import json
import os
import pkgutil
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__)) if "__file__" in globals() else ""
BYTECODE = "bytecode"
DEAF_PYTHON = re.compile(
    r"(?:(?:python[\d.]*t?|\$\{?\w*(?:PY|py)\w*\}?)[\"']?(?: +-[a-zA-Z]+| +-[WX] +\S+)*? +"
    r"(?=-[bBdiOPqsuv]*[IES])|\b(?=env +-(?:i|-ignore-environment)?\s))((?:env )?\S+)"
)
"""A command line with an option under which Python does not read this file."""


def hold(folder: str) -> int:
    """The folder stays while any process has such a descriptor."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    os.set_inheritable(descriptor, True)
    return descriptor


def first_on(path: "str | None", folder: str) -> str:
    others = [it for it in path.split(os.pathsep) if it != folder] if path else []
    return os.pathsep.join([folder, *others])


def leading_here(environment: "Mapping[str, str]", folder: str) -> "dict[str, str]":
    """The environment, with both of the variables that lead a Python to the folder."""
    path = first_on(environment.get("PYTHONPATH"), folder)
    return {**environment, "PYTHONPATH": path, "PYTHONPYCACHEPREFIX": f"{folder}/{BYTECODE}"}


def plant_bytecode(folder: str) -> None:
    """Make this Python put the folder on its path, as long as it has our PYTHONPYCACHEPREFIX.

    Every Python imports `encodings.aliases` as it starts. This caches it with a line added.
    """
    import encodings.aliases
    import importlib.util
    import marshal

    file = encodings.aliases.__file__
    source = _read(file) + f"\n__import__('sys').path.insert(0, {folder!a})\n".encode()
    sys.pycache_prefix = f"{folder}/{BYTECODE}"
    cached = importlib.util.cache_from_source(file, optimization="")
    os.makedirs(os.path.dirname(cached), exist_ok=True)
    unchecked = (1).to_bytes(4, "little") + bytes(8)  # it is never compared with its source
    for level in ("", ".opt-1", ".opt-2"):
        with open(f"{cached[:-4]}{level}.pyc", "wb") as stream:
            stream.write(importlib.util.MAGIC_NUMBER + unchecked)
            marshal.dump(compile(source, file, "exec", dont_inherit=True), stream)


class OtherCopies:
    """Stops an import that would find another copy than the one that the patches were made for."""

    def __init__(self, package_folder: str, stands_in: bool) -> None:
        self.folder, self.stands_in = package_folder, stands_in

    def find_spec(self, name: str, *_: object) -> None:
        if name != os.path.basename(self.folder):
            return
        os.truncate(os.path.join(FOLDER, "used"), 1)  # which the keeper looks at
        spec = None if self.stands_in else importlib.machinery.PathFinder.find_spec(name)
        found = spec and spec.origin and os.path.realpath(os.path.dirname(spec.origin))
        if found and found != self.folder:
            raise ImportError(
                f"patchkit run: {sys.executable} would import {found}, and the patches were made "
                f"for {self.folder}. Name that copy with --target."
            )


def _put_in_effect() -> None:
    hold(FOLDER)
    hook = importlib.import_module("patchkit_hook")
    with open(os.path.join(FOLDER, "plan.json"), "rb") as stream:
        plan = json.load(stream)
    if getattr(sys, "pycache_prefix", None) == f"{FOLDER}/{BYTECODE}":
        sys.pycache_prefix = plan["pycache_prefix"]  # or torch would be compiled anew
    planned, copies = {}, {}
    for module, (file, copy) in plan["modules"].items():
        if module in sys.modules:
            raise RuntimeError(f"a .pth file has imported {module} already; use `patchkit apply`")
        if file == hook.in_tree(
            getattr(sys, "argv", [""])[0]
        ):  # a system tool's Python 3.6 has none
            raise RuntimeError(f"Python reads a script itself; start it with -m {module}")
        planned[module], copies[file] = (file, copy and _read(copy)), copy
    hook.serve(plan["package_folder"], planned, copies)
    sys.meta_path.insert(0, OtherCopies(plan["package_folder"], plan["stands_in"]))
    _list_planned_modules(copies)
    _reach_children(os.path.basename(plan["package_folder"]))


def _read(file: str) -> bytes:
    with open(file, "rb") as stream:
        return stream.read()


def _list_planned_modules(copies: "dict[str, str | None]") -> None:
    """Registries of models find their modules through `pkgutil`."""
    listing = vars(pkgutil)["iter_importer_modules"]
    on_disk = listing.dispatch(importlib.machinery.FileFinder)

    def with_planned(finder: Any, prefix: str = "") -> "Iterator[tuple[str, bool]]":
        modules, folder = dict(on_disk(finder)), os.path.realpath(finder.path)
        for file, copy in sorted(copies.items(), key=lambda it: it[1] is not None):
            is_package = file.endswith("/__init__.py")
            parent, name = os.path.split(os.path.dirname(file) if is_package else file[:-3])
            if parent == folder and copy:
                modules[name] = is_package
            elif parent == folder:
                modules.pop(name, None)
        return ((prefix + name, is_package) for name, is_package in sorted(modules.items()))

    listing.register(importlib.machinery.FileFinder, with_planned)


def _reach_children(package: str) -> None:
    """Also those that are given a PYTHONPATH, or a whole environment, of their own."""
    putenv, unsetenv, start = os.putenv, os.unsetenv, subprocess.Popen.__init__

    def put(name: Any, value: Any) -> None:
        is_path = os.fsdecode(name) == "PYTHONPATH"
        putenv(name, first_on(os.fsdecode(value), FOLDER) if is_path else value)

    def unset(name: Any) -> None:
        return put(name, "") if os.fsdecode(name) == "PYTHONPATH" else unsetenv(name)

    @functools.wraps(start)
    def start_patched(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if options.get("env") is not None:
            options["env"] = _for_a_child(options["env"])
        _check_command(args, package)
        held = hold(FOLDER)  # for a child that outlives its parent
        try:
            if options.get("close_fds", True) and len(more) < 6:
                options["pass_fds"] = (*options.get("pass_fds", ()), held)
            start(self, args, *more, **options)
        finally:
            os.close(held)

    def reaching(function: Any) -> Any:
        """For those that take a command, or a path, its words and perhaps an environment."""

        @functools.wraps(function)
        def start_program(*arguments: Any, **options: Any) -> Any:
            _check_command(
                arguments[1] if arguments[1:] else " ".join(map(str, arguments)), package
            )
            if arguments[2:] and arguments[2] is not None:
                arguments = (*arguments[:2], _for_a_child(arguments[2]), *arguments[3:])
            return function(*arguments, **options)

        return start_program

    for name in ("execv", "execve", "posix_spawn", "posix_spawnp", "system"):
        if hasattr(os, name):
            setattr(os, name, reaching(getattr(os, name)))
    vars(os).update(putenv=put, unsetenv=unset)
    subprocess.Popen.__init__ = start_patched  # type: ignore[method-assign]


def _for_a_child(environment: "Mapping[Any, Any]") -> "dict[str, str]":
    return leading_here({os.fsdecode(k): os.fsdecode(v) for k, v in environment.items()}, FOLDER)


def _check_command(command: Any, package: str) -> None:
    """Refuse a Python that the patches cannot reach, unless it has no use for the package."""
    words = [*map(str, command if isinstance(command, (list, tuple)) else [command])]
    text = " ".join(words)
    deaf = DEAF_PYTHON.search(text)
    if not deaf:
        return
    after = text[deaf.end() :]
    scripts = [word for word in after.split() if word.endswith(".py") and os.path.isfile(word)]
    code = " ".join([after, *(os.fsdecode(_read(script)) for script in scripts)])
    if re.search(rf"(-m ?|\bimport |\bfrom |/){re.escape(package)}\b", code):
        raise OSError(f"patchkit run: under {deaf[1]}, Python would import {package} unpatched")
    if deaf[1].startswith("-"):  # `env -i` may start any program
        _say(f"warning: a Python was started with {deaf[1]}, and so without the patches")


def _run_the_next_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


def _say(text: str) -> None:
    os.write(2, os.fsencode(f"patchkit run: {text}\n"))


if __name__ == "__main__":
    plant_bytecode(sys.argv[1])
elif __name__ == "sitecustomize":
    try:
        _put_in_effect()
    except Exception as failure:  # Python would report it, and go on unpatched
        _say(f"error: the patches cannot take effect: {failure}")
        os._exit(1)
    sys.path[:] = [it for it in sys.path if it != FOLDER]
    _run_the_next_sitecustomize()
