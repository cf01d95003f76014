"""The libcst transformers for statements, headers and expressions. `commas.py` has those for items.

Each runs on a `Fragment`: a module that holds only the code that `ast` found.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import libcst as cst

from patchkit.syntax.fragment import parse_cst

Node = TypeVar("Node", bound=cst.CSTNode)


@lru_cache(maxsize=256)
def new_code(code: str, indent: str, unit: str) -> cst.Module:
    """Parse a patch's code, for a block at `indent` in a file that indents by `unit`."""
    module = parse_cst(code + "\n").module
    module = module.visit(_Reindent(indent, unit, module.default_indent))
    first, *rest = module.body
    return module.with_changes(header=[], body=[_below(module.header, first), *rest])


def new_expression(code: str, indent: str, unit: str) -> cst.BaseExpression:
    """Like `new_code`, for one expression."""
    return cst.ensure_type(only_statement(new_code(code, indent, unit)), cst.Expr).value


def only_statement(module: cst.Module) -> cst.BaseSmallStatement:
    return cst.ensure_type(module.body[0], cst.SimpleStatementLine).body[0]


class Shallow(cst.CSTTransformer):
    """A transformer that visits the fragment's outermost nodes, and nothing inside them."""

    def on_visit(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.Module | cst.SimpleStatementLine | cst.Expr)


class _HeaderTransformer(Shallow):
    """A transformer for `Fragment.of_header`."""

    @abstractmethod
    def change(self, statement: Any) -> cst.CSTNode:
        """The new compound statement, or the new `elif` branch."""

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        [statement] = updated_node.body
        if isinstance(statement, cst.If) and statement.orelse:  # the header is an `elif`
            changed = statement.with_changes(orelse=self.change(statement.orelse))
            return updated_node.with_changes(body=[changed])
        return updated_node.with_changes(body=[self.change(statement)])


@dataclass
class InsertBefore(Shallow):
    """Put statements above the fragment and its comments, between blank lines."""

    new: cst.Module
    blanks_above: int
    blanks_below: int

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        first, *rest = self.new.body
        first = _below(_blanks(self.blanks_above), first)
        anchor = _below([*self.new.footer, *_blanks(self.blanks_below)], updated_node.body[0])
        return updated_node.with_changes(body=[first, *rest, anchor, *updated_node.body[1:]])


@dataclass
class InsertAfter(Shallow):
    """Put statements below the fragment and its comments, between blank lines."""

    new: cst.Module
    blanks_above: int = 0
    blanks_below: int = 0

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        first, *rest = self.new.body
        first = _below([*updated_node.footer, *_blanks(self.blanks_above)], first)
        footer = [*self.new.footer, *_blanks(self.blanks_below)]
        return updated_node.with_changes(body=[*updated_node.body, first, *rest], footer=footer)


@dataclass
class ReplaceStatements(Shallow):
    new: cst.Module

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return updated_node.with_changes(body=self.new.body, footer=self.new.footer)


class RemoveStatements(Shallow):
    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return updated_node.with_changes(body=[], footer=[])


@dataclass
class WrapStatements(Shallow):
    """Put the fragment in place of the statement of `template` that is the name `hole`."""

    template: cst.Module
    hole: str
    unit: str

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        wrapped = updated_node.visit(_UnindentBlankLines())
        template = self.template.visit(SplitLines(self.unit))
        return template.visit(_FillStatement(self.hole, wrapped.body))


@dataclass
class SplitLines(cst.CSTTransformer):
    """Give each statement of `a; b` or `if x: a` a line of its own."""

    unit: str

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.FlattenSentinel[cst.BaseStatement]:
        lines = _own_lines(updated_node.body)
        lines[0] = _below(updated_node.leading_lines, lines[0])
        lines[-1] = lines[-1].with_changes(trailing_whitespace=updated_node.trailing_whitespace)
        return cst.FlattenSentinel(lines)

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.IndentedBlock:
        lines = _own_lines(updated_node.body)
        return cst.IndentedBlock(lines, updated_node.trailing_whitespace, self.unit)


@dataclass
class SplitFunction(Shallow):
    """End a function with `ending` after its first statement, and move the rest to a new one.

    The rest takes the place of the last statement of the function `into`.
    """

    ending: cst.Module
    into: cst.Module
    blanks_between: int

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        old = cst.ensure_type(updated_node.body[0], cst.FunctionDef)
        block = cst.ensure_type(old.body, cst.IndentedBlock)
        kept, moved, *rest = block.body
        shortened = block.with_changes(body=[kept, *self.ending.body], footer=self.ending.footer)

        new = cst.ensure_type(self.into.visit(SplitLines(" ")).body[0], cst.FunctionDef)
        template = cst.ensure_type(new.body, cst.IndentedBlock)
        *opening, hole = template.body
        moved = _below(cst.ensure_type(hole, cst.SimpleStatementLine).leading_lines, moved)
        body = block.with_changes(header=template.header, body=[*opening, moved, *rest])
        new = _below(_blanks(self.blanks_between), new.with_changes(body=body))
        return updated_node.with_changes(body=[old.with_changes(body=shortened), new])


@dataclass
class ReplaceHeader(_HeaderTransformer):
    """Give a compound statement the header of `new`, and keep its block."""

    new: cst.Module
    with_comment: bool
    """Whether to take the comment after the colon too. A one-line block leaves no room for it."""

    def change(self, statement: Any) -> cst.CSTNode:
        new, block = self.new.body[0], statement.body
        if self.with_comment and isinstance(new.body, cst.IndentedBlock):
            block = block.with_changes(header=new.body.header)
        return new.with_changes(body=block)


