"""Add, replace, wrap and remove statements, headers and branches.

These functions choose the fragment and the blank lines. `transformers.py` makes the change.
"""

import ast
import re
from typing import Literal

from patchkit.host.ast_walk import Definition, Function, Placed, StatementRange
from patchkit.syntax.branches import is_elif, is_header, list_of
from patchkit.syntax.mismatch import InvalidEdit, headline, shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, same, same_header
from patchkit.syntax.source import Source, Splice, last_line

Side = Literal["before", "after"]
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_REST_OF_LINE = re.compile(r"[ \t;]*(#|[\r\n]|$)")
_SAME_LINE = re.compile(r"([ \t\f;]|\\\r?\n|\\\r)*")


class SharedLine(Exception):
    """The statement is part of `if a: b; c`. Make `unfolding` first, then try the edit again."""

    def __init__(self, unfolding: Splice) -> None:
        self.unfolding = unfolding


def insert(source: Source, anchor: StatementRange, side: Side, code: Snippet) -> Splice:
    """Add statements on one side of `anchor` and its comments."""
    from patchkit.syntax import fragment, transformers

    if side == "after" and isinstance(anchor.last, _JUMPS):
        raise InvalidEdit(
            f"code inserted after `{shorten(headline(anchor.last))}` would never run",
            line=anchor.last.lineno,
            next_step="insert it before that statement",
        )
    first, _ = own_lines(source, anchor)
    indent = source.indent(first)
    new = transformers.new_code(code.text, indent, source.indent_unit)
    blanks = _blank_lines_to_add(source, anchor, side, code)
    top, bottom = top_line(source, anchor), bottom_line(source, anchor)
    found = fragment.Fragment.of_lines(source, top, bottom, indent, _statements(anchor))
    if side == "before":
        return found.extend(side, transformers.InsertBefore(new, *blanks))
    return found.extend(side, transformers.InsertAfter(new, *blanks))


def append_to_empty(source: Source, code: Snippet) -> Splice:
    """Add statements to a module that has none yet."""
    from patchkit.syntax import fragment, transformers

    new = transformers.new_code(code.text, "", source.indent_unit)
    found = fragment.Fragment.of_lines(source, 1, len(source.lines), "")
    return found.extend("after", transformers.InsertAfter(new))


def replace(
    source: Source, stmts: StatementRange, code: Snippet, *, keep_decorators: bool = False
) -> Splice:
    """Replace statements. The comments above them and at the end of their last line stay."""
    from patchkit.syntax import fragment, transformers

    first, _ = own_lines(source, stmts)
    indent = source.indent(first)
    start, end = source.start(stmts.first), source.end(stmts.last)
    if keep_decorators:
        start = source.offset(stmts.first.lineno, stmts.first.col_offset)
    new = transformers.new_code(code.text, indent, source.indent_unit)
    found = fragment.Fragment(source, start, end, indent, prefix=indent, opaque=_statements(stmts))
    return found.transform(transformers.ReplaceStatements(new))


def remove(source: Source, stmts: StatementRange) -> Splice:
    """Remove statements and the blank lines that set them apart. An emptied block gets `pass`."""
    from patchkit.syntax import fragment, transformers

    first, last = own_lines(source, stmts)
    indent = source.indent(first)
    if stmts.previous is None and stmts.following is None and indent:
        return replace(source, stmts, Snippet("pass"))
    above, below = _blank_lines(source, first - 1, -1), _blank_lines(source, last + 1, +1)
    if stmts.following is None:
        first -= above
    else:
        last += min(above, below) if stmts.previous else below
    found = fragment.Fragment.of_lines(source, first, last, indent, _statements(stmts))
    return found.transform(transformers.RemoveStatements())


def wrap(source: Source, stmts: StatementRange, template: Snippet, hole: str) -> Splice:
    """Put statements in place of the statement of `template` that is the name `hole`."""
    from patchkit.syntax import fragment, transformers

    first, last = own_lines(source, stmts)
    indent, unit = source.indent(first), source.indent_unit
    new = transformers.new_code(template.text, indent, unit)
    found = fragment.Fragment.of_lines(source, first, last, indent)
    return found.transform(transformers.WrapStatements(new, hole, unit))


