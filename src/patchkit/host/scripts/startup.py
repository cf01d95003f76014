"""The `sitecustomize` of `patchkit run`, which serves the patched modules to each Python.

Python finds it through PYTHONPATH. Its folder also has `plan.json`, the patched modules, and
`import_hook.py` as `patchkit_hook.py`. A Python that does not load this file only gets the patches
through `private_mounts.py`.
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

# Over ssh, patchkit imports this module from memory for its helper functions.
FOLDER = os.path.dirname(os.path.abspath(__file__)) if "__file__" in globals() else ""
ISOLATING_OPTION = r"-[bBdiOPqsuv]*[IES]\w*"
"""An option that stops Python from loading this file."""
_ISOLATED_PYTHON = re.compile(
    rf"python[\d.]*t?[\"']?(?: +-[a-zA-Z]+| +-[WX] +\S+)*? +({ISOLATING_OPTION})"
    r"|\b(env +-(?:i|-ignore-environment)?) .*python"
)


def hold(folder: str) -> int:
    """Open and lock the folder, which is not removed while any process has this descriptor."""
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    os.set_inheritable(descriptor, True)
    return descriptor


def prepend(path: "str | None", folder: str) -> str:
    """A search path such as PYTHONPATH, with the folder first."""
    others = [entry for entry in path.split(os.pathsep) if entry != folder] if path else []
    return os.pathsep.join([folder, *others])


def with_hook(environment: "Mapping[str, str]", folder: str) -> "dict[str, str]":
    return {**environment, "PYTHONPATH": prepend(environment.get("PYTHONPATH"), folder)}


class OtherCopies:
    """An import hook that refuses any copy of the package but the one that was patched."""

    def __init__(self, package_folder: str, is_scratch: bool) -> None:
        self.folder, self.is_scratch = package_folder, is_scratch

    def find_spec(self, name: str, *_: object) -> None:
        if name != os.path.basename(self.folder):
            return
        os.truncate(os.path.join(FOLDER, "used"), 1)  # for overlay_cleanup.py
        spec = None if self.is_scratch else importlib.machinery.PathFinder.find_spec(name)
        found = spec and spec.origin and os.path.realpath(os.path.dirname(spec.origin))
        if spec and found and spec.submodule_search_locations is None:  # a single module
            found = os.path.join(found, name)
        if found and found != self.folder:
            raise ImportError(
                f"patchkit run: {sys.executable} would import {found}, and the patches were made "
                f"for {self.folder}. Name that copy with --target."
            )


def _install() -> None:
    hold(FOLDER)
    hook = importlib.import_module("patchkit_hook")
    with open(os.path.join(FOLDER, "plan.json"), "rb") as stream:
        plan = json.load(stream)
    script = getattr(sys, "argv", [""])[0]  # a system tool's Python 3.6 has no argv yet
    planned, copies = {}, {}
    for module, (file, copy) in plan["modules"].items():
        if module in sys.modules and not plan["mounted"]:
            raise RuntimeError(f"a .pth file has imported {module} already; use `patchkit apply`")
        if file == hook.in_tree(script) and not plan["mounted"]:
            raise RuntimeError(f"a script is not imported; start it with -m {module}")
        planned[module], copies[file] = (file, copy and _read(copy)), copy
    hook.serve(plan["package_folder"], planned, copies)
    sys.meta_path.insert(0, OtherCopies(plan["package_folder"], plan["is_scratch"]))
    _list_planned_modules(copies)
    _hook_child_processes(refuse_isolated=not plan["mounted"])


def _read(file: str) -> bytes:
    with open(file, "rb") as stream:
        return stream.read()


def _list_planned_modules(copies: "dict[str, str | None]") -> None:
    """Make `pkgutil` list added modules and not removed ones. Model registries use it."""
    listing = vars(pkgutil)["iter_importer_modules"]
    on_disk = listing.dispatch(importlib.machinery.FileFinder)

    def with_planned(finder: Any, prefix: str = "") -> "Iterator[tuple[str, bool]]":
        modules, folder = dict(on_disk(finder)), os.path.realpath(finder.path)
        for file, copy in sorted(copies.items(), key=lambda item: item[1] is not None):
            is_package = file.endswith("/__init__.py")
            parent, name = os.path.split(os.path.dirname(file) if is_package else file[:-3])
            if parent == folder and copy:
                modules[name] = is_package
            elif parent == folder:
                modules.pop(name, None)
        return ((prefix + name, is_package) for name, is_package in sorted(modules.items()))

    listing.register(importlib.machinery.FileFinder, with_planned)


def _hook_child_processes(refuse_isolated: bool) -> None:
    """Keep this folder on the PYTHONPATH of children, even if they get their own environment."""
    putenv, unsetenv, start = os.putenv, os.unsetenv, subprocess.Popen.__init__

    def put(name: Any, value: Any) -> None:
        is_path = os.fsdecode(name) == "PYTHONPATH"
        putenv(name, prepend(os.fsdecode(value), FOLDER) if is_path else value)

    def unset(name: Any) -> None:
        return put(name, "") if os.fsdecode(name) == "PYTHONPATH" else unsetenv(name)

    @functools.wraps(start)
    def start_patched(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if options.get("env") is not None:
            options["env"] = _for_a_child(options["env"])
        if refuse_isolated:
            _refuse_isolated_python(args)
        held = hold(FOLDER)  # for a child that outlives its parent
        try:
            if options.get("close_fds", True) and len(more) < 6:
                options["pass_fds"] = (*options.get("pass_fds", ()), held)
            start(self, args, *more, **options)
        finally:
            os.close(held)

    def hooked(function: Any) -> Any:
        """Wrap a function that takes a command line, or a path, words and an environment."""

        @functools.wraps(function)
        def start_program(*arguments: Any, **options: Any) -> Any:
            if refuse_isolated:
                _refuse_isolated_python(arguments[1] if arguments[1:] else arguments)
            if arguments[2:] and arguments[2] is not None:
                arguments = (*arguments[:2], _for_a_child(arguments[2]), *arguments[3:])
            return function(*arguments, **options)

        return start_program

    for name in ("execv", "execve", "posix_spawn", "posix_spawnp", "system"):
        if hasattr(os, name):
            setattr(os, name, hooked(getattr(os, name)))
    vars(os).update(putenv=put, unsetenv=unset)
    subprocess.Popen.__init__ = start_patched  # type: ignore[method-assign]


def _for_a_child(environment: "Mapping[Any, Any]") -> "dict[str, str]":
    decoded = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    return with_hook(decoded, FOLDER)


def _refuse_isolated_python(command: Any) -> None:
    words = command if isinstance(command, (list, tuple)) else [command]
    if found := _ISOLATED_PYTHON.search(" ".join(map(str, words))):
        raise OSError(
            f"patchkit run: a Python started with {found[1] or found[2]} would not have the "
            "patches; use `patchkit apply`"
        )


def _run_the_next_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    try:
        _install()
    except Exception as failure:  # Python would only print it, and continue unpatched
        os.write(2, os.fsencode(f"patchkit run: error: cannot load the patches: {failure}\n"))
        os._exit(1)
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    _run_the_next_sitecustomize()
