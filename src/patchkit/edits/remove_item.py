from dataclasses import dataclass

from patchkit.edits.items import ItemEdit
from patchkit.syntax.items import items, name_of, spliced
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class RemoveItem(ItemEdit):
    """Remove an argument or an entry."""

    item: str

    def validate(self) -> None:
        self._require_items(self.item)

    def describe(self) -> str:
        return f"remove `{shorten(self.item)}` from `{shorten(self.holder)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice:
        holder = self._find(search, having=self.item)
        span = self._only(self.item, holder)
        return spliced(search.source, holder, span.start, span.stop)

    def looks_done(self, search: Search) -> bool:
        holder = self._find(search)
        names = {name_of(it) for it in self._items(self.item, holder)} - {None}
        return not self._matches(self.item, holder) and names.isdisjoint(
            map(name_of, items(holder))
        )
