"""What adding a field and adding a method have in common."""

import ast
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from patchkit.edits.base import SyntaxEdit, neighbour
from patchkit.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.address import members_named
from patchkit.syntax.blocks import Side
from patchkit.syntax.compare import same
from patchkit.syntax.mismatch import Mismatch, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice
from patchkit.syntax.walk import Run, bound_names, is_docstring


@dataclass(frozen=True)
class AddMember(SyntaxEdit):
    """Add a named statement to a class, `after` or `before` the member of that name."""

    noun: ClassVar[str]
    example: ClassVar[str]
    node_types: ClassVar[tuple[type[ast.stmt], ...]]

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None

    @abstractmethod
    def default_place(self, body: list[ast.stmt]) -> tuple[Side, Run]:
        """Where the member goes when the patch names no neighbour."""

    def validate(self) -> None:
        neighbour(self.after, self.before)
        first, *rest = Snippet(self.code).body
        is_member = isinstance(first, self.node_types) and bound_names(first)
        if not is_member or not all(map(is_docstring, rest)):
            raise refusal(
                f"{shorten(self.code)!r} is not one {self.noun}", f"write it like `{self.example}`"
            )

    def describe(self) -> str:
        name = bound_names(Snippet(self.code).body[0])[0]
        return f"add {self.noun} {self.where.label}.{name}"

    def splice(self, search: Search) -> Splice | None:
        if not isinstance(search.scope, ast.ClassDef):
            raise Mismatch(
                f"{self.where.label} is not a class", next_step="address a class, or use Insert"
            )
        code = Snippet(self.code)
        name = bound_names(code.body[0])[0]
        if existing := [run.first for run in members_named(search.scope, name)]:
            if any(same(code.body[0], member) for member in existing):
                return None
            raise superseded(name, existing[0], existing[0].lineno)
        if beside := neighbour(self.after, self.before):
            side, anchor = beside[0], search.member(beside[1])
        else:
            side, anchor = self.default_place(search.scope.body)
        if is_docstring(anchor.following):  # a field's docstring stands below it
            anchor = Run(anchor.block, anchor.start, anchor.stop + 1)
        return blocks.insert(search.source, anchor, side, code)
