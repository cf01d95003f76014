"""Finding the matches of a pattern in one scope, and code that resembles them."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    Expression,
    Region,
    Scope,
    StatementRange,
    bound_names,
    encloses,
    expressions,
    own_nodes,
    region,
    statements,
)
from patchkit.host.caching import cached_property
from patchkit.syntax.address import Address, members_named
from patchkit.syntax.branches import (
    Branch,
    Headers,
    block_for_pattern,
    body_of,
    branches_in,
    describe_headers,
    headers_above,
    headers_inside,
)
from patchkit.syntax.guards import guards_of
from patchkit.syntax.mismatch import Mismatch, NotFound, ambiguous, headline, missing
from patchkit.syntax.snippet import Snippet, fits, same
from patchkit.syntax.source import Source

Found = TypeVar("Found", StatementRange, Expression)
Comparison = Callable[[object, object], bool]

MIN_SIMILARITY = 0.5
_DISTINCTIVE_LENGTH = 16


class Search:
    """Searches the scope that an address names, limited by `within` and `under`."""

    def __init__(
        self,
        source: Source,
        address: Address,
        within: Sequence[str] = (),
        under: Headers | None = None,
    ) -> None:
        self.source, self.address = source, address
        self.scope = address.scope(source.tree, lambda node: self._is_defined_under(node, under))
        self.blocks = [self.scope.body]
        self._members_only = False
        self._regions: list[Region] | None = None
        self.under: Headers | None = None
        for step in within:
            self._narrow(Snippet(step))
        if under is not None:
            self._enter(under, is_narrowed=bool(within))

    @cached_property
    def body(self) -> Branch:
        return body_of(self.source.tree, self.scope)

    @cached_property
    def owner(self) -> Scope:
        """The module, class or function that the scope is defined in."""
        outer = self.address.outer
        return outer.scope(self.source.tree, lambda node: encloses(node, self.scope))

    def among(self, members: list[ast.stmt]) -> "Search":
        """Return a search of only these statements of the scope."""
        other = copy.copy(self)
        other.scope, other._members_only = ast.Module(members, []), True
        other.blocks = [members]
        return other

    def in_any_branch(self) -> "Search":
        """Return this search without its `under`."""
        other = copy.copy(self)
        other.under = None
        return other

    @property
    def span(self) -> tuple[int, int]:
        return self.source.span(self.scope)

    @property
    def block(self) -> list[ast.stmt]:
        """The block that `within` and `under` select. Raises unless there is exactly one."""
        if len(self.blocks) != 1:
            raise Mismatch(
                f"`within` names {len(self.blocks)} blocks in {self.address.label}, not one",
                next_step="give the edit a narrower `within`",
            )
        return self.blocks[0]

    def ranges(self, code: Snippet, equal: Comparison = fits) -> list[StatementRange]:
        """Return every sequence of statements that matches, at any depth."""
        size = len(code.body)
        return [
            StatementRange(stmts.block, stmts.start, stmts.start + size)
            for stmts in self._candidates(code)
            if stmts.start + size <= len(stmts.block)
            and all(map(equal, code.body, stmts.block[stmts.start : stmts.start + size]))
            and self.is_within(stmts.first)
        ]

    def expressions(self, code: Snippet, equal: Comparison = fits) -> list[Expression]:
        pattern, holders = code.expression, self._candidates(code)
        if strings := _strings(code.body[0]):  # they tell apart many calls of one function
            holders = (stmts for stmts in holders if strings <= _strings(stmts.first))
        matches = (found for found in expressions(holders) if equal(pattern, found.node))
        return list(filter(self._has_expression, matches))

    def anchors(self, pattern: Snippet) -> list[StatementRange]:
        """Return the statements that match, or that contain an expression that does."""
        if pattern.expression is None:
            return self.ranges(pattern)
        holders = (found.statement for found in self.in_any_branch().expressions(pattern))
        ranges = {id(stmts.first): stmts for stmts in holders}.values()
        return [stmts for stmts in ranges if self._is_in_branch(stmts.first)]

    def only(self, found: Sequence[Found], pattern: Snippet) -> Found:
        """Return the single match. Raises if there are none or several."""
        if len(found) > 1:
            raise ambiguous(pattern.text, self.address.label, [_node(match) for match in found])
        if not found:
            raise self._missing(pattern)
        return found[0]

    def member(self, name: str) -> StatementRange:
        """Return the scope's one field or definition of this name."""
        found = [stmts for stmts in members_named(self.scope, name) if stmts.block is self.block]
        if len(found) > 1:
            raise ambiguous(name, self.address.label, [stmts.first for stmts in found])
        if not found:
            members = self.block
            names = ((bound, node.lineno) for node in members for bound in bound_names(node))
            raise missing(name, self.address.label, names)
        return found[0]

    def copies(self, code: Snippet) -> list[StatementRange]:
        """Return the places that already have exactly this code."""
        return self.ranges(code, same)

    def _narrow(self, step: Snippet) -> None:
        """Apply one step of `within`. It may match several times, unlike the edit's pattern."""
        if step.expression:
            self.blocks, found = [], [[match.node] for match in self.expressions(step)]
            self._regions = [region(nodes) for nodes in found]
        else:
            ranges = self.ranges(step)
            clauses = [block_for_pattern(step.body[0], stmts.first) for stmts in ranges]
            self.blocks = list(filter(None, clauses))
            simple = [[stmts.first] for stmts in ranges if not isinstance(stmts.first, COMPOUND)]
            self._regions = list(map(region, [*self.blocks, *simple]))
        if not self._regions:
            raise self._missing(step)

    def _is_defined_under(self, definition: Definition, under: Headers | None) -> bool:
        around = guards_of(body_of(self.source.tree, definition).headers).enclosing
        return bool(under and around) and guards_of(under or ()).enclosing[: len(around)] == around

    def _enter(self, under: Headers, is_narrowed: bool) -> None:
        guards = guards_of(under)

        def is_wanted(branch: Branch) -> bool:
            return guards.are_kept_in(guards_of(branch.headers_with_exits()))

        blocks = [branch.block for branch in branches_in(self.body, is_wanted)]
        if not blocks:
            raise Mismatch(
                f"the branch that the edit was made in is gone from {self.address.label}",
                f"expected: {describe_headers(under)}",
                line=getattr(self.scope, "lineno", None),
            )
        if is_narrowed:
            blocks = [block for block in blocks if any(block is own for own in self.blocks)]
        self.blocks, self.under = blocks, under

    def is_within(self, node: ast.stmt | ast.expr) -> bool:
        start, end = region([node])
        if self._regions is not None and not any(
            first <= start and end <= last for first, last in self._regions
        ):
            return False
        return self._is_in_branch(node)

    def _is_in_branch(self, node: ast.stmt | ast.expr) -> bool:
        if self.under is None:
            return True
        return guards_of(self.under).are_kept_in(guards_of(headers_above(self.body, node)))

    def _has_expression(self, found: Expression) -> bool:
        if self.under is not None:
            inside = guards_of(headers_inside(found.statement.first, found.node))
            if not guards_of(self.under).hold_inside(inside):
                return False
        return self.is_within(found.node)

    def _candidates(self, code: Snippet) -> Iterator[StatementRange]:
        """Yield the scope's statements, skipping those without the pattern's longest name."""
        if not (name := code.longest_name):
            yield from statements(self.scope)
        elif self._members_only:  # the text between them need not be read
            for index, member in enumerate(self.scope.body):
                yield StatementRange.at(self.scope.body, index)
                yield from self.source.mentioning(name, member)
        else:
            yield from self.source.mentioning(name, self.scope)

    def _missing(self, pattern: Snippet) -> Mismatch:
        return NotFound(self.address.label, lambda: self._explain_missing(pattern))

    def _explain_missing(self, pattern: Snippet) -> Mismatch:
        mismatch = self._nearest(pattern)
        if self.under is not None:
            mismatch.details += (f"expected: {describe_headers(self.under)}",)
            for stmts in self.in_any_branch().anchors(pattern)[:1]:
                if not self._is_in_branch(stmts.first):
                    now = describe_headers(headers_above(self.body, stmts.first))
                    mismatch.details += (
                        f"found in another branch: line {stmts.first.lineno}, {now}",
                    )
        return mismatch

    def _nearest(self, pattern: Snippet) -> Mismatch:
        nodes: list[ast.stmt | ast.expr]
        if pattern.expression is None:
            nodes = [stmts.first for stmts in statements(self.scope)]
        else:
            nodes = [found.node for found in expressions(statements(self.scope))]
        nodes = [*filter(self.is_within, nodes)] or nodes
        kind = type(pattern.expression or pattern.body[0])
        alike = [node for node in nodes if isinstance(node, kind)] or nodes
        candidates = ((headline(node), node.lineno) for node in alike)
        return missing(pattern.text, self.address.label, candidates)


