"""Which of a package's modules import and use each other, found by scanning their text.

Parsing a whole framework would take many seconds, and its files may be on another machine.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from patchkit.host.dispatch import on_host
from patchkit.host.tree.tree import Tree

_WORD = re.compile(r"(?<![\w#])\w+")
_INDENTED_LINES = rb"(?:\n(?:[ \t#)].*|\r?$))*"
_SKIPPED_BRANCH = rb"if (?:typing\.)?TYPE_CHECKING|if __name__"
_BRANCH = re.compile(
    rb"\n(?!%s)(?:if|elif|else|try|except|with)\b.*%s" % (_SKIPPED_BRANCH, _INDENTED_LINES), re.M
)
_IMPORT = re.compile(rb"^[ \t]*(?:from +\S+ +)?import *(?:\([^)]*|.*)", re.M)
# The text that does not run during an import: strings, comments, and the bodies of functions.
_NOT_RUN = re.compile(
    rb'"""[\s\S]*?"""|#.*|^(?:%s).*%s' % (_SKIPPED_BRANCH, _INDENTED_LINES)
    + rb"|^([ \t]*)(?:async +)?def .*(?:\n(?:\1[ \t)].*|[ \t]*(?:#.*|\r)?$))*",
    re.M,
)
_STARTS_A_PROGRAM = re.compile(rb"^(?:while |[\w.]*(?:main|run|serve|start|launch)\w*\()", re.M)


@cache
def with_parents(module: str) -> tuple[str, ...]:
    """The modules that importing this one runs, in order."""
    parts = module.split(".")
    return tuple(".".join(parts[: count + 1]) for count in range(len(parts)))


@on_host
def modules_in_cycles(
    tree: Tree, planned: Mapping[str, Sequence[str]], imports: Sequence[tuple[str, str]]
) -> list[str]:
    """The modules on any cycle through one of `imports`, which are pairs of importer and module.

    `planned` has what the changed modules import. In the others, functions are ignored.
    """
    scan = _Scan(tree, planned)
    importers = defaultdict(list)
    starts = (name for _, module in imports for name in with_parents(module))
    for module in _reachable(starts, scan.imported_by):
        for imported in scan.imported_by(module):
            importers[imported].append(module)
    found: set[str] = set()
    for importer in {importer for importer, _ in imports} & importers.keys():
        own = (name for by, module in imports if by == importer for name in with_parents(module))
        above = _reachable([importer], importers.__getitem__)
        found |= above & _reachable(own, scan.imported_by)
    return sorted(found)


@on_host
def import_time_users(tree: Tree, names: Mapping[str, bool]) -> list[str]:
    """The modules that import one of these names, and use it while they are being imported.

    A name that maps to True counts only where it is called. Scripts are left out, since importing
    one would run it.
    """
    users = []
    encoded = {name.encode(): must_be_called for name, must_be_called in names.items()}
    for path, content in tree.scan_modules() if names else ():
        mentioned = [name for name in encoded if name in content]
        if not mentioned or path.endswith("/__main__.py"):
            continue
        imports = b"\n".join(_IMPORT.findall(content))
        patterns = [_use_of(name, encoded[name], imports) for name in mentioned]
        code = _IMPORT.sub(b"", _NOT_RUN.sub(b"", content))
        is_user = any(re.search(pattern, code) for pattern in patterns)
        if is_user and tree.is_module(path) and not _STARTS_A_PROGRAM.search(code):
            users.append(tree.module_of(path))
    return sorted(users)


def _use_of(name: bytes, must_be_called: bool, imports: bytes) -> bytes:
    """A pattern for the uses of a name, in a module with these import statements."""
    spellings = [rb"(?<=\w\.)" + name]
    for alias in re.findall(rb"\b%s\b(?: +as +(\w+))?" % name, imports):
        spellings.append(rb"\b" + (alias or name))
    use = rb"(?:%s)\b" % b"|".join(spellings)
    return rb"@[\w.]*%s|%s(?:\.\w+)?\(" % (use, use) if must_be_called else use


def _reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


class _Scan:
    def __init__(self, tree: Tree, planned: Mapping[str, Sequence[str]]) -> None:
        self._tree, self._planned = tree, planned
        own = rf"(?:{re.escape(tree.package)}\b|\.)[\w.]*"
        self._statement = re.compile(
            rf"\n(?:import +({own})|from +({own}) +import *(\([^)]*|(?:.*\\\r?\n)*.*))".encode()
        )
        self._read = cache(self._source)
        self.imported_by = cache(self._imported_by)

    def _imported_by(self, module: str) -> set[str]:
        names = self._planned[module] if module in self._planned else self._scanned(module)
        parent = module.rpartition(".")[0]
        return {name for imported in {parent, *names} for name in with_parents(imported) if name}

    def _scanned(self, module: str) -> Iterator[str]:
        is_package, source = self._read(module)
        branches = b"".join(_BRANCH.findall(b"\n" + source))
        code = b"\n" + source + re.sub(rb"\n[ \t]+", b"\n", branches)
        for plain, origin, names in self._statement.findall(code):
            imported = (plain or origin).decode()
            if dots := len(imported) - len(imported.lstrip(".")):
                package = module.split(".") if is_package else module.split(".")[:-1]
                imported = ".".join([*package[: len(package) - dots + 1], imported[dots:]])
            yield (imported := imported.strip("."))
            if names and self._read(imported)[0]:
                members = (f"{imported}.{name}" for name in _WORD.findall(names.decode("latin-1")))
                yield from (
                    name for name in members if name in self._planned or self._read(name)[1]
                )

    def _source(self, module: str) -> tuple[bool, bytes]:
        """Whether it may have submodules, and its code."""
        stem = self._tree.path_of(module)
        with suppress(OSError):  # an unreadable module cannot be part of a cycle
            if (source := self._tree.skim(f"{stem}.py")) is not None:
                return False, source
            return True, self._tree.skim(f"{stem}/__init__.py") or b""
        return False, b""
