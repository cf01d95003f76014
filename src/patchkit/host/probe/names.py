"""Resolving a name through modules, imports, aliases and base classes, without importing."""

import ast
import builtins
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from patchkit.host.ast_walk import (
    Definition,
    Function,
    Scope,
    StatementRange,
    bound_names,
    is_docstring,
    is_type_checking,
    set_on_self,
    statements,
)
from patchkit.host.caching import cached_property
from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.interpreter import Interpreter, probe, serving_interpreter
from patchkit.host.tree.tree import Tree

# Base classes to skip: they may be compiled, and add no member that users look up.
_EMPTY_BASES = {"ABC", "Generic", "NamedTuple", "Protocol", "Struct", "TypedDict", "object"}


class Unparsable(PatchkitError):
    """The module is broken, or is written for a newer Python than this one."""


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    """The source file, the compiled file, or the folder of a namespace package."""
    folder: Path | None = None
    """The folder, if this is a package."""

    @property
    def is_compiled(self) -> bool:
        return self.path.suffix == ".so"

    @cached_property
    def syntax(self) -> ast.Module:
        source = self.path.read_bytes() if self.path.suffix == ".py" else b""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError) as error:
            cause = "Python {}.{} cannot read {}: {}".format(
                *sys.version_info[:2], self.name, error
            )
            next_step = (
                "correct the file, or install patchkit under a Python as new as the server's"
            )
            raise Unparsable(Problem(cause, next_step, str(self.path))) from None

    def absolute(self, name: str | None, level: int) -> str:
        """Resolve an import in this module to an absolute module name."""
        if not level:
            return name or ""
        parts = self.name.split(".")
        if self.folder:
            parts.append("__init__")
        return ".".join([*parts[:-level], name] if name else parts[:-level])

    def submodules(self) -> set[str]:
        entries = self.folder.iterdir() if self.folder else ()
        files = (
            entry for entry in entries if entry.suffix in (".py", ".so") or _has_modules(entry)
        )
        return {
            file.name.partition(".")[0] for file in files if not file.name.startswith(("__", "."))
        }


class Modules:
    """Finds modules in the tree, and in the other packages of its serving interpreter."""

    def __init__(self, tree: Tree, where: TargetSpec) -> None:
        self.tree, self._where = tree, where
        self._found: dict[str, Module | None] = {}

    @cached_property
    def interpreter(self) -> Interpreter | None:
        return serving_interpreter(self.tree, self._where)

    def get(self, name: str) -> Module | None:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def is_known(self, name: str) -> bool:
        """Return whether a failed search for this module proves that it does not exist."""
        return name.partition(".")[0] == self.tree.package or self.interpreter is not None

    def _find(self, name: str) -> Module | None:
        parent, _, last = name.rpartition(".")
        if parent:
            package = self.get(parent)
            folders = [package.folder] if package and package.folder else []
        else:
            folders = self._roots(name)
        found = next(filter(None, (_module_at(folder / last, name) for folder in folders)), None)
        if not found and parent and name.startswith(f"{self.tree.package}."):
            # A scratch copy has no compiled files, but its RECORD lists them.
            place = self.tree.root / f"{self.tree.path_of(name)}.so"
            return Module(name, place) if self.tree.is_compiled(name) else None
        return found

    def _roots(self, package: str) -> list[Path]:
        if package == self.tree.package:
            return [self.tree.folder.parent]
        if self.interpreter is None:
            return [Path(os.__file__).parent]
        trees = probe(self.interpreter.executable, [package]).trees  # which may be editable
        return [*(tree.folder.parent for tree in trees), *self.interpreter.search_path]


@dataclass(frozen=True)
class Binding:
    """A module, or the statement that binds `names[-1]` in it."""

    module: Module
    names: tuple[str, ...] = ()
    statement: ast.stmt | None = None
    following: ast.stmt | None = None
    in_class: bool = False

    @property
    def address(self) -> str:
        return f"{self.module.name}:{'.'.join(self.names)}" if self.names else self.module.name

    @property
    def place(self) -> str:
        line = f":{self.statement.lineno}" if self.statement else ""
        return f"{self.module.path}{line}"

    @property
    def value(self) -> ast.expr | None:
        """The assigned expression, or None if this is not a simple assignment."""
        match self.statement:
            case ast.AnnAssign(value=value) | ast.Assign([ast.Name() | ast.Attribute(), *_], value):
                return value
        return None

    @property
    def doc(self) -> str | None:
        """The docstring. For a variable, that is the string below its assignment."""
        if self.statement is None or isinstance(self.statement, Definition):
            return ast.get_docstring(self.statement or self.module.syntax)
        if self.following and is_docstring(self.following):
            return ast.get_docstring(ast.Module([self.following], []))
        return None

    def members(self) -> dict[str, "Binding"]:
        scope = self.statement or self.module.syntax
        if not isinstance(scope, Scope):
            return {}
        if "_members" not in vars(scope):  # cached on the node, since each flag looks it up
            in_class = isinstance(scope, ast.ClassDef)
            vars(scope)["_members"] = {
                name: Binding(
                    self.module, (*self.names, name), stmts.first, stmts.following, in_class
                )
                for name, stmts in _bound_in(scope).items()
            }
        return cast(dict[str, Binding], vars(scope)["_members"])


