"""Resolving the paths of a diff to the files of a tree.

A diff has one prefix to strip, as with `patch -p`, and all its paths are then relative to one
folder: the repository's top, the package, or a folder in it. Each possible pair of prefix and
folder is tried against the tree, and the one with the best evidence is used for the whole diff.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

from patchkit.authoring.diffs.apply_hunks import hunks_apply
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.hunks import InvalidDiff, Section
from patchkit.host.tree.layout import REPOSITORY_FOLDERS
from patchkit.host.tree.tree import files_named

_ABOVE_PACKAGE = r"^(?:python/|src/|(?:.*/)?(?:site|dist)-packages/)(?={0}/|{0}\.py$)"
_MAX_DEPTH = 40
_MAX_NAME_BYTES = 255

_Parts = tuple[str, ...]


class _PathRule(NamedTuple):
    """A prefix to strip from each path, and the folder that the rest is relative to."""

    prefixes: tuple[_Parts, ...] = ((),)
    """The two sides of a diff may spell the prefix differently, as `old/` and `new/`."""
    extra_stripped: int = 0
    """How many folders it strips beyond those in which the sides differ. May be negative."""
    folder: _Parts = ()
    """Empty for the repository's root."""

    def path(self, name: str, package: str) -> str | None:
        """Return the resolved path, or None if it lacks the prefix or leaves the tree."""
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
            paths += filter(None, [_PathRule(folder=self.folder).path(section.old_path, package)])
        return paths


@dataclass
class _Evidence:
    """How well the paths match the tree under one rule."""

    files: int = 0
    """Sections whose file is there. An empty one does not count: any text can be added to it."""
    folders: int = 0
    """Sections whose folder is there."""
    with_prefix: int = 0
    """Sections that have the prefix."""
    names_package: bool = False


def resolve_paths(sections: Sequence[Section], base: Base, notes: list[str]) -> list[Section]:
    """Return the sections with paths as in `FileChange`."""
    if not sections:
        return []
    for section in sections:
        _require_valid_paths(section)
    rule, evidence = _best_rule(sections, base)
    if rule.folder:
        notes.append(f"the diff's paths are read as relative to {'/'.join(rule.folder)}/")
    result = [_resolve(section, rule, base) for section in sections]
    base.prefetch(section.new_path for section in result)
    _require_one_prefix(result, base, evidence.names_package)
    return result


def _names(section: Section) -> list[str]:
    """`diff -u x.py.orig x.py` has two names for one file."""
    if section.action in ("move", "copy"):
        return [section.old_path]
    return list(dict.fromkeys([section.new_path, section.old_path]))


def _require_valid_paths(section: Section) -> None:
    for name in (section.old_path, section.new_path):
        parts = PurePosixPath(name).parts
        if ".." in dropwhile(lambda part: part == "..", parts):
            raise _outside_target(section, name)
        if (
            not name.isprintable()
            or PurePosixPath(name).name in ("", "..")
            or len(parts) > _MAX_DEPTH
            or any(len(os.fsencode(part)) > _MAX_NAME_BYTES for part in parts)
        ):
            raise InvalidDiff(section.number, f"{name[:100]!r} is not a valid path", "correct it")


def _is_outside(parts: _Parts) -> bool:
    return ".." in parts or any(part.startswith("/") or part.endswith(":") for part in parts[:1])


