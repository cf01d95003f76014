"""Finding the gap between two anchors, where upstream may have changed one or added code between.

Whether the order of two pieces of code matters is judged from the names that they use.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from patchkit.host.ast_walk import (
    COMPOUND,
    Definition,
    Run,
    child_blocks,
    is_docstring,
    region,
    statements,
)
from patchkit.syntax.blocks import Side
from patchkit.syntax.mismatch import Contested, Mismatch, ambiguous, headline, shorten
from patchkit.syntax.search import Search, may_have_become
from patchkit.syntax.snippet import Snippet, same

_EXITS = (ast.Return, ast.Break, ast.Continue)
_Chain = tuple[str, ...]
"""`a.b[0].c` as ("a", "b", "c")."""
_Call = tuple[str, str]
"""A function's own name, and the text that is its first argument, as a flag is."""
_LOGGERS = {"logger", "logging", "print", "warnings"}
_TOO_WIDE = {(), ("self",), ("logger",)}


def between(
    search: Search, after: Snippet | None, before: Snippet | None, code: Snippet, strict: bool
) -> tuple[Side, Run] | None:
    """Where `code` goes, or None if it is there. A landmark of None is that end of the block."""
    marks = _Landmarks(search, after, before, code)
    both = [left for left in marks.lefts if any(map(left.meets, marks.rights))]
    done = [it for it in marks.copies if all(_touching(it, marks.lefts, marks.rights))]
    if len(both) + len(done) > 1:
        places = [*(it.anchor("after")[1] for it in both), *done]
        raise ambiguous(marks.sought, search.address.label, [it.first for it in places])
    if both or done:
        return both[0].anchor("after") if both else None
    if strict:
        raise marks.parted()
    return marks.by_one_of_them()


class Gap(NamedTuple):
    """The place before `block[index]`."""

    block: list[ast.stmt]
    at: int

    def meets(self, other: "Gap") -> bool:
        return self.block is other.block and self.at == other.at

    @property
    def position(self) -> tuple[int, int]:
        return region([self.block[self.at - 1]])[1] if self.at else region(self.block)[0]

    def anchor(self, side: Side) -> tuple[Side, Run]:
        if self.at == len(self.block) or (side == "after" and self.at):
            return "after", Run.at(self.block, self.at - 1)
        return "before", Run.at(self.block, self.at)


def start_of(block: list[ast.stmt]) -> Gap:
    """Below what has to stay first: the docstring and `__future__` imports."""
    futures = sum(isinstance(it, ast.ImportFrom) and it.module == "__future__" for it in block)
    return Gap(block, is_docstring(block[0]) + futures)


