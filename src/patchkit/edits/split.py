"""The edit that splits a function in two."""

from dataclasses import KW_ONLY, dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Function, bound_names
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.branches import list_of
from patchkit.syntax.mismatch import InvalidEdit, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, fits, is_hole
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Split(SyntaxEdit):
    """Move the statements from `pattern` on into a new function, in place of the `...` in `into`.

    The old function then ends with the code `ending`, which should call the new one.
    """

    pattern: str
    _: KW_ONLY
    ending: str
    into: str

    def validate(self) -> None:
        Snippet(self.pattern)
        Snippet(self.ending)
        function, *more = Snippet(self.into).body
        if more or not isinstance(function, Function) or not is_hole(function.body[-1]):
            raise refusal("Split's `into` is not a function", "write it like `def inner(x): ...`")

    def describe(self) -> str:
        return f"split {self.where.label} before `{shorten(self.pattern)}`"

    def splice(self, search: Search) -> Splice | None:
        source, function, into = search.source, search.scope, Snippet(self.into)
        if not isinstance(function, Function):
            raise InvalidEdit(
                f"{self.where.label} is not a function", next_step="address a function"
            )
        [name] = bound_names(into.body[0])
        for sibling in list_of(self.where.outer.scope(source.tree), "body"):
            if name in bound_names(sibling):
                if fits(into.body[0], sibling):
                    return None
                raise superseded(name, sibling, sibling.lineno)
        found = search.anchors(pattern := Snippet(self.pattern))
        stmts = search.only([stmts for stmts in found if stmts.block is function.body], pattern)
        return blocks.split(source, function, stmts, Snippet(self.ending), into)

    def new_code(self) -> str:
        return f"{self.ending}\n{self.into}"
