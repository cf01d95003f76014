"""Comparing what the edits made with the wanted file, and `Reword` edits for what differs."""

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

_MOST_CONTEXT = 12


@dataclass
class Comparison:
    """Both files are cut after each simple statement, into pieces that can stand for each other."""

    made: Source
    wanted: Source
    wrong: set[Names] = field(default_factory=set)
    """The scopes whose code differs."""
    _pieces: dict[Names, list[Hunk]] = field(default_factory=lambda: defaultdict(list))
    _docstrings: set[Hunk] = field(default_factory=set)
    _done: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self._compare(self.made.tree.body, self.wanted.tree.body, ())
        self._cut(len(self.made.lines), len(self.wanted.lines), ())

    def prose(self) -> list[tuple[Names, Hunk]]:
        """The lines, counted from 0, whose comments or docstrings differ."""
        found = []
        for names, pieces in self._pieces.items():
            made = [comments(self.made, it.old) for it in pieces]
            wanted = [comments(self.wanted, it.new) for it in pieces]
            # A comment that only stands on the other side of new code is not worth an edit.
            only_moved = sum(made, Counter()) == sum(wanted, Counter())
            found += [
                (names, piece)
                for piece, ours, theirs in zip(pieces, made, wanted, strict=True)
                if piece in self._docstrings or (ours != theirs and not only_moved)
            ]
        return found

    @property
    def is_faithful(self) -> bool:
        """Whether code and docstrings are the same, and no comment is missing."""
        pieces = [it for group in self._pieces.values() for it in group]
        made = sum((comments(self.made, it.old) for it in pieces), Counter[str]())
        wanted = sum((comments(self.wanted, it.new) for it in pieces), Counter[str]())
        return not (self.wrong or self._docstrings or wanted - made)

    def _compare(self, made: list[ast.stmt], wanted: list[ast.stmt], names: Names) -> None:
        if len(made) != len(wanted):
            self.wrong.add(names)
            return
        for ours, theirs in zip(made, wanted, strict=True):
            is_same_text = self.made.code(ours) == self.wanted.code(theirs)
            if is_same_text and ours.col_offset == theirs.col_offset:
                self._cut(last_line(ours), last_line(theirs), names)
            elif isinstance(ours, COMPOUND):
                self._compare_compound(ours, theirs, names)
            elif is_docstring(ours) and is_docstring(theirs):
                piece = self._cut(last_line(ours), last_line(theirs), names)
                if not same(vars(ours)["value"], vars(theirs)["value"]):
                    self._docstrings.add(piece)
            elif same(ours, theirs):
                self._cut(last_line(ours), last_line(theirs), names)
            else:
                self.wrong.add(names)

    def _compare_compound(self, ours: ast.stmt, theirs: ast.stmt, names: Names) -> None:
        inner = (*names, ours.name) if isinstance(ours, Definition) else names
        if not same_header(ours, theirs) or not same(frame(ours), frame(theirs)):
            self.wrong.add(inner)
            return
        for made, wanted in zip(child_blocks(ours), child_blocks(theirs), strict=True):
            self._compare(made, wanted, inner)

    def _cut(self, made_line: int, wanted_line: int, names: Names) -> Hunk:
        piece = Hunk(range(self._done[0], made_line), range(self._done[1], wanted_line))
        self._done = made_line, wanted_line
        if _lines(self.made, piece.old) != _lines(self.wanted, piece.new):
            self._pieces[names].append(piece)
        return piece


def frame(node: ast.stmt) -> list[object]:
    """What a compound statement has besides its header and the code of its blocks."""
    handlers = [[it.type, it.name] for it in getattr(node, "handlers", ())]
    cases = [[it.pattern, it.guard] for it in getattr(node, "cases", ())]
    has_blocks = [bool(list_of(node, it)) for it in ("orelse", "finalbody")]
    return [getattr(node, "decorator_list", []), handlers, cases, has_blocks]


def comments(source: Source, lines: range) -> Counter[str]:
    """A `#` in a string counts too, and cancels out."""
    return Counter(map(str.strip, re.findall(r"#.*", "".join(_lines(source, lines)))))


def rewords(module: str, comparison: Comparison) -> Iterator[Reword]:
    """Rewords for the comments and docstrings that the edits of code did not carry."""
    made, wanted = comparison.made, comparison.wanted
    for names, piece in comparison.prose():
        old, new = (
            _lines_without_endings(made, piece.old),
            _lines_without_endings(wanted, piece.new),
        )
        changes = hunks(old, new)
        first, last = changes[0], changes[-1]
        start, stop = piece.old.start + first.old.start, piece.old.start + last.old.stop
        search = _scope_of(made, Address(module, names), range(start, stop))
        if edit := _reword(search, range(start, stop), new[first.new.start : last.new.stop], piece):
            yield edit


def _lines(source: Source, lines: range) -> list[str]:
    return source.lines[lines.start : lines.stop]


def _scope_of(source: Source, address: Address, lines: range) -> Search:
    """The innermost scope that has the lines, and can be addressed."""
    for depth in range(len(address.names), 0, -1):
        with suppress(Mismatch):
            search = Search(source, Address(address.module, address.names[:depth]))
            if source.line_of(search.span[0]) <= lines.start + 1:
                return search
    return Search(source, Address(address.module))


def _reword(search: Search, lines: range, new: list[str], piece: Hunk) -> Reword | None:
    """With as many lines around as tell the place, taken first from the piece's own."""
    source = search.source
    for extra in range(_MOST_CONTEXT):
        stop = min(lines.stop + extra, piece.old.stop)
        start = max(lines.start - (extra - (stop - lines.stop)), 0)
        above, below = (
            _lines_without_endings(source, range(start, lines.start)),
            _lines_without_endings(source, range(lines.stop, stop)),
        )
        old, changed = _lines_without_endings(source, range(start, stop)), [*above, *new, *below]
        is_told = len(places(search, old)) == 1 and not is_reworded(search, old, changed)
        if is_told and any(map(str.strip, changed)):
            texts = _dedented(old, changed)
            return Reword(str(search.address), *texts)
    return None


def _dedented(old: list[str], new: list[str]) -> tuple[str, str]:
    first = next(filter(str.strip, old))
    indent = first.removesuffix(first.lstrip())
    if not all(not it or (it.startswith(indent) and it != indent) for it in new):
        indent = ""
    was, now = ("\n".join(it.removeprefix(indent) for it in lines) for lines in (old, new))
    return was + "\n" * (not old[-1]), now + "\n" * (not new[-1])


def _lines_without_endings(source: Source, lines: range) -> list[str]:
    return [it.rstrip("\r\n") for it in source.lines[lines.start : lines.stop]]
