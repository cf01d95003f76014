"""The `sitecustomize` of `patchkit run`: every Python of the command begins here.

Beside it lie `plan.json`, the patched modules, and `trial.py` as `patchkit_hook.py`.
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
from collections.abc import Iterator
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__)) if "__file__" in globals() else ""
DEAF_PYTHON = re.compile(r"python[\d.]*t?(?: +-[a-zA-Z]+)*? +-[bBdiOPqsuv]*([IES])")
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
    _reach_children()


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


def _reach_children() -> None:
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
            given = {os.fsdecode(k): os.fsdecode(v) for k, v in options["env"].items()}
            options["env"] = {**given, "PYTHONPATH": first_on(given.get("PYTHONPATH"), FOLDER)}
        words = args if isinstance(args, (list, tuple)) else [args]
        deaf = DEAF_PYTHON.search(" ".join(map(str, words)))
        if deaf:
            _say(f"warning: a Python was started with -{deaf[1]}, and so without the patches")
        held = hold(FOLDER)  # for a child that outlives its parent
        try:
            if options.get("close_fds", True) and len(more) < 6:
                options["pass_fds"] = (*options.get("pass_fds", ()), held)
            start(self, args, *more, **options)
        finally:
            os.close(held)

    vars(os).update(putenv=put, unsetenv=unset)
    subprocess.Popen.__init__ = start_patched  # type: ignore[method-assign]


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


if __name__ == "sitecustomize":
    try:
        _put_in_effect()
    except Exception as failure:  # Python would report it, and go on unpatched
        _say(f"error: the patches cannot take effect: {failure}")
        os._exit(1)
    sys.path[:] = [it for it in sys.path if it != FOLDER]
    _run_the_next_sitecustomize()
