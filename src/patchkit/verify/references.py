"""Whether a file's imports from its own package lead anywhere."""

import ast
import importlib.util
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.plan.workspace import Workspace
from patchkit.syntax.walk import bound_names, statements


class Reference(NamedTuple):
    """`from module import name`, or with no name `import module`."""

    module: str
    name: str | None

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def references(tree: ast.Module, path: str, workspace: Workspace) -> dict[Reference, int]:
    """What the file at `path` imports from its own top-level package, with lines."""
    top, module = workspace.tree.package, workspace.tree.module_of(path)
    package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
    found = (it for run in statements(tree) for it in _references(run.first, package))
    return {it: line for it, line in found if it.module.partition(".")[0] in (top, "")}


def _references(node: ast.stmt, package: str) -> Iterator[tuple[Reference, int]]:
    if isinstance(node, ast.Import):
        yield from ((Reference(alias.name, None), node.lineno) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        if node.level <= package.count(".") + 1:
            module = importlib.util.resolve_name(module, package)
        for alias in node.names:
            yield Reference(module, None if alias.name == "*" else alias.name), node.lineno


def resolves(reference: Reference, workspace: Workspace) -> bool:
    module, name = reference
    if module.startswith("."):  # more dots than there are parents
        return False
    if _exists(str(reference), workspace):
        return True
    path = workspace.module_file(module)
    if path is None or name is None:
        return workspace.tree.is_compiled(module)
    try:
        tree = workspace.parse(path, workspace[path] or b"").tree
    except SyntaxError:
        return False
    names = {it for run in statements(tree, nested=False) for it in bound_names(run.first)}
    # With a star import or a module's __getattr__, only a real import can tell.
    return not names.isdisjoint({name, "*", "__getattr__"})


def _exists(module: str, workspace: Workspace) -> bool:
    tree = workspace.tree
    return bool(
        workspace.module_file(module)
        or tree.is_folder(tree.path_of(module))
        or tree.is_compiled(module)
    )
