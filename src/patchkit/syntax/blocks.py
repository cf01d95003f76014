"""Adding, replacing and removing statements or their headers, with the blank lines around them."""

import ast
import re
from typing import Literal

from patchkit.host.ast_walk import Definition, Run
from patchkit.syntax.branches import header_span, is_elif, is_header
from patchkit.syntax.mismatch import Unworkable, headline, shorten
from patchkit.syntax.render import render
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same, same_header
from patchkit.syntax.source import Source, Splice, last_line

Side = Literal["before", "after"]
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_REST_OF_LINE = re.compile(r"[ \t;]*(#|[\r\n]|$)")


class SharedLine(Exception):
    """The statement is part of `if a: b; c`. Make `unfolding` first, then try the edit again."""

    def __init__(self, unfolding: Splice) -> None:
        self.unfolding = unfolding


def insert(source: Source, anchor: Run, side: Side, code: Snippet) -> Splice:
    if side == "after" and isinstance(anchor.last, _JUMPS):
        raise Unworkable(
            f"code inserted after `{shorten(headline(anchor.last))}` would never run",
            line=anchor.last.lineno,
            next_step="insert it before that statement",
        )
    first, last = own_lines(source, anchor)
    top, bottom = top_line(source, anchor), bottom_line(source, anchor)
    above, below = _blank_lines(source, top - 1, -1), _blank_lines(source, bottom + 1, +1)
    # Among neighbours that stand apart, the new code stands apart too.
    sides = [(above, anchor.previous), (below, anchor.following)]
    usual = min((blanks for blanks, neighbour in sides if neighbour), default=0)
    newline, indent = source.newline(last), source.indent(first)
    text = render(code.text, source, last, indent)

    def gap(one: ast.stmt | None, other: ast.stmt | None) -> int:
        if one is None or other is None:
            return 0
        if isinstance(one, Definition) or isinstance(other, Definition):
            among_definitions = isinstance(anchor.first, Definition) and any(n for _, n in sides)
            return usual if among_definitions else 1 if indent else 2
        return 0

    if side == "before":
        leading = gap(anchor.previous, code.body[0]) - above
        trailing = max(gap(code.body[-1], anchor.first), usual)
        at = source.line_start(top)
    else:
        leading = max(gap(anchor.last, code.body[0]), usual)
        trailing = gap(code.body[-1], anchor.following) - below
        at = source.line_start(bottom + 1)
    text = newline * leading + text + newline * trailing
    if at and source.text[at - 1] not in "\r\n":  # the file has no final newline
        text = newline + text.removesuffix(newline)
    return Splice(at, at, text)


def append_to_empty(source: Source, code: Snippet) -> Splice:
    """Put code into a module that has no statement yet."""
    newline, end = source.newline(len(source.lines)), len(source.text)
    lead = newline if source.text and source.text[-1] not in "\r\n" else ""
    return Splice(end, end, lead + render(code.text, source, len(source.lines), ""))


def replace(source: Source, run: Run, code: Snippet, *, keep_decorators: bool = False) -> Splice:
    first, _ = own_lines(source, run)
    text = render(code.text, source, first, source.indent(first))
    start = source.start(run.first)
    if keep_decorators:
        start = source.offset(run.first.lineno, run.first.col_offset)
    return Splice(start, source.end(run.last), text.strip())


def remove(source: Source, run: Run) -> Splice:
    first, last = own_lines(source, run)
    if run.previous is None and run.following is None and source.indent(first):
        return replace(source, run, Snippet("pass"))
    above, below = _blank_lines(source, first - 1, -1), _blank_lines(source, last + 1, +1)
    if run.following is None:
        first -= above
    else:
        last += min(above, below) if run.previous else below
    return Splice(source.line_start(first), source.line_start(last + 1), "")


