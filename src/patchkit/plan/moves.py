"""Where the code that an edit is aimed at may have gone."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from patchkit.edits.base import SyntaxEdit
from patchkit.plan.workspace import Workspace
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.walk import Scope


def elsewhere(edit: SyntaxEdit, workspace: Workspace) -> Iterator[SyntaxEdit]:
    """The edit as aimed at each other place, the nearest first."""
    if edit.stay:
        return
    address = edit.where
    if _scope(address, workspace) is None:
        if (home := _new_home(address, workspace)) is None:
            return
        yield (edit := replace(edit, address=str(address := home)))
    is_function = not isinstance(_scope(address, workspace), ast.Module | ast.ClassDef)
    if is_function and (loose := edit.unmoored()):
        # Only the last is open to code that was made a function of its own.
        for depth in range(len(address.names), max(len(address.names) - 2, -1), -1):
            yield replace(loose, address=str(Address(address.module, address.names[:depth])))


def _new_home(address: Address, workspace: Workspace) -> Address | None:
    """The one definition that has taken the place of an address that is gone."""
    kept = next(
        (
            depth
            for depth in range(len(address.names), -1, -1)
            if _scope(Address(address.module, address.names[:depth]), workspace)
        ),
        0,
    )
    if kept == len(address.names):
        return None
    name, rest = address.names[kept], address.names[kept + 1 :]
    owner = _scope(Address(address.module, address.names[:kept]), workspace)
    if isinstance(owner, ast.ClassDef):  # a method may have gone into a mixin or a base class
        bases = [ast.unparse(it).rpartition(".")[2] for it in owner.bases]
        homes = [it for base in bases for it in _definitions((base, name, *rest), workspace)]
    else:
        homes = _definitions((name,), workspace)
        homes = [Address(it.module, (name, *rest)) for it in homes]
    if len(homes) != 1:
        return None
    return (
        homes[0]
        if _scope(homes[0], workspace)
        else _new_home(homes[0], workspace)
        if kept == 0 and rest
        else None
    )


def _definitions(names: tuple[str, ...], workspace: Workspace) -> list[Address]:
    paths = workspace.tree.modules_mentioning({f"class {names[0]}", f"def {names[0]}"})
    addresses = (Address(workspace.tree.module_of(it), names) for it in paths)
    return [it for it in addresses if _scope(it, workspace)]


def _scope(address: Address, workspace: Workspace) -> Scope | None:
    with suppress(Mismatch, SyntaxError):
        if (path := workspace.module_file(address.module)) and (content := workspace[path]):
            return address.scope(workspace.parse(path, content).tree)
    return None
