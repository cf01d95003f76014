"""Parsing one version of a file after another, by parsing only the statements that changed.

The statements above a change are shared with the earlier version. Those below it get new line
numbers, which is much quicker than parsing them. That spoils the earlier tree, so it is done only
to nodes that nothing else can see.
"""

import ast
import re
import sys
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from patchkit.host.ast_walk import Definition, child_blocks, child_nodes
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.source import Source, first_line, last_line, parse

_ALL_LINES = sys.maxsize
_CONTINUED = re.compile(r"\\[\r\n]+$")
_MORE_CODE = re.compile(rb"[ \t\f]*[;\\]")


class Versions:
    """The first and the latest parsed version of one file, or with `keep_all` every one."""

    def __init__(self, keep_all: bool = False) -> None:
        self._keep_all = keep_all
        self._sources: list[Source] = []
        self._shared = _ALL_LINES
        """How many lines at the top of the latest version have nodes that others may hold."""
        self._lock = threading.Lock()  # the hosts of a rollout share their parses

    def __contains__(self, data: bytes) -> bool:
        return self._find(data) is not None

    @property
    def size(self) -> int:
        return sum(len(source.data) for source in self._sources)

    def parse(self, data: bytes) -> Source:
        """Return a version whose nodes never change."""
        with self._lock:
            source = self._find(data) or self._add(data)
            if source is self._sources[-1]:
                self._shared = _ALL_LINES
            return source

    def borrow(self, data: bytes) -> Source:
        """Return a version whose nodes are valid only for as long as the `Source` is kept."""
        with self._lock:
            return self._find(data) or self._add(data)

    def _find(self, data: bytes) -> Source | None:
        return next((source for source in self._sources if source.data == data), None)

    def _add(self, data: bytes) -> Source:
        if not self._sources:
            self._sources.append(Source(data))
            return self._sources[0]
        latest = weakref.ref(self._sources[-1])
        tree, lines = self._sources[-1].tree, self._sources[-1].lines
        if not self._keep_all:
            del self._sources[1:]
        update = _Update(tree, lines, _ALL_LINES if latest() else self._shared)
        self._sources.append(Source(data, update.tree_of))
        self._shared = update.shared
        return self._sources[-1]


class _NotSeparable(SyntaxError):
    """These lines may not mean by themselves what they mean in the file."""


class _Run(NamedTuple):
    """The statements from `start` to `stop` of a block, and the changes to their lines."""

    start: int
    stop: int
    changes: list[Hunk]


