"""The edits that add a field, a method or a definition to a class or a module."""

import ast
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from itertools import takewhile
from typing import ClassVar

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import StatementRange, bound_names, is_docstring
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.address import members_named
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import InvalidEdit, Mismatch, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same, same_value
from patchkit.syntax.source import Source, Splice


@dataclass(frozen=True)
class AddMember(SyntaxEdit):
    """Add named statements, `after` or `before` the member of that name.

    Given both, one is enough. With `or_last`, they go to the default place if both are gone.
    """

    home: ClassVar[type[ast.AST]] = ast.ClassDef
    noun: ClassVar[str]
    example: ClassVar[str]
    node_types: ClassVar[tuple[type[ast.stmt], ...]]

    code: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    or_last: bool = False

    @abstractmethod
    def default_place(self, body: list[ast.stmt]) -> tuple[Side, StatementRange]:
        """Where the member goes when the patch names no neighbour."""

    def validate(self) -> None:
        body = Snippet(self.code).body
        if is_docstring(body[0]) or not all(
            isinstance(node, self.node_types) and bound_names(node) for node in self._members()
        ):
            raise refusal(
                f"{shorten(self.code)!r} is not one {self.noun}", f"write it like `{self.example}`"
            )

    def describe(self) -> str:
        owner = f"{self.where.label}." if self.where.names else ""
        return f"add {self.noun} {owner}{self._names()}"

    def splice(self, search: Search) -> Splice | None:
        if not isinstance(search.scope, self.home):
            kind = "class" if self.home is ast.ClassDef else "module"
            raise InvalidEdit(
                f"{self.where.label} is not a {kind}", next_step=f"address a {kind}, or use Insert"
            )
        code = Snippet(self.code)
        if not (needed := _missing_members(code, search)):
            return None
        if len(needed) < len(code.body):
            code = Snippet("\n".join(map(Source(code.text.encode()).code, needed)))
        if not search.scope.body:
            return blocks.append_to_empty(search.source, code)
        side, anchor = self._place(search)
        self._require_free_values(search, needed, anchor)
        if is_docstring(anchor.following):  # a field's docstring is below it
            anchor = StatementRange(anchor.block, anchor.start, anchor.stop + 1)
        return blocks.insert(search.source, anchor, side, code)

    def sought(self) -> str:
        return f"{self._names()} {self.after or ''} {self.before or ''}"

    def new_code(self) -> str:
        return self.code

    def with_strict_anchor(self) -> SyntaxEdit | None:
        return replace(self, or_last=False) if self.after or self.before else None

    def _members(self) -> list[ast.stmt]:
        return [node for node in Snippet(self.code).body if not is_docstring(node)]

    def _names(self) -> str:
        return ", ".join(dict.fromkeys(bound_names(node)[0] for node in self._members()))

    def _require_free_values(
        self, search: Search, new: list[ast.stmt], anchor: StatementRange
    ) -> None:
        """Refuse a new constant whose value upstream has given to one of its own."""
        bases = map(ast.unparse, getattr(search.scope, "bases", ()))
        is_enum = any(base.endswith(("Enum", "Flag")) for base in bases)
        if not (is_enum or self.or_last):
            return
        others = search.block if is_enum else _constants_around(anchor)
        values = [node.value for node in others if isinstance(node, ast.Assign)]
        for node in new:
            if isinstance(node, ast.Assign) and (taken := same_value(node.value, values, is_enum)):
                raise superseded(f"the value of {bound_names(node)[0]}", taken, taken.lineno)

    def _place(self, search: Search) -> tuple[Side, StatementRange]:
        sides: dict[Side, str | None] = {"after": self.after, "before": self.before}
        mismatches = []
        for side, name in sides.items():
            try:
                if name:
                    return side, search.member(name)
            except Mismatch as mismatch:
                mismatches.append(mismatch)
        if mismatches and not self.or_last:
            raise mismatches[0]
        return self.default_place(search.block)


@dataclass(frozen=True)
class AddField(AddMember):
    """Add a field to a dataclass, or an attribute to any class. By default, after the last field.

    If upstream has added fields between `after` and `before`, it goes below them, so that they keep
    their positions. With `strict`, the edit is refused instead, and without `before` it is refused
    if any field would follow it.
    """

    noun = "field"
    example = "limit: int = 0"
    node_types = (ast.AnnAssign, ast.Assign)

    _: KW_ONLY
    strict: bool = False

    def _place(self, search: Search) -> tuple[Side, StatementRange]:
        side, anchor = super()._place(search)
        block = search.block
        start = anchor.stop if side == "after" else anchor.start
        named = (index for index, node in enumerate(block) if self.before in bound_names(node))
        stop = next(named, len(block))
        between = [node for node in block[start:stop] if isinstance(node, self.node_types)]
        if between and self.strict:
            raise superseded("a field at that position", between[0], between[0].lineno)
        if between and self.before and (stop < len(block) or self.or_last):
            return "after", StatementRange.at(block, block.index(between[-1]))
        return side, anchor

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, StatementRange]:
        fields = [index for index, node in enumerate(body) if isinstance(node, self.node_types)]
        if fields:
            return "after", StatementRange.at(body, fields[-1])
        return "after" if is_docstring(body[0]) else "before", StatementRange.at(body, 0)


@dataclass(frozen=True)
class AddMethod(AddMember):
    """Add a method to a class. By default, at the end of the class."""

    noun = "method"
    example = "def name(self): pass"
    node_types = (ast.FunctionDef, ast.AsyncFunctionDef)

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, StatementRange]:
        return "after", StatementRange.at(body, len(body) - 1)


@dataclass(frozen=True)
class AddDefinition(AddMember):
    """Add functions, classes or constants to a module. By default, at the end of the module."""

    home = ast.Module
    noun = "definition"
    example = "def name(): pass"
    node_types = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)

    def default_place(self, body: list[ast.stmt]) -> tuple[Side, StatementRange]:
        last = body[-1]
        runs_the_module = isinstance(last, ast.If) and "__main__" in ast.unparse(last.test)
        return "before" if runs_the_module else "after", StatementRange.at(body, len(body) - 1)


def _constants_around(anchor: StatementRange) -> list[ast.stmt]:
    """The unbroken run of constant assignments above and below an anchor."""

    def is_constant(node: ast.stmt) -> bool:
        return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)

    above, below = anchor.block[: anchor.start][::-1], anchor.block[anchor.start :]
    return [*takewhile(is_constant, above), *takewhile(is_constant, below)]


def _missing_members(code: Snippet, search: Search) -> list[ast.stmt]:
    """The statements that the scope lacks, with their docstrings. A taken name is a `Mismatch`."""
    needed: list[ast.stmt] = []
    is_needed = False
    for statement in code.body:
        if not is_docstring(statement):
            name = bound_names(statement)[0]
            existing = [stmts.first for stmts in members_named(search.scope, name)]
            if existing and not any(same(statement, other) for other in existing):
                raise superseded(name, existing[0], existing[0].lineno)
            is_needed = not existing
        if is_needed:
            needed.append(statement)
    return needed
