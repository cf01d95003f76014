"""A place in the old and the new version of a module, and patterns that match only there."""

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple, TypedDict

from patchkit.authoring.derive.patterns import patterns_for, quoted_lines
from patchkit.host.ast_walk import COMPOUND, Placed, Region, Scope, StatementRange, region
from patchkit.host.errors import PatchkitError
from patchkit.linediff import Hunk
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import top_line
from patchkit.syntax.branches import Headers, headers_inside
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, fits
from patchkit.syntax.source import Source, last_line

Finder = Callable[[Search, Snippet], Sequence[Placed]]
Within = tuple[str, ...]

Kept = tuple[ast.stmt, ast.stmt]
"""One statement, before and after any change of its own."""

Pair = tuple[int, int]
Likeness = Callable[[int, int], float]
_MAX_COMPARISONS = 10_000
_FEW_SIBLINGS = 8


class Unplaceable(Exception):
    """An edit this small cannot be anchored. The caller falls back to a larger one."""


class Matches(NamedTuple):
    """A pattern's matches in the base, and in the code that earlier edits add."""

    old: Sequence[Placed] = ()
    added: Sequence[Placed] = ()

    @property
    def is_one(self) -> bool:
        return len(self.old) == 1 and not self.added


class Placement(TypedDict):
    """The keyword arguments that say where an edit applies."""

    under: Headers | None
    within: str | Within
    stay: bool


def statements_of(search: Search, pattern: Snippet) -> list[ast.stmt]:
    return [stmts.first for stmts in search.ranges(pattern)]


def anchors_of(search: Search, pattern: Snippet) -> list[ast.stmt]:
    return [stmts.first for stmts in search.anchors(pattern)]


def code_of(search: Search, pattern: Snippet) -> Sequence[Placed]:
    """Return the matching expressions if the pattern is one, and otherwise statements."""
    if pattern.expression:
        return [found.node for found in search.expressions(pattern)]
    return statements_of(search, pattern)