def doing_the_like(ours: list[ast.stmt], block: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a block that make a call of ours for its effect, or set what ours set."""
    own = list(_simple(ours))
    return [node for node in block if any(_does_the_like(mine, node) for mine in own)]


class _Landmarks:
    def __init__(
        self, search: Search, after: Snippet | None, before: Snippet | None, code: Snippet
    ) -> None:
        self.search, self.after, self.before, self.code = search, after, before, code
        self.sought = " / ".join(it.text for it in (after, before) if it)
        self.copies = search.copies(code)
        self.lefts = [Gap(it.block, it.stop) for it in self._found(after)]
        self.rights = [Gap(it.block, it.start) for it in self._found(before)]
        self.lefts += [] if after else map(start_of, search.blocks)
        self.rights += [] if before else [Gap(it, len(it)) for it in search.blocks]

    def by_one_of_them(self) -> tuple[Side, Run] | None:
        """A landmark by itself is trusted only under the very conditions that the edit names."""
        near = {id(it) for block in self.search.blocks for it in _unconditional(block)}
        left, right = (
            [it for it in side if id(it.block) in near] for side in (self.lefts, self.rights)
        )
        # A block always has two ends, so those say nothing against a statement found further in.
        is_by_an_end = not (self.after and left) and not (self.before and right)
        if max(len(left), len(right)) != 1 or (
            is_by_an_end
            and self._is_further_in(self.after or self.before, [*left, *right][0].block)
        ):
            raise self.parted()
        for these, those in (left, self.rights), (self.lefts, right):
            if these and those and not any(a.position <= b.position for a in these for b in those):
                raise self._misfit("have changed places", these[0])
        for copy in (it for it in self.copies if id(it.block) in near):
            start = Gap(copy.block, copy.start)
            is_between = left and right and left[0].position <= start.position <= right[0].position
            if is_between or any(_touching(copy, left, right)):
                return None
            raise self._misfit("have parted, and the code stands elsewhere", start)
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
        """All that upstream may have put between a gap and the landmark that is not in its block.

        That ends at the farthest statement that the landmark may have become, or else with the
        block: less evidence must not let more through.
        """
        onward = gap.block[gap.at :] if side == "before" else gap.block[: gap.at][::-1]
        if lost is None:
            return onward
        found = [run.first for run in self.search.in_any_branch().anchors(lost)]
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
        if self._is_further_in(lost, gap.block):  # and so on the wrong side
            raise self._misfit("have changed places", gap)
        return onward

    def _require_unrelated(self, neighbours: Sequence[ast.stmt]) -> None:
        """Upstream has put code of its own there. Either may go first, unless that shows."""
        for statement in neighbours:
            if why := _why_order_matters(self.code.body, statement):
                raise Contested(
                    f"upstream has changed the code at that place in {self.search.address.label}, "
                    "and the order matters",
                    f"found: {shorten(headline(statement))} (line {statement.lineno})",
                    why,
                    line=statement.lineno,
                )

    def parted(self) -> Mismatch:
        anywhere = self.search.in_any_branch()
        patterns = filter(None, (self.after, self.before))
        # One that is gone says more than one that is in another branch.
        for pattern in sorted(patterns, key=lambda pattern: bool(anywhere.anchors(pattern))):
            self.search.only(self._found(pattern), pattern)
        return self._misfit("no longer stand together", [*self.lefts, *self.rights][0])

    def _found(self, pattern: Snippet | None) -> list[Run]:
        """The inserted code may itself mention a landmark."""
        runs = self.search.anchors(pattern) if pattern else []
        return [run for run in runs if not any(it.holds(run.first) for it in self.copies)]

    def _is_further_in(self, pattern: Snippet | None, block: list[ast.stmt]) -> bool:
        runs = self.search.in_any_branch().anchors(pattern) if pattern else []
        return any(Run(block, 0, len(block)).holds(run.first) for run in runs)

    def _misfit(self, what: str, gap: Gap) -> Mismatch:
        found = gap.anchor("after")[1].first
        return Mismatch(
            f"the two anchors {what} in {self.search.address.label}",
            f"sought: {shorten(self.sought)}",
            f"found: {shorten(headline(found))} (line {found.lineno})",
            line=found.lineno,
        )


def _touching(run: Run, lefts: list[Gap], rights: list[Gap]) -> tuple[bool, bool]:
    start, stop = Gap(run.block, run.start), Gap(run.block, run.stop)
    return any(map(start.meets, lefts)), any(map(stop.meets, rights))


def _unconditional(block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """A block, and those in it that run whenever it does: the bodies of `with` and `try`."""
    yield block
    for statement in block:
        if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
            yield from _unconditional(statement.body)


def _why_order_matters(ours: list[ast.stmt], theirs: ast.stmt) -> str | None:
    # A check of ours may run on either side of other code, and ours may need a check of theirs.
    if _has(ours, _EXITS) or _has([theirs], (*_EXITS, ast.Raise, ast.Assert)):
        return "one can leave the block before the other runs"
    one, other = _Names(ours), _Names([theirs])
    if called := sorted(_effects(ours) & _calls([theirs]) | _effects([theirs]) & _calls(ours)):
        return f"both call: {', '.join(name for name, _ in called)}"
    alike = one.methods & other.methods  # two flags on one parser go in either order
    return _both_use([*one.changes_for(other, alike), *other.changes_for(one, alike)])


def _has(code: list[ast.stmt], kinds: tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in _simple(code))


def _does_the_like(mine: ast.stmt, theirs: ast.stmt) -> bool:
    if attributes := _attributes_set(mine):
        return not attributes.isdisjoint(_attributes_set(theirs))
    call, other = _call_of(mine), _call_of(theirs)
    if not (call and other and _effects([mine]) & _calls([theirs]) and same(call.func, other.func)):
        return False
    # `rows.append(a)` and `rows.append(b)` are two things.
    one, two = ({ast.dump(node) for node in _arguments(each)} for each in (call, other))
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


def _simple(code: list[ast.stmt]) -> Iterator[ast.stmt]:
    nodes = (run.first for run in statements(ast.Module(code, []), nested=False))
    return (node for node in nodes if not isinstance(node, COMPOUND))


def _effects(code: list[ast.stmt]) -> set[_Call]:
    """The calls whose result is not used."""
    return _calls([node for node in _simple(code) if isinstance(node, ast.Expr)])


def _calls(code: list[ast.stmt]) -> set[_Call]:
    found = set()
    for call in filter(None, map(_call_of, _simple(code))):
        if (chain := _chain(call.func)) and chain[0] not in _LOGGERS:
            first = getattr(call.args[0], "value", None) if call.args else None
            found.add((chain[-1], first if isinstance(first, str) else ""))
    return found


def _both_use(chains: Iterable[_Chain]) -> str | None:
    names = ", ".join(sorted({".".join(it) for it in chains}))
    return f"both use: {names}" if names else None


@dataclass
class _Names:
    code: list[ast.stmt]
    used: set[_Chain] = field(default_factory=set)
    written: set[_Chain] = field(default_factory=set)
    methods: set[_Chain] = field(default_factory=set)
    """Called for their effect, which is taken to be on their object."""

    def __post_init__(self) -> None:
        nodes = [node for statement in self.code for node in ast.walk(statement)]
        inner = {id(it.value) for it in nodes if isinstance(it, ast.Attribute | ast.Subscript)}
        loops = (it.target for it in nodes if isinstance(it, ast.comprehension))
        own = {it.id for target in loops for it in ast.walk(target) if isinstance(it, ast.Name)}
        for node in nodes:
            chain = (node.name,) if isinstance(node, Definition) else _chain(node)
            if chain and chain[0] not in own and (id(node) not in inner):
                self.used.add(chain)
                if not isinstance(getattr(node, "ctx", None), ast.Load):
                    self.written.add(chain)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self.methods.add(_chain(node.value.func))

    def changes_for(self, other: "_Names", harmless: set[_Chain]) -> Iterator[_Chain]:
        objects = {it[:-1] for it in self.methods - harmless}
        for changed in (self.written | objects) - _TOO_WIDE:
            for used in other.used - _TOO_WIDE:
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