@dataclass
class ReplaceDecorators(_HeaderTransformer):
    new: cst.Module

    def change(self, statement: Any) -> cst.CSTNode:
        fields = ("leading_lines", "decorators", "lines_after_decorators")
        changes = {field: getattr(self.new.body[0], field, ()) for field in fields}
        return cst.ensure_type(statement, cst.FunctionDef).with_changes(**changes)


@dataclass
class AddBranchesBefore(_HeaderTransformer):
    """Put the `elif` branches of the `if` statement `new` above a branch."""

    new: cst.Module

    def change(self, statement: Any) -> cst.CSTNode:
        return _chained(_branches_of(self.new), _below(self.new.footer, statement))


@dataclass
class AddBranchesAfter(Shallow):
    """Put the `elif` and `else` branches of the `if` statement `new` below a branch."""

    new: cst.Module

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        branches = _below(updated_node.footer, _branches_of(self.new))
        statement = updated_node.body[0].with_changes(orelse=branches)
        return updated_node.with_changes(body=[statement], footer=self.new.footer)


@dataclass
class ReplaceExpression(Shallow):
    """A transformer for `Fragment.of_expression`.

    If `hole` is given, the old expression takes the place of that name in the new one.
    """

    new: cst.BaseExpression
    hole: str | None = None
    parenthesize_old: bool = False

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        new, old = self.new, updated_node.value
        if self.hole:
            old = old.with_changes(lpar=old.lpar[1:], rpar=old.rpar[:-1])
            if self.parenthesize_old:
                old = parenthesized(old)
            filled = new.visit(_FillExpression(self.hole, old))
            new = cst.ensure_type(filled, cst.BaseExpression)  # type: ignore[type-abstract]
        return updated_node.with_changes(value=add_parentheses(new))


def parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    """The expression in parentheses, which may be those that it already has."""
    return node if node.lpar else add_parentheses(node)


def add_parentheses(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(
        lpar=[cst.LeftParen(), *node.lpar], rpar=[*node.rpar, cst.RightParen()]
    )


@dataclass
class _FillExpression(cst.CSTTransformer):
    hole: str
    value: cst.BaseExpression

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        if updated_node.value != self.hole:
            return updated_node
        return self.value.with_changes(
            lpar=[*updated_node.lpar, *self.value.lpar], rpar=[*self.value.rpar, *updated_node.rpar]
        )


@dataclass
class _FillStatement(cst.CSTTransformer):
    hole: str
    body: Sequence[cst.BaseStatement]

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.BaseStatement | cst.FlattenSentinel[cst.BaseStatement]:
        match updated_node.body:
            case [cst.Expr(value=cst.Name(value=self.hole))]:
                lines = list(updated_node.leading_lines)
                if comment := updated_node.trailing_whitespace.comment:
                    lines.append(cst.EmptyLine(comment=comment))
                return cst.FlattenSentinel([_below(lines, self.body[0]), *self.body[1:]])
        return updated_node


class _UnindentBlankLines(cst.CSTTransformer):
    """Keeps libcst from indenting the blank lines of code that moves into a block."""

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine:
        return updated_node if updated_node.comment else cst.EmptyLine(indent=False)


@dataclass
class _Reindent(_UnindentBlankLines):
    """Changes code from the indentation that its author typed to the file's."""

    indent: str
    unit: str
    typed_unit: str

    def visit_FormattedString(self, node: cst.FormattedString) -> bool:
        return False

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return updated_node.with_changes(indent=self.unit)

    def leave_Match(self, original_node: cst.Match, updated_node: cst.Match) -> cst.Match:
        return updated_node.with_changes(indent=self.unit)

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        margin = cst.SimpleWhitespace(self._converted(updated_node.last_line.value))
        return updated_node.with_changes(last_line=margin)

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Expr:
        """libcst leaves the inside of a string alone, but a docstring moves with its code."""
        string = updated_node.value
        if not isinstance(string, cst.SimpleString) or "b" in string.prefix:
            return updated_node
        first, *rest = string.value.split("\n")
        rest = [self.indent + self._converted(line) if line else "" for line in rest]
        return updated_node.with_changes(value=string.with_changes(value="\n".join([first, *rest])))

    def _converted(self, line: str) -> str:
        text = line.lstrip(" \t")
        return line.removesuffix(text).replace(self.typed_unit, self.unit) + text


def _blanks(count: int) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(indent=False) for _ in range(count)]


def _below(lines: Sequence[cst.EmptyLine], statement: Node) -> Node:
    """The statement with these comments and blank lines above its own."""
    own: Sequence[cst.EmptyLine] = getattr(statement, "leading_lines", ())
    return statement.with_changes(leading_lines=[*lines, *own])


def _own_lines(statements: Sequence[cst.BaseSmallStatement]) -> list[cst.SimpleStatementLine]:
    return [
        cst.SimpleStatementLine([statement.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)])
        for statement in statements
    ]


def _branches_of(module: cst.Module) -> cst.If | cst.Else:
    branches = cst.ensure_type(module.body[0], cst.If).orelse
    assert branches is not None
    return branches


def _chained(branches: cst.If | cst.Else | None, last: cst.If) -> cst.If:
    """The `elif` branches, with another one at their end."""
    if not isinstance(branches, cst.If):
        return last
    return branches.with_changes(orelse=_chained(branches.orelse, last))