class Unreadable(Exception):
    """The source does not show whether a name exists. The message says why."""


class Names:
    """Follows a name through imports, aliases and base classes to where it is defined."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._in_progress: set[tuple[str, str]] = set()

    def module(self, name: str) -> Binding | None:
        found = self.modules.get(name)
        return Binding(found) if found else None

    def member(self, owner: Binding, name: str) -> Binding | None:
        """Return the member of a module or object, or None if it has none of that name."""
        if (key := (owner.address, name)) in self._in_progress:  # as in `from . import name`
            return None if owner.names else self.module(f"{owner.address}.{name}")
        self._in_progress.add(key)
        try:
            return self._in_object(owner, name) if owner.names else self._in_module(owner, name)
        finally:
            self._in_progress.remove(key)

    def resolve(self, code: ast.expr | None, module: Module) -> Binding | None:
        """Resolve a dotted name in a module's global scope, or return None."""
        with suppress(Unreadable):
            match code:
                case ast.Name(name):
                    return self.member(Binding(module), name)
                case ast.Attribute(value, name) if owner := self.resolve(value, module):
                    return self.member(owner, name)
        return None

    def ancestors(self, owner: Binding, *subclasses: Binding) -> list[Binding | str]:
        """Return a class and its bases in lookup order. An unreadable base is its name."""
        classes: list[Binding | str] = [owner]
        for base in _bases(owner):
            code = base.value if isinstance(base, ast.Subscript) else base
            if (text := ast.unparse(code)).rpartition(".")[2] not in _EMPTY_BASES:
                found = self.resolve(code, owner.module)
                if found and found not in subclasses and isinstance(found.statement, ast.ClassDef):
                    classes += self.ancestors(found, owner, *subclasses)
                else:
                    classes.append(text)
        # Keep the last occurrence of each class, so that a shared base follows its subclasses.
        return list(dict.fromkeys(reversed(classes)))[::-1]

    def members(self, owner: Binding) -> dict[str, Binding]:
        """Return all members, including inherited ones."""
        classes = [base for base in self.ancestors(owner) if isinstance(base, Binding)]
        return {
            name: member for base in reversed(classes) for name, member in base.members().items()
        }

    def _in_module(self, owner: Binding, name: str) -> Binding | None:
        if owner.module.is_compiled:
            raise Unreadable(f"{owner.address} is compiled")
        if own := owner.members().get(name):
            return self._origin(own) or own
        found = self.module(f"{owner.address}.{name}")
        found = found or next(filter(None, self._from_star_imports(owner, name)), None)
        if (
            not found
            and "__getattr__" in owner.members()
            and _contains_string(owner.module.syntax, name)
        ):
            raise Unreadable(f"{owner.address} creates it at run time")
        return found

    def _in_object(self, owner: Binding, name: str) -> Binding | None:
        if not isinstance(owner.statement, Definition):
            if source := self._source_of(owner):
                return self.member(source, name)
            raise Unreadable(f"the source does not say what {owner.address} holds")
        if own := owner.members().get(name):
            return own
        classes = self.ancestors(owner)
        for base in classes:
            if isinstance(base, Binding) and name in base.members():
                return base.members()[name]
        for base in (entry for entry in classes if isinstance(entry, str)):
            if not hasattr(builtins, base) or hasattr(getattr(builtins, base), name):
                raise Unreadable(f"the base class {base} cannot be read")
        return None

    def _source_of(self, variable: Binding) -> Binding | None:
        """Return what a variable is an alias of, or the class that it is an instance of."""
        match variable.value:
            case ast.Call(ast.Name("LazyImport"), [ast.Constant(str(module)), ast.Constant(name)]):
                source = self.module(module)
                return source and self.member(source, str(name))
            case ast.Call(function):
                found = self.resolve(function, variable.module)
                return found if found and isinstance(found.statement, ast.ClassDef) else None
        return self.resolve(variable.value, variable.module)

    def _origin(self, binding: Binding) -> Binding | None:
        """Return the definition that an import refers to."""
        name = binding.names[-1]
        with suppress(Unreadable):
            match binding.statement:
                case ast.Import(aliases):
                    return self.module(
                        next((alias.name for alias in aliases if alias.asname == name), name)
                    )
                case ast.ImportFrom(module, aliases, level):
                    source = self.module(binding.module.absolute(module, level))
                    original = next(
                        alias.name for alias in aliases if (alias.asname or alias.name) == name
                    )
                    return source and self.member(source, original)
        return None

    def _from_star_imports(self, owner: Binding, name: str) -> Iterator[Binding | None]:
        if "*" not in owner.members():
            return
        for stmts in statements(owner.module.syntax, nested=False):
            match stmts.first:
                case ast.ImportFrom(module, [ast.alias("*")], level):
                    if not (source := self.module(owner.module.absolute(module, level))):
                        raise Unreadable(f"{owner.address} imports all of {module}")
                    listed = source.members().get("__all__")
                    if listed and isinstance(listed.value, ast.List | ast.Tuple):
                        yield (
                            self.member(source, name)
                            if _contains_string(listed.value, name)
                            else None
                        )
                    elif not name.startswith("_"):
                        yield self.member(source, name)


