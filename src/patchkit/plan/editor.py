"""Making a patch's edits in one module."""

import re
from dataclasses import dataclass, field

from patchkit.edits.base import SyntaxEdit
from patchkit.errors import PatchkitError, Problem
from patchkit.plan.broken import already_broken
from patchkit.plan.workspace import Workspace
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source, Splice


@dataclass
class Editor:
    """Edits share one parse for as long as that cannot show.

    One that is next to an earlier one, seeks a word that an earlier one changed, or does not fit
    without it, is tried on the text so far.
    """

    workspace: Workspace
    module: str
    pending: list[Splice] = field(default_factory=list)

    @property
    def path(self) -> str:
        stem = self.workspace.tree.path_of(self.module)
        return self.workspace.module_file(self.module) or f"{stem}.py"

    def source(self) -> Source:
        content = self.workspace[self.path]
        if content is None:
            raise Mismatch(f"the module {self.module} is not in this tree")
        try:
            return self.workspace.parse(self.path, content)
        except SyntaxError as error:
            if content != self.workspace.live(self.path):
                raise Mismatch(
                    f"an earlier edit broke the file: {error.msg}",
                    line=error.lineno,
                    next_step="correct that edit",
                ) from error
            place = self.workspace.tree.place(self.path, error.lineno)
            raise PatchkitError(already_broken(place, error.msg)) from error

    def make(self, edit: SyntaxEdit) -> bool:
        """Make an edit, and say whether there was anything to do."""
        source = self.source()
        try:
            search = Search(source, edit.where)
            if self._is_affected(edit, search) and self.flush():
                return self.make(edit)
            splice = edit.splice(search)
        except RecursionError:
            raise Mismatch("the code there is nested too deeply to edit") from None
        except SharedLine as shared:
            if not self.flush():
                self.workspace[self.path] = source.spliced([shared.unfolding])
            return self.make(edit)
        except Mismatch as mismatch:
            if self.flush():
                return self.make(edit)
            raise self._mismatch_on_disk(edit) or mismatch from None
        if not (splice and all(source.apart(splice, it) for it in self.pending)) and self.flush():
            return self.make(edit)
        if splice:
            if not source.can_hold(splice.text):
                raise Mismatch(
                    f"the new code has characters that the file's {source.encoding} lacks",
                    next_step="write them as escapes",
                )
            self.pending.append(splice)
        return splice is not None

    def flush(self) -> bool:
        """Put the pending splices into the workspace, and say whether there were any."""
        pending, self.pending = self.pending, []
        if pending:
            self.workspace[self.path] = self.source().spliced(pending)
        return bool(pending)

    def problem(self, mismatch: Mismatch, cause: str, context: str) -> Problem:
        place = self.workspace.tree.place(self.path, mismatch.line)
        details = (context, *mismatch.details)
        return Problem(cause, mismatch.next_step, place, details)

    def _is_affected(self, edit: SyntaxEdit, search: Search) -> bool:
        start, end = search.span
        return any(
            _words(edit.sought()) & _words(f"{it.text} {search.source.text[it.start : it.end]}")
            for it in self.pending
            if start <= it.end and it.start <= end
        )

    def _mismatch_on_disk(self, edit: SyntaxEdit) -> Mismatch | None:
        """The same complaint, with the line numbers that the user will find in the file."""
        try:
            if live := self.workspace.live(self.path):
                edit.splice(Search(self.workspace.parse(self.path, live), edit.where))
        except Mismatch as mismatch:
            return mismatch
        except (SharedLine, SyntaxError):
            pass
        return None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - {"self"}
