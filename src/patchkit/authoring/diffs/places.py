"""Which file of a tree each path of a diff means.

Paths share a prefix to strip, as with `patch -p`, and the rest is relative to the repository or to
a folder of the package. Of all such frames, a path is read in the one that explains most paths.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.fit import fits
from patchkit.authoring.diffs.model import BadLine, Section

_ABOVE_PACKAGE = r"^(?:python/|src/|(?:.*/)?(?:site|dist)-packages/)(?={}/)"
_DEEPEST = 40
_LONGEST = 255


class _Frame(NamedTuple):
    prefix: tuple[str, ...]
    folder: tuple[str, ...] = ()
    """What the rest of a path is relative to. Empty for the repository's top."""

    def path(self, name: str, package: str) -> str | None:
        """None for one that would leave the tree."""
        kept = PurePosixPath(name).parts[len(self.prefix) :]
        if not kept or ".." in kept or kept[0].startswith("/") or kept[0].endswith(":"):
            return None
        return re.sub(_ABOVE_PACKAGE.format(re.escape(package)), "", "/".join(self.folder + kept))


class _Reading(NamedTuple):
    frame: _Frame
    path: str
    exists: bool
    evidence: int
    """How many of the path's parts the tree has."""


def placed(sections: Sequence[Section], base: Base, notes: list[str]) -> list[Section]:
    """The sections, with paths as `FileChange` has them."""
    readings = _all_readings(sections, base)
    is_found = any(it.exists for found in readings for it in found)
    if not is_found and (folder := _folder_by_search(sections, base)):
        readings = _all_readings(sections, base, folder)
    votes: Counter[_Frame] = Counter()
    for found in readings:
        votes.update({it.frame: it.evidence for it in sorted(found, key=lambda it: it.evidence)})
    result = []
    for section, found in zip(sections, readings, strict=True):
        frame, path = _best(section, found, votes, base.package)
        to = (
            frame.path(section.new_path, base.package)
            if section.action in ("move", "copy")
            else path
        )
        if to is None:
            raise _leaves(section, section.new_path)
        if frame.folder:
            notes.append(f"the diff's paths are read as relative to {'/'.join(frame.folder)}/")
        result.append(replace(section, old_path=path, new_path=to))
    base.expect(it.new_path for it in result)
    return result


def _names(section: Section) -> list[str]:
    """`diff -u x.py.orig x.py` has two names for one file."""
    names = (
        [section.old_path]
        if section.action in ("move", "copy")
        else [section.new_path, section.old_path]
    )
    for name in (section.old_path, section.new_path):
        parts = PurePosixPath(name).parts
        if ".." in parts[len(list(takewhile("..".__eq__, parts))) :]:
            raise _leaves(section, name)
        if (
            not name.isprintable()
            or PurePosixPath(name).name in ("", "..")
            or len(parts) > _DEEPEST
            or any(len(os.fsencode(it)) > _LONGEST for it in parts)
        ):
            raise BadLine(section.number, f"{name[:100]!r} cannot be a file's path", "correct it")
    return list(dict.fromkeys(names))


def _all_readings(
    sections: Sequence[Section], base: Base, folder: tuple[str, ...] = ()
) -> list[list[_Reading]]:
    possible = [list(_possible(section, base.package, folder)) for section in sections]
    base.expect(path for found in possible for _, path in found)
    return [
        [_reading(section, frame, path, base) for frame, path in found]
        for section, found in zip(sections, possible, strict=True)
    ]


def _reading(section: Section, frame: _Frame, path: str, base: Base) -> _Reading:
    exists = section.action != "add" and base.has(path)
    return _Reading(frame, path, exists, _evidence(path, exists, len(frame.folder), base))


def _possible(
    section: Section, package: str, folder: tuple[str, ...]
) -> Iterator[tuple[_Frame, str]]:
    for name in _names(section):
        parts = PurePosixPath(name).parts
        for strip in range(len(parts)):
            # Else `tests/unit/__init__.py` could pass for the package's own.
            may_be_inside = (
                not strip or len(parts) > strip + 1 or section.old_path != section.new_path
            )
            for within in [(), folder or (package,)][: 1 + may_be_inside]:
                frame = _Frame(parts[:strip], within)
                if path := frame.path(name, package):
                    yield frame, path


def _evidence(path: str, exists: bool, given: int, base: Base) -> int:
    """A frame inside the package counts only with the path's whole folder there."""
    folders = [str(it) for it in reversed(PurePosixPath(path).parents[:-1])]
    found = len(folders) if exists else len(list(takewhile(base.is_folder, folders)))
    return 0 if given and found < len(folders) else found - given + 2 * exists


def _best(
    section: Section, found: Sequence[_Reading], votes: Counter[_Frame], package: str
) -> tuple[_Frame, str]:
    def rank(it: _Reading) -> tuple[bool, int, bool, int, int]:
        is_certain = it.exists and not it.frame.folder and it.path.startswith(f"{package}/")
        return is_certain, votes[it.frame], it.exists, -len(it.frame.prefix), -len(it.frame.folder)

    # Nothing is stripped from a path without a sign that the rest is meant.
    plausible = [it for it in found if votes[it.frame] or it.frame == _Frame(())]
    if not plausible:
        raise _leaves(section, section.new_path)
    best = max(plausible, key=rank)
    rivals = sorted({it.path for it in plausible if it.exists and rank(it) == rank(best)})
    if rivals and not rivals[-1].startswith(rivals[0]):
        raise BadLine(
            section.number,
            f"the header names two files of the tree, {' and '.join(rivals)}",
            "write the one that is meant in both lines",
        )
    return best.frame, rivals[0] if rivals else best.path


def _folder_by_search(sections: Sequence[Section], base: Base) -> tuple[str, ...]:
    """For a diff that was made in some folder deep in the package."""
    section = next((it for it in sections if it.action == "change"), None)
    if section is None:
        return ()
    namesakes = [
        (path, tail)
        for name in _names(section)
        for parts in [PurePosixPath(name).parts]
        for tail in [parts if section.old_path == section.new_path else parts[-1:]]
        for path in base.named(parts[-1])
        if PurePosixPath(path).parts[-len(tail) :] == tail
    ]
    base.expect(path for path, _ in namesakes)
    folders = {
        PurePosixPath(path).parts[: -len(tail)]
        for path, tail in namesakes
        if fits(base.read(path), section.hunks)
    }
    if len(folders) > 1:
        raise BadLine(
            section.number,
            f"{section.new_path} fits files in several folders",
            "write its path from the package's folder down",
            *(f"fits in: {'/'.join(it)}" for it in sorted(folders)[:5]),
        )
    return next(iter(folders), ())


def _leaves(section: Section, name: str) -> BadLine:
    return BadLine(
        section.number,
        f"the path {name} does not lead to a place inside the target",
        "take that file out of the diff, or write its path from the package's folder down",
    )
