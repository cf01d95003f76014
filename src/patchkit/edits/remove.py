from dataclasses import KW_ONLY, dataclass, replace

from patchkit.edits.base import SyntaxEdit
from patchkit.syntax import blocks
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Remove(SyntaxEdit):
    """Remove the whole statements that match `pattern`. If none do, that is an error.

    `leaves` is a pattern for its neighbours once they stand together, which shows that it is done.
    """

    pattern: str
    _: KW_ONLY
    leaves: str | None = None

    def validate(self) -> None:
        Snippet(self.pattern)
        Snippet(self.leaves or self.pattern)

    def describe(self) -> str:
        return f"remove `{shorten(self.pattern)}` from {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        found = search.runs(pattern := Snippet(self.pattern))
        if not found and self.leaves and search.runs(Snippet(self.leaves)):
            return None
        return blocks.remove(search.source, search.only(found, pattern))

    def looks_done(self, search: Search) -> bool:
        return not search.runs(Snippet(self.pattern))

    def unmoored(self) -> SyntaxEdit:
        return replace(self, within=(), leaves=None)
