import ast
from dataclasses import dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Run, bound_names
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.address import members_named
from patchkit.syntax.compare import same
from patchkit.syntax.imports import imports_in, is_like, with_names
from patchkit.syntax.mismatch import shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source, Splice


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
                return Splice(source.start(host), source.end(host), _without(source, host, gone))
        for name in bound_names(unwanted):
            for other in (it.first for it in members_named(search.scope, name)):
                if same(other, unwanted) or is_like(other, unwanted):
                    raise superseded(f"the import of {name}", other, other.lineno)
        return None


def _without(source: Source, host: ast.ImportFrom, indices: list[int]) -> str:
    text = with_names(source, host, indices[-1], indices[-1] + 1).text
    rest = Source(text.encode())
    statement = rest.tree.body[0]
    assert isinstance(statement, ast.ImportFrom)
    return _without(rest, statement, indices[:-1]) if indices[:-1] else text
