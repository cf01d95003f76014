"""The conditions under which a piece of code runs, read from the headers above it.

Conditions are compared in a normal form. The `else` of `if not a`, the body of `if a` and the code
below `if not a: return` are all the same branch, and `case "x"` is the same as `if kind == "x"`.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from patchkit.host.errors import refusal
from patchkit.syntax.branches import Headers, is_exit, is_inside_a_statement
from patchkit.syntax.source import parse

_OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
_OUTSIDE_NORMAL_FLOW = {"def", "class", "except", "finally", "else"}


class Condition(NamedTuple):
    """A condition in normal form.

    A `fact` says that its text is true, and `not` that it is false. `and` and `or` have parts.
    """

    kind: Literal["fact", "not", "and", "or"]
    text: str = ""
    parts: frozenset["Condition"] = frozenset()

    def negated(self) -> "Condition":
        if self.kind in ("fact", "not"):
            return Condition("not" if self.kind == "fact" else "fact", self.text)
        return _joined("or" if self.kind == "and" else "and", map(Condition.negated, self.parts))

    def conjuncts(self) -> frozenset["Condition"]:
        return self.parts if self.kind == "and" else frozenset([self])

    def extends(self, old: "Condition") -> bool:
        """Return whether this is `old`, perhaps with more operands at any depth."""
        if self == old or any(part.extends(old) for part in self.parts):
            return True
        return (
            bool(old.parts)
            and self.kind == old.kind
            and all(any(part.extends(was) for part in self.parts) for was in old.parts)
        )


@dataclass
class Guards:
    """The conditions that hold at one place in the code."""

    enclosing: list[Condition] = field(default_factory=list)
    """One for each block around the code, from the outermost."""
    exits: list[Condition] = field(default_factory=list)
    """True because the early exits above were not taken."""
    skipped: list[Condition] = field(default_factory=list)
    """True because an earlier `elif` or `case` was not taken. Upstream may add or drop those."""
    inside: list[Condition] = field(default_factory=list)
    """The conditions, keys and keywords within the statement."""

    def are_kept_in(self, now: "Guards") -> bool:
        """Return whether `now` is the same branch. It may be below additional early exits."""
        return (
            self.enclosing == now.enclosing
            and set(self.exits) <= set(now.exits)
            and not self._are_contradicted_in(now)
        )

    def are_extended_in(self, now: "Guards") -> bool:
        """Return whether every guard still holds in `now`, perhaps with more operands."""
        known = now._known()
        changed = _conjuncts([*self.enclosing, *self.exits]) - known
        return (
            all(any(new.extends(old) for new in known) for old in changed)
            and not any(_weakens(new, changed, known) for new in known if new.kind == "or")
            and not self._are_contradicted_in(now)
            and all(self.needs(new) for new in now.enclosing if _is_outside_normal_flow(new))
        )

    def hold_inside(self, now: "Guards") -> bool:
        """Return whether the guards within the statement are the same in `now`, or extended."""
        pairs = zip(self.inside, now.inside, strict=False)
        are_extended = (Guards([old]).are_extended_in(Guards([new])) for old, new in pairs)
        return len(self.inside) == len(now.inside) and all(are_extended)

    def needs(self, condition: Condition) -> bool:
        """Return whether a condition is one of these guards, perhaps with more operands."""
        return any(map(condition.extends, _conjuncts([*self.enclosing, *self.exits])))

    def covers(self, condition: Condition) -> bool:
        """Return whether a condition is one of these guards, give or take some operands."""
        own = [*self.enclosing, *self.exits]
        return self.needs(condition) or any(guard.extends(condition) for guard in own)

    def are_implied_by(self, now: "Guards") -> bool:
        """Return whether each guard is in `now`, as it is or with more operands."""
        known = now._known()
        own = _conjuncts([*self.enclosing, *self.exits])
        return all(any(new.extends(old) for new in known) for old in own)

    def is_ruled_out_by(self, condition: Condition) -> bool:
        """Return whether code under these guards can never run while `condition` holds."""
        known = self._known()
        return any(part.negated().conjuncts() <= known for part in condition.conjuncts())

    def _known(self) -> frozenset[Condition]:
        return _conjuncts([*self.enclosing, *self.exits, *self.skipped])

    def _are_contradicted_in(self, now: "Guards") -> bool:
        known = now._known()
        new_branches = set(now.skipped) - set(self.skipped)
        if any(Guards(self.enclosing).is_ruled_out_by(earlier) for earlier in new_branches):
            return True
        opposites = (old.negated() for old in self._known() - known)
        return any(
            all(any(new.extends(part) for new in known) for part in opposite.conjuncts())
            for opposite in opposites
        )


@lru_cache(maxsize=4096)
def guards_of(headers: Headers) -> Guards:
    """Return the guards that some headers stand for. The result is cached: do not change it."""
    reader = _Reader()
    for header in headers:
        try:
            reader.read(header)
        except (SyntaxError, IndexError, AttributeError, TypeError):
            raise refusal(
                f"{header!r} is not a valid header at that position in `under`",
                'write the headers from the outermost, like under=["if ready", "else", "try"]',
            ) from None
    return reader.guards


def condition_of(test: ast.expr) -> Condition:
    """Convert a test to normal form."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return condition_of(operand).negated()
        case ast.BoolOp(op=operator, values=values):
            kind: Literal["and", "or"] = "and" if isinstance(operator, ast.And) else "or"
            return _joined(kind, map(condition_of, values))
        case ast.Compare(ops=[operator]) if type(operator) in _OPPOSITES:
            opposite = _OPPOSITES[type(operator)]()
            return condition_of(ast.Compare(test.left, [opposite], test.comparators)).negated()
        case ast.Compare(
            ops=[ast.In()], comparators=[ast.Tuple(elts) | ast.List(elts) | ast.Set(elts)]
        ) if elts:
            return _any_of(ast.Compare(test.left, [ast.Eq()], [value]) for value in elts)
        case ast.Call(func=ast.Name(id="isinstance"), args=[subject, kinds]):
            return _any_of(ast.Call(test.func, [subject, kind], []) for kind in _members(kinds))
    return _fact(ast.unparse(test))


