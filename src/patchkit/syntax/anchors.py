"""Finding where to insert code between two anchors.

Upstream may have changed one anchor, or added code between them. Whether the order of that code and
the new code matters is judged from the names that they use.

It could matter if both make the same call, if one changes what the other uses, or if one can leave
the block. The edit is then refused, as it is if the anchors have swapped places.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from patchkit.host.ast_walk import (
    Definition,
    StatementRange,
    child_blocks,
    is_docstring,
    region,
)
from patchkit.syntax.blocks import Side
from patchkit.syntax.effects import LOGGERS, simple_statements
from patchkit.syntax.mismatch import ConflictAtPlace, Mismatch, ambiguous, headline, shorten
from patchkit.syntax.search import Search, may_have_become
from patchkit.syntax.snippet import Snippet, same

_EXITS = (ast.Return, ast.Break, ast.Continue)
_Chain = tuple[str, ...]
"""`a.b[0].c` as ("a", "b", "c")."""
_Call = tuple[str, str]
"""A function's name, and its first argument if that is a string, such as a flag."""
_TOO_GENERAL = {(), ("self",), ("logger",)}


def between(
    search: Search, after: Snippet | None, before: Snippet | None, code: Snippet, strict: bool
) -> tuple[Side, StatementRange] | None:
    """Return where `code` goes, or None if it is already there.

    An anchor of None stands for that end of the block. With `strict`, the anchors must be adjacent.
    """
    anchors = _Anchors(search, after, before, code)
    both = [left for left in anchors.lefts if any(map(left.meets, anchors.rights))]
    done = [copy for copy in anchors.copies if all(_touching(copy, anchors.lefts, anchors.rights))]
    if len(both) + len(done) > 1:
        places = [*(gap.anchor("after")[1] for gap in both), *done]
        raise ambiguous(anchors.sought, search.address.label, [place.first for place in places])
    if both or done:
        return both[0].anchor("after") if both else None
    if strict:
        raise anchors.not_adjacent()
    return anchors.place_by_one()


class Gap(NamedTuple):
    """The place before `block[at]`."""

    block: list[ast.stmt]
    at: int

    def meets(self, other: "Gap") -> bool:
        return self.block is other.block and self.at == other.at

    @property
    def position(self) -> tuple[int, int]:
        return region([self.block[self.at - 1]])[1] if self.at else region(self.block)[0]

    def anchor(self, side: Side) -> tuple[Side, StatementRange]:
        if self.at == len(self.block) or (side == "after" and self.at):
            return "after", StatementRange.at(self.block, self.at - 1)
        return "before", StatementRange.at(self.block, self.at)


def start_of(block: list[ast.stmt]) -> Gap:
    """Return the start of a block, below its docstring and `__future__` imports."""
    futures = sum(
        isinstance(node, ast.ImportFrom) and node.module == "__future__" for node in block
    )
    return Gap(block, is_docstring(block[0]) + futures)


def with_same_effect(ours: list[ast.stmt], block: list[ast.stmt]) -> list[ast.stmt]:
    """Return the statements of a block that repeat a call of `ours`, or set the same attribute."""
    own = list(simple_statements(ours))
    return [node for node in block if any(_has_same_effect(mine, node) for mine in own)]


