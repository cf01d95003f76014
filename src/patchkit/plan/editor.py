"""Making a patch's edits in one module of a workspace."""

import ast
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import Scope
from patchkit.host.errors import PatchkitError, Problem
from patchkit.plan.draft import Draft
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.broken import already_broken, too_new
from patchkit.syntax.mismatch import LeftOut, Mismatch, Unworkable
from patchkit.syntax.newer import parse_newer
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace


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
                edit.splice(edit.search(self.workspace.parse(self.path, live)))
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
