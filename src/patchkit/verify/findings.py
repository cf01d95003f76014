"""Faults that can be seen in one file's syntax tree."""

import ast
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from pyflakes import messages
from pyflakes.checker import Checker

from patchkit.syntax.walk import Definition, bound_names, child_blocks, declared_flags, statements

_UNDEFINED = (messages.UndefinedName, messages.UndefinedLocal, messages.UndefinedExport)


class Finding(NamedTuple):
    what: str
    line: int


def findings(tree: ast.Module) -> list[Finding]:
    checker = _Checker(tree)
    undefined = [
        Finding(f"the name {message.message_args[0]} is undefined", message.lineno)
        for message in checker.messages
        if isinstance(message, _UNDEFINED)
    ]
    return [*undefined, *checker.repeated_keys, *_repeated_members(tree)]


class _Checker(Checker):  # type: ignore[misc]
    """Looks at dictionaries in pyflakes' own walk, which reports only keys whose values differ."""

    def __init__(self, tree: ast.Module) -> None:
        self.repeated_keys: list[Finding] = []
        super().__init__(tree, withDoctest=False)

    def DICT(self, node: ast.Dict) -> None:
        keys = ((f"the key {ast.unparse(key)}", key.lineno) for key in node.keys if key)
        self.repeated_keys += _repeats(keys)
        self.handleChildren(node)


def _repeated_members(tree: ast.Module) -> Iterator[Finding]:
    """Repeats within one block: the branches of an `if` may well define the same name."""
    for owner in (tree, *(run.first for run in statements(tree))):
        for block in child_blocks(owner):
            yield from _repeats(
                (member, node.lineno) for node in block for member in _members(node, owner)
            )


def _members(node: ast.stmt, owner: ast.AST) -> list[str]:
    if isinstance(node, Definition):
        decorators = {ast.unparse(it).rpartition(".")[2] for it in node.decorator_list}
        redefines = node.name == "_" or decorators & {"overload", "setter", "deleter", "getter"}
        return [] if redefines else [f"the definition of {node.name}"]
    if flags := declared_flags(node):
        parser = vars(node)["value"].func.value
        receiver = parser.id if isinstance(parser, ast.Name) else ast.unparse(parser)
        return [f"the flag {flag} of {receiver}" for flag in flags]
    if isinstance(owner, ast.ClassDef):
        return [f"the definition of {name}" for name in bound_names(node)]
    return []


def _repeats(items: Iterable[tuple[str, int]]) -> Iterator[Finding]:
    seen: set[Hashable] = set()
    for what, line in items:
        if what in seen:
            yield Finding(f"{what} stands twice", line)
        seen.add(what)
