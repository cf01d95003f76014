"""Leaving out of a file what a change cannot have broken, since checking takes time by size.

A function's body sees its own names and the module's. While a change takes no name from the
module, the functions that it does not touch are as sound as they were.
"""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.host.ast_walk import Definition
from patchkit.linediff import Hunk, hunks
from patchkit.syntax.source import Source, decode, last_line, split_lines

_REACHES_THE_MODULE = re.compile(r"\b(global|del)\b")
_HEADER = re.compile(r"^(?:async def|def|class) (\w+)", re.M)
_GLOBAL = re.compile(r"global\b(?<!\wglobal)")  # with the word first, `re` finds it far sooner


class Versions(NamedTuple):
    """A file before and after a change."""

    old: bytes
    new: bytes


def narrowed(old: Source, new: bytes) -> Versions | None:
    """Both versions with the untouched functions emptied, and every line number kept.

    None where the change may take a name from the module.
    """
    new_text, encoding = decode(new)
    old_lines, new_lines = list(old.lines), split_lines(new_text)
    changes = hunks(old_lines, new_lines)
    if _may_take_a_name(old, new_lines, changes):
        return None
    for function, end in _functions(old.tree.body, len(old_lines), old):
        first = function.body[0]
        body = range(old.first_line(first) - 1, last_line(function))
        shares_header_line = old.text[old.line_start(body.start + 1) : old.start(first)].strip()
        if shares_header_line or _GLOBAL.search("".join(old_lines[body.start : body.stop])):
            continue
        # Lines added below a function, up to the next statement, may continue it.
        above = bisect_right(changes, end, key=lambda it: it.old.start)
        previous = changes[above - 1] if above else Hunk(range(-1), range(-1))
        if previous.old.stop < function.lineno - 1:
            shift = previous.new.stop - previous.old.stop
            stub = [old.indent(body.start + 1) + "pass\n", *["\n"] * (len(body) - 1)]
            old_lines[body.start : body.stop] = stub
            new_lines[body.start + shift : body.stop + shift] = stub
    return Versions("".join(old_lines).encode(old.encoding), "".join(new_lines).encode(encoding))


def _may_take_a_name(old: Source, new_lines: list[str], changes: list[Hunk]) -> bool:
    """A function or a class gives the module its own name, and without `global` no other."""
    for hunk in changes:  # quotes that open here and close elsewhere turn code into a string
        text = "".join([*(old.lines[it] for it in hunk.old), *(new_lines[it] for it in hunk.new)])
        if any(text.count(mark * 3) % 2 for mark in "\"'"):
            return True
    added = "".join(new_lines[index] for hunk in changes for index in hunk.new)
    removed = {index for hunk in changes for index in hunk.old}
    defined = set(_HEADER.findall(added))
    for node in old.tree.body if removed else ():
        if isinstance(node, Definition):
            own = range(node.lineno - (node.name in defined), last_line(node))
            removed.difference_update(it for it in own if not _GLOBAL.search(old.lines[it]))
    return bool(removed or _REACHES_THE_MODULE.search(added))


def _functions(
    block: list[ast.stmt], block_end: int, source: Source
) -> Iterator[tuple[ast.FunctionDef | ast.AsyncFunctionDef, int]]:
    """Functions and methods, each with the index of the line where the next statement begins."""
    ends = [*(source.first_line(node) - 1 for node in block[1:]), block_end]
    for node, end in zip(block, ends, strict=False):
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, end, source)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node, end
