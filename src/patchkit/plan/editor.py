"""Making a patch's edits in one module of a workspace, with as few parses as possible."""

import ast
import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Scope
from patchkit.host.errors import PatchkitError, Problem
from patchkit.plan.surroundings import Surroundings, effect_words
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.branches import body_of
from patchkit.syntax.mismatch import LeftOut, Mismatch, Unworkable, too_deep
from patchkit.syntax.source import Source, Splice, already_broken, last_line, parse_newer, too_new
from patchkit.workspace import Workspace


class _Entry(NamedTuple):
    splice: Splice
    words: set[str]
    """Those that it brings or takes away."""


class _Pending:
    """Splices that are not in the text yet.

    They do not overlap, and are kept in order, so that an edit meets only those near it.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Splice]:
        return (it.splice for it in self._entries)

    def add(self, splice: Splice, source: Source) -> None:
        text = f"{splice.text} {source.text[splice.start : splice.end]}"
        words = _words(text) | _words(text.replace("-", "_"))  # a flag is a word too
        insort(self._entries, _Entry(splice, words), key=lambda it: it.splice)

    def remove(self, splice: Splice) -> None:
        del self._entries[self._index(splice)]

    def touching(self, start: int, end: int) -> list[Splice]:
        return [it.splice for it in self._touching(start, end)]

    def mention(self, text: str, start: int, end: int) -> bool:
        """Whether one between these offsets changes a word of the text."""
        sought = _words(text)
        return any(not sought.isdisjoint(it.words) for it in self._touching(start, end))

    def beside(self, splice: Splice) -> list[Splice]:
        index = self._index(splice)
        return [it.splice for it in self._entries[max(index - 1, 0) : index + 1]]

    def _index(self, splice: Splice) -> int:
        return bisect_left(self._entries, splice, key=lambda it: it.splice)

    def _touching(self, start: int, end: int) -> list[_Entry]:
        first = bisect_left(self._entries, start, key=lambda it: it.splice.end)
        stop = bisect_right(self._entries, end, key=lambda it: it.splice.start)
        return self._entries[first:stop]


@dataclass
class Draft:
    """One module's text while edits are made in it, with as few parses as can be.

    Edits share one parse for as long as that cannot show.

    One that is next to an earlier one, seeks a word that an earlier one changed, or does not fit
    without it, is tried on the text so far. In a function, only that function is parsed again.
    """

    content: bytes
    parse: Callable[[bytes], Source] = Source
    whole: Source | None = None
    """For an excerpt, the file that it is from."""
    check: Callable[[Surroundings], None] = Surroundings.check
    """Called just before an edit is made, or is found to be there."""
    _pending: _Pending = field(default_factory=_Pending)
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
            is_affected = self._pending and self._pending.mention(
                f"{edit.sought()} {effect_words(edit)}", *search.span
            )
            if is_affected and self._catch_up(edit):
                return None
            splice = edit.splice(search)
            self.check(Surroundings(edit, search, splice, self.whole))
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
        pending, self._pending = self._pending, _Pending()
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
        excerpt.draft, self._excerpt = (
            Draft(text.encode(), whole=self.source, check=self.check),
            excerpt,
        )
        return True

    def _close_excerpt(self) -> None:
        excerpt, self._excerpt = self._excerpt, None
        if excerpt:
            excerpt.draft.flush()
            text = excerpt.draft.content.decode().removeprefix(excerpt.opening)
            if text != self.source.text[excerpt.start : excerpt.end]:
                self._pending.add(Splice(excerpt.start, excerpt.end, text), self.source)


@dataclass
class Editor:
    """The workspace has the edits after `flush`."""

    workspace: Workspace
    module: str
    _draft: Draft | None = None

    @cached_property
    def path(self) -> str:
        stem = self.workspace.tree.path_of(self.module)
        return self.workspace.module_file(self.module) or f"{stem}.py"

    def source(self) -> Source:
        self.flush()
        return self._parse(self._content())

    def syntax(self) -> ast.Module:
        """For reading only, so the module may be in newer syntax than this Python's."""
        with suppress(SyntaxError):
            return self.workspace.syntax(self.path, self._content())
        return self.source().tree  # which says what is wrong

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit, and say whether there was anything to do."""
        # A copy parses, or each would hold the other, and with it a tree, until a collection.
        self._draft = self._draft or Draft(self._content(), replace(self)._parse)
        return self._draft.make(edit)

    def flush(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            draft.flush()
            self.workspace[self.path] = draft.content

    def problem(self, mismatch: Mismatch, cause: str, context: str) -> Problem:
        place = self.workspace.tree.place(self.path, mismatch.line)
        return Problem(cause, mismatch.next_step, place, (context, *mismatch.details))

    def mismatch_on_disk(self, edit: SyntaxEdit) -> Mismatch | None:
        """The edit's complaint with the line numbers that the user will find in the file."""
        try:
            if live := self.workspace.live(self.path):
                search = edit.search(self.workspace.parse(self.path, live))
                Surroundings(edit, search, edit.splice(search)).check()
        except Mismatch as mismatch:
            return mismatch
        except (SharedLine, SyntaxError, LeftOut, RecursionError):
            pass
        return None

    def _content(self) -> bytes:
        content = self.workspace[self.path]
        if content is None:
            raise Mismatch(f"the module {self.module} is not in this tree")
        return content

    def _parse(self, content: bytes) -> Source:
        try:
            return self.workspace.parse(self.path, content)
        except SyntaxError as error:
            if content != self.workspace.live(self.path):
                raise Unworkable(
                    f"an earlier edit broke the file: {error.msg}",
                    line=error.lineno,
                    next_step="correct that edit",
                ) from error
            place = self.workspace.tree.place(self.path, error.lineno)
            if parse_newer(content):
                raise PatchkitError(too_new(place)) from error
            raise PatchkitError(already_broken(place, error.msg)) from error


def scope_at(address: Address, workspace: Workspace) -> Scope | None:
    """None where the tree has no such scope, or its module does not parse."""
    with suppress(Mismatch, SyntaxError):
        if path := workspace.module_file(address.module):
            return address.scope(workspace.syntax(path, workspace[path] or b""))
    return None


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


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - {"self"}
