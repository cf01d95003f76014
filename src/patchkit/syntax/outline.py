"""A module's syntax tree for reading, in which a function's body is parsed when it is first used.

Bodies are three quarters of a module, and a check needs few of them. Code that reads the tree sees
the nodes and line numbers of a full parse. To stay quick, it should search the text first, and skip
the statements that cannot matter.
"""

import ast
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from patchkit.host.ast_walk import Definition, Function, Scope, statements
from patchkit.host.caching import cached_property
from patchkit.syntax.source import decode, last_line, parse, parse_newer, split_lines

NodeFilter = Callable[[ast.AST], bool]
Compound = Definition | ast.If | ast.For | ast.While | ast.With

_STRING = "|".join(
    rf"{quote * 3}[^{quote}\\]*(?:(?:\\[\s\S]|{quote}(?!{quote * 2}))[^{quote}\\]*)*{quote * 3}"
    rf"|{quote}(?!{quote * 2})[^{quote}\\\n]*(?:\\[\s\S][^{quote}\\\n]*)*{quote}"
    for quote in "\"'"
)
_PLAIN = r"""[^\n"'\#\\]*"""
_CODE = rf"{_PLAIN}(?:(?:{_STRING}|\\\n){_PLAIN})*"  # up to a comment or the end of the line
_COMMENT = r"(?:\#.*)?"
# Brackets are not counted. If they mislead this pattern, the text without the bodies has `pass`
# inside brackets, or a closing bracket too many, and so does not parse.
_FUNCTION = re.compile(
    rf"""
    \n(?P<indent>[ \t]*)(?:async\ +)?def\             # the header: the lines up to a final colon
    (?:{_CODE}{_COMMENT}\n(?=(?P=indent)[ \t)]|\n))*?
    {_CODE}(?<=:)[ \t]*{_COMMENT}(?=\n)
    (?P<body>(?:
        (?:\n[ \t]*{_COMMENT}(?=\n))*                 # blank lines and comments
        \n(?P=indent)[ \t]+(?![\s\#]){_CODE}{_COMMENT}  # a line of code that is indented further
    )*)
    |{_STRING}|\#.*                                   # where `def` starts no function
    """,
    re.VERBOSE,
)
_DECLARATION = re.compile(r"(?:^|[:;])\s*(?:global|nonlocal)[\s\\]")
_BLANK_LINES_PER_CHARACTER = 10  # that parse as quickly as a character's nodes are renumbered


class Outline:
    """One version of a module: its tree, and its text to tell which parts need not be read."""

    def __init__(self, data: bytes, lines: list[str], tree: ast.Module) -> None:
        self.data, self.lines, self.tree = data, lines, tree
        self._unparsed: list[range] = []

    @classmethod
    def parse(cls, data: bytes) -> "Outline | None":
        """Return None if the module needs a full parse, or is broken outside its functions."""
        if b"\r" in data or b"\f" in data:
            return None
        try:
            text = decode(data)[0]
            skeleton, bodies = _cut_bodies(text)
            tree = parse(skeleton)
        except SyntaxError:
            return None
        outline = cls(data, split_lines(text), tree)
        for node in [stmts.first for stmts in statements(tree)]:
            if isinstance(node, Function) and len(node.body) == 1 and node.lineno in bodies:
                body = bodies.pop(node.lineno)
                _defer(node, partial(_parse_body, outline.lines, body, outline._unparsed))
        return None if bodies else outline

    @classmethod
    def of(cls, data: bytes) -> "Outline":
        """Like `parse`, but fall back to a full parse, which may raise `SyntaxError`."""
        if outline := cls.parse(data):
            return outline
        text = decode(data)[0]
        return cls(data, split_lines(text), parse(text))

    @property
    def is_exact(self) -> bool:
        """False if a part that was read is broken, or was rewritten from newer syntax."""
        return not self._unparsed and all(node.lineno for node in self.tree.body[:1])

    def lines_of(self, node: ast.stmt) -> list[str]:
        return self.lines[_first_line(node) - 1 : last_line(node)]

    def header(self, node: Compound) -> list[str] | None:
        """The lines of code above a statement's first block. None if the two share a line."""
        first = node.body[0]
        if self.lines[first.lineno - 1][: first.col_offset].strip():
            return None
        lines = self.lines[_first_line(node) - 1 : _first_line(first) - 1]
        return [line for line in lines if line.lstrip()[:1] not in ("", "#")]

    def span(self, node: ast.Module | ast.stmt | ast.alias) -> range:
        """The numbers of a node's lines, with its decorators."""
        if isinstance(node, ast.Module):
            return range(1, len(self.lines) + 1)
        return range(_first_line(node), (node.end_lineno or node.lineno) + 1)

    def lines_with(self, texts: Iterable[str], within: Scope | None = None) -> list[int]:
        """The numbers of the lines that have one of these texts."""
        span = self.span(within or self.tree)
        code = "".join(self.lines[span.start - 1 : span.stop - 1])
        code = unicodedata.normalize("NFKC", code)  # as Python does with names
        if "\r" in code:
            code = code.replace("\r\n", "\n").replace("\r", "\n")
        found = set()
        for text in texts:
            line, position = span.start, 0
            while (index := code.find(text, position)) >= 0:
                line += code.count("\n", position, index)
                found.add(line)
                position = index + len(text)
        return sorted(found)

    def declaring_lines(self) -> list[int]:
        """The numbers of the lines that may have a `global` or `nonlocal` statement."""
        lines = self.lines_with(["global", "nonlocal"])
        return [line for line in lines if _DECLARATION.search(self.lines[line - 1])]

    def mentioning(self, texts: Iterable[str], within: Scope | None = None) -> NodeFilter:
        """Return a filter that rejects the nodes whose lines have none of these texts."""
        return overlapping(self.lines_with(texts, within))


