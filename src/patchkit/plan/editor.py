"""Making a patch's edits in one module of a workspace, with as few parses as possible."""

import ast
import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Scope
from patchkit.host.caching import cached_property
from patchkit.host.errors import PatchkitError, Problem
from patchkit.plan.surroundings import Surroundings, effect_words
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.branches import body_of
from patchkit.syntax.mismatch import InvalidEdit, LeftOut, Mismatch, too_deep
from patchkit.syntax.source import Source, Splice, already_broken, last_line, parse_newer, too_new
from patchkit.syntax.versions import Versions
from patchkit.workspace import Workspace


class _Entry(NamedTuple):
    splice: Splice
    words: set[str]
    """The words that the splice adds or removes."""


class _Pending:
    """Splices that have not been applied to the text yet.

    They do not overlap, and are kept sorted, so that an edit is compared only with those near it.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Splice]:
        return (entry.splice for entry in self._entries)

    def add(self, splice: Splice, source: Source) -> None:
        text = f"{splice.text} {source.text[splice.start : splice.end]}"
        words = _words(text) | _words(text.replace("-", "_"))  # a flag is a word too
        insort(self._entries, _Entry(splice, words), key=lambda entry: entry.splice)

    def remove(self, splice: Splice) -> None:
        del self._entries[self._index(splice)]

    def touching(self, start: int, end: int) -> list[Splice]:
        return [entry.splice for entry in self._touching(start, end)]

    def change_word_of(self, text: str, start: int, end: int) -> bool:
        """Return whether a splice between these offsets adds or removes a word of the text."""
        sought = _words(text)
        return any(not sought.isdisjoint(entry.words) for entry in self._touching(start, end))

    def beside(self, splice: Splice) -> list[Splice]:
        index = self._index(splice)
        return [entry.splice for entry in self._entries[max(index - 1, 0) : index + 1]]

    def _index(self, splice: Splice) -> int:
        return bisect_left(self._entries, splice, key=lambda entry: entry.splice)

    def _touching(self, start: int, end: int) -> list[_Entry]:
        first = bisect_left(self._entries, start, key=lambda entry: entry.splice.end)
        stop = bisect_right(self._entries, end, key=lambda entry: entry.splice.start)
        return self._entries[first:stop]


@dataclass
class Draft:
    """One module's text while it is being edited.

    Edits share one parse while they are independent. The text is parsed again for an edit that is
    next to an earlier one, looks for a word that an earlier one changed, or does not fit without
    it. In a function, only that function is parsed again.
    """

    content: bytes
    parse: Callable[[bytes], Source] = field(default_factory=lambda: Versions().borrow)
    whole: Source | None = None
    """If this is an excerpt, the whole file."""
    check: Callable[[Surroundings], None] = Surroundings.check
    """Called just before an edit is made, or is found to be there."""
    _pending: _Pending = field(default_factory=_Pending)
    _excerpt: "_Excerpt | None" = None
    _source: Source | None = None

    @property
    def source(self) -> Source:
        """The parsed text, without the pending splices."""
        self._source = self._source or self.parse(self.content)
        return self._source

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit. Return False if it was already there."""
        while (is_new := self._try(edit)) is None:
            pass
        return is_new

    def _try(self, edit: SyntaxEdit) -> bool | None:
        """Like `make`, but return None if pending splices had to be applied first."""
        if self._excerpt and self._excerpt.has_address(edit.where):
            try:
                return self._excerpt.draft.make(edit)
            except (Mismatch, SyntaxError):  # retry, to get the file's line numbers
                self.flush()
        self._close_excerpt()
        try:
            search = edit.search(self.source)
            is_affected = self._pending and self._pending.change_word_of(
                f"{edit.sought()} {effect_words(edit)}", *search.span
            )
            if is_affected and self._apply_pending_for(edit):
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
        except (Mismatch, LeftOut):
            if self._apply_pending_for(edit):
                return None
            raise
        if splice is None:
            return None if self._apply_pending_for(edit) else False
        is_independent = all(
            self.source.has_code_between(splice, other) for other in self._pending.beside(splice)
        )
        if not is_independent and self._apply_pending_for(edit):
            return None
        file = self.whole or self.source
        if not file.can_encode(splice.text):
            raise InvalidEdit(
                f"the new code has characters that {file.encoding}, the file's encoding, lacks",
                next_step="write them as escapes",
            )
        self._pending.add(splice, self.source)
        return True

    def flush(self) -> bool:
        """Apply the pending splices to `content`. Return whether there were any."""
        self._close_excerpt()
        pending, self._pending = self._pending, _Pending()
        if pending:
            self.content, self._source = self.source.spliced(pending), None
        return bool(pending)

    def _apply_pending_for(self, edit: SyntaxEdit) -> bool:
        """Apply the pending splices that an edit needs. Return whether there were any."""
        excerpt = self._pending and not self.whole and _excerpt(self.source, edit.where)
        if not excerpt:
            return self.flush()
        inside = self._pending.touching(excerpt.start + 1, excerpt.end)
        if not all(map(excerpt.contains, inside)):
            return self.flush()
        for splice in inside:
            self._pending.remove(splice)
        text = excerpt.opening + self.source.excerpt(excerpt.start, excerpt.end, inside)
        excerpt.draft = Draft(text.encode(), whole=self.source, check=self.check)
        self._excerpt = excerpt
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
    """Edits one module of a workspace. `flush` stores the result there."""

    workspace: Workspace
    module: str
    _draft: Draft | None = None

    @cached_property
    def path(self) -> str:
        stem = self.workspace.tree.path_of(self.module)
        return self.workspace.module_file(self.module) or f"{stem}.py"

    def source(self) -> Source:
        """Return the module as it is now. Keep the result for as long as its nodes are used."""
        self.flush()
        return self._parse(self._content())

    def require(self, address: Address) -> None:
        """Raise `Mismatch` unless the module has a name. It may be in newer syntax."""
        content = self._content()
        try:
            source = self.workspace.borrow(self.path, content)
        except SyntaxError:
            address.require(parse_newer(content) or self.source().tree)  # the latter raises
        else:
            address.require(source.tree)

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit. Return False if it was already there."""
        # Parse through a copy, to avoid a reference cycle that would keep a large tree alive.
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
        """Return the edit's error on the unpatched file, whose line numbers the user can see."""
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
            return self.workspace.borrow(self.path, content)
        except SyntaxError as error:
            if content != self.workspace.live(self.path):
                raise InvalidEdit(
                    f"an earlier edit broke the file: {error.msg}",
                    line=error.lineno,
                    next_step="correct that edit",
                ) from error
            place = self.workspace.tree.place(self.path, error.lineno)
            if parse_newer(content):
                raise PatchkitError(too_new(place)) from error
            raise PatchkitError(already_broken(place, error.msg)) from error


def scope_at(address: Address, workspace: Workspace) -> Scope | None:
    """Return the scope at an address, or None if it is missing or does not parse."""
    with suppress(Mismatch, SyntaxError):
        if path := workspace.module_file(address.module):
            return address.scope(workspace.syntax(path, workspace[path] or b""))
    return None


@dataclass
class _Excerpt:
    """One function, parsed by itself. `opening` has the headers of the classes around it."""

    names: tuple[str, ...]
    start: int
    end: int
    indent: str
    opening: str
    draft: Draft = field(init=False)

    def has_address(self, address: Address) -> bool:
        return address.names[: len(self.names)] == self.names

    def contains(self, splice: Splice) -> bool:
        if splice.start < self.start or self.end < splice.end:
            return False
        # Code that is added just below the function is part of it only if it is indented.
        is_indented = splice.text.lstrip("\r\n").removeprefix(self.indent)[:1] in (" ", "\t")
        return splice.start < self.end or is_indented


def _excerpt(source: Source, address: Address) -> _Excerpt | None:
    """Return the outermost function that contains an address."""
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
