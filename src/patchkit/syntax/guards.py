"""What the headers above a piece of code say about when it runs.

Conditions are compared in a normal form, so the `else` of `if not a` is the same branch as the body
of `if a`, as the code below `if not a: return`, and `case "x"` is the same as `if kind == "x"`.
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
_SET_APART = {"def", "class", "except", "finally", "else"}


class Condition(NamedTuple):
    """A `fact` says that its text is true, and `not` that it is false. The others have parts."""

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
        """Whether this is `old`, or `old` with more operands joined to it or to its parts."""
        if self == old or any(part.extends(old) for part in self.parts):
            return True
        return (
            bool(old.parts)
            and self.kind == old.kind
            and all(any(part.extends(was) for part in self.parts) for was in old.parts)
        )


@dataclass
class Guards:
    enclosing: list[Condition] = field(default_factory=list)
    """One for each block around the code, from the outermost."""
    exits: list[Condition] = field(default_factory=list)
    """True since the code above did not leave."""
    skipped: list[Condition] = field(default_factory=list)
    """True since an earlier `elif` or `case` was not taken. Those come and go freely."""
    inside: list[Condition] = field(default_factory=list)
    """Within the statement."""

    def are_kept_in(self, now: "Guards") -> bool:
        """Whether `now` is the same branch. It may lie below more early exits."""
        return (
            self.enclosing == now.enclosing
            and set(self.exits) <= set(now.exits)
            and not self._are_contradicted_in(now)
        )

    def are_extended_in(self, now: "Guards") -> bool:
        """Whether each guard still holds in `now`, on the same side, with perhaps more to it."""
        known = now._known()
        changed = _conjuncts([*self.enclosing, *self.exits]) - known
        return (
            all(any(new.extends(old) for new in known) for old in changed)
            and not any(_gives_up(new, changed, known) for new in known if new.kind == "or")
            and not self._are_contradicted_in(now)
            and all(self.needs(new) for new in now.enclosing if _is_set_apart(new))
        )

    def hold_inside(self, now: "Guards") -> bool:
        """Whether the guards within the statement are the same in `now`, or extended."""
        pairs = zip(self.inside, now.inside, strict=False)
        are_extended = (Guards([old]).are_extended_in(Guards([new])) for old, new in pairs)
        return len(self.inside) == len(now.inside) and all(are_extended)

    def needs(self, condition: Condition) -> bool:
        """Whether a condition stands for one of these guards."""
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
    """The result is shared, and must not be changed."""
    reader = _Reader()
    for header in headers:
        try:
            reader.read(header)
        except (SyntaxError, IndexError, AttributeError, TypeError):
            raise refusal(
                f"{header!r} is not a header that can stand there in `under`",
                'write the headers from the outermost, like under=["if ready", "else", "try"]',
            ) from None
    return reader.guards


def condition_of(test: ast.expr) -> Condition:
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
    def __init__(self) -> None:
        self.guards = Guards()
        self._opener = ""
        """The first header of the latest statement."""
        self._tests: list[Condition] = []
        """Of that statement's branches so far."""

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
        """Into the next branch of an `if` or a `match`. None is the one that takes the rest."""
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
    """One for each part of a call, so that `enumerate(rows)` extends `rows`, and so `f(a, b)`."""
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


def _gives_up(either: Condition, guards: frozenset[Condition], known: frozenset[Condition]) -> bool:
    """Whether an `or` has the guards, and still is no extension of them.

    `a or b` is none of `a and b`. Nor is it one of `a` where `b` is known to be what holds.
    """
    served = {part: frozenset(filter(part.extends, guards)) for part in either.parts}
    kinds = set(filter(None, served.values()))
    is_another = any(not own and part.conjuncts() <= known for part, own in served.items())
    return len(kinds) > 1 or (bool(kinds) and is_another)


def _is_set_apart(condition: Condition) -> bool:
    """Whether it stands for a block that is no part of the normal flow around it."""
    keyword = condition.text.partition(" ")[0]
    return keyword in _SET_APART or any(map(_is_set_apart, condition.parts))


def _fact(text: str) -> Condition:
    return Condition("fact", text)


def _test(code: str) -> Condition:
    return condition_of(_statement(f"({code})").value)


def _statement(code: str) -> Any:
    return parse(code).body[0]