def _best_rule(sections: Sequence[Section], base: Base) -> tuple[_PathRule, _Evidence]:
    """Choose the rule. Paths are relative to the package only if none of them names it."""
    rules = _prefix_rules(sections)
    evidence_by_rule = _gather_evidence(rules, sections, base)
    is_git = any(section.is_git for section in sections)
    options = {
        rule: evidence
        for rule, evidence in evidence_by_rule.items()
        if rule.extra_stripped <= 0 or _may_strip(rule, evidence, is_git, base)
    }
    if not any(evidence.names_package for evidence in options.values()):
        inner = [
            rule._replace(folder=(base.package,))
            for rule in rules
            if rule.extra_stripped <= 0 and all(map(REPOSITORY_FOLDERS.isdisjoint, rule.prefixes))
        ]
        evidence_by_rule = _gather_evidence(inner, sections, base)
        if not any(evidence.files for evidence in (*options.values(), *evidence_by_rule.values())):
            evidence_by_rule |= _gather_evidence(
                _rules_by_search(inner, sections, base), sections, base
            )
        # A new file of a repository goes where git would put it.
        folders_count = not (is_git and base.tree.is_repository)
        options |= {
            rule: evidence
            for rule, evidence in evidence_by_rule.items()
            if evidence.files or (evidence.folders and folders_count)
        }

    def rank(rule: _PathRule) -> tuple[int, ...]:
        found = options[rule]
        return (
            found.files > 0,
            found.names_package,
            found.files,
            found.with_prefix,
            0 if found.files else found.folders,
            not rule.folder,
            -abs(rule.extra_stripped),
        )

    best = max(options, key=rank)
    return best, options[best]


def _prefix_rules(sections: Sequence[Section]) -> list[_PathRule]:
    """Return a rule for each possible prefix. All paths share it, so one section is enough."""
    plain = [section for section in sections if section.action not in ("move", "copy")]
    # A section with two different names shows where the prefix ends.
    sample = max(plain or sections[:1], key=lambda section: len(_names(section)))
    folders = [PurePosixPath(name).parts[:-1] for name in _names(sample)]
    ends = zip(*map(reversed, folders), strict=False)
    shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, ends)))
    if len(folders) == 1 and folders[0][:1] in (("a",), ("b",)):
        shared -= 1
    rules = {}
    for folder in folders:
        for kept in range(len(folder), -1, -1):
            sides = folders if kept <= shared else [folder]
            prefixes = tuple(side[: len(side) - kept] for side in sides)
            rules[prefixes] = _PathRule(prefixes, shared - kept)
    return list(rules.values())


def _may_strip(rule: _PathRule, evidence: _Evidence, is_git: bool, base: Base) -> bool:
    """Folders that both sides have are part of the path, unless they lead to the package."""
    first = rule.prefixes[0][-rule.extra_stripped]
    if _is_outside((first,)):
        return evidence.names_package or evidence.files > 0
    if first in REPOSITORY_FOLDERS or (first != base.package and base.is_folder(first)):
        return False
    return evidence.names_package and (evidence.files > 0 or not is_git)


def _gather_evidence(
    rules: Sequence[_PathRule], sections: Sequence[Section], base: Base
) -> dict[_PathRule, _Evidence]:
    paths = {rule: [rule.paths(section, base.package) for section in sections] for rule in rules}
    base.prefetch(path for rows in paths.values() for row in rows for path in row)
    return {rule: _evidence(rule, sections, paths[rule], base) for rule in rules}


def _evidence(
    rule: _PathRule, sections: Sequence[Section], paths: Sequence[list[str]], base: Base
) -> _Evidence:
    evidence, package, start = _Evidence(), base.package, len(rule.folder)
    is_doubled = False
    for section, candidates in zip(sections, paths, strict=True):
        evidence.with_prefix += bool(candidates)
        has_file = has_folder = False
        for path in candidates:
            parts = PurePosixPath(path).parts
            if rule.folder and section.is_git and parts[start] in REPOSITORY_FOLDERS:
                continue  # some packages have a benchmarks/ too
            has_file |= section.action != "add" and base.has(path) and base.read(path) != b""
            if rule.folder:
                has_folder |= len(parts) > start + 1 and base.is_folder(path.rpartition("/")[0])
            else:
                evidence.names_package |= (
                    path.startswith(f"{package}/") or path == base.tree.location.name
                )
                is_doubled |= path.startswith(f"{package}/{package}/")
        evidence.files += has_file
        evidence.folders += has_folder
    if is_doubled and not base.is_folder(f"{package}/{package}"):  # repository/package/
        evidence.names_package = False
    return evidence


