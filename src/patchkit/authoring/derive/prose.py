"""Rewords for the comments and docstrings that the edits of code did not carry."""

from collections.abc import Iterator
from contextlib import suppress

from patchkit.authoring.derive.comparison import Comparison
from patchkit.edits.reword import Reword, is_reworded, places
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source

_MOST_CONTEXT = 12


def rewords(module: str, comparison: Comparison) -> Iterator[Reword]:
    made, wanted = comparison.made, comparison.wanted
    for names, piece in comparison.prose():
        old, new = _lines(made, piece.old), _lines(wanted, piece.new)
        changes = hunks(old, new)
        first, last = changes[0], changes[-1]
        start, stop = piece.old.start + first.old.start, piece.old.start + last.old.stop
        search = _scope_of(made, Address(module, names), range(start, stop))
        if edit := _reword(search, range(start, stop), new[first.new.start : last.new.stop], piece):
            yield edit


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
            _lines(source, range(start, lines.start)),
            _lines(source, range(lines.stop, stop)),
        )
        old, changed = _lines(source, range(start, stop)), [*above, *new, *below]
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


def _lines(source: Source, lines: range) -> list[str]:
    return [it.rstrip("\r\n") for it in source.lines[lines.start : lines.stop]]
