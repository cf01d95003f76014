"""The scopes of a module, and the names that each one binds."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from patchkit.host.ast_walk import (
    Definition,
    Function,
    attributes_set_by,
    bound_names,
    child_nodes,
    is_target,
    statements,
)
from patchkit.host.caching import cached_property
from patchkit.syntax.outline import NodeFilter, Outline, everything

_GLOBAL = re.compile(rb"global ([\w, \\]+(?:(?<=\\)\s+[\w, \\]+)*)")
_UNKNOWN = ast.Pass()
"""A binding whose value is unknown, such as a loop variable."""
_HAS_OWN_VARIABLES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Scope:
    """A module, a class or a function. It is also the value of the name that it defines."""

    node: ast.Module | Definition
    path: str
    outline: Outline
    parent: "Scope | None" = None
    _children: dict[Definition, "Scope"] = field(default_factory=dict)
    _assignments: dict[str, list[tuple[ast.stmt, "Scope"]]] = field(default_factory=dict)

    def child(self, node: Definition) -> "Scope":
        if node not in self._children:
            self._children[node] = Scope(node, self.path, self.outline, self)
        return self._children[node]

    def walk(self, only: NodeFilter = everything) -> Iterator[tuple[ast.AST, "Scope"]]:
        """The nodes that run, each with its scope. One that `only` rejects is skipped whole."""
        waiting: list[tuple[ast.AST, Scope]] = [(node, self) for node in self.node.body]
        while waiting:
            node, scope = waiting.pop()
            # Only a function's `bindings` include the variables of its comprehensions.
            is_opaque = isinstance(node, _HAS_OWN_VARIABLES) and not isinstance(
                scope.node, Function
            )
            if is_opaque or not only(node):
                continue
            yield node, scope
            for name, value in ast.iter_fields(node):
                inner = scope
                if name == "body" and isinstance(node, Definition):
                    inner = scope.child(node)
                if name not in ("annotation", "returns"):
                    children = value if isinstance(value, list) else [value]
                    waiting += [(child, inner) for child in children if isinstance(child, ast.AST)]

    def mentioning(self, *texts: str) -> NodeFilter:
        """Return a filter that rejects the nodes inside it whose lines have none of these."""
        return self.outline.mentioning(texts, self.node)

    @property
    def source(self) -> bytes:
        """The content of the whole file."""
        return self.outline.data

    @property
    def module(self) -> "Scope":
        return self.parent.module if self.parent else self

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "")

    @cached_property
    def decorators(self) -> set[str]:
        return set(map(last_name, getattr(self.node, "decorator_list", ())))

    @cached_property
    def bindings(self) -> dict[str, list[ast.AST]]:
        """The nodes that give each of its names a value."""
        found = defaultdict(list)
        for name, node in _bindings(self):
            found[name].append(node)
        # Searching the text is much faster than walking all of a module's functions.
        for names in _GLOBAL.findall(self.source) if self.parent is None else ():
            for name in re.findall(r"\w+", names.decode()):
                found[name].append(_UNKNOWN)
        return dict(found)

    def assignments(self, name: str) -> list[tuple[ast.stmt, "Scope"]]:
        """For a class, the statements that set this attribute of `self`, with their methods."""
        if name not in self._assignments:
            only = self.mentioning(name)
            self._assignments[name] = [
                (statement, self.child(method))
                for method in self.node.body
                if isinstance(method, Function) and only(method)
                for attribute, statement in attributes_set_by(method, only)
                if attribute == name
            ]
        return self._assignments[name]


def last_name(node: ast.expr) -> str:
    """`b` for `a.b`, `a.b(...)` and `a.b[...]`."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return last_name(inner)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def scope_defining(name: str, scope: Scope) -> Scope | None:
    """The scope in which a name is found. A function does not see its class's names."""
    outer: Scope | None = scope
    while outer and not (name in outer.bindings and (outer is scope or not outer.is_class)):
        outer = outer.parent
    return outer


def classes_in(scope: Scope) -> Iterator[Scope]:
    for stmts in statements(scope.node, nested=False, only=scope.mentioning("class")):
        if isinstance(stmts.first, Definition):
            inner = scope.child(stmts.first)
            if inner.is_class:
                yield inner
            yield from classes_in(inner)


def _bindings(scope: Scope) -> Iterator[tuple[str, ast.AST]]:
    """Each name with a node that binds it. In a function, those of comprehensions count too."""
    in_function = isinstance(scope.node, Function)
    if isinstance(scope.node, Function):
        parameters = ast.iter_child_nodes(scope.node.args)
        yield from ((node.arg, node) for node in parameters if isinstance(node, ast.arg))
        for stmts in statements(scope.node, only=scope.mentioning("global", "nonlocal")):
            if isinstance(stmts.first, ast.Global | ast.Nonlocal):
                yield from ((name, stmts.first) for name in stmts.first.names)
    may_bind = scope.mentioning("for", "lambda", ":=")
    waiting: list[ast.AST] = [*reversed(scope.node.body)]
    while waiting:
        match node := waiting.pop():
            case ast.expr():
                if is_target(node) or may_bind(node):
                    yield from ((name, _UNKNOWN) for name in _variables(node))
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name, node
            case ast.Import() | ast.ImportFrom():
                yield from ((name, node) for name in bound_names(node))
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
                waiting += [node.value] if node.value and in_function else []
            case _:
                if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                    yield node.name, _UNKNOWN
                waiting += child_nodes(node)


def _variables(expression: ast.expr) -> Iterator[str]:
    for node in ast.walk(expression):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                yield name
