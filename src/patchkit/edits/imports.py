"""The edits of a module's imports."""

import ast
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import takewhile

from patchkit.edits.base import SyntaxEdit, side_and_anchor
from patchkit.host.ast_walk import StatementRange, bound_names, is_docstring, statements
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

_STANDARD_LIBRARY = sys.stdlib_module_names - {"__future__"}


@dataclass(frozen=True)
class AddImport(SyntaxEdit):
    """Add imports. Names that are already imported are skipped.

    They go `after` or `before` the import of the given name, and by default in sorted order among
    the imports at the top. With `join`, they are added to an existing `from` import of that module.
    """

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    join: bool = False

    def validate(self) -> None:
        side_and_anchor(self.after, self.before)
        imports_in(self.code)

    def describe(self) -> str:
        return f"add `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        wanted = imports_in(self.code)
        # An import in a branch, or below other code, may run too late for the code at the top.
        top = _top_imports(search.scope.body) + _top_imports(search.block) if search.block else []
        in_time = [*top, *search.block] if self.after or self.before else top
        needed, is_whole = [], True
        for statement in wanted:
            names = [
                alias
                for alias in statement.names
                if not _is_imported(search, statement, alias, in_time)
            ]
            is_whole &= names == statement.names
            statement.names = names
            if names:
                needed.append(statement)
        if not needed:
            return None
        code = Snippet(self.code if is_whole else "\n".join(map(ast.unparse, needed)))
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        if self.join and len(needed) == 1 and (joined := self._joined(search, needed[0])):
            return joined
        side, anchor = self._beside(search) or _place(search.block, needed[0])
        return blocks.insert(search.source, anchor, side, code)

    def sought(self) -> str:
        return " ".join([*_names_bound_by(self.code), self.after or self.before or ""])

    def _beside(self, search: Search) -> tuple[Side, StatementRange] | None:
        """The place next to the named neighbour, if that is there."""
        if beside := side_and_anchor(self.after, self.before):
            side, name = beside
            for index, statement in enumerate(search.block):
                if name in imported_names(statement):
                    return side, StatementRange.at(search.block, index)
        return None

    def _joined(self, search: Search, new: Import) -> Splice | None:
        """Add the names to an import from the same module. None if there is no such import."""
        candidates = [
            node
            for node in search.block
            if isinstance(node, ast.ImportFrom) and is_like(node, new) and node.names[0].name != "*"
        ]
        name = self.after or self.before
        for statement in candidates:
            if name in (names := bound_names(statement)):
                index = names.index(name) + 1 if self.after else names.index(name)
                return add_names(search.source, statement, index, new.names)
        if not candidates:
            return None
        return add_names(search.source, candidates[0], len(candidates[0].names), new.names)


@dataclass(frozen=True)
class RemoveImport(SyntaxEdit):
    """Remove names from the import that has them. Names that are already gone are skipped."""

    code: str

    def validate(self) -> None:
        if len(imports_in(self.code)) > 1:
            raise refusal(
                f"{shorten(self.code)!r} is not one import", "use a separate edit for each import"
            )

    def describe(self) -> str:
        return f"remove `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        [unwanted], source = imports_in(self.code), search.source
        for index, statement in enumerate(search.block):
            if same(statement, unwanted):
                return blocks.remove(source, StatementRange.at(search.block, index))
            if not (isinstance(statement, ast.ImportFrom) and is_like(statement, unwanted)):
                continue
            positions = [
                position
                for position, alias in enumerate(statement.names)
                if any(same(alias, other) for other in unwanted.names)
            ]
            if len(positions) == len(statement.names):
                return blocks.remove(source, StatementRange.at(search.block, index))
            if positions:
                return remove_names(source, statement, positions)
        for name in bound_names(unwanted):
            for other in (stmts.first for stmts in members_named(search.scope, name)):
                if same(other, unwanted) or is_like(other, unwanted):
                    raise superseded(f"the import of {name}", other, other.lineno)
        return None


@dataclass(frozen=True)
class NeedImports(SyntaxEdit):
    """Ensure the imports that new code needs. Each is added only if its name is not defined yet."""

    code: str

    def validate(self) -> None:
        imports_in(self.code)

    def describe(self) -> str:
        return f"ensure `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        members = statements(search.scope, nested=False)
        present = {name for stmts in members for name in bound_names(stmts.first)}
        wanted = set(_names_bound_by(self.code))
        code = imports_of(imports_in(self.code), wanted - present)
        return AddImport(self.address, code, join=True).splice(search) if code else None

    def sought(self) -> str:
        return " ".join(_names_bound_by(self.code))


def _names_bound_by(code: str) -> list[str]:
    return [name for statement in imports_in(code) for name in bound_names(statement)]


def _is_imported(
    search: Search, statement: Import, alias: ast.alias, in_time: Sequence[ast.stmt]
) -> bool:
    """Whether one of `in_time` has this import. Raises `Mismatch` if the name is taken."""
    name = alias.asname or alias.name.partition(".")[0]
    found = False
    for stmts in members_named(search.scope, name):
        other = stmts.first
        if not isinstance(other, Import):
            raise superseded(name, other, other.lineno)
        for bound, theirs in zip(bound_names(other), other.names, strict=True):
            if bound != name:
                continue
            theirs_is_package = _binds_package(other, theirs)
            ours_is_package = _binds_package(statement, alias)
            is_same_origin = _origin(other, theirs) == _origin(statement, alias)
            if is_same_origin and theirs_is_package == ours_is_package:
                found |= other in in_time
            elif name != "*" and not (theirs_is_package and ours_is_package):
                raise superseded(name, other, other.lineno)
    return found


def _top_imports(body: list[ast.stmt]) -> list[Import]:
    """The imports that a block begins with, below any docstring."""
    start = 1 if is_docstring(body[0]) else 0
    top = takewhile(lambda node: isinstance(node, Import), body[start:])
    return [node for node in top if isinstance(node, Import)]


def _binds_package(statement: Import, alias: ast.alias) -> bool:
    """`import os` and `import os.path` bind the same name to the same thing."""
    return isinstance(statement, ast.Import) and alias.asname is None


def _origin(statement: Import, alias: ast.alias) -> str:
    if isinstance(statement, ast.Import):
        return alias.name
    return f"{module_of(statement)}.{alias.name}"


def _import_group(statement: Import) -> str:
    package = module_of(statement).partition(".")[0]
    return "the standard library" if package in _STANDARD_LIBRARY else package


def _place(body: list[ast.stmt], new: Import) -> tuple[Side, StatementRange]:
    """The place in sorted order among the imports of its group, or else after the last import."""

    def order(statement: Import) -> tuple[bool, str]:
        return isinstance(statement, ast.ImportFrom), module_of(statement)

    imports = [] if module_of(new) == "__future__" else _top_imports(body)
    group = [node for node in imports if _import_group(node) == _import_group(new)]
    earlier = [node for node in group if order(node) <= order(new)]
    if group and not earlier:
        return "before", StatementRange.at(body, body.index(group[0]))
    if above := earlier or imports:
        return "after", StatementRange.at(body, body.index(above[-1]))
    return "after" if is_docstring(body[0]) else "before", StatementRange.at(body, 0)
