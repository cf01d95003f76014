"""The edits of a module's imports."""

import ast
import copy
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import takewhile

from patchkit.edits.base import SyntaxEdit, neighbour
from patchkit.host.ast_walk import Run, bound_names, is_docstring, statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.address import members_named
from patchkit.syntax.blocks import Side
from patchkit.syntax.imports import (
    Import,
    add_names,
    imported_names,
    imports_in,
    imports_of,
    is_like,
    module_of,
    remove_names,
)
from patchkit.syntax.mismatch import shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Splice

_STANDARD = sys.stdlib_module_names - {"__future__"}


@dataclass(frozen=True)
class AddImport(SyntaxEdit):
    """Add imports, leaving out the names that are there already.

    They go `after` or `before` the import of that name, and without one in order among those at
    the top. With `join`, the names go into that neighbour's own statement.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    join: bool = False

    def validate(self) -> None:
        neighbour(self.after, self.before)
        imports_in(self.code)

    def describe(self) -> str:
        return f"add `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        wanted = imports_in(self.code)
        # An import in a branch, or below other code, may not have run in time for the top.
        top = _top_imports(search.scope.body) + _top_imports(search.block) if search.block else []
        early = [*top, *search.block] if self.after or self.before else top
        needed = list(map(copy.copy, wanted))
        for it in needed:
            it.names = [alias for alias in it.names if not _is_imported(search, it, alias, early)]
        is_whole = all(a.names == b.names for a, b in zip(wanted, needed, strict=True))
        if not (needed := [it for it in needed if it.names]):
            return None
        code = Snippet(self.code if is_whole else "\n".join(map(ast.unparse, needed)))
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        if self.join and len(needed) == 1 and (joined := self._joined(search, needed[0])):
            return joined
        side, anchor = self._beside(search) or _place(search.block, needed[0])
        return blocks.insert(search.source, anchor, side, code)

    def sought(self) -> str:
        names = (name for statement in imports_in(self.code) for name in bound_names(statement))
        return " ".join([*names, self.after or self.before or ""])

    def _beside(self, search: Search) -> tuple[Side, Run] | None:
        if beside := neighbour(self.after, self.before):
            found = [n for n, it in enumerate(search.block) if beside[1] in imported_names(it)]
            return (beside[0], Run.at(search.block, found[0])) if found else None
        return None

    def _joined(self, search: Search, new: Import) -> Splice | None:
        hosts = [it for it in search.block if isinstance(it, ast.ImportFrom) and is_like(it, new)]
        named = [it for it in hosts if (self.after or self.before) in bound_names(it)]
        if not (host := next((it for it in [*named, *hosts] if it.names[0].name != "*"), None)):
            return None
        index = len(host.names)
        if named:
            index = bound_names(host).index(self.after or self.before or "") + bool(self.after)
        return add_names(search.source, host, index, new.names)


@dataclass(frozen=True)
class RemoveImport(SyntaxEdit):
    """Take names out of the import statement that has them. Those that are gone count as done."""

    code: str

    def validate(self) -> None:
        if len(imports_in(self.code)) > 1:
            raise refusal(f"{shorten(self.code)!r} is not one import", "use an edit for each")

    def describe(self) -> str:
        return f"remove `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        [unwanted], source = imports_in(self.code), search.source
        for index, host in enumerate(search.block):
            if same(host, unwanted):
                return blocks.remove(source, Run.at(search.block, index))
            if not (isinstance(host, ast.ImportFrom) and is_like(host, unwanted)):
                continue
            gone = [
                n for n, it in enumerate(host.names) if any(same(it, a) for a in unwanted.names)
            ]
            if len(gone) == len(host.names):
                return blocks.remove(source, Run.at(search.block, index))
            if gone:
                return remove_names(source, host, gone)
        for name in bound_names(unwanted):
            for other in (it.first for it in members_named(search.scope, name)):
                if same(other, unwanted) or is_like(other, unwanted):
                    raise superseded(f"the import of {name}", other, other.lineno)
        return None


@dataclass(frozen=True)
class NeedImports(SyntaxEdit):
    """Imports that new code relies on. One is added only if nothing in the module has its name."""

    code: str

    def validate(self) -> None:
        imports_in(self.code)

    def describe(self) -> str:
        return f"see to it that there is `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        members = statements(search.scope, nested=False)
        present = {name for run in members for name in bound_names(run.first)}
        wanted = {name for it in imports_in(self.code) for name in bound_names(it)}
        code = imports_of(imports_in(self.code), wanted - present)
        return AddImport(self.address, code, join=True).splice(search) if code else None

    def sought(self) -> str:
        return " ".join(name for it in imports_in(self.code) for name in bound_names(it))


def _is_imported(
    search: Search, statement: Import, alias: ast.alias, early: Sequence[ast.stmt]
) -> bool:
    name = alias.asname or alias.name.partition(".")[0]
    found = False
    for run in members_named(search.scope, name):
        other = run.first
        if not isinstance(other, Import):
            raise superseded(name, other, other.lineno)
        for bound, theirs in zip(bound_names(other), other.names, strict=True):
            if bound != name:
                continue
            whole = _binds_package(other, theirs), _binds_package(statement, alias)
            if _origin(other, theirs) == _origin(statement, alias) and whole[0] == whole[1]:
                found |= other in early
            elif name != "*" and not all(whole):
                raise superseded(name, other, other.lineno)
    return found


def _top_imports(body: list[ast.stmt]) -> list[Import]:
    top = takewhile(lambda node: isinstance(node, Import), body[is_docstring(body[0]) :])
    return [node for node in top if isinstance(node, Import)]


def _binds_package(statement: Import, alias: ast.alias) -> bool:
    """`import os` and `import os.path` bind the same name to the same thing."""
    return isinstance(statement, ast.Import) and alias.asname is None


def _origin(statement: Import, alias: ast.alias) -> str:
    if isinstance(statement, ast.Import):
        return alias.name
    return f"{module_of(statement)}.{alias.name}"


def _family(statement: Import) -> str:
    package = module_of(statement).partition(".")[0]
    return "the standard library" if package in _STANDARD else package


def _place(body: list[ast.stmt], new: Import) -> tuple[Side, Run]:
    """In order among the imports of the same family, or else after the last import."""

    def order(statement: Import) -> tuple[bool, str]:
        return isinstance(statement, ast.ImportFrom), module_of(statement)

    imports = [] if module_of(new) == "__future__" else _top_imports(body)
    kin = [node for node in imports if _family(node) == _family(new)]
    earlier = [node for node in kin if order(node) <= order(new)]
    if kin and not earlier:
        return "before", Run.at(body, body.index(kin[0]))
    above = [*earlier] or [*imports] or body[: is_docstring(body[0])]
    return ("after", Run.at(body, body.index(above[-1]))) if above else ("before", Run.at(body, 0))
