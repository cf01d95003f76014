"""Which old thing became which new one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from patchkit.linediff import Hunk

Pair = tuple[int, int]
Likeness = Callable[[int, int], float]

_MOST_COMPARISONS = 10_000


def align(
    old: Sequence[Hashable], new: Sequence[Hashable], likeness: Likeness | None = None
) -> list[Pair]:
    """Pairs of indices, in order: equal keys, and between those the most alike."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    equal = [(it.a + step, it.b + step) for it in blocks for step in range(it.size)]
    rest = gaps(equal, len(old), len(new)) if likeness else ()
    return sorted([*equal, *(pair for it in rest if likeness for pair in _best(it, likeness))])


def gaps(pairs: Sequence[Pair], old_size: int, new_size: int) -> Iterator[Hunk]:
    """What the pairs leave over."""
    for (old_from, new_from), (old_to, new_to) in pairwise(
        [(-1, -1), *pairs, (old_size, new_size)]
    ):
        gap = Hunk(range(old_from + 1, old_to), range(new_from + 1, new_to))
        if gap.old or gap.new:
            yield gap


def _best(gap: Hunk, likeness: Likeness) -> tuple[Pair, ...]:
    if len(gap.old) * len(gap.new) > _MOST_COMPARISONS:
        return ()
    row: list[tuple[float, tuple[Pair, ...]]] = [(0, ())] * (len(gap.new) + 1)
    for old in gap.old:
        above, row = row, row[:1]
        for column, new in enumerate(gap.new):
            options = [above[column + 1], row[-1]]
            if score := likeness(old, new):
                options.append((above[column][0] + score, (*above[column][1], (old, new))))
            row.append(max(options, key=lambda it: it[0]))
    return row[-1][1]