def similar_statements(search: Search, code: Snippet) -> list[ast.stmt]:
    """Return the statements of the whole scope that resemble one of the code's."""
    present = (stmts.first for stmts in statements(search.scope))
    return [node for node in present if any(resembles(old, node) for old in code.body)]


def resembles(old: ast.stmt, now: ast.stmt) -> bool:
    """Return whether two statements have the same target or callee, or mostly the same words."""
    if subject := _target_or_callee(old):
        other = _target_or_callee(now)
        return bool(other) and all(map(same, subject, other))
    if names := bound_names(old):
        return not set(names).isdisjoint(bound_names(now))
    words = (headline(node).partition(" ")[2] for node in (old, now))  # without keyword
    return type(old) is type(now) and word_similarity(*words) >= MIN_SIMILARITY


def may_have_become(old: ast.stmt, now: ast.stmt) -> bool:
    """Like `resembles`, but also true if both set a common name or both return."""
    both_return = isinstance(old, ast.Return) and isinstance(now, ast.Return)
    shares_a_name = not set(bound_names(old)).isdisjoint(bound_names(now))
    return both_return or shares_a_name or resembles(old, now)


def is_distinctive(code: str) -> bool:
    """Return whether code is too long to appear somewhere by chance."""
    return sum(map(len, re.findall(r"\w+", code))) >= _DISTINCTIVE_LENGTH


def words_of(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def word_similarity(one: str, other: str) -> float:
    """Return how alike two texts are, from 0 (no word in common) to 1."""
    ours, theirs = (Counter(re.findall(r"\w+", text)) for text in (one, other))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total() or 1)


def _strings(statement: ast.stmt) -> set[str]:
    """Return a statement's strings, except those in its blocks. They are cached on the node."""
    if "_strings" not in vars(statement):
        values = (node.value for node in own_nodes(statement) if isinstance(node, ast.Constant))
        vars(statement)["_strings"] = {value for value in values if isinstance(value, str)}
    return cast(set[str], vars(statement)["_strings"])


def _node(found: StatementRange | Expression) -> ast.stmt | ast.expr:
    return found.first if isinstance(found, StatementRange) else found.node


def _target_or_callee(statement: ast.stmt) -> list[ast.expr]:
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
