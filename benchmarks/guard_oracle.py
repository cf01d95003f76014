"""An independent check that a ported edit is under the same conditions as the original.

It uses no patchkit code. An edit's place is found by comparing two versions of a file. It is
described by the atomic tests above it, each with the truth value that leads there.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Guard(NamedTuple):
    """A test, and the value that it must have for a statement to run.

    `is_own` is false for the test of an earlier branch or of a check that raises. Upstream adds and
    removes those freely.
    """

    words: frozenset[str]
    truth: bool
    is_own: bool = True

    def is_in(self, others: tuple["Guard", ...], truth: bool) -> bool:
        return any(self.words <= other.words and other.truth == truth for other in others)


@dataclass(frozen=True)
class Place:
    scope: tuple[str, ...]
    guards: tuple[Guard, ...]
    statement: ast.stmt
    is_in_function: bool


def places(code: bytes) -> list[Place]:
    """Return the place of every statement except imports, in source order."""
    found = _places(ast.parse(code).body, (), ())
    return [
        place for place in found if not isinstance(place.statement, ast.Import | ast.ImportFrom)
    ]


def changed_place(old: list[Place], new: list[Place]) -> Place | None:
    """Return the place of the first statement that was added, removed or changed."""
    for was, now in zip(old, new, strict=False):
        if (was.scope, was.guards, head(was.statement)) != (
            now.scope,
            now.guards,
            head(now.statement),
        ):
            return was if len(new) < len(old) else now
    longer = max(old, new, key=len)
    return longer[min(len(old), len(new))] if len(old) != len(new) else None


def judge(made: Place, landed: Place, file: list[Place]) -> str:
    """Return `same`, `extended`, `moved`, or why the edit is misplaced in `file`."""
    guards = landed.guards + _above_calls(landed.scope, made.scope, file)
    for guard in made.guards:
        if not guard.is_in(guards, guard.truth) and (
            guard.is_own or guard.is_in(guards, not guard.truth)
        ):
            return f"misplaced: no longer under {guard.truth} `{' '.join(sorted(guard.words))}`"
    if landed.scope != made.scope:
        is_called = any(made.scope == place.scope for place in _callers(landed.scope, file))
        if any(place.scope == made.scope for place in file) and not is_called:
            return f"misplaced: in {'.'.join(landed.scope)}"
        return "moved"
    return "same" if set(guards) == set(made.guards) else "extended"


def head(statement: ast.stmt) -> str:
    """Return a dump of a statement without its blocks."""
    if "_head" not in vars(statement):
        parts = (value for name, value in ast.iter_fields(statement) if name not in _BLOCKS)
        nodes = (node for part in parts for node in (part if isinstance(part, list) else [part]))
        texts = (ast.dump(node) if isinstance(node, ast.AST) else str(node) for node in nodes)
        vars(statement)["_head"] = " ".join([type(statement).__name__, *texts])
    return str(vars(statement)["_head"])


def _callers(scope: tuple[str, ...], file: list[Place], depth: int = 4) -> Iterator[Place]:
    """Yield the calls of a function, then the calls of its callers, up to `depth`."""
    call = re.compile(rf"func=(Name\(id|Attribute\(value=Name\([^()]*\(\)\), attr)='{scope[-1]}'")
    for place in file if depth else ():
        if place.scope and call.search(head(place.statement)):
            yield place
            yield from _callers(place.scope, file, depth - 1)


def _above_calls(
    scope: tuple[str, ...], origin: tuple[str, ...], file: list[Place]
) -> tuple[Guard, ...]:
    callers = _callers(scope, file) if scope != origin else ()
    return tuple(guard for place in callers for guard in place.guards)


def _places(
    block: list[ast.stmt],
    scope: tuple[str, ...],
    guards: tuple[Guard, ...],
    in_function: bool = False,
) -> Iterator[Place]:
    for node in block:
        yield Place(scope, guards, node, in_function)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            yield from _places(node.body, (*scope, node.name), guards, isinstance(node, _FUNCTIONS))
        for inner, own in _blocks(node):
            yield from _places(inner, scope, guards + own, in_function)
        for inner, own in _blocks(node) if isinstance(node, ast.If) else ():
            if _always_exits(inner):
                is_a_jump = isinstance(inner[-1], ast.Return | ast.Continue | ast.Break)
                counts = is_a_jump and inner is vars(node)["body"]
                passed = (guard for guard in own if guard.is_own)
                guards += tuple(Guard(words, not truth, counts) for words, truth, _ in passed)


def _always_exits(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_exits(last.body) and _always_exits(last.orelse)
    if isinstance(last, ast.With | ast.Try):
        return _always_exits(last.body)
    return isinstance(last, ast.Return | ast.Continue | ast.Break | ast.Raise)


def _blocks(node: ast.stmt) -> Iterator[tuple[list[ast.stmt], tuple[Guard, ...]]]:
    if isinstance(node, ast.If):
        skipped: tuple[Guard, ...] = ()
        while True:
            earlier = tuple(guard._replace(is_own=False) for guard in skipped)
            yield node.body, earlier + _tests(node.test, True)
            skipped += _tests(node.test, False)
            rest = node.orelse
            if not (rest and isinstance(rest[0], ast.If) and rest[0].col_offset == node.col_offset):
                break
            node = rest[0]
        yield rest, skipped
    elif isinstance(node, ast.While):
        yield node.body, _tests(node.test, True)
        yield node.orelse, (_guard("else"),)
    elif isinstance(node, ast.For | ast.AsyncFor):
        yield node.body, (_guard("for", node.iter),)
        yield node.orelse, (_guard("else", node.iter),)
    elif isinstance(node, ast.With | ast.AsyncWith):
        yield node.body, tuple(_guard("with", item.context_expr) for item in node.items)
    elif isinstance(node, ast.Match):
        for case in node.cases:
            own = _tests(case.guard, True) if case.guard else ()
            yield case.body, (_guard("", node.subject, case.pattern), *own)
    elif isinstance(node, ast.Try):
        yield node.body, (_guard("try"),)
        for handler in node.handlers:
            yield handler.body, (_guard("except", *filter(None, [handler.type])),)
        yield node.orelse, (_guard("else"),)
        yield node.finalbody, (_guard("finally"),)


def _tests(test: ast.expr, truth: bool) -> tuple[Guard, ...]:
    if isinstance(test, ast.BoolOp):
        return tuple(guard for value in test.values for guard in _tests(value, truth))
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _tests(test.operand, not truth)
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.IsNot | ast.NotIn | ast.NotEq):
        truth = not truth
    return (_guard("", test)._replace(truth=truth),)


def _guard(keyword: str, *nodes: ast.AST) -> Guard:
    words = re.findall(r"\w+|[<>]=?", " ".join(map(ast.unparse, nodes)))
    return Guard(frozenset({*words} - {"not", "is", "in"} | {keyword}), True)
