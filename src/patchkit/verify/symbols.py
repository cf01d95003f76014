"""What a name in the package's code stands for, where the source leaves no doubt.

A name that is bound twice, or comes from another package, stands for None.
"""

import ast
import builtins
import enum
import re
from collections import defaultdict, namedtuple
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from patchkit.host.ast_walk import Definition, Function, bound_names, set_on_self, statements
from patchkit.host.errors import PatchkitError
from patchkit.verify.references import imported_module
from patchkit.workspace import Workspace

# Base classes from outside the package whose members are known.
_KNOWN_BASES: dict[str, type] = {
    **{name: kind for name, kind in vars(builtins).items() if isinstance(kind, type)},
    **dict.fromkeys(("ABC", "Generic", "Struct"), object),
    **dict.fromkeys(("Enum", "IntEnum", "Flag", "IntFlag"), enum.IntFlag),
    "NamedTuple": namedtuple("Record", ""),
}
_GLOBAL = re.compile(rb"global ([\w, \\]+(?:(?<=\\)\s+[\w, \\]+)*)")
_UNKNOWN = ast.Pass()
"""Stands for a binding that says nothing of the value, such as a loop's."""
_MOST_STEPS = 40
_MOST_CACHED = 2**20


@dataclass(eq=False)
class Scope:
    """A module, a class or a function. It is also the value of the name that it defines."""

    node: ast.Module | Definition
    path: str
    source: bytes = field(repr=False)
    """Of the whole file."""
    parent: "Scope | None" = None
    _children: dict[Definition, "Scope"] = field(default_factory=dict)

    def child(self, node: Definition) -> "Scope":
        if node not in self._children:
            self._children[node] = Scope(node, self.path, self.source, self)
        return self._children[node]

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
        # By the text, which is much faster than a walk through all of a module's functions.
        for names in _GLOBAL.findall(self.source) if self.parent is None else ():
            for name in re.findall(r"\w+", names.decode()):
                found[name].append(_UNKNOWN)
        return dict(found)

    @cached_property
    def attributes(self) -> dict[str, list[tuple[ast.stmt, "Scope"]]]:
        """Of a class: the statements that assign to each attribute of `self`, and their methods."""
        found = defaultdict(list)
        for method in (node for node in self.node.body if isinstance(node, Function)):
            for run in statements(method, nested=False):
                for name in set_on_self(run.first):
                    found[name].append((run.first, self.child(method)))
        return dict(found)


class Instance(NamedTuple):
    """An object of a class, or of any of its subclasses."""

    of: Scope
    is_certain: bool = True
    """False where it rests on an annotation or the like: those are often loose."""


class Method(NamedTuple):
    """A function of a class, with the class or the object that it was taken from."""

    function: Scope
    owner: Scope | Instance


Value = Scope | Instance | Method | None


