"""Telling which new files are old ones under another name. After a plain `mv`, git cannot."""

from collections import Counter
from collections.abc import Sequence

from patchkit.authoring.changes import FileChange

_ALIKE = 0.6


def with_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    """A removed file and an added one that have most lines in common become one change."""
    removed = {it.path: _lines(it.old) for it in changes if it.old and it.new is None}
    added = {it.path: _lines(it.new) for it in changes if it.new and it.old is None}
    pairs = [
        (-likeness, _name(old) != _name(new), old, new)
        for old, before in removed.items()
        for new, after in added.items()
        if old.endswith(".py") == new.endswith(".py")
        and (likeness := _likeness(before, after)) >= _ALIKE
    ]
    by_path = {it.path: it for it in changes}
    for *_, old, new in sorted(pairs):
        if old in by_path and not by_path[new].moved_from:
            by_path[new] = FileChange(new, by_path.pop(old).old, by_path[new].new, old)
    return list(by_path.values())


def _lines(content: bytes) -> Counter[bytes]:
    return Counter(line for line in content.splitlines() if line.strip())


def _likeness(one: Counter[bytes], other: Counter[bytes]) -> float:
    return (one & other).total() / max(one.total(), other.total(), 1)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