@dataclass(frozen=True)
class Site:
    """One branch of one scope, in both versions of a module."""

    old: Source
    new: Source
    address: Address
    coarse: frozenset[tuple[str, ...]]
    """The scopes in which small edits did not give the new code, and larger ones are needed."""
    headers: Headers = ()
    """The scope's headers above this place, without the early exits that the patch changes."""
    inner: Headers = ()
    """The headers between an expression and its statement."""
    is_nested: bool = False
    """Whether the block is nested in the scope's body."""
    added: list[Region] = field(default_factory=list)
    """The new code that earlier edits have put in, which a later pattern must not match."""

    def __str__(self) -> str:
        return str(self.address)

    def inside(self, name: str) -> "Site":
        address = Address(self.address.module, (*self.address.names, name))
        return Site(self.old, self.new, address, self.coarse)

    def under(self, headers: Headers) -> "Site":
        return replace(self, headers=self.headers + headers, is_nested=True)

    def past(self, exits: Iterable[str]) -> "Site":
        return replace(self, headers=(*self.headers, *exits))

    def at(self, statement: ast.stmt, node: ast.expr) -> "Site":
        return replace(self, inner=headers_inside(statement, node))

    def placement(self, within: Within = (), stay: bool = False) -> Placement:
        """Return an edit's keywords. Outer scopes are edited first, so their new guards apply."""
        frames = within[0] if len(within) == 1 else within
        return {"under": self._all_headers(self.new), "within": frames, "stay": stay}

    def search(self, within: Within = ()) -> Search:
        """Return a search of this branch in the base."""
        return Search(self.old, self.address, within, self._all_headers(self.old))

    def _all_headers(self, source: Source) -> Headers:
        return Search(source, self.address).body.headers + self.headers + self.inner

    def around(self, *patterns: str) -> Iterator[Search]:
        """Yield searches for look-alikes in the outer scope, which is as far as edits follow code.

        They cover only this scope and the siblings that have the rarest name of the patterns. A few
        of those come first, since a common pattern has a look-alike in almost any of them.
        """
        outer = Search(self.old, self.address.outer)
        tokens = [token for text in patterns for token in _tokens(Snippet(text).body[0])]
        own = self.address.scope(self.old.tree)
        members = _members_by_token(outer.scope) if tokens and self.address.names else {}
        candidates = min((members.get(token, []) for token in tokens), key=len, default=[])
        if isinstance(own, ast.Module) or own not in candidates:
            yield outer
            return
        if len(candidates) > _FEW_SIBLINGS:
            yield outer.among([*dict.fromkeys([own, *candidates[:_FEW_SIBLINGS]])])
        yield outer.among(candidates)

    def has_duplicates(self, pattern: str, find: Finder) -> bool:
        return any(len(find(search, Snippet(pattern))) > 1 for search in self.around(pattern))

    def stable_patterns(self, old: ast.stmt, new: ast.stmt) -> Iterator[str]:
        """Yield the patterns that match a statement both before and after its own change."""
        is_kept = self.old.code(old) == self.new.code(new)
        for text in patterns_for(self.old, old):
            with suppress(PatchkitError):
                if is_kept or fits(Snippet(text).body[0], new):
                    yield text

    def frames(self, old: ast.stmt, new: ast.stmt) -> list[str | None]:
        """Return the `within` patterns to try for code inside a statement. None means none."""
        has_a_target = isinstance(old, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return)
        patterns = [] if isinstance(old, COMPOUND) else list(self.stable_patterns(old, new))
        return [*patterns] if has_a_target else [None, *patterns]

    def matches(
        self, pattern: str, find: Finder, within: Within, itself: Placed | None = None
    ) -> Matches:
        """Return what a pattern will match when its edit is made.

        `itself` is the new version of the wanted match, and is not counted.
        """
        try:
            snippet = Snippet(pattern)
            found = find(self.search(within), snippet)
        except (PatchkitError, Mismatch):
            return Matches()
        # If the patch changes a header above, its new code may stand in any branch.
        for headers in (self._all_headers(self.new), None) if self.added else ():
            with suppress(Mismatch):
                later = find(Search(self.new, self.address, within, headers), snippet)
                added = [node for node in later if node is not itself and self._was_added(node)]
                return Matches(found, added)
        return Matches(found)

    def locate(
        self,
        patterns: Iterable[str],
        find: Finder,
        itself: Placed | None = None,
        *,
        frames: Iterable[str | None] = (None,),
        is_common: bool = False,
        new_code: str = "",
    ) -> tuple[str, Placement]:
        """Return the first pattern that matches once in this branch, and the edit's keywords.

        `frames` are patterns for the enclosing statement, tried in turn. If the base already
        had `new_code` there, the edit would look as if it were made, so that is rejected.
        """
        patterns = list(patterns)
        for frame in frames:
            within = (frame,) if frame else ()
            for pattern in patterns:
                is_one = self.matches(pattern, find, within, itself).is_one
                if is_one and not (new_code and self.matches(new_code, find, within).old):
                    stay = is_common or self.has_duplicates(pattern, find)
                    return pattern, self.placement(within, stay)
        raise Unplaceable

    def note_added(self, nodes: Sequence[Placed]) -> None:
        self.added.append(region(nodes))

    def _was_added(self, node: Placed) -> bool:
        start, end = region([node])
        return any(first <= start and end <= last for first, last in self.added)


