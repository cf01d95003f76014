"""Splices that are not in the text yet."""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.syntax.source import Source, Splice


class _Entry(NamedTuple):
    splice: Splice
    words: set[str]
    """Those that it brings or takes away."""


class Pending:
    """They do not overlap, and are kept in order, so that an edit meets only those near it."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Splice]:
        return (it.splice for it in self._entries)

    def add(self, splice: Splice, source: Source) -> None:
        text = f"{splice.text} {source.text[splice.start : splice.end]}"
        words = _words(text) | _words(text.replace("-", "_"))  # a flag is a word too
        insort(self._entries, _Entry(splice, words), key=lambda it: it.splice)

    def remove(self, splice: Splice) -> None:
        del self._entries[self._index(splice)]

    def touching(self, start: int, end: int) -> list[Splice]:
        return [it.splice for it in self._touching(start, end)]

    def mention(self, text: str, start: int, end: int) -> bool:
        """Whether one between these offsets changes a word of the text."""
        sought = _words(text)
        return any(not sought.isdisjoint(it.words) for it in self._touching(start, end))

    def beside(self, splice: Splice) -> list[Splice]:
        index = self._index(splice)
        return [it.splice for it in self._entries[max(index - 1, 0) : index + 1]]

    def _index(self, splice: Splice) -> int:
        return bisect_left(self._entries, splice, key=lambda it: it.splice)

    def _touching(self, start: int, end: int) -> list[_Entry]:
        first = bisect_left(self._entries, start, key=lambda it: it.splice.end)
        stop = bisect_right(self._entries, end, key=lambda it: it.splice.start)
        return self._entries[first:stop]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - {"self"}