class Symbols:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._modules: dict[str, Scope | None] = {}
        self._lineages: dict[Scope, list[Scope | type | None]] = {}
        self._members: dict[tuple[Value, str], Value] = {}
        self._steps = self._size = 0

    def file(self, path: str) -> Scope | None:
        if path not in self._modules:
            self._modules[path] = None
            with suppress(SyntaxError, PatchkitError):  # other checks report a changed one
                if (content := self.workspace[path]) is not None:
                    # A full cache collects garbage, which would scan all that is held here.
                    self._size += len(content)
                    tree = self.workspace.syntax(path, content, cached=self._size < _MOST_CACHED)
                    self._modules[path] = Scope(tree, path, content)
        return self._modules[path]

    def module(self, name: str) -> Scope | None:
        with suppress(PatchkitError):
            if name.partition(".")[0] == self.workspace.tree.package:
                path = self.workspace.module_file(name)
                return self.file(path) if path else None
        return None

    def value(self, node: ast.expr | None, scope: Scope) -> Value:
        if self._steps > _MOST_STEPS:  # names that stand for each other
            return None
        match node:
            case ast.Name(id=name):
                home = _home_of(name, scope)
                return home and self._bound(name, home)
            case ast.Attribute(value=owner, attr=name):
                return self.member(self._deeper(owner, scope), name)
            case ast.Call(func=function):
                return self._result(self._deeper(function, scope))
        return None

    def member(self, owner: Value, name: str) -> Value:
        if (owner, name) not in self._members:
            self._members[owner, name] = None  # should its value depend on itself
            self._members[owner, name] = self._member(owner, name)
        return self._members[owner, name]

    def lineage(self, cls: Scope) -> list[Scope | type | None]:
        """A class and its bases, in the order of lookup. None is a base that cannot be read."""
        if cls not in self._lineages:
            self._lineages[cls] = [cls, None]  # should it inherit from itself
            line: list[Scope | type | None] = [cls]
            assert isinstance(cls.node, ast.ClassDef)
            assert cls.parent
            for node in cls.node.bases:
                base = self._deeper(
                    node.value if isinstance(node, ast.Subscript) else node, cls.parent
                )
                if isinstance(base, Scope) and base.is_class:
                    line += self.lineage(base)
                else:
                    line.append(_KNOWN_BASES.get(last_name(node)))
            for keyword in cls.node.keywords:
                if keyword.arg == "metaclass" and last_name(keyword.value) != "ABCMeta":
                    line.append(None)
            # A base that several share comes after them all.
            self._lineages[cls] = list(dict.fromkeys(reversed(line)))[::-1]
        return self._lineages[cls]

    def family(self, cls: Scope) -> list[Scope]:
        """A class, and all that inherit from it anywhere in the package."""
        found, newest = [cls], [cls]
        while newest:
            names = {member.name for member in newest}
            either = "|".join(names)
            inherits = re.compile(rf"class \w+ *[\[(][^:]*(?:{either})|(?:{either}) as ".encode())
            classes = self.classes_near(names, inherits)
            newest = [new for new in classes if new not in found and cls in self.lineage(new)]
            found += newest
        return found

    def classes_near(self, names: set[str], pattern: re.Pattern[bytes]) -> Iterator[Scope]:
        """The classes of each module that has one of these words, and matches the pattern."""
        for path, content in self.mentioning(names):
            if pattern.search(content) and (module := self.file(path)):
                yield from _classes_in(module)

    def mentioning(self, names: set[str]) -> Iterator[tuple[str, bytes]]:
        """The path and the planned content of each module that may have one of these words."""
        workspace = self.workspace
        paths = dict.fromkeys([*workspace.modules(), *workspace.tree.modules_mentioning(names)])
        workspace.tree.expect(paths=paths)
        for path in paths:
            with suppress(PatchkitError):
                content = workspace[path] or b""
                if any(name.encode() in content for name in names):
                    yield path, content

    def _member(self, owner: Value, name: str) -> Value:
        match owner:
            case Scope(node=ast.Module()):
                submodule = self.module(f"{self.workspace.tree.module_of(owner.path)}.{name}")
                if name not in owner.bindings:
                    return submodule
                # Importing a submodule of that name would replace it.
                return None if submodule else self._bound(name, owner)
            case Instance(of=cls) | (Scope(node=ast.ClassDef()) as cls):
                return self._in_class(cls, name, owner)
        return None

    def _deeper(self, node: ast.expr | None, scope: Scope) -> Value:
        self._steps += 1
        try:
            return self.value(node, scope)
        finally:
            self._steps -= 1

    def _bound(self, name: str, scope: Scope) -> Value:
        match scope.bindings[name]:
            case [ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() as node]:
                return scope.child(node)
            case [ast.Import(names=aliases)]:
                return self.module(next((a.name for a in aliases if a.asname == name), name))
            case [ast.ImportFrom(names=aliases) as node]:
                original = next(a.name for a in aliases if (a.asname or a.name) == name)
                return self._imported(imported_module(node, scope.path, self.workspace), original)
            case [ast.arg() as parameter]:
                return self._parameter(parameter, scope)
            case [ast.Assign(value=value)]:
                return self._deeper(value, scope)
            case [ast.AnnAssign(annotation=annotation)]:
                return self._instance(annotation, scope)
        return None

    def _imported(self, module: str, name: str) -> Value:
        home = self.module(module)
        if not home or name not in home.bindings:
            return self.module(f"{module}.{name}")
        return self._deeper(ast.Name(name), home) if "*" not in home.bindings else None

    def _parameter(self, parameter: ast.arg, function: Scope) -> Value:
        assert isinstance(function.node, Function)
        assert function.parent
        arguments = function.node.args
        if parameter in (arguments.vararg, arguments.kwarg):
            return None
        if parameter.annotation:
            return self._instance(parameter.annotation, function.parent)
        is_self = parameter.arg == "self" and "staticmethod" not in function.decorators
        return Instance(function.parent) if is_self and function.parent.is_class else None

    def _instance(self, annotation: ast.expr | None, scope: Scope) -> Value:
        match annotation:
            case ast.Constant(value=str(text)) if re.fullmatch(r"[\w.\[\] |]+", text):
                with suppress(SyntaxError):
                    return self._instance(ast.parse(text, mode="eval").body, scope)
            case ast.BinOp(left=inner, op=ast.BitOr(), right=ast.Constant(value=None)):
                return self._instance(inner, scope)
            case ast.Subscript(slice=inner) if last_name(annotation) == "Optional":
                return self._instance(inner, scope)
            case ast.Name() | ast.Attribute():
                cls = self._deeper(annotation, scope)
                if isinstance(cls, Scope) and cls.is_class:
                    return Instance(cls, is_certain=False)
        return None

    def _result(self, called: Value) -> Value:
        match called.function if isinstance(called, Method) else called:
            case Scope(node=ast.ClassDef()) as cls:
                makers = (base for base in self.lineage(cls) if isinstance(base, Scope))
                return None if any("__new__" in b.bindings for b in makers) else Instance(cls)
            case Scope(node=ast.FunctionDef(returns=returns), parent=Scope() as parent) as function:
                if function.decorators <= TRANSPARENT:
                    return self._instance(returns, parent)
        return None

    def _in_class(self, cls: Scope, name: str, owner: Scope | Instance) -> Value:
        for base in self.lineage(cls):
            if not isinstance(base, Scope):
                if base is None or hasattr(base, name):
                    return None
            elif name in base.bindings:
                return self._declared(name, base, owner)
            elif name in base.attributes:
                return self._assigned(base.attributes[name]) if owner is not cls else None
        return None

    def _declared(self, name: str, cls: Scope, owner: Scope | Instance) -> Value:
        match cls.bindings[name]:
            case [ast.FunctionDef() | ast.AsyncFunctionDef() as node]:
                function = cls.child(node)
                if function.decorators.isdisjoint({"property", "cached_property"}):
                    return Method(function, owner)
                return self._instance(node.returns, cls) if isinstance(owner, Instance) else None
            case [ast.ClassDef() | ast.AnnAssign()]:
                return self._bound(name, cls)
        return None

    def _assigned(self, assignments: list[tuple[ast.stmt, Scope]]) -> Value:
        values: set[Value] = set()
        for statement, method in assignments:
            match statement:
                case ast.AnnAssign(annotation=annotation):
                    return self._instance(annotation, method)
                case ast.Assign(value=ast.Constant(value=None)):
                    pass
                case ast.Assign(targets=[ast.Attribute()], value=value):
                    values.add(self._deeper(value, method))
                case _:
                    return None
        found = values.pop() if len(values) == 1 else None
        return Instance(found.of, is_certain=False) if isinstance(found, Instance) else None