def own_lines(source: Source, run: Run) -> tuple[int, int]:
    """The first and last line of a run, which no other statement may share."""
    first, last = source.first_line(run.first), last_line(run.last)
    if is_elif(source, run.first):
        raise Unworkable(
            "the anchor is an elif branch, which is not a statement of its own",
            line=first,
            next_step="anchor on the first `if`, on a statement inside, or replace the condition",
        )
    if not _starts_line(source, run.first):
        raise SharedLine(_unfold(source, run.block, run.start))
    if not _REST_OF_LINE.match(source.text, source.end(run.last)):
        raise SharedLine(_unfold(source, run.block, run.stop - 1))
    return first, last


def top_line(source: Source, run: Run) -> int:
    """The first line of a run, counting the comment right above it."""
    first = line = source.first_line(run.first)
    floor = last_line(run.previous) if run.previous else 0
    while line - 1 > floor and source.lines[line - 2].lstrip().startswith("#"):
        line -= 1
    is_header = line == 1 or (line == 2 and not floor and "coding" in source.lines[1])
    return first if is_header else line  # a shebang, an encoding or a licence belongs to the file


def bottom_line(source: Source, run: Run) -> int:
    """The last line of a run, counting comments that are indented under it."""
    line, depth = last_line(run.last), len(source.indent(run.last.lineno))
    while (
        line < len(source.lines)
        and source.lines[line].lstrip().startswith("#")
        and len(source.indent(line + 1)) > depth
    ):
        line += 1
    return line


def are_headers(old: Snippet, new: Snippet) -> bool:
    kinds = {type(it.body[0]).__name__.removeprefix("Async") for it in (old, new)}
    return is_header(old.body) and is_header(new.body) and len(kinds) == 1


def headers(search: Search, pattern: Snippet, other: Snippet) -> list[Run]:
    """Where `pattern` stands, the scope's own header included. What `other` shares may be loose."""
    ours, theirs = pattern.body[0], other.body[0]

    def is_match(_: object, node: object) -> bool:
        if _decorators(ours) + _decorators(theirs) and not same(
            _decorators(ours), _decorators(node)
        ):
            return False
        if same_header(ours, theirs):
            return getattr(node, "name", None) == getattr(ours, "name", "")
        return same_header(ours, node)

    own = [] if isinstance(search.scope, ast.Module) else [search.scope]
    return [Run([it], 0, 1) for it in own if is_match(ours, it)] or search.runs(pattern, is_match)


def replace_header(search: Search, old: Snippet, new: Snippet) -> Splice:
    source, node = search.source, search.only(headers(search, old, new), old).first
    indent, has_decorators = (
        source.indent(node.lineno),
        _decorators(old.body[0]) + _decorators(new.body[0]),
    )
    text = render(new.text, source, node.lineno, indent).strip().removesuffix("...").rstrip()
    start, end = header_span(source, node, decorators=bool(has_decorators))
    if same_header(old.body[0], new.body[0]):
        kept = new.body[0].lineno - 1
        end = source.offset(node.lineno, node.col_offset)
        text = "".join(text.splitlines(keepends=True)[:kept]) + indent * bool(kept)
    return Splice(start, end, "el" * is_elif(source, node) + text)


def _starts_line(source: Source, statement: ast.stmt) -> bool:
    line = source.line_start(source.first_line(statement))
    return not source.text[line : source.start(statement)].strip()


def _unfold(source: Source, block: list[ast.stmt], index: int) -> Splice:
    """Give each statement that shares a line with `block[index]` a line of its own."""
    start, stop = index, index + 1
    while start and last_line(block[start - 1]) == block[start].lineno:
        start -= 1
    while stop < len(block) and last_line(block[stop - 1]) == block[stop].lineno:
        stop += 1
    line, begin = block[start].lineno, source.start(block[start])
    separator = source.newline(line) + source.indent(line)
    lead = ""
    if not _starts_line(source, block[start]):
        lead = separator = separator + source.indent_unit
        begin = len(source.text[:begin].rstrip(" \t"))
    text = lead + separator.join(map(source.code, block[start:stop]))
    return Splice(begin, source.end(block[stop - 1]), text)


def _blank_lines(source: Source, line: int, step: int) -> int:
    count = 0
    while 1 <= line <= len(source.lines) and not source.lines[line - 1].strip():
        count, line = count + 1, line + step
    return count


def _decorators(node: object) -> list[ast.expr]:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators
