"""One module's text while edits are made in it, with as few parses as can be."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from patchkit.edits.base import SyntaxEdit
from patchkit.plan.pending import Pending
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.branches import body_of
from patchkit.syntax.mismatch import Mismatch, Unworkable, too_deep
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
    _pending: Pending = field(default_factory=Pending)
    _excerpt: "_Excerpt | None" = None
    _source: Source | None = None

    @property
    def source(self) -> Source:
        """Without the pending splices."""
        self._source = self._source or self.parse(self.content)
        return self._source

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit, and say whether there was anything to do."""
        while (is_new := self._try(edit)) is None:
            pass
        return is_new

    def _try(self, edit: SyntaxEdit) -> bool | None:
        """None if the text had to catch up first."""
        if self._excerpt and self._excerpt.holds(edit.where):
            try:
                return self._excerpt.draft.make(edit)
            except (Mismatch, SyntaxError):  # to be told with the file's own line numbers
                self.flush()
        self._close_excerpt()
        try:
            search = edit.search(self.source)
            is_affected = self._pending and self._pending.mention(edit.sought(), *search.span)
            if is_affected and self._catch_up(edit):
                return None
            splice = edit.splice(search)
        except RecursionError:
            raise too_deep() from None
        except SharedLine as shared:
            if not self.flush():
                self._pending.add(shared.unfolding, self.source)
                self.flush()
            return None
        except Mismatch:
            if self._catch_up(edit):
                return None
            raise
        if splice is None:
            return None if self._catch_up(edit) else False
        is_apart = all(self.source.apart(splice, it) for it in self._pending.beside(splice))
        if not is_apart and self._catch_up(edit):
            return None
        file = self.whole or self.source
        if not file.can_hold(splice.text):
            raise Unworkable(
                f"the new code has characters that the file's {file.encoding} lacks",
                next_step="write them as escapes",
            )
        self._pending.add(splice, self.source)
        return True

    def flush(self) -> bool:
        """Put the pending splices into `content`, and say whether there were any."""
        self._close_excerpt()
        pending, self._pending = self._pending, Pending()
        if pending:
            self.content, self._source = self.source.spliced(pending), None
        return bool(pending)

    def _catch_up(self, edit: SyntaxEdit) -> bool:
        """Let the edit see the pending splices, and say whether there were any."""
        excerpt = self._pending and not self.whole and _excerpt(self.source, edit.where)
        if not excerpt:
            return self.flush()
        inside = self._pending.touching(excerpt.start + 1, excerpt.end)
        # What is added just below a function may or may not be a part of it.
        if not all(excerpt.start <= it.start and it.end <= excerpt.end for it in inside) or any(
            it.start == excerpt.end and not excerpt.is_continued_by(it) for it in inside
        ):
            return self.flush()
        for splice in inside:
            self._pending.remove(splice)
        text = excerpt.opening + self.source.excerpt(excerpt.start, excerpt.end, inside)
        excerpt.draft, self._excerpt = Draft(text.encode(), whole=self.source), excerpt
        return True

    def _close_excerpt(self) -> None:
        excerpt, self._excerpt = self._excerpt, None
        if excerpt:
            excerpt.draft.flush()
            text = excerpt.draft.content.decode().removeprefix(excerpt.opening)
            if text != self.source.text[excerpt.start : excerpt.end]:
                self._pending.add(Splice(excerpt.start, excerpt.end, text), self.source)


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
        if body_of(source.tree, node).headers:  # the excerpt would lose the guards around it
            break
        first, indent = source.first_line(node), source.indent(node.lineno)
        if not isinstance(node, ast.ClassDef):
            start, end = source.line_start(first), source.line_start(last_line(node) + 1)
            return _Excerpt(address.names[:depth], start, end, indent, opening)
        opening += f"{indent}class {node.name}:\n"
    return None
