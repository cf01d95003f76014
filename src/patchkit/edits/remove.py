from dataclasses import KW_ONLY, dataclass
from typing import Literal

from patchkit.edits.base import SyntaxEdit
from patchkit.syntax import blocks
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.resemblance import is_telling
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class Remove(SyntaxEdit):
    """Remove the whole statements that match `pattern`. If none do, that is an error.

    `leaves` is a pattern for its neighbours once they stand together, which shows that it is done.
    With `at`, it is the one neighbour, which then stands at that end of the block.
    """

    pattern: str
    _: KW_ONLY
    leaves: str | None = None
    at: Literal["start", "end"] | None = None
    lookalikes: int = 0
    """How many other statements of the scope are like it, and so are no sign that it stayed."""

    def validate(self) -> None:
        Snippet(self.pattern)
        Snippet(self.leaves or self.pattern)

    def describe(self) -> str:
        return f"remove `{shorten(self.pattern)}` from {self.where.label}"

    def splice(self, search: Search) -> Splice:
        pattern = Snippet(self.pattern)
        return blocks.remove(search.source, search.only(search.runs(pattern), pattern))

    def looks_done(self, search: Search) -> bool:
        return not search.runs(Snippet(self.pattern))

    def has_left_its_neighbours(self, search: Search) -> bool:
        runs = search.runs(Snippet(self.leaves)) if self.leaves else []
        if self.at:
            return any(not (run.previous if self.at == "start" else run.following) for run in runs)
        return bool(runs)

    def old_code(self) -> str:
        return self.pattern

    def unmoored(self) -> SyntaxEdit | None:
        return self.without_frames() if is_telling(self.pattern) else None
