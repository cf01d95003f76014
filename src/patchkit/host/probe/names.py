"""Following a name through modules, imports, aliases and base classes, with nothing imported."""

import ast
import builtins
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

from patchkit.host.ast_walk import (
    Definition,
    Function,
    Run,
    Scope,
    bound_names,
    is_docstring,
    is_type_checking,
    set_on_self,
    statements,
)
from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError, Problem
from patchkit.host.tree.interpreter import Interpreter, probe, serving
from patchkit.host.tree.tree import Tree

# Compiled in some Pythons, and they bring no name that anyone would ask for.
_EMPTY_BASES = {"ABC", "Generic", "NamedTuple", "Protocol", "Struct", "TypedDict", "object"}


class Unparsable(PatchkitError):
    """The module is broken, or is written for a newer Python than this one."""


@dataclass(frozen=True)
class Module:
    name: str
    path: Path
    """Its source, its compiled file, or the folder of a namespace package."""
    folder: Path | None = None
    """A package's."""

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
        """The module that a relative import means here."""
        parts = self.name.split(".") + ["__init__"] * bool(self.folder)
        return ".".join(filter(None, [*(parts[:-level] if level else ()), name]))

    def submodules(self) -> set[str]:
        entries = self.folder.iterdir() if self.folder else ()
        files = (it for it in entries if it.suffix in (".py", ".so") or _has_modules(it))
        return {it.name.partition(".")[0] for it in files if not it.name.startswith(("__", "."))}


class Modules:
    """The tree's own, and those of other packages as its serving interpreter has them."""

    def __init__(self, tree: Tree, where: Where) -> None:
        self.tree, self._where = tree, where
        self._found: dict[str, Module | None] = {}

    @cached_property
    def interpreter(self) -> Interpreter | None:
        return serving(self.tree, self._where)

    def get(self, name: str) -> Module | None:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def is_known(self, name: str) -> bool:
        """Whether it can be told that this module is not there."""
        return name.partition(".")[0] == self.tree.package or self.interpreter is not None

    def _find(self, name: str) -> Module | None:
        parent, _, last = name.rpartition(".")
        if parent:
            package = self.get(parent)
            folders = [package.folder] if package and package.folder else []
        else:
            folders = self._roots(name)
        found = next(filter(None, (_in(folder / last, name) for folder in folders)), None)
        if not found and parent and name.startswith(f"{self.tree.package}."):
            # A scratch copy has no compiled files, but knows of them.
            place = self.tree.root / f"{self.tree.path_of(name)}.so"
            return Module(name, place) if self.tree.is_compiled(name) else None
        return found

    def _roots(self, package: str) -> list[Path]:
        if package == self.tree.package:
            return [self.tree.folder.parent]
        if self.interpreter is None:
            return [Path(os.__file__).parent]
        trees = probe(self.interpreter.executable, [package]).trees  # which may be editable
        return [*(it.folder.parent for it in trees), *self.interpreter.search_path]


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
        """What is assigned, unless that is unpacked."""
        match self.statement:
            case ast.AnnAssign(value=value) | ast.Assign([ast.Name() | ast.Attribute(), *_], value):
                return value
        return None

    @property
    def doc(self) -> str | None:
        """A variable's docstring stands below it."""
        if self.statement is None or isinstance(self.statement, Definition):
            return ast.get_docstring(self.statement or self.module.syntax)
        if self.following and is_docstring(self.following):
            return ast.get_docstring(ast.Module([self.following], []))
        return None

    def members(self) -> dict[str, "Binding"]:
        scope = self.statement or self.module.syntax
        if not isinstance(scope, Scope):
            return {}
        if "_members" not in vars(scope):  # kept on the node, as every flag of a file asks again
            in_class = isinstance(scope, ast.ClassDef)
            vars(scope)["_members"] = {
                name: Binding(self.module, (*self.names, name), run.first, run.following, in_class)
                for name, run in _bound_in(scope).items()
            }
        return cast(dict[str, Binding], vars(scope)["_members"])


class Unreadable(Exception):
    """The source cannot tell, for this reason."""