class _Reader:
    """Builds `Guards` from headers, read from the outermost."""

    def __init__(self) -> None:
        self.guards = Guards()
        self._opener = ""
        """The first header of the latest statement."""
        self._tests: list[Condition] = []
        """The tests of that statement's branches so far."""

    def read(self, header: str) -> None:
        keyword, _, rest = header.partition(" ")
        enclosing = self.guards.enclosing
        if is_exit(header):
            self.guards.exits.append(_test(rest.rpartition(": ")[0]).negated())
        elif keyword == "...":
            self.guards.inside.append(_test(rest.removeprefix("if ")))
        elif is_inside_a_statement(header):
            self.guards.inside.append(_fact(ast.unparse(_statement(f"f({header})"))))
        elif keyword in ("if", "match"):
            self._opener, self._tests = header, []
            if keyword == "if":
                self._enter(_test(rest))
        elif keyword == "elif" and self._opener.startswith("if "):
            self._enter(_test(rest))
        elif keyword == "case":
            self._enter(_case(_statement(f"{self._opener}:\n {header}: pass")))
        elif header == "else" and self._opener.startswith("if "):
            self._enter(None)
        elif header == "else":
            enclosing[-1] = _fact(f"else of {self._opener}")
        elif keyword in ("except", "finally") and self._opener == "try":
            enclosing[-1] = _handler(header)
        else:
            self._opener = header
            enclosing.append(_opened_by(header))

    def _enter(self, test: Condition | None) -> None:
        """Enter the next branch of an `if` or a `match`. A `test` of None is `else` or `case _`."""
        if self._tests:
            self.guards.enclosing.pop()
            self.guards.skipped.append(self._tests[-1].negated())
        branch = test or _joined("and", (earlier.negated() for earlier in self._tests))
        self.guards.enclosing.append(branch)
        self._tests.append(branch)


