"""Whether the classes that a patch changes are the ones that this tree would run."""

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


def unused(patch: str, claim: InUse, workspace: Workspace) -> Iterator[Problem]:
    classes = _Classes(workspace)
    choosers = [*map(Address.parse, claim.chosen_in)]
    chooser, scope = next(
        ((it, s) for it in choosers if (s := scope_at(it, workspace))), (None, None)
    )
    if chooser is None or scope is None:
        cause = f"{patch}: it cannot tell whether the classes that it changes are used"
        yield Problem(cause, _NEXT_STEP, None, tuple(f"not found: {it}" for it in choosers))
        return
    choices = classes.choices(chooser.module, claim)
    choices.follow(scope.body, classes.names(chooser.module))
    workspace.tree.expect(it.rpartition(".")[0] for it in choices.found if classes.may_be(it))
    chosen = {it: line for name, line in choices.found.items() for it in classes.meant_by(name)}
    hooks, path = [*map(Address.parse, claim.hooks)], workspace.module_file(chooser.module) or ""
    strangers = [it for it in chosen if not any(classes.has(it, hook) for hook in hooks)]
    for it in strangers:
        yield Problem(
            f"{patch}: this tree can run {it.label}, which the patch's change does not reach",
            _NEXT_STEP,
            workspace.tree.place(path, chosen[it]),
            (f"{chooser.label} chooses: {it}", *(f"the patch changes: {hook}" for hook in hooks)),
        )
    for hook in () if strangers else hooks:
        if not any(classes.has(it, hook) for it in chosen):
            yield Problem(
                f"{patch}: it changes {hook.names[0]}, which this tree does not use",
                _NEXT_STEP,
                workspace.tree.place(path, getattr(scope, "lineno", None)),
                (f"{chooser.label} never chooses: {hook.module}:{hook.names[0]}",),
            )


@dataclass
class _Choices:
    """The named things that a scope can return or assign, read without running it.

    Takes both ways at each condition, unless a pattern in `given` settles it.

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
                self._note(value, names)
                return None
            case ast.Raise():
                return None
            case ast.If(test=test, body=body, orelse=orelse):
                return _merged(
                    [self.follow(body if it else orelse, names) for it in self._ways(test)]
                )
            case ast.Import(names=aliases):
                names |= {it.asname: {it.name} for it in aliases if it.asname}
                tops = (it.name.partition(".")[0] for it in aliases if not it.asname)
                names |= {top: {top} for top in tops}
            case ast.ImportFrom(module=module, names=aliases, level=level):
                if level <= self.package.count(".") + 1:
                    source = importlib.util.resolve_name("." * level + (module or ""), self.package)
                    names |= {it.asname or it.name: {f"{source}.{it.name}"} for it in aliases}
            case (
                ast.Assign(targets=[*_, target], value=value)
                | ast.AnnAssign(target=target, value=value)
            ):
                if self.into and ast.unparse(target) == self.into:
                    self._note(value, names)
                if value and isinstance(target, ast.Name):
                    names[target.id] = self.meant(value, names)
            case _ if isinstance(statement, Definition):
                names[statement.name] = {f"{self.module}.{statement.name}"}
            case _:
                return _merged([names, *(self.follow(it, names) for it in child_blocks(statement))])
        return names

    def _note(self, value: ast.expr | None, names: _Names) -> None:
        if value:
            self.found |= dict.fromkeys(sorted(self.meant(value, names)), value.lineno)

    def meant(self, value: ast.expr, names: _Names) -> set[str]:
        match value:
            case ast.Name(id=name):
                return names.get(name, set())
            case ast.Attribute(value=owner, attr=name):
                return {f"{it}.{name}" for it in self.meant(owner, names)}
            case ast.Call(func=inner) | ast.Subscript(value=inner):
                return self.meant(inner, names)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                ways = (body if it else orelse for it in self._ways(test))
                return {name for it in ways for name in self.meant(it, names)}
            case ast.Constant(value=str() as text):
                return {text}
        return set()

    def _ways(self, test: ast.expr) -> set[bool]:
        match test:
            case ast.BoolOp(op=operator, values=values):
                settling, parts = isinstance(operator, ast.Or), [*map(self._ways, values)]
                ways = {settling} if any(settling in it for it in parts) else set()
                return ways | ({not settling} if {settling} not in parts else set())
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return {not it for it in self._ways(operand)}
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

    def may_be(self, dotted: str) -> bool:
        package, *rest = dotted.split(".")
        is_ours = package == self._workspace.tree.package
        return is_ours and bool(rest) and all(map(str.isidentifier, rest))

    def meant_by(self, dotted: str, passed: tuple[str, ...] = ()) -> Iterator[Address]:
        if not self.may_be(dotted) or dotted in passed:
            return
        module, _, name = dotted.rpartition(".")
        address = Address(module, (name,))
        for target in sorted(self.names(module).get(name, ())):
            if target != dotted:
                yield from self.meant_by(target, (*passed, dotted))
            elif isinstance(scope_at(address, self._workspace), ast.ClassDef):
                yield address

    def has(self, owner: Address, hook: Address, heirs: tuple[Address, ...] = ()) -> bool:
        """Whether a class is the hook's, or inherits it."""
        if owner == Address(hook.module, hook.names[:1]):
            return True
        node = scope_at(owner, self._workspace)
        if owner in heirs or not isinstance(node, ast.ClassDef) or _replaces(node, hook):
            return False
        choices, names = self.choices(owner.module), self.names(owner.module)
        dotted = (name for base in node.bases for name in sorted(choices.meant(base, names)))
        bases = (base for name in dotted for base in self.meant_by(name))
        return any(self.has(base, hook, (*heirs, owner)) for base in bases)


def _replaces(owner: ast.ClassDef, hook: Address) -> bool:
    """Whether a class has the hook's method too, and does not call the inherited one."""
    own = (it for it in owner.body if isinstance(it, Function) and (it.name,) == hook.names[1:])
    return any(f"super().{it.name}(" not in ast.unparse(it) for it in own)


def _merged(ends: list[_Names | None]) -> _Names | None:
    if not (reached := [it for it in ends if it is not None]):
        return None
    merged = dict(reached[0])
    for names in reached[1:]:
        merged |= {name: it | merged.get(name, set()) for name, it in names.items()}
    return merged