class _Update:
    """Makes the tree of a new version from an old one, going from top to bottom.

    Lines count from 0. A statement's lines reach down to the next statement.
    """

    def __init__(self, tree: ast.Module, lines: list[str], shared: int) -> None:
        self._tree, self._old, self._new = tree, lines, lines
        self.shared = shared
        """The nodes above this line must not change. Afterwards, it holds for the new tree."""
        self._first_change = 0
        self._shift = 0
        """The number of lines that were added above the current place."""

    def tree_of(self, lines: list[str]) -> ast.Module | None:
        """Return None if the whole file must be parsed, which also reports any error."""
        self._new, changes, tree = lines, hunks(self._old, lines), None
        if changes and self._tree.body:
            self._first_change = changes[0].old.start
            with suppress(SyntaxError):
                tree = ast.Module(self._block(self._tree.body, "", len(self._old), changes), [])
        self.shared = min(self.shared, self._first_change) if tree else 0
        return tree

    def _block(
        self, block: list[ast.stmt], indent: str, end: int, changes: list[Hunk]
    ) -> list[ast.stmt]:
        edges = [*(first_line(node, self._old) - 1 for node in block), end]
        if not indent:
            edges[0] = 0
        result: list[ast.stmt] = []
        for start, stop, own in self._runs(edges, indent, changes):
            shift = self._shift
            if own and stop == start + 1:
                with suppress(SyntaxError):
                    result.append(self._with_new_body(block[start], edges[stop], own))
                    continue
            # Shared nodes cannot be shifted, so those below a change are parsed again too.
            parsed = stop if own else start
            if not own and self._first_change <= edges[start]:
                parsed = bisect_left(edges, self.shared, start, stop)
            if start < parsed:
                ends = [block[start], *block[parsed : parsed + 1]]
                if any(_indent(node, self._old) != indent for node in ends):
                    raise _NotSeparable
                self._shift = own[-1].new.stop - own[-1].old.stop if own else shift
                result += self._parsed(edges[start] + shift, edges[parsed] + self._shift, indent)
            result += _shifted(block[parsed:stop], shift)
        return result

    def _runs(self, edges: list[int], indent: str, changes: list[Hunk]) -> list[_Run]:
        """Divide a block into runs of statements that changed, and runs that did not."""

        def statement_at(line: int) -> int:
            return bisect_right(edges, line, 1, len(edges) - 1) - 1

        runs = [_Run(0, 0, [])]
        for hunk in changes:
            # Lines that do not begin a statement of this block may continue the one above.
            code = next(filter(str.strip, self._new[hunk.new.start : hunk.new.stop]), "")
            is_continuation = code.removeprefix(indent)[:1] in ("", " ", "\t")
            start = statement_at(hunk.old.start - 1 if is_continuation else hunk.old.start)
            stop = max(start, statement_at(hunk.old.stop - 1)) + 1
            if start < runs[-1].stop:
                runs[-1].changes.append(hunk)
                runs[-1] = runs[-1]._replace(stop=stop)
            else:
                runs += [_Run(runs[-1].stop, start, []), _Run(start, stop, [hunk])]
        runs.append(_Run(runs[-1].stop, len(edges) - 1, []))
        return [run for run in runs if run.start < run.stop]

    def _with_new_body(self, node: ast.stmt, end: int, changes: list[Hunk]) -> ast.stmt:
        """Update a statement that has one block, if all the changes are in that block."""
        body: list[ast.stmt] = getattr(node, "body", [])
        indent = _indent(body[0], self._old) if [*child_blocks(node)] == [body] else None
        if not indent or changes[0].old.start < first_line(body[0], self._old) - 1:
            raise _NotSeparable
        if self._first_change < first_line(node, self._old) <= self.shared:
            raise _NotSeparable  # the nodes of its header are shared, and cannot be shifted
        shift, body = self._shift, self._block(body, indent, end, changes)
        last = body[-1]
        if _MORE_CODE.match(self._new[last_line(last) - 1].encode(), last.end_col_offset or 0):
            raise _NotSeparable  # a final `;` is part of the outer statement alone
        # Not `copy.copy`, which would keep what is cached on the old node.
        header: dict[str, Any] = dict(ast.iter_fields(node), body=[])
        new = ast.copy_location(type(node)(**header), node)
        _shifted([new], shift)
        vars(new).pop("_parts", None)
        vars(new).update(body=body, end_lineno=last.end_lineno, end_col_offset=last.end_col_offset)
        return new

    def _parsed(self, start: int, stop: int, indent: str) -> list[ast.stmt]:
        """Parse some of the new lines as statements of a block."""
        lines = self._new[start:stop]
        if lines and _CONTINUED.search(lines[-1]):
            raise _NotSeparable
        if not indent:
            return parse("\n" * start + "".join(lines)).body
        match parse("class _:" + "\n" * start + "".join(lines)).body:
            case [ast.ClassDef(body=body)] if _indent(body[0], self._new) == indent:
                return body
        raise _NotSeparable


def _indent(node: ast.stmt, lines: list[str]) -> str | None:
    """Return a statement's indentation, or None if the statement may not begin a logical line."""
    above = first_line(node, lines) - 2
    indent = lines[node.lineno - 1][: node.col_offset]
    is_continuation = above >= 0 and _CONTINUED.search(lines[above])
    return None if is_continuation or indent.strip(" \t") else indent


def _shifted(statements: Sequence[ast.stmt], lines: int) -> Sequence[ast.stmt]:
    """Add to the line numbers of statements, in place."""
    for statement in statements if lines else ():
        attributes, definitions = _parts(statement)
        for node in (vars(statement), *attributes):  # twice as fast as setting attributes
            node["lineno"] += lines
            node["end_lineno"] += lines
        _shifted(definitions, lines)
    return statements


class _Parts(NamedTuple):
    attributes: list[dict[str, Any]]
    """The `vars` of each node that has line numbers, outside the definitions."""
    definitions: list[ast.stmt]


def _parts(statement: ast.stmt) -> _Parts:
    """Return what a statement contains. It is cached on the node."""
    if "_parts" not in vars(statement):
        parts = vars(statement)["_parts"] = _Parts([], [])
        waiting = child_nodes(statement)
        for node in waiting:
            if isinstance(node, Definition):
                parts.definitions.append(node)
            else:
                waiting += child_nodes(node)
                if node._attributes:
                    parts.attributes.append(vars(node))
    return cast(_Parts, vars(statement)["_parts"])