def everything(node: ast.AST) -> bool:
    """The filter that rejects nothing."""
    return True


def overlapping(lines: Sequence[int]) -> NodeFilter:
    """Return a filter that rejects statements and expressions with none of these sorted lines."""

    def overlaps(node: ast.AST) -> bool:
        if not isinstance(node, (ast.stmt, ast.expr)):
            return True
        above = bisect_right(lines, node.end_lineno or node.lineno)
        return above > 0 and lines[above - 1] >= _first_line(node)

    return overlaps


def _first_line(node: ast.stmt | ast.expr | ast.alias) -> int:
    decorators: Sequence[ast.expr] = getattr(node, "decorator_list", ())
    return decorators[0].lineno if decorators else node.lineno


def _cut_bodies(text: str) -> tuple[str, dict[int, range]]:
    """The text with `pass` for each body, and the indexes of those lines by the line of `def`."""
    text = f"\n{text}"
    pieces, bodies = [], {}
    position, line = 1, 1
    for match in _FUNCTION.finditer(text):
        start, end = match.span("body")
        if start < end:
            line += text.count("\n", position, start)
            length = text.count("\n", start, end)
            bodies[line - text.count("\n", match.start() + 1, start)] = range(line, line + length)
            pieces += [text[position:start], "\n" * length, match["indent"], " pass"]
            position, line = end, line + length
    return "".join([*pieces, text[position:]]), bodies


def _parse_body(lines: list[str], body: range, unparsed: list[range]) -> list[ast.stmt]:
    """A broken body reads as `pass`."""
    code, above = "".join(["def _():\n", *lines[body.start : body.stop]]), body.start - 1
    blank = above if above < len(code) * _BLANK_LINES_PER_CHARACTER else 0
    code = "\n" * blank + code
    try:
        module = parse(code)
    except SyntaxError:
        unparsed.append(body)
        module = parse_newer(code.encode()) or parse("\n" * blank + "def _():\n pass")
    if blank < above:
        ast.increment_lineno(module, above - blank)
    return next(node.body for node in module.body if isinstance(node, ast.FunctionDef))


# They keep their names, by which pyflakes and `ast.unparse` recognize a node.
_DEFERRED: dict[type, Any] = {
    kind: type(kind.__name__, (kind,), {"body": cached_property(lambda node: node.parse_body())})
    for kind in (ast.FunctionDef, ast.AsyncFunctionDef)
}


def _defer(function: Function, parse_body: Callable[[], list[ast.stmt]]) -> None:
    del function.body
    function.__class__ = _DEFERRED[type(function)]
    vars(function)["parse_body"] = parse_body
