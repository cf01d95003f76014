"""What a change to a module can affect, so that the checks can leave the rest unread.

The two versions are compared block by block. A statement that keeps its text and its place means
what it meant before, unless it has a name that a changed statement binds.
"""

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from patchkit.host.ast_walk import (
    Definition,
    Function,
    Scope,
    attributes_set_by,
    bound_names,
    own_nodes,
    statements,
)
from patchkit.linediff import hunks
from patchkit.syntax.outline import Compound, Outline
from patchkit.syntax.source import refusing_exceeded_limits
from patchkit.workspace import Workspace

_Part = ast.stmt | ast.alias
# A star import can provide any name, and `from __future__ import annotations` changes how all read.
_AFFECT_ALL = {"*", "annotations"}
_MAX_NAMES = 50  # to search a scope for; with more, checking all of it is quicker


class Comparison(NamedTuple):
    """The affected lines are those that differ, the headers around them, and their names' uses."""

    old_lines: set[int]
    new_lines: set[int]
    is_local: bool
    """Whether only the bodies of methods differ, and no global or attribute of `self` is lost."""


def compare(path: str, workspace: Workspace) -> Comparison | None:
    """Return None if the module is added, moved or removed, or this Python cannot parse it."""
    before, after = workspace.live(path), workspace[path]
    if before is None or after is None or path in workspace.origins:
        return None
    try:
        old, new = workspace.outline(path, before), workspace.outline(path, after)
    except SyntaxError:
        return None
    with refusing_exceeded_limits(workspace.tree.place(path)):
        comparison = _Comparer(old, new).result()  # which parses each function that differs
    return comparison if old.is_exact and new.is_exact else None


class _Version(NamedTuple):
    outline: Outline
    affected: set[int]

    def add_uses(self, names: set[str], scope: Scope) -> None:
        if len(names) > _MAX_NAMES or not names.isdisjoint(_AFFECT_ALL):
            self.affected.update(self.outline.span(scope))
        elif names:
            self.affected.update(self.outline.lines_with(names, scope))


class _Comparer:
    def __init__(self, old: Outline, new: Outline) -> None:
        self.old, self.new = _Version(old, set()), _Version(new, set())
        self._is_local = True
        self._declared: set[str] = set()
        """The names of the `global` and `nonlocal` statements that differ."""

    def result(self) -> Comparison:
        self._compare(self.old.outline.tree, self.new.outline.tree, ())
        for version in (self.old, self.new):
            version.add_uses(self._declared, version.outline.tree)
        return Comparison(
            self.old.affected, self.new.affected, self._is_local and not self._declared
        )

    def _compare(self, was: ast.AST, now: ast.AST, around: tuple[_Part, ...]) -> set[str]:
        """Compare the blocks of two nodes. Return the names that differ in the scope outside."""
        names = set[str]()
        for block in ("body", "orelse"):
            for old, new in self._differences(getattr(was, block, []), getattr(now, block, [])):
                if old and new:
                    self.old.affected.add(old.lineno)
                    self.new.affected.add(new.lineno)
                    names |= self._compare(old, new, (*around, new))
                elif part := old or new:
                    self._add(part, self.old if old else self.new, around)
                    names.update(_names_bound(part))
        if self._is_local and isinstance(was, Function) and isinstance(now, Function):
            attributes = dict(attributes_set_by(was)).keys()
            self._is_local = not attributes or attributes <= dict(attributes_set_by(now)).keys()
        if not (isinstance(was, Scope) and isinstance(now, Scope)):
            return names
        self.old.add_uses(names, was)
        self.new.add_uses(names, now)
        return set()

    def _differences(
        self, old_block: list[ast.stmt], new_block: list[ast.stmt]
    ) -> Iterator[tuple[_Part | None, _Part | None]]:
        """Yield the parts that differ: in pairs if they have the same header, or else alone."""
        old, new = self.old.outline, self.new.outline
        old_parts, new_parts = list(_parts(old_block, old)), list(_parts(new_block, new))
        for hunk in reversed(hunks([key for key, _ in old_parts], [key for key, _ in new_parts])):
            yield from ((old_parts.pop(index)[1], None) for index in reversed(hunk.old))
            yield from ((None, new_parts.pop(index)[1]) for index in reversed(hunk.new))
        for (_, was), (_, now) in zip(old_parts, new_parts, strict=True):
            if isinstance(was, Compound) and isinstance(now, Compound):
                if old.lines_of(was) == new.lines_of(now):
                    continue
                if (header := old.header(was)) and header == new.header(now):
                    yield was, now
                else:
                    yield from ((was, None), (None, now))

    def _add(self, part: _Part, version: _Version, around: tuple[_Part, ...]) -> None:
        """Note code that only one version has."""
        version.affected.update(version.outline.span(part))
        self._is_local &= any(
            isinstance(outer, ast.ClassDef) and isinstance(inner, Function)
            for outer, inner in pairwise(around)
        )
        for node in (part, *(stmts.first for stmts in statements(part))):
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._declared.update(node.names)


def _parts(block: list[ast.stmt], outline: Outline) -> Iterator[tuple[str, _Part]]:
    """A block's statements and imported names, each with a key that its counterpart has too."""
    for node in block:
        if isinstance(node, Compound):
            yield outline.lines[node.lineno - 1], node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            origin = f"{getattr(node, 'level', '')} {getattr(node, 'module', '')}"
            yield from ((f"{origin} {alias.name} {alias.asname}", alias) for alias in node.names)
        else:
            yield f"{node.col_offset} {''.join(outline.lines_of(node))}", node


def _names_bound(part: _Part) -> Iterator[str]:
    """The names that some code may bind or delete in the scope that it is in."""
    if isinstance(part, ast.alias):
        yield from bound_names(ast.Import([part]))
        return
    inner = () if isinstance(part, Definition) else statements(part, nested=False)
    for statement in (part, *(stmts.first for stmts in inner)):
        yield from bound_names(statement)
        for node in own_nodes(statement):
            if isinstance(node, ast.Name):
                if not isinstance(node.ctx, ast.Load):
                    yield node.id
            elif name := getattr(node, "name", None) or getattr(node, "rest", None):
                yield name  # of an exception, or in a pattern
