"""A script for the serving interpreter: try planned sources without touching the tree.

It reads a request on standard input, and writes a line of JSON as each step ends, so that a
crash or a hang is blamed on the right step. `startup.py` uses the same hook for a whole command.
"""

import importlib
import importlib.machinery
import importlib.util
import json
import linecache
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

_served: "set[str]" = set()
"""The planned files that an import has run."""


def compile_error(source: bytes) -> "tuple[str, int | None] | None":
    """The message and line with which this Python refuses a source, if it does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(source, "<planned>", "exec", dont_inherit=True)
        except SyntaxError as error:
            return "{} (Python {}.{})".format(error.msg, *sys.version_info), error.lineno
        except (ValueError, RecursionError, MemoryError) as error:
            return repr(error), None
    return None


def serve(
    package_folder: str,
    planned: "dict[str, tuple[str, bytes | None]]",
    copies: "dict[str, str] | None" = None,
) -> None:
    """Put planned sources in place of the tree's. Tracebacks name a file's copy, if it has one.

    The standard loader is modified, not replaced, so that this works with other import hooks.
    """
    sources = {file: source for file, source in planned.values() if source is not None}
    names = {os.path.basename(file) for file in sources}
    loader: Any = importlib.machinery.SourceFileLoader
    get_code, get_data, set_data = loader.get_code, loader.get_data, loader.set_data
    read_lines = linecache.updatecache

    def planned_file(path: str) -> "str | None":
        file = in_tree(path) if os.path.basename(path) in names else None
        return file if file in sources else None

    def planned_data(self: Any, path: str) -> Any:
        file = planned_file(path)
        return sources[file] if file else get_data(self, path)

    def planned_code(self: Any, name: str) -> Any:
        file = planned_file(self.path)
        if not file:
            return get_code(self, name)
        _served.add(file)
        # No bytecode is read or written.
        return self.source_to_code(sources[file], (copies or {}).get(file, self.path))

    def set_data_elsewhere(self: Any, path: str, *arguments: Any, **options: Any) -> None:
        if not in_tree(path).startswith(package_folder + os.sep):
            set_data(self, path, *arguments, **options)

    def planned_lines(filename: str, module_globals: Any = None) -> "list[str]":
        """Triton and vLLM read their own source."""
        file = planned_file(filename) if filename else None
        if not file:
            return read_lines(filename, module_globals)
        lines = [f"{line}\n" for line in importlib.util.decode_source(sources[file]).split("\n")]
        if lines[-1] == "\n":
            lines.pop()
        linecache.cache[filename] = (0, None, lines, filename)  # with no time, it never expires
        return lines

    loader.get_code, loader.get_data = planned_code, planned_data
    loader.set_data, linecache.updatecache = set_data_elsewhere, planned_lines
    sys.meta_path.insert(0, PlannedFinder(package_folder, planned))


def in_tree(path: str) -> str:
    """Resolve links in the folder only: the file itself may link into an installer's cache."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


class PlannedFinder:
    """Finds the package in the target tree, with the modules that are added and removed."""

    def __init__(self, package_folder: str, planned: "dict[str, tuple[str, bytes | None]]") -> None:
        self.import_root, self.package = os.path.split(package_folder)
        self.planned = planned

    def find_spec(
        self, fullname: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "importlib.machinery.ModuleSpec | None":
        file, source = self.planned.get(fullname, ("", None))
        if source is not None:
            is_ours = fullname == self.package or not os.path.isfile(file)
            return importlib.util.spec_from_file_location(fullname, file) if is_ours else None
        folder = os.path.join(self.import_root, *fullname.split("."))
        if file.endswith("/__init__.py") or self._is_new_folder(fullname, folder):
            return _namespace(fullname, [folder])
        if file:
            raise ModuleNotFoundError(f"No module named {fullname!r}", name=fullname)
        if fullname != self.package:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, [self.import_root])
        if spec and spec.origin:
            return spec
        portions = (os.path.join(entry, fullname) for entry in sys.path)
        return _namespace(fullname, [folder, *filter(os.path.isdir, portions)])

    def _is_new_folder(self, name: str, folder: str) -> bool:
        if not any(module.startswith(f"{name}.") for module in self.planned) or os.path.isdir(
            folder
        ):
            return False
        return name in self.planned or not os.path.isfile(
            f"{folder}.py"
        )  # a module takes precedence


def _namespace(name: str, folders: "list[str]") -> importlib.machinery.ModuleSpec:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = list(dict.fromkeys(folders))
    return spec


def run(request: "dict[str, Any]") -> "Iterator[object]":
    planned: dict[str, tuple[str, bytes | None]] = {}
    for folder, modules in request["packages"].items():
        sources = {
            module: (file, None if text is None else text.encode("latin-1"))
            for module, (file, text) in modules.items()
        }
        serve(folder, sources)
        planned.update(sources)
        package = os.path.basename(folder)
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]  # a .pth file has imported it as it is on disk
    for step in request["steps"]:
        if step["do"] == "compile":
            yield compile_error(step["source"].encode("latin-1"))
            continue
        try:
            module = importlib.import_module(step["module"])
            file, source = planned.get(step["module"], ("", None))
            if source is not None:
                _require_loaded(module, file)
            if step["do"] == "check":
                exec(
                    compile(step["source"].encode("latin-1"), "<check>", "exec"),
                    {"__name__": "__main__"},
                )
        except BaseException as error:
            _forget_orphaned_namespaces()
            yield _failure(error)
        else:
            yield None


def _forget_orphaned_namespaces() -> None:
    """Once its parent has failed, a namespace package hides that error behind a KeyError."""
    for name, module in sorted(sys.modules.copy().items()):
        parent = name.rpartition(".")[0]
        is_orphan = parent and parent not in sys.modules
        if is_orphan and hasattr(module, "__path__") and not getattr(module, "__file__", None):
            del sys.modules[name]


def _require_loaded(module: object, file: str) -> None:
    """An import hook, or an entry in `sys.modules`, may give another module under its name."""
    other = getattr(module, "__file__", None) if file not in _served else None
    if isinstance(other, str) and in_tree(other) != file:
        raise ImportError(f"Python imports {other} instead, so the change has no effect")


def _failure(error: BaseException) -> "tuple[str, str | None, dict[str, str]]":
    """The error's text and place, and the variables that it quotes, for patchkit to hide."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = [
        f"{frame.filename}:{frame.lineno}" for frame in frames if os.path.isabs(frame.filename)
    ]
    places = [place for place in places if "importlib" not in place]
    text = f"{type(error).__name__}: {error}".strip(": \n")
    quoted = {
        name: value
        for name, value in os.environ.items()
        if value in text or repr(value)[1:-1] in text
    }
    return text, places[-1] if places else None, quoted


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the framework prints must not mix with the replies
    for reply in run(json.load(sys.stdin)):
        print("\npatchkit", json.dumps(reply), file=replies)
    os._exit(0)  # the framework's threads and exit handlers could keep the process alive