def _rules_by_search(
    rules: Sequence[_PathRule], sections: Sequence[Section], base: Base
) -> list[_PathRule]:
    """Search by file name, for a diff that was made in a subfolder of the package."""
    section = next((section for section in sections if section.action == "change"), None)
    if section is None:
        return []
    tails = {
        (rule, path.removeprefix(base.package))
        for rule in rules
        for path in rule.paths(section, base.package)
    }
    names = {PurePosixPath(tail).name for _, tail in tails}
    same_name = [path for name in sorted(names) for path in files_named(base.tree, name)]
    base.prefetch(same_name)
    found = [
        (path, rule._replace(folder=PurePosixPath(path.removesuffix(tail)).parts))
        for path in same_name
        for rule, tail in sorted(tails)
        if path.endswith(tail) and _applies_to(section, path, base)
    ]
    if len(files := {path for path, _ in found}) > 1:
        raise InvalidDiff(
            section.number,
            f"{section.new_path} applies to files in several folders",
            "write its full path, starting at the package",
            *(f"applies in: {path.rpartition('/')[0]}" for path in sorted(files)[:5]),
        )
    return [rule for _, rule in found]


def _applies_to(section: Section, path: str, base: Base) -> bool:
    has_context = any(hunk.old for hunk in section.hunks)
    return has_context and base.has(path) and hunks_apply(base.read(path), section.hunks)


def _resolve(section: Section, rule: _PathRule, base: Base) -> Section:
    paths = rule.paths(section, base.package)
    if not paths:
        raise _outside_target(section, section.new_path)
    existing = sorted(path for path in paths if section.action != "add" and base.has(path))
    if existing and not existing[-1].startswith(existing[0]):  # x.py.orig may lie beside x.py
        raise InvalidDiff(
            section.number,
            f"the header names two files of the tree, {' and '.join(existing)}",
            "write the intended path in both header lines",
        )
    inside = [path for path in paths if path.startswith(f"{base.package}/")]
    path = (existing or inside or paths)[0]
    if section.action not in ("move", "copy"):
        return replace(section, old_path=path, new_path=path)
    if not (moved := rule.paths(replace(section, old_path=section.new_path), base.package)):
        raise _outside_target(section, section.new_path)
    return replace(section, old_path=path, new_path=moved[0])


def _require_one_prefix(sections: Sequence[Section], base: Base, names_package: bool) -> None:
    """Raise if a path outside the package may be one of its files with a different prefix."""
    package, ambiguous = base.package, []
    for section in sections:
        parts = PurePosixPath(section.old_path).parts
        is_repository_folder = parts[0] in REPOSITORY_FOLDERS
        if parts[0] == base.tree.location.name or (
            is_repository_folder and section.is_git and names_package
        ):
            continue
        if package in parts[:-1]:
            path = "/".join(parts[parts.index(package) :])
            ambiguous.append((section, path, not (section.is_git or is_repository_folder)))
        else:
            ambiguous.append((section, f"{package}/{section.old_path}", False))
    base.prefetch(path for _, path, _ in ambiguous)
    for section, path, is_likely in ambiguous:
        if base.has(section.old_path) or base.is_folder(section.old_path.partition("/")[0]):
            continue
        if is_likely or _applies_to(section, path, base):
            raise InvalidDiff(
                section.number,
                f"{section.old_path} is outside the package, but could also mean {path}",
                f"a diff has one path prefix: write {path} if you mean that, or use --exclude",
            )


def _outside_target(section: Section, name: str) -> InvalidDiff:
    return InvalidDiff(
        section.number,
        f"the path {name} does not lead to a place inside the target",
        "a diff has one path prefix: give that file the same as the others, or use --exclude",
    )
