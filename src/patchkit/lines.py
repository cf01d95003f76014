"""Line differences, shared by editing, reverting and showing diffs."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne
from typing import AnyStr, NamedTuple


class Hunk(NamedTuple):
    """The lines `old` of one text became the lines `new` of another."""

    old: range
    new: range


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[Hunk]:
    # Most of a file is the same at both ends, and difflib's time goes by what it is given.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    found: list[Hunk] = []
    for tag, *span in matcher.get_opcodes():
        if tag == "equal":
            continue
        i1, i2, j1, j2 = (index + head for index in span)
        if tag == "insert":
            back = _slack(new, j1, j2, floor=found[-1].new.stop if found else 0)
            i1, i2, j1, j2 = i1 - back, i2 - back, j1 - back, j2 - back
        found.append(Hunk(range(i1, i2), range(j1, j2)))
    return found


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
