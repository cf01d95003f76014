"""Whether a statement may be what another has become."""

import ast
import re
from collections import Counter

from patchkit.host.ast_walk import bound_names, statements
from patchkit.syntax.compare import same
from patchkit.syntax.mismatch import headline
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet

ALIKE = 0.5
_TELLING_LENGTH = 16


def remnants(search: Search, code: Snippet) -> list[ast.stmt]:
    """The statements of the whole scope that resemble one of the code's."""
    present = (run.first for run in statements(search.scope))
    return [it for it in present if any(resembles(old, it) for old in code.body)]


def resembles(old: ast.stmt, now: ast.stmt) -> bool:
    """It sets the same thing, calls the same function, or has most of the same words."""
    if subject := _subject(old):
        other = _subject(now)
        return bool(other) and all(map(same, subject, other))
    if names := bound_names(old):
        return not set(names).isdisjoint(bound_names(now))
    words = (headline(it).partition(" ")[2] for it in (old, now))  # less the keyword
    return type(old) is type(now) and shared_words(*words) >= ALIKE


def may_have_become(old: ast.stmt, now: ast.stmt) -> bool:
    """Like `resembles`, and also where it sets more than it did, or returns something else."""
    both_return = isinstance(old, ast.Return) and isinstance(now, ast.Return)
    shares_a_name = not set(bound_names(old)).isdisjoint(bound_names(now))
    return both_return or shares_a_name or resembles(old, now)


def is_telling(code: str) -> bool:
    """Whether there is too much of it to stand somewhere by chance."""
    return sum(map(len, re.findall(r"\w+", code))) >= _TELLING_LENGTH


def words_of(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def shared_words(one: str, other: str) -> float:
    """From 0 for texts with no word in common, to 1."""
    ours, theirs = (Counter(re.findall(r"\w+", it)) for it in (one, other))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total() or 1)


def _subject(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Assign(targets=targets):
            return targets
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return [target]
        case ast.Expr(value=ast.Call(func=function, args=[ast.Constant(value=str()) as text, *_])):
            return [function, text]
        case ast.Expr(value=ast.Call(func=function) | ast.Await(value=ast.Call(func=function))):
            return [function]
    return []
