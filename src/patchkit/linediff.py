"""Comparing files line by line: hunks, unified diffs and renames."""

import base64
import io
import string
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne
from posixpath import basename
from typing import AnyStr, NamedTuple

from patchkit.host.git import blob_id

_FEW_LINES = 200
_RENAME_SIMILARITY = 0.5  # git's default
_CONTEXT = 3
_CLOSING_BRACKETS = (b")", b"]", b"}", ")", "]", "}")
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # line lengths in a binary patch


class Hunk(NamedTuple):
    """The lines `old` of one text became the lines `new` of another."""

    old: range
    new: range

    def shifted(self, lines: int) -> "Hunk":
        return Hunk(*(range(side.start + lines, side.stop + lines) for side in self))


def at_newlines(content: bytes) -> list[bytes]:
    """Split into lines as git does, keeping their ends. `splitlines` also splits at a lone CR."""
    return io.BytesIO(content).readlines()


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[Hunk]:
    """The changes from `old` to `new`. Added lines slide up to where a statement begins."""
    # Most of a file is the same at both ends, and difflib's time grows with what it is given.
    head = common_prefix_length(old, new)
    tail = common_prefix_length(old[head:][::-1], new[head:][::-1])
    spans = _differences(old[head : len(old) - tail], new[head : len(new) - tail])
    found = [Hunk(range(i1, i2), range(j1, j2)).shifted(head) for i1, i2, j1, j2 in spans]
    for index, hunk in enumerate(found):
        if not hunk.old:
            # Only upwards, and no removals: the `under=` of stored patches depends on these places.
            room = range(_room(found, index, len(old)).start, 1)
            found[index] = hunk.shifted(_best_shift(new, hunk.new, room))
    return found


def unified_diff(
    path: str,
    before: bytes | None,
    after: bytes | None,
    executable: bool = False,
    mode_changed: bool = False,
) -> bytes:
    """One file's diff, as git writes it. None stands for a file that does not exist.

    `difflib.unified_diff` cannot use our hunks, and does not mark a missing final newline.
    """
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n"
    if mode_changed:
        old_mode, new_mode = (644, 755) if executable else (755, 644)
        header += f"old mode 100{old_mode}\nnew mode 100{new_mode}\n"
        if before == after:
            return header.encode()
    if before is None or after is None:
        action = "new" if before is None else "deleted"
        header += f"{action} file mode {'100755' if executable else '100644'}\n"
    if b"\0" in (before or b"") or b"\0" in (after or b""):
        return header.encode() + _binary(before, after)
    old, new = at_newlines(before or b""), at_newlines(after or b"")
    if old or new:
        end = "\t" if " " in path else ""  # or `patch` reads the rest of the name as a date
        header += f"--- {'/dev/null' if before is None else old_name + end}\n"
        header += f"+++ {'/dev/null' if after is None else new_name + end}\n"
    groups = _grouped(_readable_hunks(old, new))
    return header.encode() + b"".join(line for group in groups for line in _lines(group, old, new))


def find_renames(removed: Mapping[str, bytes], added: Mapping[str, bytes]) -> dict[str, str]:
    """For each added file that is a removed one under a new path, the path that it had.

    As for git, the two have most of their lines in common. Of equally similar files, the one with
    the same name wins. An added file that is still tied between two counts as new.
    """
    old_lines = {path: _line_counts(content) for path, content in removed.items()}
    best = []
    for new, content in added.items():
        lines = _line_counts(content)
        candidates: dict[tuple[float, bool], list[str]] = {}
        for old in removed:
            similarity = 1.0 if removed[old] == content else _similarity(old_lines[old], lines)
            if similarity > _RENAME_SIMILARITY:
                candidates.setdefault((similarity, basename(old) == basename(new)), []).append(old)
        if candidates and len(candidates[score := max(candidates)]) == 1:
            best.append((score, candidates[score][0], new))
    new_paths: dict[str, str] = {}
    for _, old, new in sorted(best, key=lambda match: match[0], reverse=True):
        new_paths.setdefault(old, new)
    return {new: old for old, new in new_paths.items()}


