"""Helpers for walking `ast` trees that keep track of each node's block or parent."""

import ast
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Scope = ast.Module | Definition
Placed = ast.stmt | ast.expr | ast.keyword | ast.arg
StatementFilter = Callable[[ast.stmt], bool]
Region = tuple[tuple[int, int], tuple[int, int]]

COMPOUND = tuple(
    kind for kind in ast.stmt.__subclasses__() if {"body", "cases"} & set(kind._fields)
)


class StatementRange(NamedTuple):
    """Consecutive statements of one block: `block[start:stop]`."""

    block: list[ast.stmt]
    start: int
    stop: int

    @classmethod
    def at(cls, block: list[ast.stmt], index: int) -> "StatementRange":
        return cls(block, index, index + 1)

    @property
    def first(self) -> ast.stmt:
        return self.block[self.start]

    @property
    def last(self) -> ast.stmt:
        return self.block[self.stop - 1]

    @property
    def previous(self) -> ast.stmt | None:
        return self.block[self.start - 1] if self.start else None

    @property
    def following(self) -> ast.stmt | None:
        return self.block[self.stop] if self.stop < len(self.block) else None

    def holds(self, node: ast.stmt | ast.expr) -> bool:
        return any(encloses(statement, node) for statement in self.block[self.start : self.stop])


class Expression(NamedTuple):
    node: ast.expr
    parent: ast.AST
    statement: StatementRange


def encloses(outer: ast.AST, inner: ast.AST) -> bool:
    return any(node is inner for node in ast.walk(outer))


def region(nodes: Sequence[Placed]) -> Region:
    """Return the (line, column) at which these nodes start, and the one at which they end."""
    first, last = nodes[0], nodes[-1]
    return (first.lineno, first.col_offset), (last.end_lineno or 0, last.end_col_offset or 0)


def child_blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in ("body", "orelse", "finalbody"):
        if block := getattr(node, field, None):
            yield block
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def child_nodes(node: ast.AST, skipped: Container[str] = ()) -> list[ast.AST]:
    """Like `ast.iter_child_nodes`, but quicker: it leaves out operators, contexts and `skipped`."""
    children = []
    for field in node._fields:
        if field not in skipped:
            value = getattr(node, field, None)
            if isinstance(value, list):
                children += [item for item in value if isinstance(item, ast.AST)]
            elif isinstance(value, ast.AST) and (value._fields or value._attributes):
                children.append(value)
    return children


def statements(
    scope: ast.AST, *, nested: bool = True, only: StatementFilter | None = None
) -> Iterator[StatementRange]:
    """Yield every statement in a scope. `nested=False` skips function and class bodies.

    A statement that `only` rejects is skipped together with everything inside it.
    """
    for block in child_blocks(scope):
        for index, statement in enumerate(block):
            if only and not only(statement):
                continue
            yield StatementRange(block, index, index + 1)
            if isinstance(statement, COMPOUND) and (
                nested or not isinstance(statement, Definition)
            ):
                yield from statements(statement, nested=nested, only=only)


def expressions(holders: Iterable[StatementRange]) -> Iterator[Expression]:
    """Yield each statement's own expressions, except those inside f-strings."""
    for stmts in holders:
        parents: list[ast.AST] = [stmts.first]
        while parents:
            parent = parents.pop()
            for child in ast.iter_child_nodes(parent):
                if isinstance(child, ast.expr):
                    yield Expression(child, parent, stmts)
                if not isinstance(child, ast.stmt | ast.JoinedStr):
                    parents.append(child)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes of a statement, excluding the statements in its blocks."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield child
            yield from own_nodes(child)


def is_type_checking(node: ast.AST) -> bool:
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return True
    return False


def is_docstring(statement: ast.AST | None) -> bool:
    return (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Constant)
        and isinstance(statement.value.value, str)
    )


def is_target(node: ast.expr) -> bool:
    """Whether an expression is assigned to or deleted."""
    return isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))


def set_on_self(statement: ast.stmt) -> Iterator[str]:
    """Yield the attributes of `self` that a statement assigns."""
    for target in getattr(statement, "targets", [getattr(statement, "target", None)]):
        for node in getattr(target, "elts", [target]):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), attr=name):
                    yield name


def attributes_set_by(
    method: Function, only: StatementFilter | None = None
) -> Iterator[tuple[str, ast.stmt]]:
    """Yield the attributes of `self` that a method may create, each with its statement."""
    for stmts in statements(method, nested=False, only=only):
        if not isinstance(stmts.first, ast.AugAssign):  # which needs it to be set already
            yield from ((name, stmts.first) for name in set_on_self(stmts.first))


def bound_names(statement: ast.stmt) -> list[str]:
    """Return the names that a definition, an assignment or an import binds."""
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [
                node.id
                for target in targets
                for node in ast.walk(target)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            ]
    if type(statement).__name__ == "TypeAlias":  # a class that Python 3.10 and 3.11 lack
        return [vars(statement)["name"].id]
    return []


def declared_flags(statement: ast.stmt) -> list[str]:
    """Return the flags that a statement declares, if it is an `add_argument` call."""
    match getattr(statement, "value", None):
        case ast.Call(func=ast.Attribute(attr="add_argument"), args=arguments):
            return [
                argument.value
                for argument in arguments
                if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
            ]
    return []