class _Anchors:
    """The matches of two anchors: `lefts` are the gaps after one, `rights` before the other."""

    def __init__(
        self, search: Search, after: Snippet | None, before: Snippet | None, code: Snippet
    ) -> None:
        self.search, self.after, self.before, self.code = search, after, before, code
        self.sought = " / ".join(pattern.text for pattern in (after, before) if pattern)
        self.copies = search.copies(code)
        self.lefts = [Gap(stmts.block, stmts.stop) for stmts in self._found(after)]
        self.rights = [Gap(stmts.block, stmts.start) for stmts in self._found(before)]
        if not after:
            self.lefts = [start_of(block) for block in search.blocks]
        if not before:
            self.rights = [Gap(block, len(block)) for block in search.blocks]

    def place_by_one(self) -> tuple[Side, StatementRange] | None:
        """Place the code by a single anchor, which must be under exactly the edit's conditions."""
        trusted = {id(inner) for block in self.search.blocks for inner in _unconditional(block)}
        left, right = (
            [gap for gap in side if id(gap.block) in trusted] for side in (self.lefts, self.rights)
        )
        # The end of a block always matches, so a real anchor in a nested block overrules it.
        is_by_an_end = not (self.after and left) and not (self.before and right)
        if max(len(left), len(right)) != 1 or (
            is_by_an_end and self._is_nested_in(self.after or self.before, [*left, *right][0].block)
        ):
            raise self.not_adjacent()
        for these, those in (left, self.rights), (self.lefts, right):
            if these and those and not any(a.position <= b.position for a in these for b in those):
                raise self._mismatch("are in the opposite order", these[0])
        for copy in self.copies:
            if id(copy.block) not in trusted:
                continue
            start = Gap(copy.block, copy.start)
            is_between = left and right and left[0].position <= start.position <= right[0].position
            if is_between or any(_touching(copy, left, right)):
                return None
            raise self._mismatch("are apart, and the new code is already elsewhere", start)
        if left and (self.after or not right):
            place = left[0].anchor("after")
        else:
            place = right[0].anchor("before")
        if left and right and left[0].block is right[0].block:
            self._require_unrelated(left[0].block[left[0].at : right[0].at])
        elif left:
            self._require_unrelated(self._up_to(self.before, left[0], "before"))
        else:
            self._require_unrelated(self._up_to(self.after, right[0], "after"))
        return place

    def _up_to(self, lost: Snippet | None, gap: Gap, side: Side) -> list[ast.stmt]:
        """Return the code that upstream may have added between a gap and the missing anchor.

        It ends at the farthest statement that the anchor may have become, or else at the end of the
        block, so that a missing anchor never lets more through than one that is found.
        """
        onward = gap.block[gap.at :] if side == "before" else gap.block[: gap.at][::-1]
        if lost is None:
            return onward
        found = [stmts.first for stmts in self.search.in_any_branch().anchors(lost)]
        pattern = lost.body[0]

        def passed(block: list[ast.stmt]) -> list[ast.stmt] | None:
            for index, node in reversed([*enumerate(block)]):
                if node in found or may_have_become(pattern, node):
                    return block[:index]
                for inner in () if isinstance(node, Definition) else child_blocks(node):
                    if (rest := passed(inner if side == "before" else inner[::-1])) is not None:
                        return [*block[:index], *rest]
            return None

        if (between := passed(onward)) is not None:
            return between
        if self._is_nested_in(lost, gap.block):  # and so on the wrong side
            raise self._mismatch("are in the opposite order", gap)
        return onward

    def _require_unrelated(self, neighbours: Sequence[ast.stmt]) -> None:
        """Raise if the order of the new code and upstream's code at that place could matter."""
        for statement in neighbours:
            if why := _why_order_matters(self.code.body, statement):
                raise ConflictAtPlace(
                    f"upstream has changed the code at that place in {self.search.address.label}, "
                    "and the order matters",
                    f"found: {shorten(headline(statement))} (line {statement.lineno})",
                    why,
                    line=statement.lineno,
                )

    def not_adjacent(self) -> Mismatch:
        """Return the error for anchors that are not adjacent."""
        anywhere = self.search.in_any_branch()
        patterns = filter(None, (self.after, self.before))
        # Report an anchor that is gone before one that is in another branch.
        for pattern in sorted(patterns, key=lambda pattern: bool(anywhere.anchors(pattern))):
            self.search.only(self._found(pattern), pattern)
        return self._mismatch("are no longer adjacent", [*self.lefts, *self.rights][0])

    def _found(self, pattern: Snippet | None) -> list[StatementRange]:
        """Return the matches of an anchor, except inside copies of the inserted code."""
        ranges = self.search.anchors(pattern) if pattern else []
        return [
            stmts for stmts in ranges if not any(copy.holds(stmts.first) for copy in self.copies)
        ]

    def _is_nested_in(self, pattern: Snippet | None, block: list[ast.stmt]) -> bool:
        ranges = self.search.in_any_branch().anchors(pattern) if pattern else []
        return any(StatementRange(block, 0, len(block)).holds(stmts.first) for stmts in ranges)

    def _mismatch(self, what: str, gap: Gap) -> Mismatch:
        found = gap.anchor("after")[1].first
        return Mismatch(
            f"the two anchors {what} in {self.search.address.label}",
            f"sought: {shorten(self.sought)}",
            f"found: {shorten(headline(found))} (line {found.lineno})",
            line=found.lineno,
        )


