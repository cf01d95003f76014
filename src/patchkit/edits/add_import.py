import ast
import copy
from dataclasses import dataclass
from itertools import takewhile

from patchkit.edits.base import SyntaxEdit
from patchkit.edits.insert import preamble_length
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
            if _origin(other, theirs) == _origin(statement, alias):
                found |= run.block is scope.body  # one under `if TYPE_CHECKING` does not run
            elif name != "*" and not (
                _binds_package(other, theirs) and _binds_package(statement, alias)
            ):
                raise superseded(name, other, other.lineno)
    return found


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


def _place(body: list[ast.stmt], new: Import) -> tuple[Side, Run]:
    """In order among the imports from the same package, or else after the last import."""
    start = is_docstring(body[0]) if _module(new) == "__future__" else preamble_length(body)
    top = [] if _module(new) == "__future__" else body[start:]
    imports = list(takewhile(lambda node: isinstance(node, Import), top))
    kin = [
        (_module(node), Run.at(body, start + offset))
        for offset, node in enumerate(imports)
        if isinstance(node, Import) and _module(node).split(".")[0] == _module(new).split(".")[0]
    ]
    if earlier := [run for module, run in kin if module <= _module(new)]:
        return "after", earlier[-1]
    if kin:
        return "before", kin[0][1]
    end = start + len(imports)
    return ("after", Run.at(body, end - 1)) if end else ("before", Run.at(body, 0))
