"""Resolves a name in the package's code to its definition, where the source leaves no doubt.

A name that is bound twice, or comes from another package, resolves to None.
"""

import abc
import ast
import builtins
import enum
import re
from collections import namedtuple
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from patchkit.host.ast_walk import Function
from patchkit.host.errors import PatchkitError
from patchkit.verify.references import imported_module
from patchkit.verify.scopes import Scope, classes_in, last_name, scope_defining
from patchkit.workspace import Workspace

# Base classes from outside the package whose members are known.
_KNOWN_BASES: dict[str, type] = {
    **{name: kind for name, kind in vars(builtins).items() if isinstance(kind, type)},
    **dict.fromkeys(("Generic", "Struct"), object),
    "ABC": abc.ABC,
    **dict.fromkeys(("Enum", "IntEnum", "Flag", "IntFlag"), enum.IntFlag),
    "NamedTuple": namedtuple("Record", ""),
}
_MAX_DEPTH = 40

TRANSPARENT = {
    *("abstractmethod", "classmethod", "staticmethod", "final", "override"),
    *("cache", "lru_cache", "no_grad", "inference_mode"),
}
"""Decorators that leave a function's parameters and result unchanged."""


class Instance(NamedTuple):
    """An object of a class, or of any of its subclasses."""

    of: Scope
    is_certain: bool = True
    """False if the class is only known from an annotation, since those are often inexact."""


class Subclass(NamedTuple):
    """A class or any of its subclasses, such as `cls` in a class method."""

    of: Scope


class Method(NamedTuple):
    """A function of a class, with the class or the object that it was taken from."""

    function: Scope
    owner: Scope | Instance | Subclass


Value = Scope | Instance | Subclass | Method | None


