"""Faults that can be seen in one file's syntax tree."""

import ast
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from pyflakes import messages
from pyflakes.checker import AnnotationState, Binding, Checker, FunctionScope, Importation

from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    bound_names,
    child_blocks,
    declared_flags,
    statements,
)
from patchkit.verify.references import type_only_names

_Member = tuple[str, Hashable, int]
"""What is declared, in what, and on which line."""

_REDEFINING = ("overload", "setter", "deleter", "getter")
_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)


class Finding(NamedTuple):
    what: str
    line: int


def findings(tree: ast.Module) -> list[Finding]:
    checker = _Checker(tree)
    reported = [it for it in checker.messages if isinstance(it, _UNDEFINED)]
    harmless = set(_quoted_parameter_types(tree)) if reported else set()
    undefined = [
        Finding(f"the name {message.message_args[0]} is undefined", message.lineno)
        for message in reported
        if (message.lineno, message.col) not in harmless
    ]
    return [*undefined, *checker.findings, *_repeated_members(tree)]


def _quoted_parameter_types(tree: ast.Module) -> Iterator[tuple[int, int]]:
    """Nothing evaluates these, as a validator may the quoted type of a field."""
    for run in statements(tree):
        if isinstance(function := run.first, ast.FunctionDef | ast.AsyncFunctionDef):
            types = (getattr(it, "annotation", None) for it in ast.iter_child_nodes(function.args))
            quoted = (it for it in (*types, function.returns) if isinstance(it, ast.Constant))
            yield from ((it.lineno, it.col_offset) for it in quoted)


class _Checker(Checker):  # type: ignore[misc]
    """pyflakes, and in the same walk three faults that it lets pass."""

    def __init__(self, tree: ast.Module) -> None:
        self.findings: list[Finding] = []
        self._type_only = type_only_names(tree)
        super().__init__(tree, withDoctest=False)

    def DICT(self, node: ast.Dict) -> None:
        keys = ((f"the key {ast.unparse(key)}", None, key.lineno) for key in node.keys if key)
        self.findings += _repeats(keys)
        self.handleChildren(node)

    def CALL(self, node: ast.Call) -> None:
        # A call is never a type: in `Annotated[int, Group("spec")]`, "spec" names nothing.
        with self._enter_annotation(AnnotationState.NONE):
            super().CALL(node)

    def NAME(self, node: ast.Name) -> None:
        if node.id in self._type_only and isinstance(node.ctx, ast.Load):
            is_local = any(node.id in scope for scope in self.scopeStack[1:])
            if not is_local and not self._in_annotation:
                what = f"the name {node.id} exists only under TYPE_CHECKING"
                self.findings.append(Finding(what, node.lineno))
        super().NAME(node)

    def addBinding(self, node: ast.stmt, binding: Binding) -> None:
        name = binding.name
        if isinstance(binding, Importation) and name not in self.scope:
            uses = (scope[name].used for scope in self.scopeStack[:-1] if name in scope)
            if isinstance(self.scope, FunctionScope) and any(
                it and it[0] is self.scope for it in uses
            ):
                what = f"the name {name} is used above the import that makes it local"
                self.findings.append(Finding(what, node.lineno))
        super().addBinding(node, binding)


def _repeated_members(tree: ast.Module) -> Iterator[Finding]:
    """Repeats within one block: the branches of an `if` may well define the same name."""
    compound = statements(tree, only=lambda it: isinstance(it, COMPOUND))
    for owner in (tree, *(run.first for run in compound)):
        for block in child_blocks(owner):
            yield from _repeats(_definitions(block, isinstance(owner, ast.ClassDef)))
            yield from _repeats(_flags(block))
        if isinstance(owner, ast.ClassDef):
            yield from _late_required_fields(owner)


def _late_required_fields(owner: ast.ClassDef) -> Iterator[Finding]:
    decorators = "".join(map(ast.unparse, owner.decorator_list))
    has_default = False
    for node in owner.body if "dataclass" in decorators and "kw_only" not in decorators else ():
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in (
            kind := ast.unparse(node.annotation)
        ):
            if "KW_ONLY" in kind:
                return
            if has_default and not node.value:
                what = (
                    f"the field {ast.unparse(node.target)} has no default, and follows one that has"
                )
                yield Finding(what, node.lineno)
            has_default |= bool(node.value) and not isinstance(node.value, ast.Call)


def _definitions(block: list[ast.stmt], is_class: bool) -> Iterator[_Member]:
    for node in block:
        if isinstance(node, Definition):
            decorators = {ast.unparse(it).rpartition(".")[2] for it in node.decorator_list}
            if node.name != "_" and decorators.isdisjoint(_REDEFINING):
                yield f"the definition of {node.name}", None, node.lineno
        elif is_class:
            names = (it for it in ast.walk(node) if isinstance(it, ast.Name))
            read = {it.id for it in names if isinstance(it.ctx, ast.Load)}
            for name in set(bound_names(node)) - read:  # `a = a + 1` builds on the first
                yield f"the definition of {name}", None, node.lineno


def _flags(block: list[ast.stmt]) -> Iterator[_Member]:
    parsers: dict[str, Hashable] = {}  # a group shares its parser's flags
    for node in block:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=on, attr="add_argument"))):
                name = on.id if isinstance(on, ast.Name) else ast.unparse(on)
                for flag in declared_flags(node):
                    yield f"the flag {flag}", parsers.get(name, name), node.lineno
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Attribute(value=ast.Name(id=parent), attr=method)),
            ) if method.endswith("_group"):
                parsers[name] = parsers.get(parent, parent)
            case ast.Assign(targets=[ast.Name(id=name)]):
                parsers[name] = node


def _repeats(members: Iterable[_Member]) -> Iterator[Finding]:
    seen = set()
    for what, owner, line in members:
        if (what, owner) in seen:
            yield Finding(f"{what} stands twice", line)
        seen.add((what, owner))