class Names:
    """Follows a name through imports, aliases and base classes to where it is defined."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._following: set[tuple[str, str]] = set()

    def module(self, name: str) -> Binding | None:
        found = self.modules.get(name)
        return Binding(found) if found else None

    def member(self, owner: Binding, name: str) -> Binding | None:
        """None if it is not there."""
        if (key := (owner.address, name)) in self._following:  # as in `from . import name`
            return None if owner.names else self.module(f"{owner.address}.{name}")
        self._following.add(key)
        try:
            return self._in_object(owner, name) if owner.names else self._in_module(owner, name)
        finally:
            self._following.remove(key)

    def meant_by(self, code: ast.expr | None, module: Module) -> Binding | None:
        """What a dotted name at the top of a module stands for, if that can be read."""
        with suppress(Unreadable):
            match code:
                case ast.Name(name):
                    return self.member(Binding(module), name)
                case ast.Attribute(value, name) if owner := self.meant_by(value, module):
                    return self.member(owner, name)
        return None

    def lineage(self, owner: Binding, *heirs: Binding) -> list[Binding | str]:
        """A class and its bases, in the order of lookup. One that cannot be read is a string."""
        line: list[Binding | str] = [owner]
        for base in _bases(owner):
            code = base.value if isinstance(base, ast.Subscript) else base
            if (text := ast.unparse(code)).rpartition(".")[2] not in _EMPTY_BASES:
                found = self.meant_by(code, owner.module)
                if found and found not in heirs and isinstance(found.statement, ast.ClassDef):
                    line += self.lineage(found, owner, *heirs)
                else:
                    line.append(text)
        return list(dict.fromkeys(reversed(line)))[::-1]  # a shared base comes after its heirs

    def members(self, owner: Binding) -> dict[str, Binding]:
        """With the inherited ones."""
        line = [it for it in self.lineage(owner) if isinstance(it, Binding)]
        return {name: it for base in reversed(line) for name, it in base.members().items()}

    def _in_module(self, owner: Binding, name: str) -> Binding | None:
        if owner.module.is_compiled:
            raise Unreadable(f"{owner.address} is compiled")
        if own := owner.members().get(name):
            return self._origin(own) or own
        found = self.module(f"{owner.address}.{name}")
        found = found or next(filter(None, self._starred(owner, name)), None)
        if not found and "__getattr__" in owner.members() and _quotes(owner.module.syntax, name):
            raise Unreadable(f"{owner.address} makes it at run time")
        return found

    def _in_object(self, owner: Binding, name: str) -> Binding | None:
        if not isinstance(owner.statement, Definition):
            if source := self._source_of(owner):
                return self.member(source, name)
            raise Unreadable(f"the source does not say what {owner.address} holds")
        if own := owner.members().get(name):
            return own
        line = self.lineage(owner)
        for base in line:
            if isinstance(base, Binding) and name in base.members():
                return base.members()[name]
        for base in (it for it in line if isinstance(it, str)):
            if not hasattr(builtins, base) or hasattr(getattr(builtins, base), name):
                raise Unreadable(f"the base class {base} cannot be read")
        return None

    def _source_of(self, variable: Binding) -> Binding | None:
        """What a variable is an alias or an instance of."""
        match variable.value:
            case ast.Call(ast.Name("LazyImport"), [ast.Constant(str(module)), ast.Constant(name)]):
                home = self.module(module)
                return home and self.member(home, str(name))
            case ast.Call(function):
                found = self.meant_by(function, variable.module)
                return found if found and isinstance(found.statement, ast.ClassDef) else None
        return self.meant_by(variable.value, variable.module)

    def _origin(self, binding: Binding) -> Binding | None:
        """What an import brings in."""
        name = binding.names[-1]
        with suppress(Unreadable):
            match binding.statement:
                case ast.Import(aliases):
                    return self.module(next((it.name for it in aliases if it.asname == name), name))
                case ast.ImportFrom(module, aliases, level):
                    home = self.module(binding.module.absolute(module, level))
                    there = next(it.name for it in aliases if (it.asname or it.name) == name)
                    return home and self.member(home, there)
        return None

    def _starred(self, owner: Binding, name: str) -> Iterator[Binding | None]:
        for run in statements(owner.module.syntax, nested=False) if "*" in owner.members() else ():
            match run.first:
                case ast.ImportFrom(module, [ast.alias("*")], level):
                    if not (home := self.module(owner.module.absolute(module, level))):
                        raise Unreadable(f"{owner.address} imports all of {module}")
                    listed = home.members().get("__all__")
                    if listed and isinstance(listed.value, ast.List | ast.Tuple):
                        yield self.member(home, name) if _quotes(listed.value, name) else None
                    elif not name.startswith("_"):
                        yield self.member(home, name)


def _in(stem: Path, name: str) -> Module | None:
    """In the order of Python's own search."""
    for base, folder in ((stem / "__init__", stem), (stem, None)):
        patterns = (f"{base.name}.*.so", f"{base.name}.so", f"{base.name}.py")
        for file in (it for pattern in patterns for it in base.parent.glob(pattern)):
            return Module(name, file, folder)
    return Module(name, stem, stem) if _has_modules(stem) else None


def _has_modules(folder: Path) -> bool:
    """What an upgrade leaves of a package is a folder of bytecode."""
    return any(it.suffix in (".py", ".so") for it in folder.rglob("*"))


def _bound_in(scope: Scope) -> dict[str, Run]:
    runs = list(statements(scope, nested=False))
    if not any("__getattr__" in bound_names(run.first) for run in runs):
        blocks = (it.first.body for it in runs if is_type_checking(it.first))  # type: ignore[attr-defined]
        unrun = {id(node) for block in blocks for it in block for node in ast.walk(it)}
        runs = [run for run in runs if id(run.first) not in unrun]
    bound: dict[str, Run] = {}
    for run in runs:
        for name in bound_names(run.first):
            if name not in bound or _replaces(run, bound[name], scope):
                bound[name] = run
    return _instance_attributes(scope) | bound if isinstance(scope, ast.ClassDef) else bound


def _replaces(later: Run, earlier: Run, scope: Scope) -> bool:
    """A definition says more than its rebinding or its setter, and a fallback says less."""
    if isinstance(earlier.first, Definition):
        return any(ast.unparse(it).endswith("overload") for it in earlier.first.decorator_list)
    return later.block is scope.body


def _instance_attributes(owner: ast.ClassDef) -> dict[str, Run]:
    found: dict[str, Run] = {}
    methods = (it for it in owner.body if isinstance(it, Function))
    for run in (run for method in methods for run in statements(method, nested=False)):
        for name in set_on_self(run.first):
            found.setdefault(name, run)
    return found


def _bases(owner: Binding) -> list[ast.expr]:
    if not isinstance(owner.statement, ast.ClassDef):
        return []
    # From 0.5.20, SGLang copies the fields of these classes into ServerArgs.
    groups = Binding(owner.module).members().get("_INPUT_NAMESPACES")
    copied = getattr(groups.value, "elts", []) if groups and owner.names == ("ServerArgs",) else []
    return [*owner.statement.bases, *copied]


def _quotes(code: ast.AST, text: str) -> bool:
    return any(isinstance(it, ast.Constant) and it.value == text for it in ast.walk(code))
