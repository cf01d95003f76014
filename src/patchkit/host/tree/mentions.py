"""Finding the lines that may use a name by their text, which is much faster than parsing."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Literal

Use = Literal["any", "attribute", "positional call"]

_POSITIONAL_CALL = r"\(\s*(?![\s)*#]|\w+\s*=[^=])"
# One pattern for both would have no literal prefix, and be much slower.
_DEFINITIONS = [re.compile(rb"%b ([\w\x80-\xff]+)" % keyword) for keyword in (b"class", b"def")]
_PREFIX_LENGTH = 8  # a shorter one is in too many modules


def word_finder(words: Iterable[str]) -> Callable[[bytes], bool]:
    """Return a function that tells whether a text has a word that ends in one of these.

    `in` is many times faster than a regular expression, so that goes first. The names that one
    patch adds often start alike, and then share a search.
    """
    groups: dict[bytes, list[bytes]] = {}
    for word in map(str.encode, words):
        groups.setdefault(word[:_PREFIX_LENGTH], []).append(word)
    searches = []
    for prefix, group in groups.items():
        pattern = re.compile(rb"(?:%s)\b" % b"|".join(map(re.escape, group)))
        searches.append((prefix if len(group) > 1 else group[0], pattern))
    return lambda text: any(
        literal in text and pattern.search(text) for literal, pattern in searches
    )


def defined_names(content: bytes) -> bytes:
    """The words that follow `class` or `def`, each between spaces, to take little memory."""
    names = {name for pattern in _DEFINITIONS for name in pattern.findall(content)}
    return b" ".join([b"", *sorted(names), b""])


def lines_using(names: dict[str, Use], content: bytes) -> list[int]:
    """The lines that may use these names, each in the given way.

    Any module with such a line is parsed, so annotations and imports must not match.
    """
    offsets = set()
    for name, use in names.items():
        if name.encode() not in content:
            continue
        for pattern in _patterns(name, use, content):
            offsets |= {match.start() for match in re.finditer(pattern.encode(), content)}
    starts = list(accumulate(map(len, content.splitlines(keepends=True)))) if offsets else []
    return sorted({bisect_right(starts, offset) + 1 for offset in offsets})


def _patterns(name: str, use: Use, content: bytes) -> Iterator[str]:
    if use != "positional call":
        yield rf"\.{name}\b"
    if use == "attribute":
        return
    call = _POSITIONAL_CALL if use == "positional call" else r"\("
    # The name comes before the lookbehinds, since `re` is much faster with a literal prefix.
    yield rf"{name}(?<!\w{name})(?<!class {name}){call}"
    if use == "any":
        yield rf"(?:partial|to_thread)\(\s*{name}\b"
    if re.search(rf"class (?:\w+\([^)]*\b)?{name}\b".encode(), content):
        yield rf"(?:cls|\.__init__|__class__|type\(self\)){call}"
