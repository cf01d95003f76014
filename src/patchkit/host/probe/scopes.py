"""The names that a module, a class or a function binds itself."""

import ast
from dataclasses import dataclass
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
from patchkit.host.probe.modules import Module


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
