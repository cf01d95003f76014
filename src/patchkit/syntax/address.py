"""Addresses: `package.module:Qualified.name`, as in entry points."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from patchkit.host.ast_walk import (
    Definition,
    Scope,
    StatementRange,
    bound_names,
    set_on_self,
    statements,
)
from patchkit.host.errors import refusal
from patchkit.syntax.mismatch import ambiguous, missing


@dataclass(frozen=True)
class Address:
    module: str
    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Address":
        module, colon, qualified = text.partition(":") if isinstance(text, str) else ("", "", "")
        names = tuple(qualified.split(".")) if colon else ()
        if module.endswith(".py") or not all(map(str.isidentifier, (*module.split("."), *names))):
            raise refusal(f"{text!r} is not an address", "write it as package.module:Class.method")
        return cls(module, names)

    def __str__(self) -> str:
        return f"{self.module}:{'.'.join(self.names)}" if self.names else self.module

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def outer(self) -> "Address":
        return Address(self.module, self.names[:-1])

    @property
    def label(self) -> str:
        """The scope's name in messages."""
        return ".".join(self.names) or "the module"

    def scope(self, tree: ast.Module, is_meant: Callable[[Definition], bool] = bool) -> Scope:
        """Return the module, class or function that this address names.

        `is_meant` chooses between definitions of one name in different branches.
        """
        scope: Scope = tree
        for depth, name in enumerate(self.names):
            within = Address(self.module, self.names[:depth]).label
            definitions = definitions_in(scope)
            named = [node for node in definitions.get(name, ()) if not _is_overload(node)]
            if not named:
                existing = ((other, nodes[0].lineno) for other, nodes in definitions.items())
                raise missing(name, within, existing)
            if len(named) > 1 and len(meant := [*filter(is_meant, named)]) == 1:
                named = meant
            if len(named) > 1:
                raise ambiguous(name, within, named)
            scope = named[0]
        return scope

    def require(self, tree: ast.Module) -> None:
        """Check that the last name is defined, assigned, imported or set on `self`."""
        if not self.names:
            return
        outer, name = self.outer, self.names[-1]
        scope = outer.scope(tree)
        members = {
            bound: stmts.first.lineno
            for stmts in statements(scope, nested=False)
            for bound in bound_names(stmts.first)
        }
        if name not in members and isinstance(scope, ast.ClassDef):
            members |= _instance_attributes(scope)
        if name not in members:
            raise missing(name, outer.label, members.items())


def members_named(scope: Scope, name: str) -> list[StatementRange]:
    """Return the statements that bind `name` directly in a scope."""
    return [stmts for stmts in statements(scope, nested=False) if name in bound_names(stmts.first)]


def definitions_in(scope: Scope) -> dict[str, list[Definition]]:
    """Return a scope's functions and classes by name. They are cached on the node."""
    if "_definitions" not in vars(scope):
        found = vars(scope)["_definitions"] = {}
        for stmts in statements(scope, nested=False):
            if isinstance(stmts.first, Definition):
                found.setdefault(stmts.first.name, []).append(stmts.first)
    return cast(dict[str, list[Definition]], vars(scope)["_definitions"])


def _is_overload(definition: Definition) -> bool:
    decorators = map(ast.unparse, definition.decorator_list)
    return any(name.rpartition(".")[2] == "overload" for name in decorators)


def _instance_attributes(owner: ast.ClassDef) -> dict[str, int]:
    return {
        name: stmts.first.lineno for stmts in statements(owner) for name in set_on_self(stmts.first)
    }