@dataclass(frozen=True)
class ChangedSpan:
    """Statements added or removed between two unchanged ones."""

    site: Site
    old: StatementRange
    new: StatementRange

    @classmethod
    def of(cls, site: Site, old: list[ast.stmt], new: list[ast.stmt], gap: Hunk) -> "ChangedSpan":
        return cls(
            site,
            StatementRange(old, gap.old.start, gap.old.stop),
            StatementRange(new, gap.new.start, gap.new.stop),
        )

    @property
    def removed(self) -> list[ast.stmt]:
        return self.old.block[self.old.start : self.old.stop]

    @property
    def added(self) -> list[ast.stmt]:
        return self.new.block[self.new.start : self.new.stop]

    @property
    def above(self) -> Kept | None:
        old, new = self.old.previous, self.new.previous
        return (old, new) if old and new else None

    @property
    def below(self) -> Kept | None:
        old, new = self.old.following, self.new.following
        return (old, new) if old and new else None

    def new_lines(self, stmts: StatementRange | None = None) -> tuple[int, int]:
        """Return the first and last line of added statements, with any new comment above."""
        stmts, source = stmts or self.new, self.site.new
        first, top = source.first_line(stmts.first), top_line(source, stmts)
        if self.old.start < len(self.old.block):
            old, there = self.site.old, StatementRange.at(self.old.block, self.old.start)
            known = old.lines[top_line(old, there) - 1 : old.first_line(there.first) - 1]
            while top < first and source.lines[top - 1].strip() in map(str.strip, known):
                top += 1
        return top, last_line(stmts.last)

    def code(self, stmts: StatementRange | None = None) -> str:
        stmts = stmts or self.new
        return quoted_lines(
            self.site.new, *self.new_lines(stmts), stmts.block[stmts.start : stmts.stop]
        )


def _tokens(code: ast.AST) -> Iterator[str | int]:
    """Yield the names, numbers and one-word strings that any match of this code must have."""
    waiting = [code]
    while waiting:  # this reads whole classes, for which `ast.walk` is too slow
        node = waiting.pop()
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Constant):
            value = node.value
            if isinstance(value, int) or (isinstance(value, str) and value.split() == [value]):
                yield value
        elif isinstance(node, ast.Attribute):
            yield node.attr
            waiting.append(node.value)
        else:
            if isinstance(node, ast.FunctionDef):
                yield node.name
            waiting += ast.iter_child_nodes(node)


def _members_by_token(scope: Scope) -> dict[str | int, list[ast.stmt]]:
    """Index a scope's statements by their tokens. The index is cached on the node."""
    if "_members_by_token" not in vars(scope):
        built = vars(scope)["_members_by_token"] = {}
        for member in scope.body:
            for token in set(_tokens(member)):
                built.setdefault(token, []).append(member)
    index: dict[str | int, list[ast.stmt]] = vars(scope)["_members_by_token"]
    return index


def align(
    old: Sequence[Hashable], new: Sequence[Hashable], likeness: Likeness | None = None
) -> list[Pair]:
    """Pair the indices of two sequences: equal keys first, then the most similar between them."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    equal = [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]
    if likeness is None:
        return equal
    similar = [pair for gap in gaps(equal, len(old), len(new)) for pair in _best(gap, likeness)]
    return sorted(equal + similar)


def gaps(pairs: Sequence[Pair], old_size: int, new_size: int) -> Iterator[Hunk]:
    """Yield the ranges that lie between the pairs."""
    for (old_from, new_from), (old_to, new_to) in pairwise(
        [(-1, -1), *pairs, (old_size, new_size)]
    ):
        gap = Hunk(range(old_from + 1, old_to), range(new_from + 1, new_to))
        if gap.old or gap.new:
            yield gap


def _best(gap: Hunk, likeness: Likeness) -> tuple[Pair, ...]:
    """Return the ordered pairs with the highest total similarity."""
    if len(gap.old) * len(gap.new) > _MAX_COMPARISONS:
        return ()
    row: list[tuple[float, tuple[Pair, ...]]] = [(0, ())] * (len(gap.new) + 1)
    for old in gap.old:
        above, row = row, row[:1]
        for column, new in enumerate(gap.new):
            options = [above[column + 1], row[-1]]
            if score := likeness(old, new):
                options.append((above[column][0] + score, (*above[column][1], (old, new))))
            row.append(max(options, key=lambda option: option[0]))
    return row[-1][1]
