"""One module's text while edits are made in it, with as few parses as can be."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from patchkit.edits.base import SyntaxEdit
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source, Splice, last_line


@dataclass
class Draft:
    """Edits share one parse for as long as that cannot show.

    One that is next to an earlier one, seeks a word that an earlier one changed, or does not fit
    without it, is tried on the text so far. In a function, only that function is parsed again.
    """

    content: bytes
    parse: Callable[[bytes], Source] = Source
    whole: Source | None = None
    """For an excerpt, the file that it is from."""
    _pending: list[Splice] = field(default_factory=list)
    _excerpt: "_Excerpt | None" = None
    _source: Source | None = None

    @property
    def source(self) -> Source:
        """Without the pending splices."""
        self._source = self._source or self.parse(self.content)
        return self._source

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit, and say whether there was anything to do."""
        if self._excerpt and self._excerpt.holds(edit.where):
            try:
                return self._excerpt.draft.make(edit)
            except (Mismatch, SyntaxError):  # to be told with the file's own line numbers
                self.flush()
        self._close_excerpt()
        try:
            search = edit.search(self.source)
            if self._is_affected(edit, search) and self._catch_up(edit):
                return self.make(edit)
            splice = edit.splice(search)
        except RecursionError:
            raise Mismatch("the code there is nested too deeply to edit") from None
        except SharedLine as shared:
            if not self.flush():
                self._pending.append(shared.unfolding)
                self.flush()
            return self.make(edit)
        except Mismatch:
            if self._catch_up(edit):
                return self.make(edit)
            raise
        is_apart = splice and all(self.source.apart(splice, it) for it in self._pending)
        if not is_apart and self._catch_up(edit):
            return self.make(edit)
        file = self.whole or self.source
        if splice and not file.can_hold(splice.text):
            raise Mismatch(
                f"the new code has characters that the file's {file.encoding} lacks",
                next_step="write them as escapes",
            )
        self._pending += filter(None, [splice])
        return splice is not None

    def flush(self) -> bool:
        """Put the pending splices into `content`, and say whether there were any."""
        self._close_excerpt()
        pending, self._pending = self._pending, []
        if pending:
            self.content, self._source = self.source.spliced(pending), None
        return bool(pending)

    def _catch_up(self, edit: SyntaxEdit) -> bool:
        """Let the edit see the pending splices, and say whether there were any."""
        excerpt = self._pending and not self.whole and _excerpt(self.source, edit.where)
        if not excerpt:
            return self.flush()
        inside = [it for it in self._pending if it.start <= excerpt.end and excerpt.start < it.end]
        # What is added just below a function may or may not be a part of it.
        if not all(excerpt.start <= it.start and it.end <= excerpt.end for it in inside) or any(
            it.start == excerpt.end and not excerpt.is_continued_by(it) for it in inside
        ):
            return self.flush()
        self._pending = [it for it in self._pending if it not in inside]
        text = excerpt.opening + self.source.excerpt(excerpt.start, excerpt.end, inside)
        excerpt.draft, self._excerpt = Draft(text.encode(), whole=self.source), excerpt
        return True

    def _close_excerpt(self) -> None:
        excerpt, self._excerpt = self._excerpt, None
        if excerpt:
            excerpt.draft.flush()
            text = excerpt.draft.content.decode().removeprefix(excerpt.opening)
            if text != self.source.text[excerpt.start : excerpt.end]:
                self._pending.append(Splice(excerpt.start, excerpt.end, text))

    def _is_affected(self, edit: SyntaxEdit, search: Search) -> bool:
        start, end = search.span
        near = [it for it in self._pending if start <= it.end and it.start <= end]
        sought = _words(edit.sought()) if near else set()
        return any(
            sought & _words(f"{it.text} {self.source.text[it.start : it.end]}") for it in near
        )


@dataclass
class _Excerpt:
    """A function by itself, under an `opening` that stands in for its classes."""

    names: tuple[str, ...]
    start: int
    end: int
    indent: str
    opening: str
    draft: Draft = field(init=False)

    def holds(self, address: Address) -> bool:
        return address.names[: len(self.names)] == self.names

    def is_continued_by(self, splice: Splice) -> bool:
        return splice.text.lstrip("\r\n").removeprefix(self.indent)[:1] in (" ", "\t")


def _excerpt(source: Source, address: Address) -> _Excerpt | None:
    """The outermost function on the way to an address."""
    opening = ""
    for depth in range(1, len(address.names) + 1):
        try:
            node = Address(address.module, address.names[:depth]).scope(source.tree)
        except Mismatch:
            break
        assert not isinstance(node, ast.Module)
        first, indent = source.first_line(node), source.indent(node.lineno)
        opening += "if 1:\n" if indent and not opening else ""
        if not isinstance(node, ast.ClassDef):
            start, end = source.line_start(first), source.line_start(last_line(node) + 1)
            return _Excerpt(address.names[:depth], start, end, indent, opening)
        opening += f"{indent}class {node.name}:\n"
    return None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - {"self"}
