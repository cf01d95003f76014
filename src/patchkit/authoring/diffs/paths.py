"""Which file of a tree each path of a diff means.

A diff has one prefix to strip, as with `patch -p`, and all its paths are then relative to one
folder: the repository's top, the package, or a folder in it. That pair is the diff's frame.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from patchkit.authoring.diffs.apply_hunks import fits
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.hunks import BadLine, Section
from patchkit.host.tree.layout import REPOSITORY_FOLDERS

_ABOVE_PACKAGE = r"^(?:python/|src/|(?:.*/)?(?:site|dist)-packages/)(?={}/)"
_DEEPEST = 40
_LONGEST = 255

_Parts = tuple[str, ...]


class _Frame(NamedTuple):
    prefixes: tuple[_Parts, ...] = ((),)
    """The two sides of a diff may spell the prefix differently, as `old/` and `new/`."""
    excess: int = 0
    """How many more parts it strips than those in which the sides differ. It may be negative."""
    folder: _Parts = ()
    """What the rest of a path is relative to. Empty for the repository's top."""

    def path(self, name: str, package: str) -> str | None:
        """None for one that lacks the prefix, or would leave the tree."""
        parts = PurePosixPath(name).parts
        lengths = [len(prefix) for prefix in self.prefixes if parts[: len(prefix)] == prefix]
        if not lengths or not (kept := parts[max(lengths) :]):
            return None
        path = re.sub(_ABOVE_PACKAGE.format(re.escape(package)), "", "/".join(self.folder + kept))
        return None if _is_outside(PurePosixPath(path).parts[len(self.folder) :]) else path

    def paths(self, section: Section, package: str) -> list[str]:
        found = (self.path(name, package) for name in _names(section))
        paths = list(dict.fromkeys(filter(None, found)))
        if not paths and section.action in ("move", "copy"):  # git gives these no prefix
            paths += filter(None, [_Frame(folder=self.folder).path(section.old_path, package)])
        return paths


@dataclass
class _Evidence:
    """What a tree says for one frame."""

    files: int = 0
    """Sections whose file is there. An empty one does not count: any text can be added to it."""
    folders: int = 0
    """Sections whose folder is there."""
    covered: int = 0
    """Sections that have the prefix."""
    names_package: bool = False


def placed(sections: Sequence[Section], base: Base, notes: list[str]) -> list[Section]:
    """The sections, with paths as `FileChange` has them."""
    for section in sections:
        _require_plain_names(section)
    frame, evidence = _best_frame(sections, base)
    if frame.folder:
        notes.append(f"the diff's paths are read as relative to {'/'.join(frame.folder)}/")
    result = [_place(section, frame, base) for section in sections]
    base.expect(section.new_path for section in result)
    _require_one_prefix(result, base, evidence.names_package)
    return result


def _names(section: Section) -> list[str]:
    """`diff -u x.py.orig x.py` has two names for one file."""
    if section.action in ("move", "copy"):
        return [section.old_path]
    return list(dict.fromkeys([section.new_path, section.old_path]))


def _require_plain_names(section: Section) -> None:
    for name in (section.old_path, section.new_path):
        parts = PurePosixPath(name).parts
        if ".." in parts[len(list(takewhile("..".__eq__, parts))) :]:
            raise _leaves(section, name)
        if (
            not name.isprintable()
            or PurePosixPath(name).name in ("", "..")
            or len(parts) > _DEEPEST
            or any(len(os.fsencode(part)) > _LONGEST for part in parts)
        ):
            raise BadLine(section.number, f"{name[:100]!r} cannot be a file's path", "correct it")


def _is_outside(parts: _Parts) -> bool:
    return ".." in parts or any(part.startswith("/") or part.endswith(":") for part in parts[:1])


def _best_frame(sections: Sequence[Section], base: Base) -> tuple[_Frame, _Evidence]:
    """Paths are relative to the package only in a diff that nowhere names it."""
    frames = _frames(sections)
    weighed = _weighed(frames, sections, base)
    is_git = any(section.is_git for section in sections)
    options = {
        frame: evidence
        for frame, evidence in weighed.items()
        if frame.excess <= 0 or _may_strip(frame, evidence, is_git, base)
    }
    if not any(evidence.names_package for evidence in options.values()):
        inner = [
            frame._replace(folder=(base.package,))
            for frame in frames
            if frame.excess <= 0 and all(map(REPOSITORY_FOLDERS.isdisjoint, frame.prefixes))
        ]
        weighed = _weighed(inner, sections, base)
        if not any(evidence.files for evidence in (*options.values(), *weighed.values())):
            weighed |= _weighed(_frames_by_search(inner, sections, base), sections, base)
        # A new file of a repository goes where git would put it.
        folders_count = not (is_git and base.tree.is_repository)
        options |= {
            frame: evidence
            for frame, evidence in weighed.items()
            if evidence.files or (evidence.folders and folders_count)
        }

    def rank(frame: _Frame) -> tuple[int, ...]:
        found = options[frame]
        return (
            found.files > 0,
            found.names_package,
            found.files,
            found.covered,
            0 if found.files else found.folders,
            not frame.folder,
            -abs(frame.excess),
        )

    best = max(options, key=rank)
    return best, options[best]


def _frames(sections: Sequence[Section]) -> list[_Frame]:
    """A prefix is common to all paths, so one section has them all. Two names tell the most."""
    plain = [section for section in sections if section.action not in ("move", "copy")]
    sample = max(plain or sections[:1], key=lambda section: len(_names(section)))
    folders = [PurePosixPath(name).parts[:-1] for name in _names(sample)]
    ends = zip(*map(reversed, folders), strict=False)
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, ends)))
    if len(folders) == 1 and folders[0][:1] in (("a",), ("b",)):
        shared -= 1
    frames = {}
    for folder in folders:
        for kept in range(len(folder), -1, -1):
            sides = folders if kept <= shared else [folder]
            prefixes = tuple(side[: len(side) - kept] for side in sides)
            frames[prefixes] = _Frame(prefixes, shared - kept)
    return list(frames.values())


