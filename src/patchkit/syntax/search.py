"""Finding the one place in a scope that a pattern means."""

import ast
from collections.abc import Callable, Sequence
from typing import TypeVar

from patchkit.syntax.address import Address, members_named
from patchkit.syntax.clauses import clause_meant
from patchkit.syntax.compare import fits, same
from patchkit.syntax.mismatch import Mismatch, ambiguous, headline, missing
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source
from patchkit.syntax.walk import (
    COMPOUND,
    Expression,
    Region,
    Run,
    Sieve,
    bound_names,
    expressions,
    region,
    statements,
)

Found = TypeVar("Found", Run, Expression)
Comparison = Callable[[object, object], bool]


class Search:
    """The scope that an address names in one file, less what lies outside `within`."""

    def __init__(self, source: Source, address: Address, within: Sequence[str] = ()) -> None:
        self.source, self.address = source, address
        self.scope = address.scope(source.tree)
        self.blocks = [self.scope.body]
        self._regions: list[Region] | None = None
        for step in within:
            self._narrow(Snippet(step))

    @property
    def span(self) -> tuple[int, int]:
        if isinstance(self.scope, ast.Module):
            return 0, len(self.source.text)
        return self.source.start(self.scope), self.source.end(self.scope)

    @property
    def block(self) -> list[ast.stmt]:
        """The one block that is meant."""
        if len(self.blocks) != 1:
            raise Mismatch(
                f"`within` names {len(self.blocks)} blocks in {self.address.label}, not one",
                next_step="give the edit a narrower `within`",
            )
        return self.blocks[0]

    def runs(self, code: Snippet, equal: Comparison = fits) -> list[Run]:
        """Every run of statements that matches, at any depth."""
        size = len(code.body)
        return [
            Run(run.block, run.start, run.start + size)
            for run in statements(self.scope, only=self._sieve(code))
            if run.start + size <= len(run.block)
            and all(map(equal, code.body, run.block[run.start : run.start + size]))
            and self.is_within(run.first)
        ]

    def expressions(self, code: Snippet, equal: Comparison = fits) -> list[Expression]:
        pattern, candidates = code.expression, expressions(self.scope, self._sieve(code))
        return [it for it in candidates if equal(pattern, it.node) and self.is_within(it.node)]

    def anchors(self, pattern: Snippet) -> list[Run]:
        """The statements that match, or that hold an expression that does."""
        if pattern.expression is None:
            return self.runs(pattern)
        holders = (found.statement for found in self.expressions(pattern))
        return list({id(run.first): run for run in holders}.values())

    def only(self, found: Sequence[Found], pattern: Snippet) -> Found:
        """The single match. None and several are both errors."""
        if len(found) > 1:
            raise ambiguous(pattern.text, self.address.label, [_node(match) for match in found])
        if not found:
            raise self._missing(pattern)
        return found[0]

    def member(self, name: str) -> Run:
        """The one field or definition of the scope that has this name."""
        found = [run for run in members_named(self.scope, name) if run.block is self.block]
        if len(found) > 1:
            raise ambiguous(name, self.address.label, [run.first for run in found])
        if not found:
            members = self.block
            names = ((bound, node.lineno) for node in members for bound in bound_names(node))
            raise missing(name, self.address.label, names)
        return found[0]

    def copies(self, code: Snippet) -> list[Run]:
        """Where exactly this code already stands."""
        return self.runs(code, same)

    def _narrow(self, step: Snippet) -> None:
        """A step may match in several places: it is the edit's own pattern that must match once."""
        if step.expression:
            self.blocks, found = [], [[it.node] for it in self.expressions(step)]
            self._regions = [region(it) for it in found]
        else:
            runs = self.runs(step)
            clauses = [clause_meant(step.body[0], run.first) for run in runs]
            self.blocks = list(filter(None, clauses))
            simple = [[run.first] for run in runs if not isinstance(run.first, COMPOUND)]
            self._regions = list(map(region, [*self.blocks, *simple]))
        if not self._regions:
            raise self._missing(step)

    def is_within(self, node: ast.stmt | ast.expr) -> bool:
        start, end = region([node])
        return self._regions is None or any(it[0] <= start and end <= it[1] for it in self._regions)

    def _sieve(self, code: Snippet) -> Sieve | None:
        """A match has every name of the pattern, and the longest is likely the rarest."""
        name = code.longest_name
        return self.source.may_mention(name, *self.span) if name else None

    def _missing(self, pattern: Snippet) -> Mismatch:
        nodes: list[ast.stmt | ast.expr]
        if pattern.expression is None:
            nodes = [run.first for run in statements(self.scope)]
        else:
            nodes = [found.node for found in expressions(self.scope)]
        nodes = [*filter(self.is_within, nodes)] or nodes
        kind = type(pattern.expression or pattern.body[0])
        alike = [node for node in nodes if isinstance(node, kind)] or nodes
        candidates = ((headline(node), node.lineno) for node in alike)
        return missing(pattern.text, self.address.label, candidates)


def _node(found: Run | Expression) -> ast.stmt | ast.expr:
    return found.first if isinstance(found, Run) else found.node
