"""A Python file as text and syntax tree, and replacements of parts of that text.

docs/safety.md states the same limits of size and nesting as this module.
"""

import ast
import io
import re
import subprocess
import sys
import tokenize
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from patchkit.host.ast_walk import Placed, StatementRange, child_blocks
from patchkit.host.caching import cached_property
from patchkit.host.errors import Problem, refusal

_LOOKAHEAD = 2000  # characters in which to look for a line of code
# The characters that can lengthen a chain of operators, and how many are safe for Python 3.10.
_OPERATOR_CHARACTERS = "+-*/%@&|^<>.(["
_MAX_SAFE_OPERATORS = 20_000
_PIECE = 2**17  # characters to parse at a time
_BEFORE_DEFINITION = re.compile(r"\n\r?\n(?=class |def |@)")
_OTHER_LINE_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_CODE_LINE = re.compile(r"(?:^|[\r\n])[ \t\f]*[^#\s]")

MAX_BYTES = 5 * 2**20
MAX_DEPTH = 200
TOO_DEEP = "the code is nested too deeply, or a chain of operators or elifs is too long"
SIMPLIFY = "split that code up, or leave it out of the patch"


@dataclass(frozen=True, order=True)
class Splice:
    """Replace the characters from `start` to `end` with `text`."""

    start: int
    end: int
    text: str


def split_lines(text: str) -> list[str]:
    """Split into lines as Python's parser does. `str.splitlines` also breaks at form feeds."""
    if any(map(text.__contains__, _OTHER_LINE_BREAKS)):
        return io.StringIO(text, newline="").readlines()
    return text.splitlines(keepends=True)  # three times as fast


def decode(data: bytes) -> tuple[str, str]:
    """A file's text, with its line endings as they are, and its encoding."""
    require_small(len(data))
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SyntaxError(f"not valid {encoding}", ("", line, 0, "")) from error
    except (LookupError, UnicodeError) as error:  # a codec such as rot13, which is not for text
        raise SyntaxError(f"not valid {encoding}") from error


def parse(code: str) -> ast.Module:
    """Like `ast.parse`, but it gives no warnings, and every failure is a `SyntaxError`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # upstream's stray backslashes are not the user's concern
        try:
            if (
                sys.version_info < (3, 11)
                and sum(map(code.count, _OPERATOR_CHARACTERS)) > _MAX_SAFE_OPERATORS
            ):
                with suppress(SyntaxError):  # `compile` raises where `ast` would crash
                    compile(code, "", "exec", dont_inherit=True)
            return _parse_in_pieces(code)
        except RecursionError as error:
            raise LimitExceeded(TOO_DEEP) from error
        except MemoryError as error:  # which is also how the parser says that its stack is full
            raise LimitExceeded(f"memory ran out, or {TOO_DEEP}") from error
        except ValueError as error:
            raise SyntaxError(str(error)) from error


class Source:
    """One version of one file. Raises `SyntaxError` where Python could not read it.

    `reparse` is a quicker way to get the tree of the file's lines. It may give up with None.
    """

    def __init__(
        self, data: bytes, reparse: Callable[[list[str]], ast.Module | None] | None = None
    ) -> None:
        self.data = data
        self.text, self.encoding = decode(data)
        self.tree = (reparse and reparse(self.lines)) or parse(self.text)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    @cached_property
    def _not_ascii(self) -> list[int]:
        """The lines that may spell a name another way, since Python normalizes identifiers."""
        lines = [] if self.text.isascii() else self.lines
        return [number for number, line in enumerate(lines, 1) if not line.isascii()]

    @cached_property
    def indent_unit(self) -> str:
        """One level of indentation, as this file writes it."""
        for statement in self.tree.body:
            body = getattr(statement, "body", None)
            if body and (indent := self.indent(body[0].lineno)):
                return indent
        return "    "

    def newline(self, line: int) -> str:
        """The line ending in use at `line`."""
        for text in reversed(self.lines[max(line - 2, 0) : max(line, 1)]):
            if ending := text[len(text.rstrip("\r\n")) :]:
                return ending
        return "\n"

    def indent(self, line: int) -> str:
        text = self.lines[line - 1].lstrip("\f")
        return text[: len(text) - len(text.lstrip(" \t"))]

    def line_start(self, line: int) -> int:
        """The offset of a line. Lines count from 1, and one past the last is the end."""
        return self._line_starts[line - 1]

    def first_line(self, node: ast.stmt) -> int:
        return first_line(node, self.lines)

    def start(self, node: Placed) -> int:
        if isinstance(node, ast.stmt) and (line := self.first_line(node)) != node.lineno:
            return self.line_start(line) + self.lines[line - 1].index("@")
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Placed) -> int:
        return self.offset(last_line(node), node.end_col_offset or 0)

    def offset(self, line: int, utf8_column: int) -> int:
        return self.line_start(line) + len(self.lines[line - 1].encode()[:utf8_column].decode())

    def code(self, node: Placed) -> str:
        return self.text[self.start(node) : self.end(node)]

    def line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def lines_with(self, text: str, start: int, end: int) -> list[int]:
        """The lines between two offsets that have this text."""
        lines = []
        while (start := self.text.find(text, start, end)) >= 0:
            lines.append(self.line_of(start))
            start = self.line_start(lines[-1] + 1)
        return lines

    def span(self, scope: ast.Module | ast.stmt) -> tuple[int, int]:
        if isinstance(scope, ast.Module):
            return 0, len(self.text)
        return self.start(scope), self.end(scope)

    def mentioning(self, name: str, scope: ast.Module | ast.stmt) -> Iterator[StatementRange]:
        """Yield a scope's statements, at any depth, except those whose text lacks this name."""
        lines = sorted([*self.lines_with(name, *self.span(scope)), *self._not_ascii])
        return self._on_lines(lines, scope)

    def _on_lines(self, lines: list[int], owner: ast.AST) -> Iterator[StatementRange]:
        """Go from line to line by bisection, since a block may have thousands of statements."""
        for block in child_blocks(owner):
            index = 0
            while index < len(block):
                node = block[index]
                at = bisect_left(lines, self.first_line(node))
                if at == len(lines):
                    break
                if lines[at] <= last_line(node):
                    yield StatementRange.at(block, index)
                    yield from self._on_lines(lines, node)
                index = bisect_left(block, lines[at], index + 1, key=last_line)

    def has_code_between(self, one: Splice, other: Splice) -> bool:
        """Whether an untouched line of code lies between two splices."""
        first, second = sorted((one, other))
        return (
            _CODE_LINE.search(self.text[first.end : min(second.start, first.end + _LOOKAHEAD)])
            is not None
        )

    def can_encode(self, text: str) -> bool:
        """Whether the file's encoding has all the characters of this text."""
        return text.encode(self.encoding, "replace").decode(self.encoding) == text

    def spliced(self, splices: Iterable[Splice]) -> bytes:
        return self.excerpt(0, len(self.text), splices).encode(self.encoding)

    def excerpt(self, start: int, end: int, splices: Iterable[Splice]) -> str:
        """The text between two offsets, after making splices that all lie between them."""
        pieces, position = [], start
        for splice in sorted(splices):
            pieces += [self.text[position : splice.start], splice.text]
            position = splice.end
        return "".join([*pieces, self.text[position:end]])