def _differences(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[tuple[int, ...]]:
    """Run difflib between unique common lines, since on long texts its time is quadratic."""
    marks: list[tuple[int, int]] = _unique_common_lines(old, new) if len(old) > _FEW_LINES else []
    i = j = 0
    for stop_i, stop_j in [*marks, (len(old), len(new))]:
        if (one := old[i:stop_i]) != (other := new[j:stop_j]):
            for tag, i1, i2, j1, j2 in SequenceMatcher(None, one, other).get_opcodes():
                if tag != "equal":
                    yield i + i1, i + i2, j + j1, j + j2
        i, j = stop_i + 1, stop_j + 1


def _unique_common_lines(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[tuple[int, int]]:
    """Pair the lines that occur once on each side, and keep the longest run that is in order.

    This is the first step of patience diff.
    """
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if old_counts[line] == new_counts[line] == 1}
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


def common_prefix_length(one: Sequence[AnyStr], other: Sequence[AnyStr]) -> int:
    start, stop = 0, min(len(one), len(other))
    # Comparing slices is several times as fast as comparing their lines one by one.
    while start < stop and one[start : start + _FEW_LINES] == other[start : start + _FEW_LINES]:
        start += _FEW_LINES
    return next(compress(count(start), map(ne, one[start:], other[start:])), stop)


def _readable_hunks(old: Sequence[bytes], new: Sequence[bytes]) -> list[Hunk]:
    """Like `hunks`, but both added and removed lines slide either way to begin at a statement."""
    found = hunks(old, new)
    for index, hunk in enumerate(found):
        if not (hunk.old and hunk.new):
            lines, span = (new, hunk.new) if hunk.new else (old, hunk.old)
            found[index] = hunk.shifted(_best_shift(lines, span, _room(found, index, len(old))))
    return found


def _room(found: list[Hunk], index: int, old_length: int) -> range:
    """The shifts that keep a hunk between its neighbours."""
    above = found[index - 1].old.stop if index else 0
    below = found[index + 1].old.start if index + 1 < len(found) else old_length
    return range(above - found[index].old.start, below - found[index].old.stop + 1)


def _best_shift(lines: Sequence[AnyStr], span: range, room: range) -> int:
    """How far to slide added or removed lines, within `room`, so that they begin at a statement.

    A call added among similar calls can be described equally well as starting in the middle of its
    neighbour. Of the equal descriptions, take the one whose first line is indented least, and does
    not close a bracket or follow a decorator.
    """
    up = down = 0
    while up - 1 in room and lines[span.start + up - 1] == lines[span.stop + up - 1]:
        up -= 1
    while down + 1 in room and lines[span.start + down] == lines[span.stop + down]:
        down += 1

    def rank(shift: int) -> tuple[bool, int, bool, int]:
        first = span.start + shift
        line, text = lines[first], lines[first].lstrip()
        is_decorated = first > 0 and lines[first - 1].lstrip()[:1] in (b"@", "@")
        is_inside = is_decorated or text[:1] in _CLOSING_BRACKETS
        return not text, len(line) - len(text), is_inside, abs(shift)

    return min(range(up, down + 1), key=rank)


def _quoted(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return name if escaped == name else f'"{escaped}"'


def _binary(before: bytes | None, after: bytes | None) -> bytes:
    """A git binary patch: both blob ids, then each side whole, deflated and in base 85."""
    ids = ("0" * 40 if content is None else blob_id(content) for content in (before, after))
    lines = [f"index {'..'.join(ids)}".encode(), b"GIT binary patch"]
    for content in (after or b"", before or b""):
        lines.append(b"literal %d" % len(content))
        deflated = io.BytesIO(zlib.compress(content))
        while chunk := deflated.read(len(_LENGTHS)):
            lines.append(_LENGTHS[len(chunk) - 1].encode() + base64.b85encode(chunk, pad=True))
        lines.append(b"")
    return b"\n".join([*lines, b""])


def _grouped(found: list[Hunk]) -> list[list[Hunk]]:
    """Group the hunks whose context lines would touch."""
    groups: list[list[Hunk]] = []
    for hunk in found:
        if not groups or hunk.old.start - groups[-1][-1].old.stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    return groups


def _lines(group: list[Hunk], old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    first, last = group[0], group[-1]
    lead, trail = min(_CONTEXT, first.old.start), min(_CONTEXT, len(old) - last.old.stop)
    old_span = _span(first.old.start - lead, last.old.stop + trail)
    new_span = _span(first.new.start - lead, last.new.stop + trail)
    yield f"@@ -{old_span} +{new_span} @@\n".encode()
    done = first.old.start - lead
    for hunk in group:
        yield from _marked(b" ", old[done : hunk.old.start])
        yield from _marked(b"-", old[hunk.old.start : hunk.old.stop])
        yield from _marked(b"+", new[hunk.new.start : hunk.new.stop])
        done = hunk.old.stop
    yield from _marked(b" ", old[done : done + trail])


def _span(start: int, stop: int) -> str:
    first = start + 1 if stop > start else start  # an empty range names the line above it
    return f"{first},{stop - start}"


def _marked(sign: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _line_counts(content: bytes) -> Counter[bytes]:
    return Counter(line for line in content.splitlines() if line.strip())


def _similarity(one: Counter[bytes], other: Counter[bytes]) -> float:
    return (one & other).total() / max(one.total(), other.total(), 1)