def _module_at(stem: Path, name: str) -> Module | None:
    """Find the module at a path without its suffix, in the order that Python searches."""
    for base, folder in ((stem / "__init__", stem), (stem, None)):
        patterns = (f"{base.name}.*.so", f"{base.name}.so", f"{base.name}.py")
        for file in (path for pattern in patterns for path in base.parent.glob(pattern)):
            return Module(name, file, folder)
    return Module(name, stem, stem) if _has_modules(stem) else None


def _has_modules(folder: Path) -> bool:
    """Return whether a folder has modules, and not just bytecode left over from an upgrade."""
    return any(file.suffix in (".py", ".so") for file in folder.rglob("*"))


def _bound_in(scope: Scope) -> dict[str, StatementRange]:
    ranges = list(statements(scope, nested=False))
    if not any("__getattr__" in bound_names(stmts.first) for stmts in ranges):
        blocks = (stmts.first.body for stmts in ranges if is_type_checking(stmts.first))  # type: ignore[attr-defined]
        type_only = {
            id(node) for block in blocks for statement in block for node in ast.walk(statement)
        }
        ranges = [stmts for stmts in ranges if id(stmts.first) not in type_only]
    bound: dict[str, StatementRange] = {}
    for stmts in ranges:
        for name in bound_names(stmts.first):
            if name not in bound or _replaces(stmts, bound[name], scope):
                bound[name] = stmts
    return _instance_attributes(scope) | bound if isinstance(scope, ast.ClassDef) else bound


def _replaces(later: StatementRange, earlier: StatementRange, scope: Scope) -> bool:
    """Return whether a later binding describes the name better than an earlier one.

    A definition beats a rebinding or a property setter, unless it is only an overload. A
    conditional fallback never wins.
    """
    if isinstance(earlier.first, Definition):
        return any(
            ast.unparse(decorator).endswith("overload")
            for decorator in earlier.first.decorator_list
        )
    return later.block is scope.body


def _instance_attributes(owner: ast.ClassDef) -> dict[str, StatementRange]:
    found: dict[str, StatementRange] = {}
    methods = (node for node in owner.body if isinstance(node, Function))
    for stmts in (stmts for method in methods for stmts in statements(method, nested=False)):
        for name in set_on_self(stmts.first):
            found.setdefault(name, stmts)
    return found


def _bases(owner: Binding) -> list[ast.expr]:
    if not isinstance(owner.statement, ast.ClassDef):
        return []
    # From 0.5.20, SGLang copies the fields of these classes into ServerArgs.
    groups = Binding(owner.module).members().get("_INPUT_NAMESPACES")
    copied = getattr(groups.value, "elts", []) if groups and owner.names == ("ServerArgs",) else []
    return [*owner.statement.bases, *copied]


def _contains_string(code: ast.AST, text: str) -> bool:
    return any(isinstance(node, ast.Constant) and node.value == text for node in ast.walk(code))
