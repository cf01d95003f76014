"""Whether the order of two pieces of code shows in the names that they set and read."""

import ast
from collections.abc import Iterable

from patchkit.syntax.walk import Definition


def shared_names(ours: Iterable[ast.stmt], theirs: ast.stmt) -> set[str]:
    """The names and attributes that one side sets and the other sets or reads."""
    (our_sets, our_uses), (their_sets, their_uses) = _names(ours), _names([theirs])
    return (our_sets & their_uses) | (their_sets & our_uses)


def _names(statements: Iterable[ast.stmt]) -> tuple[set[str], set[str]]:
    written, used, own = set(), set(), set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, Definition):
            written.add(node.name)
            used.add(node.name)
        if isinstance(node, ast.comprehension):
            own |= {it.id for it in ast.walk(node.target) if isinstance(it, ast.Name)}
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            used.add(name := ast.unparse(node))
            if not isinstance(node.ctx, ast.Load):
                written.add(name)
    return written - own, used - own