def first_line(node: ast.stmt, lines: list[str]) -> int:
    """The line where a statement begins, its decorators included."""
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    if not decorators:
        return node.lineno
    line = decorators[0].lineno
    while not lines[line - 1].lstrip().startswith("@"):
        line -= 1
    return line


def last_line(node: Placed) -> int:
    return node.end_lineno or node.lineno


def parse_newer(content: bytes) -> ast.Module | None:
    """Parse a module that is written for a newer Python than the one that runs patchkit.

    Return an equivalent tree in older syntax, for reading only, or None if the code is invalid.
    """
    code = _downgraded(content)
    try:
        return ast.increment_lineno(parse(code), -1) if code else None
    except SyntaxError:
        return None


class LimitExceeded(SyntaxError):
    """The code is too large or too deeply nested to handle, although it may be valid."""


def require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitExceeded(f"the module is larger than {MAX_BYTES // 2**20} MiB")


@contextmanager
def refusing_exceeded_limits(place: str | None = None) -> Iterator[None]:
    """Turn `LimitExceeded` and `RecursionError` into an error for the user."""
    try:
        yield
    except LimitExceeded as error:
        raise refusal(error.msg, SIMPLIFY, place=place) from None
    except RecursionError:  # `ast.unparse` and pyflakes give up at some hundreds of levels
        raise refusal(TOO_DEEP, SIMPLIFY, place=place) from None


def is_too_deep(tree: ast.AST) -> bool:
    """Whether libcst's tree would be too deep. There, each `and` and `or` adds a level."""
    waiting = [(tree, 0)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            return True
        depth += len(node.values) - 1 if isinstance(node, ast.BoolOp) else 1
        waiting += [(child, depth) for child in ast.iter_child_nodes(node)]
    return False


def already_broken(place: str, message: str) -> Problem:
    return Problem(
        f"the file is already broken: {message}",
        "fix it or restore it (git checkout, or reinstall the package), then apply again; if it "
        "is valid for a newer Python, run patchkit with that Python",
        place,
    )


def too_new(place: str) -> Problem:
    version = "{}.{}".format(*sys.version_info)
    return Problem(
        f"the file has syntax that is newer than Python {version}, on which patchkit runs",
        "to edit this file, install patchkit with a Python as new as the server's",
        place,
    )


def _parse_in_pieces(code: str) -> ast.Module:
    """Parse a large file piece by piece, since the parser needs twice the tree's memory."""
    body: list[ast.stmt] = []
    start = lines_above = 0
    while cut := _BEFORE_DEFINITION.search(code, start + _PIECE):
        try:
            body += ast.parse("\n" * lines_above + code[start : cut.end()]).body
        except SyntaxError:  # the cut may lie in a string
            break
        start, lines_above = cut.end(), lines_above + len(split_lines(code[start : cut.end()]))
    return ast.Module(body + ast.parse("\n" * lines_above + code[start:]).body, [])


@lru_cache(maxsize=32)
def _downgraded(content: bytes) -> str | None:
    """Run `downgrade.py` in a subprocess, since libcst crashes on very long operator chains."""
    script = Path(__file__).with_name("downgrade.py").read_text()
    process = subprocess.run(
        [sys.executable, "-B", "-c", script], input=content, capture_output=True, cwd="/"
    )
    return process.stdout.decode() if process.returncode == 0 else None