def split(
    source: Source, function: Function, stmts: StatementRange, ending: Snippet, into: Snippet
) -> Splice:
    """End a function with `ending` above `run`, and begin the function `into` there."""
    from patchkit.syntax import fragment, transformers

    first, last = own_lines(source, stmts)
    outer, inner, unit = source.indent(function.lineno), source.indent(first), source.indent_unit
    start, end = source.line_start(top_line(source, stmts)), source.line_start(last + 1)
    upper_half = f"{outer}def _():\n{inner}pass\n"  # stands in for the code that stays
    found = fragment.Fragment(
        source, start, end, outer, prefix=upper_half, opaque=_statements(stmts)
    )
    transformer = transformers.SplitFunction(
        transformers.new_code(ending.text, inner, unit),
        transformers.new_code(into.text, outer, unit),
        blanks_between=1 if outer else 2,
    )
    return found.extend("before", transformer)


def add_branches(source: Source, anchor: ast.If, side: Side, code: Snippet) -> Splice:
    """Add the `elif` and `else` branches of the `if` statement `code` beside a branch."""
    from patchkit.syntax import fragment, transformers

    indent = source.indent(anchor.lineno)
    new = transformers.new_code(code.text, indent, source.indent_unit)
    if side == "before":
        found = fragment.Fragment.of_header(source, anchor)
        return found.extend(side, transformers.AddBranchesBefore(new))
    start = source.text.index("if", source.start(anchor))  # an `elif` is read as an `if`
    end = source.line_start(
        bottom_line(source, StatementRange.at(anchor.body, len(anchor.body) - 1)) + 1
    )
    opaque: list[Placed] = [anchor.test, *anchor.body]
    found = fragment.Fragment(source, start, end, indent, prefix=indent, opaque=opaque)
    return found.extend(side, transformers.AddBranchesAfter(new))


def replace_header(search: Search, old: Snippet, new: Snippet) -> Splice:
    """Replace the header that matches `old`, or only its decorators, and keep its blocks."""
    from patchkit.syntax import fragment, transformers

    source, node = search.source, search.only(headers(search, old, new), old).first
    indent = source.indent(node.lineno)
    code = transformers.new_code(new.text, indent, source.indent_unit)
    has_decorators = bool(_decorators(old.body[0]) or _decorators(new.body[0]))
    if same_header(old.body[0], new.body[0]):
        end = source.offset(node.lineno, node.col_offset)
        start = source.start(node) if has_decorators else end
        found = fragment.Fragment(source, start, end, indent, prefix=indent, suffix="def _(): pass")
        return found.transform(transformers.ReplaceDecorators(code))
    found = fragment.Fragment.of_header(source, node, decorators=has_decorators)
    has_block = _starts_line(source, list_of(node, "body")[0])
    return found.transform(transformers.ReplaceHeader(code, with_comment=has_block))


def are_headers(old: Snippet, new: Snippet) -> bool:
    """Whether both are headers of one kind, as `if a: ...` and `if b: ...` are."""
    kinds = {type(code.body[0]).__name__.removeprefix("Async") for code in (old, new)}
    return is_header(old.body) and is_header(new.body) and len(kinds) == 1


def headers(search: Search, pattern: Snippet, other: Snippet) -> list[StatementRange]:
    """The statements with the header `pattern`, which may be the scope itself.

    `other` is the edit's other side. If only their decorators differ, the name is enough to match.
    """
    ours, theirs = pattern.body[0], other.body[0]
    has_decorators = _decorators(ours) or _decorators(theirs)

    def is_match(_: object, node: object) -> bool:
        if has_decorators and not same(_decorators(ours), _decorators(node)):
            return False
        if same_header(ours, theirs):
            return getattr(node, "name", None) == getattr(ours, "name", "")
        return same_header(ours, node)

    if not isinstance(search.scope, ast.Module) and is_match(ours, search.scope):
        return [StatementRange([search.scope], 0, 1)]
    return search.ranges(pattern, is_match)