def _may_strip(frame: _Frame, evidence: _Evidence, is_git: bool, base: Base) -> bool:
    """Folders that both sides have are part of the path, unless they lead to the package."""
    first = frame.prefixes[0][-frame.excess]
    if _is_outside((first,)):
        return evidence.names_package or evidence.files > 0
    if first in REPOSITORY_FOLDERS or (first != base.package and base.is_folder(first)):
        return False
    return evidence.names_package and (evidence.files > 0 or not is_git)


def _weighed(
    frames: Sequence[_Frame], sections: Sequence[Section], base: Base
) -> dict[_Frame, _Evidence]:
    paths = {
        frame: [frame.paths(section, base.package) for section in sections] for frame in frames
    }
    base.expect(path for rows in paths.values() for row in rows for path in row)
    return {frame: _evidence(frame, sections, paths[frame], base) for frame in frames}


def _evidence(
    frame: _Frame, sections: Sequence[Section], paths: Sequence[list[str]], base: Base
) -> _Evidence:
    evidence, package, start = _Evidence(), base.package, len(frame.folder)
    is_doubled = False
    for section, candidates in zip(sections, paths, strict=True):
        evidence.covered += bool(candidates)
        has_file = has_folder = False
        for path in candidates:
            parts = PurePosixPath(path).parts
            if frame.folder and section.is_git and parts[start] in REPOSITORY_FOLDERS:
                continue  # some packages have a benchmarks/ too
            has_file |= section.action != "add" and base.has(path) and base.read(path) != b""
            if frame.folder:
                has_folder |= len(parts) > start + 1 and base.is_folder(path.rpartition("/")[0])
            else:
                evidence.names_package |= path.startswith(f"{package}/")
                is_doubled |= path.startswith(f"{package}/{package}/")
        evidence.files += has_file
        evidence.folders += has_folder
    if is_doubled and not base.is_folder(f"{package}/{package}"):  # the first is the repository
        evidence.names_package = False
    return evidence


def _frames_by_search(
    frames: Sequence[_Frame], sections: Sequence[Section], base: Base
) -> list[_Frame]:
    """For a diff that was made in some folder deep in the package."""
    section = next((section for section in sections if section.action == "change"), None)
    if section is None:
        return []
    tails = {
        (frame, path.removeprefix(base.package))
        for frame in frames
        for path in frame.paths(section, base.package)
    }
    names = {PurePosixPath(tail).name for _, tail in tails}
    namesakes = [path for name in sorted(names) for path in base.named(name)]
    base.expect(namesakes)
    found = [
        (path, frame._replace(folder=PurePosixPath(path.removesuffix(tail)).parts))
        for path in namesakes
        for frame, tail in sorted(tails)
        if path.endswith(tail) and _fits(section, path, base)
    ]
    if len(files := {path for path, _ in found}) > 1:
        raise BadLine(
            section.number,
            f"{section.new_path} fits files in several folders",
            "write its path from the package's folder down",
            *(f"fits in: {path.rpartition('/')[0]}" for path in sorted(files)[:5]),
        )
    return [frame for _, frame in found]


def _fits(section: Section, path: str, base: Base) -> bool:
    has_context = any(hunk.old for hunk in section.hunks)
    return has_context and base.has(path) and fits(base.read(path), section.hunks)


def _place(section: Section, frame: _Frame, base: Base) -> Section:
    paths = frame.paths(section, base.package)
    if not paths:
        raise _leaves(section, section.new_path)
    existing = sorted(path for path in paths if section.action != "add" and base.has(path))
    if existing and not existing[-1].startswith(existing[0]):  # x.py.orig may lie beside x.py
        raise BadLine(
            section.number,
            f"the header names two files of the tree, {' and '.join(existing)}",
            "write the one that is meant in both lines",
        )
    inside = [path for path in paths if path.startswith(f"{base.package}/")]
    path = (existing or inside or paths)[0]
    if section.action not in ("move", "copy"):
        return replace(section, old_path=path, new_path=path)
    if not (moved := frame.paths(replace(section, old_path=section.new_path), base.package)):
        raise _leaves(section, section.new_path)
    return replace(section, old_path=path, new_path=moved[0])


def _require_one_prefix(sections: Sequence[Section], base: Base, names_package: bool) -> None:
    """A path outside the package must not be one of its files under another prefix."""
    package, doubtful = base.package, []
    for section in sections:
        parts = PurePosixPath(section.old_path).parts
        is_repositorys = parts[0] in REPOSITORY_FOLDERS
        if parts[0] == package or (is_repositorys and section.is_git and names_package):
            continue
        if package in parts[:-1]:
            path = "/".join(parts[parts.index(package) :])
            doubtful.append((section, path, not (section.is_git or is_repositorys)))
        else:
            doubtful.append((section, f"{package}/{section.old_path}", False))
    base.expect(path for _, path, _ in doubtful)
    for section, path, is_likely in doubtful:
        if base.has(section.old_path) or base.is_folder(section.old_path.partition("/")[0]):
            continue
        if is_likely or _fits(section, path, base):
            raise BadLine(
                section.number,
                f"{section.old_path} lies outside the package, but could also mean {path}",
                f"a diff has one path prefix: write {path} if that is meant, or take the file out",
            )


def _leaves(section: Section, name: str) -> BadLine:
    return BadLine(
        section.number,
        f"the path {name} does not lead to a place inside the target",
        "a diff has one path prefix: give that file the same as the others, or take it out",
    )