def _opened_by(header: str) -> Condition:
    if header == "try" or re.fullmatch(r"(def|class) [\w.]+", header):
        return _fact(header)
    match node := _statement(f"{header}: pass"):
        case ast.While():
            return condition_of(node.test)
        case ast.For():
            return _joined("and", _facts("for", node.iter))
    contexts = (item.context_expr for item in node.items)
    return _joined("and", (fact for context in contexts for fact in _facts("with", context)))


def _facts(keyword: str, node: ast.expr) -> Iterator[Condition]:
    """Yield a fact for each part of a call, so that `enumerate(rows)` extends `rows`."""
    if not isinstance(node, ast.Call):
        yield _fact(f"{keyword} {ast.unparse(node)}")
        return
    yield _fact(f"{keyword} {ast.unparse(node.func)}()")
    yield from (fact for argument in node.args for fact in _facts(keyword, argument))
    yield from (_fact(f"{keyword} {ast.unparse(argument)}") for argument in node.keywords)


def _handler(header: str) -> Condition:
    if header == "finally":
        return _fact(header)
    caught = _statement(f"try: pass\n{header}: pass").handlers[0].type or ast.Name("BaseException")
    return _joined("or", (_fact(f"except {ast.unparse(kind)}") for kind in _members(caught)))


def _case(node: ast.Match) -> Condition | None:
    def matched(pattern: ast.pattern) -> Condition | None:
        match pattern:
            case ast.MatchValue(value=value):
                return condition_of(ast.Compare(node.subject, [ast.Eq()], [value]))
            case ast.MatchOr(patterns=patterns):
                return _joined("or", filter(None, map(matched, patterns)))
            case ast.MatchAs(pattern=inner):
                return matched(inner) if inner else None
        return _fact(f"{ast.unparse(node.subject)} matches {ast.unparse(pattern)}")

    [case] = node.cases
    guard = condition_of(case.guard) if case.guard else None
    parts = [part for part in (matched(case.pattern), guard) if part]
    return _joined("and", parts) if parts else None


def _members(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Tuple(elts=[_, *_] as members):
            return members
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return [*_members(left), *_members(right)]
    return [node]


def _joined(kind: Literal["and", "or"], conditions: Iterable[Condition]) -> Condition:
    groups = (part.parts if part.kind == kind else [part] for part in conditions)
    parts = frozenset(part for group in groups for part in group)
    return next(iter(parts)) if len(parts) == 1 else Condition(kind, parts=parts)


def _any_of(tests: Iterable[ast.expr]) -> Condition:
    return _joined("or", (_fact(ast.unparse(test)) for test in tests))


def _conjuncts(conditions: Iterable[Condition]) -> frozenset[Condition]:
    return frozenset(part for condition in conditions for part in condition.conjuncts())


def _weakens(either: Condition, guards: frozenset[Condition], known: frozenset[Condition]) -> bool:
    """Return whether an `or` contains the guards but does not really extend them.

    `a or b` does not extend `a and b`. Nor does it extend `a` at a place where `b` is known to
    hold.
    """
    extended = {part: frozenset(filter(part.extends, guards)) for part in either.parts}
    kinds = set(filter(None, extended.values()))
    is_other_case = any(not own and part.conjuncts() <= known for part, own in extended.items())
    return len(kinds) > 1 or (bool(kinds) and is_other_case)


def _is_outside_normal_flow(condition: Condition) -> bool:
    """Return whether a condition stands for a block outside the normal flow, such as `except`."""
    keyword = condition.text.partition(" ")[0]
    return keyword in _OUTSIDE_NORMAL_FLOW or any(map(_is_outside_normal_flow, condition.parts))


def _fact(text: str) -> Condition:
    return Condition("fact", text)


def _test(code: str) -> Condition:
    return condition_of(_statement(f"({code})").value)


def _statement(code: str) -> Any:
    return parse(code).body[0]
