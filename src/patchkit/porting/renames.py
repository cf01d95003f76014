"""The files, classes and functions that upstream renamed, found by comparing it with the base.

`apply` has only the new tree to go by. With the base at hand, more renames are certain.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.base_files import Base
from patchkit.host.ast_walk import Definition
from patchkit.host.progress import Note
from patchkit.linediff import find_renames
from patchkit.syntax.control_flow import mentions_hardware
from patchkit.syntax.outline import Outline

_DEFINED_NAME = re.compile(rb"^[ \t]*(?:class|def|async def) +(\w+)", re.M)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*|\d+")


def moved_files(
    missing: Mapping[str, bytes], new_paths: Collection[str], onto: Base
) -> dict[str, str]:
    """Map the base's files that `onto` lacks to those of its `new_paths` that they became."""
    suffixes = {PurePosixPath(path).suffix for path in missing}
    paths = [path for path in sorted(new_paths) if PurePosixPath(path).suffix in suffixes]
    onto.prefetch(paths)
    added = {path: content for path in paths if (content := onto.read(path))}
    return {
        old: new
        for new, old in find_renames(missing, added).items()
        if not _differ_in_hardware(old, new)
    }


def with_upstream_names(change: FileChange, ours: bytes, note: Note) -> FileChange:
    """Give the definitions on both sides of a module's change the names that they have now."""
    old, new = change.old or b"", change.new or b""
    if set(_DEFINED_NAME.findall(old)) <= set(_DEFINED_NAME.findall(ours)):
        return change
    with suppress(SyntaxError):
        for before, after in _renamed(Outline.of(old).tree.body, Outline.of(ours).tree.body):
            name = re.escape(before.name.encode())
            # A function's name may be a common word, so its calls are left to the static checks.
            pattern = (
                rb"\b%b\b" % name if isinstance(before, ast.ClassDef) else rb"(?<=def )%b\b" % name
            )
            is_unique = _DEFINED_NAME.findall(old).count(before.name.encode()) == 1
            if is_unique and not re.search(rb"\b%b\b" % name, ours):
                old, new = (re.sub(pattern, after.name.encode(), side) for side in (old, new))
                note(f"followed {before.name} to its new name, {after.name}")
    return replace(change, old=old, new=new)


def _renamed(
    old_body: Sequence[ast.stmt], new_body: Sequence[ast.stmt]
) -> Iterator[tuple[Definition, Definition]]:
    """Yield each definition that is gone from a scope, with the only new one that matches it."""
    old, new = _definitions(old_body), _definitions(new_body)
    gone = [node for name, node in old.items() if name not in new]
    added = [node for name, node in new.items() if name not in old]
    pairs = [(before, after) for before in gone for after in added if _is_rename(before, after)]
    unique = [pair for pair in pairs if sum(bool({*pair} & {*other}) for other in pairs) == 1]
    yield from unique
    for before, after in [*unique, *((old[name], new[name]) for name in old if name in new)]:
        if isinstance(before, ast.ClassDef):
            yield from _renamed(before.body, after.body)


def _is_rename(before: Definition, after: Definition) -> bool:
    """A class keeps most of its methods and the words of its name. A function keeps its body."""
    if type(before) is not type(after) or _differ_in_hardware(before.name, after.name):
        return False
    if isinstance(before, ast.ClassDef):
        methods = _definitions(before.body).keys()
        keeps_methods = 2 * len(methods & _definitions(after.body).keys()) > len(methods)
        return keeps_methods and _words(before.name) <= _words(after.name)
    is_trivial = len(before.body) == 1  # such as `raise NotImplementedError`
    if is_trivial or len(before.body) != len(after.body):
        return False
    return all(
        ast.dump(was) == ast.dump(now) for was, now in zip(before.body, after.body, strict=True)
    )


def _differ_in_hardware(old_name: str, new_name: str) -> bool:
    """Code for other hardware is a look-alike, however similar it is."""
    return any(map(mentions_hardware, _words(old_name) ^ _words(new_name)))


def _definitions(body: Collection[ast.stmt]) -> dict[str, Definition]:
    return {node.name: node for node in body if isinstance(node, Definition)}


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(name)}
