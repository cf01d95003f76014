"""The scopes of a module, and the names that each one binds."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from patchkit.host.ast_walk import Definition, Function, bound_names, set_on_self, statements
from patchkit.host.caching import cached_property

_GLOBAL = re.compile(rb"global ([\w, \\]+(?:(?<=\\)\s+[\w, \\]+)*)")
_UNKNOWN = ast.Pass()
"""A binding whose value is unknown, such as a loop variable."""
_HAS_OWN_VARIABLES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Scope:
    """A module, a class or a function. It is also the value of the name that it defines."""

    node: ast.Module | Definition
    path: str
    source: bytes = field(repr=False)
    """The content of the whole file."""
    parent: "Scope | None" = None
    _children: dict[Definition, "Scope"] = field(default_factory=dict)

    def child(self, node: Definition) -> "Scope":
        if node not in self._children:
            self._children[node] = Scope(node, self.path, self.source, self)
        return self._children[node]

    def walk(
        self, only: Callable[[ast.AST], bool] = lambda node: True
    ) -> Iterator[tuple[ast.AST, "Scope"]]:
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
        for name, node in _bindings(self.node):
            found[name].append(node)
        # Searching the text is much faster than walking all of a module's functions.
        for names in _GLOBAL.findall(self.source) if self.parent is None else ():
            for name in re.findall(r"\w+", names.decode()):
                found[name].append(_UNKNOWN)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[tuple[ast.stmt, "Scope"]]]:
        """For a class, the statements that set each attribute of `self`, with their methods."""
        found = defaultdict(list)
        for method in (node for node in self.node.body if isinstance(node, Function)):
            for stmts in statements(method, nested=False):
                if not isinstance(stmts.first, ast.AugAssign):  # which needs it to be set already
                    for name in set_on_self(stmts.first):
                        found[name].append((stmts.first, self.child(method)))
        return dict(found)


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
    for stmts in statements(scope.node, nested=False):
        if isinstance(stmts.first, Definition):
            inner = scope.child(stmts.first)
            if inner.is_class:
                yield inner
            yield from classes_in(inner)


def _bindings(scope: ast.Module | Definition) -> Iterator[tuple[str, ast.AST]]:
    """Each name with a node that binds it. In a function, those of comprehensions count too."""
    in_function = isinstance(scope, Function)
    if isinstance(scope, Function):
        parameters = ast.iter_child_nodes(scope.args)
        yield from ((node.arg, node) for node in parameters if isinstance(node, ast.arg))
        for stmts in statements(scope):
            if isinstance(stmts.first, ast.Global | ast.Nonlocal):
                yield from ((name, stmts.first) for name in stmts.first.names)
    waiting: list[ast.AST] = [*reversed(scope.body)]
    while waiting:
        match node := waiting.pop():
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
                yield name, _UNKNOWN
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
                waiting += ast.iter_child_nodes(node)