class Symbols:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._modules: dict[str, Scope | None] = {}
        self._mros: dict[Scope, list[Scope | type | None]] = {}
        self._members: dict[tuple[Value, str], Value] = {}
        self._depth = 0
        self.family = cache(self._family)

    def file(self, path: str) -> Scope | None:
        if path not in self._modules:
            self._modules[path] = None
            with suppress(SyntaxError, PatchkitError):  # other checks report these
                if (content := self.workspace[path]) is not None:
                    outline = self.workspace.outline(path, content)
                    self._modules[path] = Scope(outline.tree, path, outline)
        return self._modules[path]

    def module(self, name: str) -> Scope | None:
        with suppress(PatchkitError):
            if name.partition(".")[0] == self.workspace.tree.package:
                path = self.workspace.module_file(name)
                return self.file(path) if path else None
        return None

    def value(self, node: ast.expr | None, scope: Scope) -> Value:
        if self._depth > _MAX_DEPTH:  # names that are defined as each other
            return None
        match node:
            case ast.Name(id=name):
                home = scope_defining(name, scope)
                return home and self._bound(name, home)
            case (
                ast.Attribute(value=inner, attr="__class__")
                | ast.Call(func=ast.Name(id="type"), args=[inner])
            ):
                found = self._deeper(inner, scope)
                if isinstance(found, Instance) and found.is_certain:
                    return Subclass(found.of)
            case ast.Attribute(value=owner, attr=name):
                return self.member(self._deeper(owner, scope), name)
            case ast.Call(func=function):
                return self._result(self._deeper(function, scope))
        return None

    def definitions(
        self, node: ast.Name | ast.Attribute, scope: Scope
    ) -> list[tuple[ast.AST, Scope]]:
        """All the statements that may give a name or an attribute its value, with their scopes."""
        name, found = last_name(node), list[tuple[ast.AST, Scope]]()
        owner = self.value(node.value, scope) if isinstance(node, ast.Attribute) else None
        home = owner.of if isinstance(owner, Instance | Subclass) else owner
        if isinstance(node, ast.Name):
            home = scope_defining(name, scope)
        if not isinstance(home, Scope):
            return []
        for base in self.mro(home) if home.is_class else [home]:
            if isinstance(base, Scope):
                found += base.assignments(name) if base.is_class else ()
                for binding in base.bindings.get(name, ()):
                    found += self._followed(name, binding, base)
        return found

    def imported_name(self, node: ast.expr, scope: Scope) -> str | None:
        """The full name of something imported, such as `functools.partial`."""
        if isinstance(node, ast.Attribute):
            owner = self.imported_name(node.value, scope)
            return owner and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name) and (home := scope_defining(node.id, scope)):
            match home.bindings[node.id]:
                case [ast.Import() as statement]:
                    return _original_name(node.id, statement)
                case [ast.ImportFrom() as statement]:
                    return f"{statement.module}.{_original_name(node.id, statement)}"
        return None

    def member(self, owner: Value, name: str) -> Value:
        if (owner, name) not in self._members:
            self._members[owner, name] = None  # in case its value depends on itself
            self._members[owner, name] = self._member(owner, name)
        return self._members[owner, name]

    def mro(self, cls: Scope) -> list[Scope | type | None]:
        """A class and its bases, in the order of lookup. None is a base that cannot be read."""
        if cls not in self._mros:
            self._mros[cls] = [cls, None]  # in case it inherits from itself
            order: list[Scope | type | None] = [cls]
            assert isinstance(cls.node, ast.ClassDef)
            assert cls.parent
            for node in cls.node.bases:
                base = self._deeper(
                    node.value if isinstance(node, ast.Subscript) else node, cls.parent
                )
                if isinstance(base, Scope) and base.is_class:
                    order += self.mro(base)
                else:
                    order.append(_KNOWN_BASES.get(last_name(node)))
            for keyword in cls.node.keywords:
                if keyword.arg == "metaclass":
                    order.append(abc.ABC if last_name(keyword.value) == "ABCMeta" else None)
            # A base that several share comes after them all.
            self._mros[cls] = list(dict.fromkeys(reversed(order)))[::-1]
        return self._mros[cls]

    def lookup_order(self, cls: Scope) -> Iterator[Scope | type | None]:
        """Like `mro`, but the bases' modules are parsed only if the search gets that far."""
        yield cls
        yield from self.mro(cls)[1:]

    def _family(self, cls: Scope) -> list[Scope]:
        """A class, followed by all of its subclasses in the package."""
        found, newest = [cls], [cls]
        while newest:
            names = {member.name for member in newest}
            either = "|".join(names)
            inherits = re.compile(rf"class \w+ *[\[(][^:]*(?:{either})|(?:{either}) as ".encode())
            classes = self.classes_near(names, inherits)
            newest = [new for new in classes if new not in found and cls in self.mro(new)]
            found += newest
        return found

    def classes_near(self, names: set[str], pattern: re.Pattern[bytes]) -> Iterator[Scope]:
        """The classes of each module that has one of these words, and matches the pattern."""
        for path, content in self.mentioning(names):
            if pattern.search(content) and (module := self.file(path)):
                yield from classes_in(module)

    def mentioning(self, names: set[str]) -> Iterator[tuple[str, bytes]]:
        """The path and the planned content of each module that may have one of these words."""
        workspace = self.workspace
        paths = dict.fromkeys([*workspace.modules(), *workspace.tree.modules_mentioning(names)])
        workspace.tree.prefetch(paths=paths)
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
            case Instance(of=cls) | Subclass(of=cls) | (Scope(node=ast.ClassDef()) as cls):
                return self._in_class(cls, name, owner)
        return None

    def _followed(self, name: str, binding: ast.AST, scope: Scope) -> list[tuple[ast.AST, Scope]]:
        """A binding with the scope that it runs in, or for an import the bindings it refers to."""
        if isinstance(binding, ast.ImportFrom):
            home = self.module(imported_module(binding, scope.path, self.workspace))
            original = _original_name(name, binding)
            return [(node, home) for node in home.bindings.get(original, ())] if home else []
        return [(binding, scope.child(binding) if isinstance(binding, Function) else scope)]

    def _deeper(self, node: ast.expr | None, scope: Scope) -> Value:
        self._depth += 1
        try:
            return self.value(node, scope)
        finally:
            self._depth -= 1

    def _bound(self, name: str, scope: Scope) -> Value:
        match scope.bindings[name]:
            case [ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() as node]:
                return scope.child(node)
            case [ast.Import() as node]:
                return self.module(_original_name(name, node))
            case [ast.ImportFrom() as node]:
                module = imported_module(node, scope.path, self.workspace)
                return self._imported(module, _original_name(name, node))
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
        is_first = parameter in arguments.args[:1]
        if is_first and "classmethod" in function.decorators and function.parent.is_class:
            return Subclass(function.parent)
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
            case Subclass(of=cls) | (Scope(node=ast.ClassDef()) as cls):
                bases = (base for base in self.mro(cls) if isinstance(base, Scope))
                return None if any("__new__" in base.bindings for base in bases) else Instance(cls)
            case Scope(node=ast.FunctionDef(returns=returns), parent=Scope() as parent) as function:
                if function.decorators <= TRANSPARENT:
                    return self._instance(returns, parent) if returns else self._returned(function)
        return None

    def _returned(self, function: Scope) -> Value:
        """The result of a function without an annotation, if it ends with its only `return`."""
        exits = (ast.Return, ast.Yield, ast.YieldFrom)
        match [node for node in ast.walk(function.node) if isinstance(node, exits)]:
            case [ast.Return(value=value) as last] if last is function.node.body[-1]:
                if isinstance(found := self._deeper(value, function), Instance):
                    return Instance(found.of, is_certain=False)
        return None

    def _in_class(self, cls: Scope, name: str, owner: Scope | Instance | Subclass) -> Value:
        for base in self.lookup_order(cls):
            if not isinstance(base, Scope):
                if base is None or hasattr(base, name):
                    return None
            elif name in base.bindings:
                return self._declared(name, base, owner)
            elif assignments := base.assignments(name):
                return self._assigned(assignments) if isinstance(owner, Instance) else None
        return None

    def _declared(self, name: str, cls: Scope, owner: Scope | Instance | Subclass) -> Value:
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


def _original_name(name: str, statement: ast.Import | ast.ImportFrom) -> str:
    """What an import binds to `name`: `a` for `import a as name`."""
    return next((alias.name for alias in statement.names if alias.asname == name), name)
