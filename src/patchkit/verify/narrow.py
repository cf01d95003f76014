"""Leaving out of a file what a change cannot have broken, since checking takes time by size.

A function's body sees its own names and the module's. While a change takes no name from the
module, the functions that it does not touch are as sound as they were.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from patchkit.lines import hunks
from patchkit.syntax.source import Source, last_line, split_lines

_REACHES_THE_MODULE = re.compile(r"\b(global|del)\b")
_GLOBAL = re.compile(r"global\b(?<!\wglobal)")  # with the word first, `re` finds it far sooner


class Versions(NamedTuple):
    """A file's text before and after a change."""

    old: str
    new: str


def narrowed(old: Source, new_text: str) -> Versions | None:
    """Both versions with the untouched functions emptied, and every line number kept.

    None where the change may take a name from the module.
    """
    old_lines, new_lines = list(old.lines), split_lines(new_text)
    changes = hunks(old_lines, new_lines)
    if any(_REACHES_THE_MODULE.search(new_lines[index]) for it in changes for index in it.new):
        return None
    removed = {index for hunk in changes for index in hunk.old}
    for function, end in _functions(old.tree.body, len(old_lines), old):
        first = function.body[0]
        body = range(old.first_line(first) - 1, last_line(function))
        shares_header_line = old.text[old.line_start(body.start + 1) : old.start(first)].strip()
        if shares_header_line or _GLOBAL.search("".join(old_lines[body.start : body.stop])):
            continue
        removed.difference_update(body)
        # Lines added below a function, up to the next statement, may continue it.
        if not any(it.old.start <= end and function.lineno - 1 <= it.old.stop for it in changes):
            shift = sum(len(it.new) - len(it.old) for it in changes if it.old.start < body.start)
            stub = [old.indent(body.start + 1) + "pass\n", *["\n"] * (len(body) - 1)]
            old_lines[body.start : body.stop] = stub
            new_lines[body.start + shift : body.stop + shift] = stub
    return None if removed else Versions("".join(old_lines), "".join(new_lines))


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
