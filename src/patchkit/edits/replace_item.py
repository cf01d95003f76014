from dataclasses import dataclass

from patchkit.edits.items import ItemEdit
from patchkit.syntax.items import spliced
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class ReplaceItem(ItemEdit):
    """Replace an argument or an entry, as `limit=8` with `limit=16`."""

    old: str
    new: str

    def validate(self) -> None:
        self._require_items(self.old, self.new)

    def describe(self) -> str:
        change = f"`{shorten(self.old)}` with `{shorten(self.new)}`"
        return f"replace {change} in `{shorten(self.holder)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        holder = self._find(search, having=self.old)
        span = self._only(self.old, holder)
        if any({*span} <= {*it} for it in self._matches(self.new, holder)):  # `new` may hold `old`
            return None
        return spliced(search.source, holder, span.start, span.stop, self.new)

    def looks_done(self, search: Search) -> bool:
        holder = self._find(search, having=self.new)
        return bool(self._matches(self.new, holder)) and not self._matches(self.old, holder)

    def new_code(self) -> str:
        return self.new
