"""How large and how deeply nested code may be. docs/safety.md states the same."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from patchkit.host.errors import refusal

MOST_BYTES = 5 * 2**20
MOST_LEVELS = 200

TOO_DEEP = "the code is nested too deeply, or a chain of operators or elifs is too long"
SIMPLIFY = "split that code up, or leave it out of the patch"


class PastLimit(SyntaxError):
    """The code may well be valid."""


def require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise PastLimit(f"the module is larger than {MOST_BYTES // 2**20} MiB")


@contextmanager
def refusing_past_limits(place: str | None = None) -> Iterator[None]:
    try:
        yield
    except PastLimit as error:
        raise refusal(error.msg, SIMPLIFY, place=place) from None
    except RecursionError:  # `ast.unparse` and pyflakes give up at some hundreds of levels
        raise refusal(TOO_DEEP, SIMPLIFY, place=place) from None


def is_too_deep(tree: ast.AST) -> bool:
    """As libcst would nest it: there, each operand of `and` or `or` is a level of its own."""
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MOST_LEVELS:
            return True
        depth += len(node.values) - 1 if isinstance(node, ast.BoolOp) else 1
        waiting += [(child, depth) for child in ast.iter_child_nodes(node)]
    return False
