"""The names that a module has."""

import ast
from collections.abc import Iterator

from patchkit.host.ast_walk import (
    Definition,
    bound_names,
    child_blocks,
    is_type_checking,
    statements,
)

_ALWAYS = {"__doc__", "__file__", "__name__", "__package__", "__path__", "__spec__"}


def runtime_names(tree: ast.Module) -> set[str]:
    return {*_ALWAYS, *block_names(tree.body)}


def block_names(block: list[ast.stmt]) -> set[str]:
    """Those that some of a module's statements give it."""
    return set(_bound(block, skip_typing=True))


def type_only_names(tree: ast.Module) -> set[str]:
    """Names that a type checker sees, and a running program does not."""
    guards = [node for node in tree.body if is_type_checking(node)]
    return set(_bound(guards, skip_typing=False)) - runtime_names(tree) if guards else set()


def global_names(tree: ast.Module) -> set[str]:
    """Names that the module's functions may give it."""
    nodes = (run.first for run in statements(tree))
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def _bound(block: list[ast.stmt], *, skip_typing: bool) -> Iterator[str]:
    for node in block:
        yield from bound_names(node)
        if isinstance(node, Definition):
            continue
        items = (item.optional_vars for item in getattr(node, "items", ()))
        for target in filter(None, (*items, getattr(node, "target", None))):
            yield from (it.id for it in ast.walk(target) if isinstance(it, ast.Name))
        for inner in list(child_blocks(node))[skip_typing and is_type_checking(node) :]:
            yield from _bound(inner, skip_typing=skip_typing)
