from dataclasses import dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.edits.imports import AddImport
from patchkit.host.ast_walk import bound_names, statements
from patchkit.syntax.imports import imports_in, imports_of
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search
from patchkit.syntax.source import Splice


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
