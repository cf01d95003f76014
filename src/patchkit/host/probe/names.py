"""Following a name through imports, aliases and base classes to where it is written."""

import ast
import builtins
from collections.abc import Iterator
from contextlib import suppress

from patchkit.host.ast_walk import Definition, statements
from patchkit.host.probe.modules import Module, Modules
from patchkit.host.probe.scopes import Binding

# Compiled in some Pythons, and they bring no name that anyone would ask for.
_EMPTY_BASES = {"ABC", "Generic", "NamedTuple", "Protocol", "Struct", "TypedDict", "object"}


class Unreadable(Exception):
    """The source cannot tell, for this reason."""


class Names:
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


def _bases(owner: Binding) -> list[ast.expr]:
    if not isinstance(owner.statement, ast.ClassDef):
        return []
    # From 0.5.20, SGLang copies the fields of these classes into ServerArgs.
    groups = Binding(owner.module).members().get("_INPUT_NAMESPACES")
    copied = getattr(groups.value, "elts", []) if groups and owner.names == ("ServerArgs",) else []
    return [*owner.statement.bases, *copied]


def _quotes(code: ast.AST, text: str) -> bool:
    return any(isinstance(it, ast.Constant) and it.value == text for it in ast.walk(code))
