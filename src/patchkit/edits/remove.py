from dataclasses import dataclass, replace

from patchkit.edits.base import SyntaxEdit
from patchkit.syntax import blocks
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Remove(SyntaxEdit):
    """Remove the whole statements that match `pattern`. If none do, that is an error."""

    pattern: str

    def validate(self) -> None:
        Snippet(self.pattern)

    def describe(self) -> str:
        return f"remove `{shorten(self.pattern)}` from {self.where.label}"

    def splice(self, search: Search) -> Splice:
        pattern = Snippet(self.pattern)
        return blocks.remove(search.source, search.only(search.runs(pattern), pattern))

    def looks_done(self, search: Search) -> bool:
        return not search.runs(Snippet(self.pattern))

    def unmoored(self) -> SyntaxEdit:
        return replace(self, within=())
