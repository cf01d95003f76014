"""Whether the classes that a patch changes are the ones that this tree would run."""

import ast
from collections.abc import Iterator

from patchkit.host.ast_walk import Function
from patchkit.host.errors import Problem
from patchkit.patch.in_use import InUse
from patchkit.plan.choices import Choices, Names
from patchkit.plan.editor import scope_at
from patchkit.syntax.address import Address
from patchkit.workspace import Workspace

_NEXT_STEP = "use a release that the patch is for (see `patchkit show`), or port it to what runs"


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


class _Classes:
    """The package's top-level classes, through imports and aliases."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._names: dict[str, Names] = {}

    def choices(self, module: str, claim: InUse | None = None) -> Choices:
        is_package = (self._workspace.module_file(module) or "").endswith("/__init__.py")
        package = module if is_package else module.rpartition(".")[0]
        return (
            Choices(module, package, claim.into, claim.given) if claim else Choices(module, package)
        )

    def names(self, module: str) -> Names:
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
