"""Whether the classes that a patch changes are the ones that this tree would run.

Nothing is run, so a class that comes from another function or from a plug-in is not seen.
"""

import ast
import importlib.util
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from patchkit.host.ast_walk import Definition, Function, child_blocks
from patchkit.host.errors import Problem
from patchkit.patch.model import InUse
from patchkit.plan.editor import scope_at
from patchkit.syntax.address import Address
from patchkit.workspace import Workspace

_NEXT_STEP = "use a release that the patch is for (see `patchkit show`), or port it to what runs"

_Names = dict[str, set[str]]
"""The dotted names that each variable may stand for."""


def in_use_problems(patch: str, claim: InUse, workspace: Workspace) -> Iterator[Problem]:
    """Report if the tree can run an unpatched class, or never runs a patched one."""
    classes = _Classes(workspace)
    choosers = [*map(Address.parse, claim.chosen_in)]
    chooser = next((address for address in choosers if scope_at(address, workspace)), None)
    scope = scope_at(chooser, workspace) if chooser else None
    if chooser is None or scope is None:
        cause = f"{patch}: cannot tell whether the classes that it changes are used"
        yield Problem(
            cause, _NEXT_STEP, None, tuple(f"not found: {address}" for address in choosers)
        )
        return
    choices = classes.choices(chooser.module, claim)
    choices.follow(scope.body, classes.names(chooser.module))
    workspace.tree.prefetch(
        name.rpartition(".")[0] for name in choices.found if classes.is_in_package(name)
    )
    chosen = {
        address: line
        for name, line in choices.found.items()
        for address in classes.classes_named(name)
    }
    hooks, path = [*map(Address.parse, claim.hooks)], workspace.module_file(chooser.module) or ""
    unpatched = [
        address for address in chosen if not any(classes.inherits(address, hook) for hook in hooks)
    ]
    for address in unpatched:
        yield Problem(
            f"{patch}: this tree can run {address.label}, which the patch's change does not reach",
            _NEXT_STEP,
            workspace.tree.place(path, chosen[address]),
            (
                f"{chooser.label} chooses: {address}",
                *(f"the patch changes: {hook}" for hook in hooks),
            ),
        )
    if unpatched:
        return
    for hook in hooks:
        if not any(classes.inherits(address, hook) for address in chosen):
            yield Problem(
                f"{patch}: it changes {hook.names[0]}, which this tree does not use",
                _NEXT_STEP,
                workspace.tree.place(path, getattr(scope, "lineno", None)),
                (f"{chooser.label} never chooses: {hook.module}:{hook.names[0]}",),
            )


@dataclass
class _Choices:
    """The named things that a scope can return or assign, read without running it.

    Follows both branches of each condition, unless a pattern in `given` decides it.

    An instance counts as its class, and a string as the name that it spells.
    """

    module: str
    package: str
    into: str = ""
    given: Mapping[str, bool] = field(default_factory=dict)
    found: dict[str, int] = field(default_factory=dict)
    """Each dotted name that is returned or assigned to `into`, with its line."""

    def follow(self, block: list[ast.stmt], names: _Names) -> _Names | None:
        """The names at the end of a block, or None if that is never reached."""
        for statement in block:
            if (after := self._step(statement, dict(names))) is None:
                return None
            names = after
        return names

    def _step(self, statement: ast.stmt, names: _Names) -> _Names | None:
        match statement:
            case ast.Return(value=value):
                self._record(value, names)
                return None
            case ast.Raise():
                return None
            case ast.If(test=test, body=body, orelse=orelse):
                branches = [body if outcome else orelse for outcome in self._outcomes(test)]
                return _merged([self.follow(branch, names) for branch in branches])
            case ast.Import(names=aliases):
                names |= {alias.asname: {alias.name} for alias in aliases if alias.asname}
                tops = (alias.name.partition(".")[0] for alias in aliases if not alias.asname)
                names |= {top: {top} for top in tops}
            case ast.ImportFrom(module=module, names=aliases, level=level):
                if level <= self.package.count(".") + 1:
                    source = importlib.util.resolve_name("." * level + (module or ""), self.package)
                    names |= {
                        alias.asname or alias.name: {f"{source}.{alias.name}"} for alias in aliases
                    }
            case (
                ast.Assign(targets=[*_, target], value=value)
                | ast.AnnAssign(target=target, value=value)
            ):
                if self.into and ast.unparse(target) == self.into:
                    self._record(value, names)
                if value and isinstance(target, ast.Name):
                    names[target.id] = self.resolve(value, names)
            case _ if isinstance(statement, Definition):
                names[statement.name] = {f"{self.module}.{statement.name}"}
            case _:
                return _merged(
                    [names, *(self.follow(block, names) for block in child_blocks(statement))]
                )
        return names

    def _record(self, value: ast.expr | None, names: _Names) -> None:
        if value:
            self.found |= dict.fromkeys(sorted(self.resolve(value, names)), value.lineno)

    def resolve(self, value: ast.expr, names: _Names) -> set[str]:
        match value:
            case ast.Name(id=name):
                return names.get(name, set())
            case ast.Attribute(value=owner, attr=name):
                return {f"{base}.{name}" for base in self.resolve(owner, names)}
            case ast.Call(func=inner) | ast.Subscript(value=inner):
                return self.resolve(inner, names)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                outcomes = (body if outcome else orelse for outcome in self._outcomes(test))
                return {name for branch in outcomes for name in self.resolve(branch, names)}
            case ast.Constant(value=str() as text):
                return {text}
        return set()

    def _outcomes(self, test: ast.expr) -> set[bool]:
        """The values that a condition can have."""
        match test:
            case ast.BoolOp(op=operator, values=values):
                decisive = isinstance(operator, ast.Or)  # one operand with this value decides
                parts = [self._outcomes(value) for value in values]
                outcomes = {decisive} if any(decisive in part for part in parts) else set()
                if {decisive} not in parts:
                    outcomes.add(not decisive)
                return outcomes
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return {not outcome for outcome in self._outcomes(operand)}
            case ast.Constant(value=value):
                return {bool(value)}
        text = ast.unparse(test)
        for pattern, truth in {"*TYPE_CHECKING": False, **self.given}.items():
            if re.fullmatch(".*".join(map(re.escape, pattern.replace('"', "'").split("*"))), text):
                return {truth}
        return {True, False}