def _touching(stmts: StatementRange, lefts: list[Gap], rights: list[Gap]) -> tuple[bool, bool]:
    start, stop = Gap(stmts.block, stmts.start), Gap(stmts.block, stmts.stop)
    return any(map(start.meets, lefts)), any(map(stop.meets, rights))


def _unconditional(block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Yield a block, and the bodies of `with` and `try` in it, which run whenever it does."""
    yield block
    for statement in block:
        if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
            yield from _unconditional(statement.body)


def _why_order_matters(ours: list[ast.stmt], theirs: ast.stmt) -> str | None:
    # A new check can run before or after other code, but new code may rely on upstream's check.
    if _has(ours, _EXITS) or _has([theirs], (*_EXITS, ast.Raise, ast.Assert)):
        return "one can leave the block before the other runs"
    one, other = _Names(ours), _Names([theirs])
    if called := sorted(_effects(ours) & _calls([theirs]) | _effects([theirs]) & _calls(ours)):
        return f"both call: {', '.join(name for name, _ in called)}"
    alike = one.methods & other.methods  # two flags on one parser go in either order
    return _both_use([*one.changes_for(other, alike), *other.changes_for(one, alike)])


def _has(code: list[ast.stmt], kinds: tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in simple_statements(code))


def _has_same_effect(mine: ast.stmt, theirs: ast.stmt) -> bool:
    if attributes := _attributes_set(mine):
        return not attributes.isdisjoint(_attributes_set(theirs))
    call, other = _call_of(mine), _call_of(theirs)
    if not (call and other and _effects([mine]) & _calls([theirs]) and same(call.func, other.func)):
        return False
    # `rows.append(a)` and `rows.append(b)` are two things.
    one, two = ({ast.dump(node) for node in _arguments(side)} for side in (call, other))
    return not one or not two or not one.isdisjoint(two)


def _attributes_set(statement: ast.stmt) -> set[str]:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return {ast.unparse(target) for target in targets if isinstance(target, ast.Attribute)}


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _call_of(statement: ast.stmt) -> ast.Call | None:
    value = getattr(statement, "value", None)
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) else None


def _effects(code: list[ast.stmt]) -> set[_Call]:
    """Return the calls whose result is not used."""
    return _calls([node for node in simple_statements(code) if isinstance(node, ast.Expr)])


def _calls(code: list[ast.stmt]) -> set[_Call]:
    found = set()
    for call in filter(None, map(_call_of, simple_statements(code))):
        if (chain := _chain(call.func)) and chain[0] not in LOGGERS:
            first = getattr(call.args[0], "value", None) if call.args else None
            found.add((chain[-1], first if isinstance(first, str) else ""))
    return found


def _both_use(chains: Iterable[_Chain]) -> str | None:
    names = ", ".join(sorted({".".join(chain) for chain in chains}))
    return f"both use: {names}" if names else None


@dataclass
class _Names:
    """The names that some code reads, writes and calls."""

    code: list[ast.stmt]
    used: set[_Chain] = field(default_factory=set)
    written: set[_Chain] = field(default_factory=set)
    methods: set[_Chain] = field(default_factory=set)
    """Methods whose result is not used. They are assumed to change their object."""

    def __post_init__(self) -> None:
        nodes = [node for statement in self.code for node in ast.walk(statement)]
        inner = {
            id(node.value) for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)
        }
        loops = (node.target for node in nodes if isinstance(node, ast.comprehension))
        own = {
            node.id for target in loops for node in ast.walk(target) if isinstance(node, ast.Name)
        }
        for node in nodes:
            chain = (node.name,) if isinstance(node, Definition) else _chain(node)
            if chain and chain[0] not in own and (id(node) not in inner):
                self.used.add(chain)
                if not isinstance(getattr(node, "ctx", None), ast.Load):
                    self.written.add(chain)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self.methods.add(_chain(node.value.func))

    def changes_for(self, other: "_Names", harmless: set[_Chain]) -> Iterator[_Chain]:
        objects = {chain[:-1] for chain in self.methods - harmless}
        for changed in (self.written | objects) - _TOO_GENERAL:
            for used in other.used - _TOO_GENERAL:
                if all(a == b for a, b in zip(changed, used, strict=False)):
                    yield min(changed, used, key=len)


def _chain(node: ast.AST) -> _Chain:
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Subscript(value=value):
            return _chain(value)
        case ast.Attribute(value=value, attr=name) if start := _chain(value):
            return (*start, name)
    return ()
