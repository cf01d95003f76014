"""The names that a module defines, and whether its imports from its own package resolve."""

import ast
import importlib.util
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    bound_names,
    child_blocks,
    is_type_checking,
    statements,
)
from patchkit.syntax.outline import NodeFilter, Outline, everything, overlapping
from patchkit.workspace import Workspace

_MODULE_ATTRIBUTES = {"__doc__", "__file__", "__name__", "__package__", "__path__", "__spec__"}


class Reference(NamedTuple):
    """`from module import name`, or with no name `import module`."""

    module: str
    name: str | None
    for_typing: bool = False

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def references(
    tree: ast.Module,
    path: str,
    workspace: Workspace,
    package: str | None = None,
    only: NodeFilter = everything,
) -> dict[Reference, int]:
    """What the file at `path` imports from a package, by default its own, with each line."""
    found = _references(tree, path, workspace, only, for_typing=False)
    wanted = (package,) if package else (workspace.tree.package, "")
    return {used: line for used, line in found if used.module.partition(".")[0] in wanted}


def imported_module(node: ast.ImportFrom, path: str, workspace: Workspace) -> str:
    """The absolute name of the imported module, or the relative one if it leaves the package."""
    name = "." * node.level + (node.module or "")
    if not node.level:
        return name
    module = workspace.tree.module_of(path)
    package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
    fits = node.level <= package.count(".") + 1
    return importlib.util.resolve_name(name, package) if fits else name


def catches(node: ast.AST, *errors: str) -> bool:
    """Whether a `try` or a `with suppress(...)` names one of these exceptions."""
    caught = [handler.type for handler in getattr(node, "handlers", ()) if handler.type]
    caught += [item.context_expr for item in getattr(node, "items", ())]
    return any(error in ast.unparse(kinds) for kinds in caught for error in errors)


def resolves(reference: Reference, importer: str, workspace: Workspace) -> bool:
    module, name, for_typing = reference
    if module.startswith("."):  # more dots than there are parents
        return False
    if module_exists(str(reference), workspace):
        return True
    path = workspace.module_file(module)
    if path is None or name is None:
        return workspace.tree.is_compiled(module)
    if path == importer:  # `from . import x` in __init__.py would count as defining x
        return False
    try:
        tree = workspace.syntax(path, workspace[path] or b"")
    except SyntaxError:
        return False
    # With a star import or a module's __getattr__, only a real import can tell.
    return (
        not runtime_names(tree).isdisjoint({name, "*", "__getattr__"})
        or name in _global_names(tree)
        or (for_typing and name in type_only_names(tree))
    )


def module_exists(module: str, workspace: Workspace) -> bool:
    tree, folder = workspace.tree, workspace.tree.path_of(module)
    # The folder of a removed package stays, and would import as an empty one.
    was_regular = workspace.live(f"{folder}/__init__.py") is not None
    return bool(
        workspace.module_file(module)
        or (workspace.is_folder(folder) and not was_regular)
        or tree.is_compiled(module)
    )


def runtime_names(tree: ast.Module) -> set[str]:
    return {*_MODULE_ATTRIBUTES, *block_names(tree.body)}


def block_names(block: list[ast.stmt]) -> set[str]:
    """The names that these top-level statements define."""
    return set(_bound(block, skip_typing=True))


def type_only_names(tree: ast.Module) -> set[str]:
    """The names that are defined only under `if TYPE_CHECKING`."""
    guards = [node for node in tree.body if is_type_checking(node)]
    return set(_bound(guards, skip_typing=False)) - runtime_names(tree) if guards else set()


def loses_names(old: Outline, new: Outline) -> bool:
    """Whether an import from the old version of a module may fail with the new one."""
    before, after = (
        (
            runtime_names(outline.tree),
            type_only_names(outline.tree),
            _global_names(outline.tree, overlapping(outline.declaring_lines())),
        )
        for outline in (old, new)
    )
    return any(map(set.difference, before, after))


def _references(
    owner: ast.AST, path: str, workspace: Workspace, only: NodeFilter, for_typing: bool
) -> Iterator[tuple[Reference, int]]:
    for index, block in enumerate(child_blocks(owner)):
        if index == 0 and catches(owner, "ImportError", "ModuleNotFoundError"):
            continue
        typing = for_typing or (index == 0 and is_type_checking(owner))
        for node in filter(only, block):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield Reference(alias.name, None, typing), node.lineno
            elif isinstance(node, ast.ImportFrom):
                module = imported_module(node, path, workspace)
                for alias in node.names:
                    name = None if alias.name == "*" else alias.name
                    yield Reference(module, name, typing), node.lineno
            elif isinstance(node, COMPOUND):
                yield from _references(node, path, workspace, only, typing)


def _global_names(tree: ast.Module, only: NodeFilter = everything) -> set[str]:
    """The names in the module's `global` statements."""
    nodes = (stmts.first for stmts in statements(tree, only=only))
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _bound(block: list[ast.stmt], *, skip_typing: bool) -> Iterator[str]:
    for node in block:
        yield from bound_names(node)
        if isinstance(node, Definition):
            continue
        items = (item.optional_vars for item in getattr(node, "items", ()))
        for target in filter(None, (*items, getattr(node, "target", None))):
            yield from (name.id for name in ast.walk(target) if isinstance(name, ast.Name))
        blocks = list(child_blocks(node))
        for inner in blocks[1:] if skip_typing and is_type_checking(node) else blocks:
            yield from _bound(inner, skip_typing=skip_typing)
