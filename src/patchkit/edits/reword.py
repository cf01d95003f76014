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
    """Change comments or docstrings: whole lines, found by their text less its indentation.

    It cannot change code, so where the lines are gone it is left out, with a note.
    """

    old: str
    new: str

    def validate(self) -> None:
        if not self.old.strip():
            raise refusal("Reword has no lines to find", "give `old` a line beside the comment")

    def describe(self) -> str:
        changed = [it for it in _lines(self.new) if it.strip() and it not in _lines(self.old)]
        changed.append(self.old)
        return f"reword `{shorten(changed[0])}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        source, old, new = search.source, _lines(self.old), _lines(self.new)
        if is_reworded(search, old, new):
            return None
        found = places(search, old)
        if len(found) != 1:
            raise LeftOut("its lines stand more than once" if found else "its lines are gone")
        lines, first = found[0], next(n for n, it in enumerate(old) if it.strip())
        typed = old[first][: len(old[first]) - len(old[first].lstrip())]
        indent = source.indent(lines[first]).removesuffix(typed)
        newline = source.newline(lines.start)
        text = "".join((it and indent + it) + newline for it in new)
        start, end = source.line_start(lines.start), source.line_start(lines.stop)
        if source.text[end - 1] not in "\r\n":
            text = text.removesuffix(newline)
        if text == source.text[start:end]:
            return None
        if not _keeps_the_code(source, lines, splice := Splice(start, end, text)):
            raise LeftOut("it would change code here")
        return splice


def is_reworded(search: Search, old: list[str], new: list[str]) -> bool:
    """`new` may hold `old`, as when a comment is added above a line."""
    found, done = places(search, old), places(search, new)
    return bool(done) and done != found and all(any({*a} <= {*b} for b in done) for a in found)


def places(search: Search, wanted: list[str]) -> list[range]:
    """The numbers of the lines, wherever the scope has them."""
    source, stripped = search.source, [it.strip() for it in wanted]
    start, end = search.span
    first, last = source.line_of(start), source.line_of(end - 1)
    key = max(stripped, key=len, default="")
    marks = source.lines_with(key, start, source.line_start(last + 1)) if key else []
    tops = (mark - stripped.index(key) for mark in marks)
    spans = (range(it, it + len(wanted)) for it in tops if first <= it <= last + 1 - len(wanted))
    return [it for it in spans if [source.lines[n - 1].strip() for n in it] == stripped]


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _keeps_the_code(source: Source, lines: range, splice: Splice) -> bool:
    """Parses only the statements that those lines are part of."""
    first, last = _whole_statements(source, source.tree.body, lines.start, lines.stop - 1)
    start, end = source.line_start(first), source.line_start(last + 1)
    old, new = source.text[start:end], source.excerpt(start, end, [splice])
    code = (it for it in source.lines[first - 1 : last] if it.strip()[:1] not in ("", "#"))
    opening = "if 1:\n" if next(code, "")[:1].isspace() else ""
    try:
        return same_but_for_docstrings(parse(opening + old), parse(opening + new))
    except SyntaxError:
        return False


def _whole_statements(
    source: Source, block: list[ast.stmt], first: int, last: int
) -> tuple[int, int]:
    touched = [it for it in block if source.first_line(it) <= last and first <= last_line(it)]
    for inner in child_blocks(touched[0]) if len(touched) == 1 else ():
        opens = source.first_line(inner[0])
        is_own_line = source.text[source.line_start(opens) : source.start(inner[0])].isspace()
        is_inside = opens <= first and last <= last_line(inner[-1])
        if is_inside and is_own_line and not is_elif(source, inner[0]):
            return _whole_statements(source, inner, first, last)
    if touched:
        return min(first, source.first_line(touched[0])), max(last, last_line(touched[-1]))
    return first, last
