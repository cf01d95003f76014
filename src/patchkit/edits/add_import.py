import ast
import copy
import sys
from dataclasses import dataclass
from itertools import takewhile

from patchkit.edits.base import SyntaxEdit
from patchkit.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.address import members_named
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice
from patchkit.syntax.walk import Run, Scope, bound_names, is_docstring

Import = ast.Import | ast.ImportFrom

_STANDARD = sys.stdlib_module_names - {"__future__"}


@dataclass(frozen=True)
class AddImport(SyntaxEdit):
    """Add an import among those at the top, leaving out the names that are there already."""

    code: str

    def validate(self) -> None:
        self._statement()

    def describe(self) -> str:
        return f"add `{shorten(self.code)}`"

    def splice(self, search: Search) -> Splice | None:
        wanted = self._statement()
        needed = copy.copy(wanted)
        needed.names = [it for it in wanted.names if not _is_imported(search.scope, wanted, it)]
        if not needed.names:
            return None
        code = Snippet(self.code if needed.names == wanted.names else ast.unparse(needed))
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        side, anchor = _place(search.scope.body, needed)
        return blocks.insert(search.source, anchor, side, code)

    def _statement(self) -> Import:
        match Snippet(self.code).body:
            case [ast.Import() | ast.ImportFrom() as statement]:
                return statement
        raise refusal(f"{shorten(self.code)!r} is not one import", "use an AddImport for each")


def _is_imported(scope: Scope, statement: Import, alias: ast.alias) -> bool:
    name = alias.asname or alias.name.partition(".")[0]
    found = False
    for run in members_named(scope, name):
        other = run.first
        if not isinstance(other, Import):
            raise superseded(name, other, other.lineno)
        for bound, theirs in zip(bound_names(other), other.names, strict=True):
            if bound != name:
                continue
            whole = _binds_package(other, theirs), _binds_package(statement, alias)
            if _origin(other, theirs) == _origin(statement, alias) and whole[0] == whole[1]:
                # One that is in a branch, or below other code, may not have run in time.
                found |= other in _top_imports(scope.body)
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
    return f"{_module(statement)}.{alias.name}"


def _module(statement: Import) -> str:
    if isinstance(statement, ast.Import):
        return statement.names[0].name
    return "." * statement.level + (statement.module or "")


def _family(statement: Import) -> str:
    package = _module(statement).partition(".")[0]
    return "the standard library" if package in _STANDARD else package


def _place(body: list[ast.stmt], new: Import) -> tuple[Side, Run]:
    """In order among the imports of the same family, or else after the last import."""

    def order(statement: Import) -> tuple[bool, str]:
        return isinstance(statement, ast.ImportFrom), _module(statement)

    imports = [] if _module(new) == "__future__" else _top_imports(body)
    kin = [node for node in imports if _family(node) == _family(new)]
    earlier = [node for node in kin if order(node) <= order(new)]
    if kin and not earlier:
        return "before", Run.at(body, body.index(kin[0]))
    above = [*earlier] or [*imports] or body[: is_docstring(body[0])]
    return ("after", Run.at(body, body.index(above[-1]))) if above else ("before", Run.at(body, 0))
