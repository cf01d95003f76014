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
_FROM_IMPORT = re.compile(rb"from +([\w.]+) +import *(\([^)]*|.*)")
# The start of a line whose block does not run, or does not use a name, during an import.
_SKIPPED_LINE = re.compile(rb"def |async def |from |import |%s" % _SKIPPED_BRANCH)
# The text before a name that is in a comment, a string or an annotation.
_NOT_A_USE = re.compile(rb"""#|["'`]$|^\s*\w+: [^=]*$|\w$""")
_PROGRAM_PATH = re.compile(r"/__main__\.py$|/tests?/")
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
def import_time_users(tree: Tree, names: Sequence[tuple[str, str, bool]]) -> list[str]:
    """The modules that use one of these names while they are being imported.

    Each name comes after its module, and before whether only calls of it count. Tests and scripts
    are left out, since importing one would run it.
    """
    users = []
    # The name comes before the lookbehind, since `re` is much faster with a literal prefix.
    mentions = {name: re.compile(rf"{name}(?<!\w{name})\b".encode()) for _, name, _ in names}
    for path, content in tree.scan_modules() if names else ():
        is_user = any(
            _uses_at_import(content + b"\n", spelling, must_be_called)
            for module, name, must_be_called in names
            if mentions[name].search(content)
            for spelling in _spellings(module, name.encode(), content)
        )
        is_program = is_user and (_PROGRAM_PATH.search(path) or _STARTS_A_PROGRAM.search(content))
        if is_user and not is_program and tree.is_module(path):
            users.append(tree.module_of(path))
    return sorted(users)


def _spellings(module: str, name: bytes, content: bytes) -> set[bytes]:
    """How some code can refer to a module's name, given its imports."""
    owners = {parent.rpartition(".")[2].encode() for parent in with_parents(module)}
    for origin, imported in _FROM_IMPORT.findall(content):
        if name not in imported:
            continue
        is_from_module = origin.startswith(b".") or origin.decode() in with_parents(module)
        if is_from_module and (found := re.search(rb"\b%s\b(?: +as +(\w+))?" % name, imported)):
            return {found[1] or name}
    aliases = re.findall(rb"%s +as +(\w+)" % module.rpartition(".")[2].encode(), content)
    return {b"%s.%s" % (owner, name) for owner in (*owners, *aliases)}


def _uses_at_import(content: bytes, spelling: bytes, must_be_called: bool) -> bool:
    for use in re.finditer(re.escape(spelling) + rb"\b(?! = )(?P<call>(?:\.\w+)?\()?", content):
        line_start = content.rfind(b"\n", 0, use.start()) + 1
        before = content[line_start : use.start()]
        if must_be_called and not (use["call"] or before.lstrip().startswith(b"@")):
            continue
        if _NOT_A_USE.search(before) or not _runs_at_import(content, line_start):
            continue
        if content.count(b'"""', 0, use.start()) % 2 == 0:  # or it is in a docstring
            return True
    return False


def _runs_at_import(content: bytes, line_start: int) -> bool:
    """Whether neither a line nor any of the less indented lines around it starts a function."""
    depth, end = len(content), content.index(b"\n", line_start)
    while depth and end > 0:
        start = content.rfind(b"\n", 0, end) + 1
        code = content[start:end].lstrip()
        indent = end - start - len(code)
        if code and indent < depth and not code.startswith((b"#", b")")):
            if _SKIPPED_LINE.match(code):
                return False
            depth = indent
        end = start - 1
    return True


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
            if (source := self._tree.read_unchecked(f"{stem}.py")) is not None:
                return False, source
            return True, self._tree.read_unchecked(f"{stem}/__init__.py") or b""
        return False, b""