class _Classes:
    """The package's top-level classes, through imports and aliases."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._names: dict[str, _Names] = {}

    def choices(self, module: str, claim: InUse | None = None) -> _Choices:
        is_package = (self._workspace.module_file(module) or "").endswith("/__init__.py")
        package = module if is_package else module.rpartition(".")[0]
        return (
            _Choices(module, package, claim.into, claim.given)
            if claim
            else _Choices(module, package)
        )

    def names(self, module: str) -> _Names:
        if module not in self._names:
            scope = scope_at(Address(module), self._workspace)
            self._names[module] = (scope and self.choices(module).follow(scope.body, {})) or {}
        return self._names[module]

    def is_in_package(self, dotted: str) -> bool:
        package, *rest = dotted.split(".")
        is_ours = package == self._workspace.tree.package
        return is_ours and bool(rest) and all(map(str.isidentifier, rest))

    def classes_named(self, dotted: str, seen: tuple[str, ...] = ()) -> Iterator[Address]:
        if not self.is_in_package(dotted) or dotted in seen:
            return
        module, _, name = dotted.rpartition(".")
        address = Address(module, (name,))
        for target in sorted(self.names(module).get(name, ())):
            if target != dotted:
                yield from self.classes_named(target, (*seen, dotted))
            elif isinstance(scope_at(address, self._workspace), ast.ClassDef):
                yield address

    def inherits(self, owner: Address, hook: Address, subclasses: tuple[Address, ...] = ()) -> bool:
        """Whether a class is the hook's, or inherits it."""
        if owner == Address(hook.module, hook.names[:1]):
            return True
        node = scope_at(owner, self._workspace)
        if owner in subclasses or not isinstance(node, ast.ClassDef) or _replaces(node, hook):
            return False
        choices, names = self.choices(owner.module), self.names(owner.module)
        dotted = (name for base in node.bases for name in sorted(choices.resolve(base, names)))
        bases = (base for name in dotted for base in self.classes_named(name))
        return any(self.inherits(base, hook, (*subclasses, owner)) for base in bases)


def _replaces(owner: ast.ClassDef, hook: Address) -> bool:
    """Whether a class has the hook's method too, and does not call the inherited one."""
    own = (
        node for node in owner.body if isinstance(node, Function) and (node.name,) == hook.names[1:]
    )
    return any(f"super().{method.name}(" not in ast.unparse(method) for method in own)


def _merged(ends: list[_Names | None]) -> _Names | None:
    if not (reached := [end for end in ends if end is not None]):
        return None
    merged = dict(reached[0])
    for names in reached[1:]:
        merged |= {name: targets | merged.get(name, set()) for name, targets in names.items()}
    return merged