TRANSPARENT = {
    *("abstractmethod", "classmethod", "staticmethod", "final", "override"),
    *("cache", "lru_cache", "no_grad", "inference_mode"),
}
"""Decorators that leave a function's parameters and result as they are."""


def last_name(node: ast.expr) -> str:
    """`b` for `a.b`, `a.b(...)` and `a.b[...]`."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return last_name(inner)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def _home_of(name: str, scope: Scope) -> Scope | None:
    """A function does not see the names of the class around it."""
    outer: Scope | None = scope
    while outer and not (name in outer.bindings and (outer is scope or not outer.is_class)):
        outer = outer.parent
    return outer


def _classes_in(scope: Scope) -> Iterator[Scope]:
    for run in statements(scope.node, nested=False):
        if isinstance(run.first, Definition):
            inner = scope.child(run.first)
            if inner.is_class:
                yield inner
            yield from _classes_in(inner)


def _bindings(scope: ast.Module | Definition) -> Iterator[tuple[str, ast.AST]]:
    """In a function, the variables of lambdas and comprehensions count too, which adds doubt."""
    in_function = isinstance(scope, Function)
    if isinstance(scope, Function):
        parameters = ast.iter_child_nodes(scope.args)
        yield from ((node.arg, node) for node in parameters if isinstance(node, ast.arg))
        for run in statements(scope):
            if isinstance(run.first, ast.Global | ast.Nonlocal):
                yield from ((name, run.first) for name in run.first.names)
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
