"""Instructions for the baseline tools, derived from patchkit's result before any timing."""

import ast
import json
import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import patchkit
from patchkit.host.ast_walk import Definition, Scope

PATCH = "spec-disable"
PEERS = ("usual", "bare")
CODEMOD = Path(__file__).with_name("codemod.py")


@dataclass
class Recipe:
    """Writes to `folder` the files that a patch changes, and instructions for changing them."""

    folder: Path
    diff: patchkit.Diff

    def __post_init__(self) -> None:
        recipe: dict[str, dict[str, Any]] = {"change": {}, "add": {}}
        for change in self.diff.files:
            file = self.folder / change.path
            file.parent.mkdir(parents=True, exist_ok=True)
            assert change.new is not None
            if change.old is None:
                recipe["add"][str(file)] = change.new.decode()
            else:
                recipe["change"][str(file)] = _changes(ast.parse(change.old), ast.parse(change.new))
        self.file = self.folder / "recipe.json"
        self.file.write_text(json.dumps(recipe))
        (self.folder / "change.diff").write_bytes(self.diff.unified())
        self._reset()

    def compiling(self, *command: str) -> list[str]:
        """Return one shell command that runs `command` and then compiles the changed files."""
        check = [sys.executable, "-m", "py_compile", *(change.path for change in self.diff.files)]
        steps = (["cd", str(self.folder)], command, check)
        return ["/bin/sh", "-c", " && ".join(map(shlex.join, steps))]

    @property
    def size(self) -> int:
        return sum(len(change.new or b"") for change in self.diff.files)

    def check_and_reset(self) -> None:
        for change in self.diff.files:
            theirs = (self.folder / change.path).read_bytes()
            if ast.dump(ast.parse(theirs)) != ast.dump(ast.parse(change.new or b"")):
                sys.exit(f"the two tools disagree on {self.folder / change.path}")
        self._reset()

    def _reset(self) -> None:
        for change in self.diff.files:
            (self.folder / change.path).unlink(missing_ok=True)
            if change.old is not None:
                (self.folder / change.path).write_bytes(change.old)


def _changes(old: ast.Module, new: ast.Module) -> dict[int, list[tuple[int, int, str]]]:
    """Scopes are numbered in the order in which a visitor meets them."""
    definitions = (node for node in ast.walk(old) if isinstance(node, Definition))
    scopes: list[Scope] = [old, *sorted(definitions, key=lambda node: node.lineno)]
    changes: dict[int, list[tuple[int, int, str]]] = {}
    for scope, start, stop, code in _differences(old, new):
        changes.setdefault(scopes.index(scope), []).insert(0, (start, stop, code))
    return changes


def _differences(old: Scope, new: Scope) -> Iterator[tuple[Scope, int, int, str]]:
    was, now = ([_outline(node) for node in scope.body] for scope in (old, new))
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        if tag != "equal":
            yield old, i1, i2, "".join(f"{ast.unparse(node)}\n" for node in new.body[j1:j2])
            continue
        for before, after in zip(old.body[i1:i2], new.body[j1:j2], strict=True):
            if isinstance(before, Definition) and isinstance(after, Definition):
                yield from _differences(before, after)


def _outline(node: ast.stmt) -> str:
    """A statement, or a definition without its body."""
    if isinstance(node, Definition):
        node = type(node)(**{**dict(ast.iter_fields(node)), "body": []})
    return ast.dump(node)
