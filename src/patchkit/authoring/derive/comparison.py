"""Comparing the result of the edits with the wanted file, and deriving `Reword` edits."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from patchkit.edits.reword import Reword, is_reworded, places
from patchkit.host.ast_walk import COMPOUND, Definition, child_blocks, is_docstring
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.address import Address
from patchkit.syntax.branches import list_of
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import same, same_header
from patchkit.syntax.source import Source, last_line

Names = tuple[str, ...]

_MAX_CONTEXT = 12


@dataclass
class Comparison:
    """Compares two files in corresponding pieces, each of which ends after a simple statement."""

    actual: Source
    wanted: Source
    differing_scopes: set[Names] = field(default_factory=set)
    """The scopes whose code differs."""
    _pieces: dict[Names, list[Hunk]] = field(default_factory=lambda: defaultdict(list))
    _docstrings: set[Hunk] = field(default_factory=set)
    _compared_lines: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self._compare(self.actual.tree.body, self.wanted.tree.body, ())
        self._end_piece(len(self.actual.lines), len(self.wanted.lines), ())

    def changed_comments(self) -> list[tuple[Names, Hunk]]:
        """Return the pieces whose comments or docstrings differ. Lines count from 0."""
        found = []
        for names, pieces in self._pieces.items():
            actual = [comments(self.actual, piece.old) for piece in pieces]
            wanted = [comments(self.wanted, piece.new) for piece in pieces]
            # A comment that has only moved past new code is not worth an edit.
            only_moved = sum(actual, Counter()) == sum(wanted, Counter())
            found += [
                (names, piece)
                for piece, ours, theirs in zip(pieces, actual, wanted, strict=True)
                if piece in self._docstrings or (ours != theirs and not only_moved)
            ]
        return found

    @property
    def is_equivalent(self) -> bool:
        """Whether code and docstrings are the same, and no comment is missing."""
        pieces = [piece for group in self._pieces.values() for piece in group]
        actual = sum((comments(self.actual, piece.old) for piece in pieces), Counter[str]())
        wanted = sum((comments(self.wanted, piece.new) for piece in pieces), Counter[str]())
        return not (self.differing_scopes or self._docstrings or wanted - actual)

    def _compare(self, actual: list[ast.stmt], wanted: list[ast.stmt], names: Names) -> None:
        if len(actual) != len(wanted):
            self.differing_scopes.add(names)
            return
        for ours, theirs in zip(actual, wanted, strict=True):
            is_same_text = self.actual.code(ours) == self.wanted.code(theirs)
            if is_same_text and ours.col_offset == theirs.col_offset:
                self._end_piece(last_line(ours), last_line(theirs), names)
            elif isinstance(ours, COMPOUND):
                self._compare_compound(ours, theirs, names)
            elif is_docstring(ours) and is_docstring(theirs):
                piece = self._end_piece(last_line(ours), last_line(theirs), names)
                if not same(vars(ours)["value"], vars(theirs)["value"]):
                    self._docstrings.add(piece)
            elif same(ours, theirs):
                self._end_piece(last_line(ours), last_line(theirs), names)
            else:
                self.differing_scopes.add(names)

    def _compare_compound(self, ours: ast.stmt, theirs: ast.stmt, names: Names) -> None:
        inner = (*names, ours.name) if isinstance(ours, Definition) else names
        if not same_header(ours, theirs) or not same(frame(ours), frame(theirs)):
            self.differing_scopes.add(inner)
            return
        for actual, wanted in zip(child_blocks(ours), child_blocks(theirs), strict=True):
            self._compare(actual, wanted, inner)

    def _end_piece(self, actual_line: int, wanted_line: int, names: Names) -> Hunk:
        piece = Hunk(
            range(self._compared_lines[0], actual_line), range(self._compared_lines[1], wanted_line)
        )
        self._compared_lines = actual_line, wanted_line
        if _lines(self.actual, piece.old) != _lines(self.wanted, piece.new):
            self._pieces[names].append(piece)
        return piece


def is_same_code(one: bytes | None, other: bytes | None) -> bool:
    """Return whether two files are equal, or are modules that differ only in layout."""
    with suppress(SyntaxError):
        if one != other and one is not None and other is not None:
            return Comparison(Source(one), Source(other)).is_equivalent
    return one == other


def frame(node: ast.stmt) -> list[object]:
    """Return a compound statement's decorators and clauses, without their code."""
    handlers = [[handler.type, handler.name] for handler in getattr(node, "handlers", ())]
    cases = [[case.pattern, case.guard] for case in getattr(node, "cases", ())]
    has_blocks = [bool(list_of(node, name)) for name in ("orelse", "finalbody")]
    return [getattr(node, "decorator_list", []), handlers, cases, has_blocks]


def comments(source: Source, lines: range) -> Counter[str]:
    """Count the comments in some lines. A `#` in a string counts too, in both files alike."""
    return Counter(map(str.strip, re.findall(r"#.*", "".join(_lines(source, lines)))))


def rewords(module: str, comparison: Comparison) -> Iterator[Reword]:
    """Yield edits for the comments and docstrings that still differ after the code edits."""
    actual, wanted = comparison.actual, comparison.wanted
    for names, piece in comparison.changed_comments():
        old, new = (
            _lines_without_endings(actual, piece.old),
            _lines_without_endings(wanted, piece.new),
        )
        changes = hunks(old, new)
        first, last = changes[0], changes[-1]
        start, stop = piece.old.start + first.old.start, piece.old.start + last.old.stop
        search = _scope_of(actual, Address(module, names), range(start, stop))
        if edit := _reword(search, range(start, stop), new[first.new.start : last.new.stop], piece):
            yield edit


def _lines(source: Source, lines: range) -> list[str]:
    return source.lines[lines.start : lines.stop]


def _scope_of(source: Source, address: Address, lines: range) -> Search:
    """Return a search of the innermost addressable scope that contains the lines."""
    for depth in range(len(address.names), 0, -1):
        with suppress(Mismatch):
            search = Search(source, Address(address.module, address.names[:depth]))
            if source.line_of(search.span[0]) <= lines.start + 1:
                return search
    return Search(source, Address(address.module))


def _reword(search: Search, lines: range, new: list[str], piece: Hunk) -> Reword | None:
    """Return a `Reword` with just enough context to be unique, or None."""
    source = search.source
    for extra in range(_MAX_CONTEXT):
        stop = min(lines.stop + extra, piece.old.stop)
        start = max(lines.start - (extra - (stop - lines.stop)), 0)
        above, below = (
            _lines_without_endings(source, range(start, lines.start)),
            _lines_without_endings(source, range(lines.stop, stop)),
        )
        old, changed = _lines_without_endings(source, range(start, stop)), [*above, *new, *below]
        is_unique = len(places(search, old)) == 1 and not is_reworded(search, old, changed)
        if is_unique and any(map(str.strip, changed)):
            texts = _dedented(old, changed)
            return Reword(str(search.address), *texts)
    return None


def _dedented(old: list[str], new: list[str]) -> tuple[str, str]:
    first = next(filter(str.strip, old))
    indent = first.removesuffix(first.lstrip())
    if not all(not line or (line.startswith(indent) and line != indent) for line in new):
        indent = ""
    was, now = ("\n".join(line.removeprefix(indent) for line in lines) for lines in (old, new))
    # A blank last line needs its newline to count as a line.
    return was if old[-1] else f"{was}\n", now if new[-1] else f"{now}\n"


def _lines_without_endings(source: Source, lines: range) -> list[str]:
    return [line.rstrip("\r\n") for line in source.lines[lines.start : lines.stop]]
