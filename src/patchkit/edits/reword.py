"""The edit that changes comments and docstrings. It works on lines of text."""

import ast
from dataclasses import dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import child_blocks
from patchkit.host.errors import refusal
from patchkit.syntax.branches import is_elif
from patchkit.syntax.mismatch import LeftOut, shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import same_but_for_docstrings
from patchkit.syntax.source import Source, Splice, last_line, parse


@dataclass(frozen=True)
class Reword(SyntaxEdit):
    """Change whole lines of comments or docstrings. `old` is found by its text, at any indentation.

    It cannot change code. So if the lines are gone, it is skipped with a note and is no error.
    """

    old: str
    new: str

    def validate(self) -> None:
        if not self.old.strip():
            raise refusal("Reword's `old` is empty", "to add a comment, give the line next to it")

    def describe(self) -> str:
        old = _lines(self.old)
        added = (line for line in _lines(self.new) if line.strip() and line not in old)
        return f"reword `{shorten(next(added, self.old))}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        source, old, new = search.source, _lines(self.old), _lines(self.new)
        if is_reworded(search, old, new):
            return None
        found = places(search, old)
        if len(found) != 1:
            raise LeftOut("its lines occur more than once" if found else "its lines are gone")
        lines = found[0]
        # The new lines are indented by as much as the file's lines are beyond those of `old`.
        first = next(index for index, line in enumerate(old) if line.strip())
        typed_indent = old[first].removesuffix(old[first].lstrip())
        indent = source.indent(lines[first]).removesuffix(typed_indent)
        newline = source.newline(lines.start)
        text = "".join(indent + line + newline if line else newline for line in new)
        start, end = source.line_start(lines.start), source.line_start(lines.stop)
        if source.text[end - 1] not in "\r\n":
            text = text.removesuffix(newline)
        if text == source.text[start:end]:
            return None
        splice = Splice(start, end, text)
        if not _keeps_the_code(source, lines, splice):
            raise LeftOut("it would change code here")
        return splice


def is_reworded(search: Search, old: list[str], new: list[str]) -> bool:
    """Whether the new lines are there, and the old ones occur only as a part of them."""
    found, done = places(search, old), places(search, new)
    if not done or done == found:
        return False
    return all(any(set(lines) <= set(other) for other in done) for lines in found)


def places(search: Search, wanted: list[str]) -> list[range]:
    """The line numbers of each place in the scope that has these lines, at any indentation."""
    source, stripped = search.source, [line.strip() for line in wanted]
    start, end = search.span
    first, last = source.line_of(start), source.line_of(end - 1)
    longest = max(stripped, key=len, default="")
    if not longest:
        return []
    found = []
    for number in source.lines_with(longest, start, source.line_start(last + 1)):
        top = number - stripped.index(longest)
        lines = range(top, top + len(wanted))
        is_in_scope = first <= lines[0] and lines[-1] <= last
        if is_in_scope and [source.lines[line - 1].strip() for line in lines] == stripped:
            found.append(lines)
    return found


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _keeps_the_code(source: Source, lines: range, splice: Splice) -> bool:
    """Whether only comments and docstrings change. Parses just the statements on those lines."""
    first, last = _whole_statements(source, source.tree.body, lines.start, lines.stop - 1)
    start, end = source.line_start(first), source.line_start(last + 1)
    old, new = source.text[start:end], source.excerpt(start, end, [splice])
    code = (line for line in source.lines[first - 1 : last] if line.strip()[:1] not in ("", "#"))
    opening = "if 1:\n" if next(code, "")[:1].isspace() else ""
    try:
        return same_but_for_docstrings(parse(opening + old), parse(opening + new))
    except SyntaxError:
        return False


def _whole_statements(
    source: Source, block: list[ast.stmt], first: int, last: int
) -> tuple[int, int]:
    """Widen a range of lines to the innermost statements that it touches."""
    touched = [
        node for node in block if source.first_line(node) <= last and first <= last_line(node)
    ]
    for inner in child_blocks(touched[0]) if len(touched) == 1 else ():
        inner_first = source.first_line(inner[0])
        is_own_line = source.text[source.line_start(inner_first) : source.start(inner[0])].isspace()
        is_inside = inner_first <= first and last <= last_line(inner[-1])
        if is_inside and is_own_line and not is_elif(source, inner[0]):
            return _whole_statements(source, inner, first, last)
    if touched:
        return min(first, source.first_line(touched[0])), max(last, last_line(touched[-1]))
    return first, last