def own_lines(source: Source, stmts: StatementRange) -> tuple[int, int]:
    """The first and last line of a run. Raises `SharedLine` if other code is on them too."""
    first, last = source.first_line(stmts.first), last_line(stmts.last)
    if is_elif(source, stmts.first):
        raise InvalidEdit(
            "the anchor is an elif branch, which is not a statement of its own",
            line=first,
            next_step="anchor on the first `if`, on a statement inside, or replace the condition",
        )
    if not _starts_line(source, stmts.first):
        raise SharedLine(_split_line(source, stmts.block, stmts.start))
    if stmts.following and not _REST_OF_LINE.match(source.text, source.end(stmts.last)):
        raise SharedLine(_split_line(source, stmts.block, stmts.stop - 1))
    return first, last


def top_line(source: Source, stmts: StatementRange) -> int:
    """The first line of a run, counting the comment right above it."""
    first = line = source.first_line(stmts.first)
    floor = last_line(stmts.previous) if stmts.previous else 0
    while line - 1 > floor and source.lines[line - 2].lstrip().startswith("#"):
        line -= 1
    is_header = line == 1 or (line == 2 and not floor and "coding" in source.lines[1])
    return first if is_header else line  # a shebang, an encoding or a licence belongs to the file


def bottom_line(source: Source, stmts: StatementRange) -> int:
    """The last line of a run, counting comments that are indented under it."""
    line, depth = last_line(stmts.last), len(source.indent(stmts.last.lineno))
    while (
        line < len(source.lines)
        and source.lines[line].lstrip().startswith("#")
        and len(source.indent(line + 1)) > depth
    ):
        line += 1
    return line


def _blank_lines_to_add(
    source: Source, anchor: StatementRange, side: Side, code: Snippet
) -> tuple[int, int]:
    """How many blank lines go above and below new code, so that it is spaced like the anchor."""
    above = _blank_lines(source, top_line(source, anchor) - 1, -1)
    below = _blank_lines(source, bottom_line(source, anchor) + 1, +1)
    sides = [(above, anchor.previous), (below, anchor.following)]
    gaps = [blanks for blanks, neighbour in sides if neighbour]
    usual = min(gaps, default=0)

    def needed(upper: ast.stmt | None, lower: ast.stmt | None) -> int:
        has_definition = isinstance(upper, Definition) or isinstance(lower, Definition)
        if not (upper and lower and has_definition):
            return 0
        if isinstance(anchor.first, Definition) and gaps:
            return usual
        return 1 if source.indent(anchor.first.lineno) else 2  # as in PEP 8

    first, last = code.body[0], code.body[-1]
    if side == "before":
        return needed(anchor.previous, first) - above, max(needed(last, anchor.first), usual)
    return max(needed(anchor.last, first), usual), needed(last, anchor.following) - below


def _blank_lines(source: Source, line: int, step: int) -> int:
    """The number of blank lines in a row from `line`, going up (-1) or down (+1)."""
    count = 0
    while 1 <= line <= len(source.lines) and not source.lines[line - 1].strip():
        count, line = count + 1, line + step
    return count


def _split_line(source: Source, block: list[ast.stmt], index: int) -> Splice:
    """Give each statement that shares a line with `block[index]` a line of its own."""
    from patchkit.syntax import fragment, transformers

    def continues_line(lower: int) -> bool:
        gap = source.end(block[lower - 1]), source.start(block[lower])
        return _SAME_LINE.fullmatch(source.text, *gap) is not None

    first, stop = index, index + 1
    while first and continues_line(first):
        first -= 1
    while stop < len(block) and continues_line(stop):
        stop += 1
    start, end = source.start(block[first]), source.end(block[stop - 1])
    prefix = indent = source.indent(block[first].lineno)
    if not _starts_line(source, block[first]):  # it follows the colon of a header
        start, prefix = source.text.rindex(":", 0, start) + 1, f"{indent}if 1:"
    found = fragment.Fragment(source, start, end, indent, prefix=prefix, opaque=block[first:stop])
    return found.transform(transformers.SplitLines(source.indent_unit))


def _starts_line(source: Source, statement: ast.stmt) -> bool:
    line = source.line_start(source.first_line(statement))
    return not source.text[line : source.start(statement)].strip()


def _statements(stmts: StatementRange) -> list[ast.stmt]:
    return stmts.block[stmts.start : stmts.stop]


def _decorators(node: object) -> list[ast.expr]:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators
