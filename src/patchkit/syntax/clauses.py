"""The parts of a compound statement: its header, and the branches of an `if`."""

import ast
import io
import tokenize
from contextlib import suppress

from patchkit.syntax.compare import is_hole
from patchkit.syntax.source import Source


def clause_meant(pattern: ast.stmt, match: ast.stmt) -> list[ast.stmt]:
    """The `else` block if the pattern writes one, and otherwise the first."""
    return list_of(match, "orelse" if list_of(pattern, "orelse") else "body")


def list_of(node: ast.AST, field: str) -> list[ast.stmt]:
    block: list[ast.stmt] = getattr(node, field, [])
    return block


def is_header(pattern: list[ast.stmt]) -> bool:
    """Whether a pattern is one header over `...`, as in `if ready: ...`."""
    node, body = pattern[0], list_of(pattern[0], "body")
    has_more = len(pattern) > 1 or list_of(node, "orelse") or hasattr(node, "handlers")
    return len(body) == 1 and is_hole(body[0]) and not has_more


def header_span(source: Source, node: ast.stmt, *, decorators: bool = False) -> tuple[int, int]:
    """The offsets of a header, from its keyword or its first decorator to just past its colon."""
    start = source.offset(node.lineno, node.col_offset)
    lines = io.StringIO(source.text[start : source.start(list_of(node, "body")[0])], newline="")
    colon = (1, 0)
    with suppress(tokenize.TokenError, IndentationError):  # the text ends in mid-statement
        for token in tokenize.generate_tokens(lines.readline):
            colon = token.end if token.exact_type == tokenize.COLON else colon
    line_start = source.line_start(node.lineno + colon[0] - 1) if colon[0] > 1 else start
    return source.start(node) if decorators else start, line_start + colon[1]


def is_elif(source: Source, node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and source.text.startswith("elif", source.start(node))


def branches(source: Source, node: ast.If) -> list[ast.If]:
    """An `if` and each `elif` after it."""
    chain = [node]
    while (rest := chain[-1].orelse) and isinstance(rest[0], ast.If) and is_elif(source, rest[0]):
        chain.append(rest[0])
    return chain
