"""Which of a package's modules import each other, found by a quick scan where the tree lies."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from patchkit.host.dispatch import on_host
from patchkit.host.tree.tree import Tree

_WORD = re.compile(r"(?<![\w#])\w+")


@cache
def with_parents(module: str) -> tuple[str, ...]:
    """The modules that importing this one runs, in order."""
    parts = module.split(".")
    return tuple(".".join(parts[: count + 1]) for count in range(len(parts)))


@on_host
def modules_in_cycles(
    tree: Tree, planned: Mapping[str, Sequence[str]], imports: Sequence[tuple[str, str]]
) -> list[str]:
    """The modules on any cycle through one of `imports`, each an importer and a module.

    `planned` has what the changed modules import. Of the others, only unindented imports count.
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
        for plain, origin, names in self._statement.findall(b"\n" + source):
            imported = (plain or origin).decode()
            if dots := len(imported) - len(imported.lstrip(".")):
                parts = module.split(".")
                imported = ".".join([*parts[: len(parts) + is_package - dots], imported[dots:]])
            yield (imported := imported.strip("."))
            if names and self._read(imported)[0]:
                members = (f"{imported}.{name}" for name in _WORD.findall(names.decode("latin-1")))
                yield from (
                    name for name in members if name in self._planned or self._read(name)[1]
                )

    def _source(self, module: str) -> tuple[bool, bytes]:
        """Whether it may have submodules, and its code."""
        stem = self._tree.path_of(module)
        with suppress(OSError):  # one that cannot be read closes no cycle
            if (source := self._tree.skim(f"{stem}.py")) is not None:
                return False, source
            return True, self._tree.skim(f"{stem}/__init__.py") or b""
        return False, b""
