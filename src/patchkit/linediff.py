"""Line differences, shared by editing, reverting and showing diffs."""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne
from typing import AnyStr, NamedTuple

_FEW_LINES = 200


class Hunk(NamedTuple):
    """The lines `old` of one text became the lines `new` of another."""

    old: range
    new: range


def at_newlines(content: bytes) -> list[bytes]:
    """Lines with their ends, as git sees them: `splitlines` would split at a lone CR too."""
    return io.BytesIO(content).readlines()


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[Hunk]:
    # Most of a file is the same at both ends, and difflib's time goes by what it is given.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    found: list[Hunk] = []
    for span in _differences(old[head : len(old) - tail], new[head : len(new) - tail]):
        i1, i2, j1, j2 = (index + head for index in span)
        if i1 == i2:
            back = _slack(new, j1, j2, floor=found[-1].new.stop if found else 0)
            i1, i2, j1, j2 = i1 - back, i2 - back, j1 - back, j2 - back
        found.append(Hunk(range(i1, i2), range(j1, j2)))
    return found


def _differences(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[tuple[int, ...]]:
    """Long texts are compared between landmarks: difflib's time goes by lines times changes."""
    marks: list[tuple[int, int]] = _landmarks(old, new) if len(old) > _FEW_LINES else []
    i = j = 0
    for stop_i, stop_j in [*marks, (len(old), len(new))]:
        if (one := old[i:stop_i]) != (other := new[j:stop_j]):
            for tag, i1, i2, j1, j2 in SequenceMatcher(None, one, other).get_opcodes():
                if tag != "equal":
                    yield i + i1, i + i2, j + j1, j + j2
        i, j = stop_i + 1, stop_j + 1


def _landmarks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[tuple[int, int]]:
    """Of the lines that stand once on each side, the most that keep their order."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {it: j for j, it in enumerate(new) if old_counts[it] == new_counts[it] == 1}
    ends: list[int] = []
    ranked = []
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            rank = bisect_left(ends, j)
            ends[rank : rank + 1] = [j]
            ranked.append((rank, i, j))
    found: list[tuple[int, int]] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - 1 - len(found):
            found.append((i, j))
    return found[::-1]


def _shared(one: Sequence[AnyStr], other: Sequence[AnyStr]) -> int:
    differences = compress(count(), map(ne, one, other))
    return next(differences, min(len(one), len(other)))


def _slack(lines: Sequence[AnyStr], start: int, stop: int, floor: int) -> int:
    """How far to slide an insertion up so that it begins where a statement does.

    A call added among similar calls can be described equally well as starting in the middle of
    its neighbour. Of the equal descriptions, take the one whose first line is indented least.
    """
    most = 0
    while start - most > floor and lines[start - most - 1] == lines[stop - most - 1]:
        most += 1

    def depth(back: int) -> float:
        line = lines[start - back]
        return len(line) - len(line.lstrip()) if line.strip() else float("inf")

    return min(range(most + 1), key=depth)
