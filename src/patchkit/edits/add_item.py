import ast
from dataclasses import KW_ONLY, dataclass, replace

from patchkit.edits.base import SyntaxEdit, neighbour
from patchkit.edits.items import ItemEdit
from patchkit.syntax.compare import same
from patchkit.syntax.items import Holder, Item, items, name_of, spliced, taken_number
from patchkit.syntax.mismatch import shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class AddItem(ItemEdit):
    """Add arguments or entries, `after` or `before` an item, or as the last.

    With `or_last`, they go last where that neighbour is gone. With `strict`, no positional item may
    stand behind them, as it would be shifted.
    """

    item: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    or_last: bool = False
    strict: bool = False

    def validate(self) -> None:
        neighbour(self.after, self.before)
        self._require_items(self.item, self.after, self.before)

    def describe(self) -> str:
        return f"add `{shorten(self.item)}` to `{shorten(self.holder)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        holder = self._find(search)
        new, present = self._items(self.item, holder), items(holder)
        if self._is_in_place(holder):
            return None
        for item in new:
            for it in present:
                if same(item, it) or (name_of(item) and name_of(item) == name_of(it)):
                    raise superseded(name_of(it) or ast.unparse(it[0]), it[-1], it[0].lineno)
        if self.or_last and (taken := taken_number(holder, new)):
            raise superseded(f"the value of `{shorten(self.item)}`", taken, taken.lineno)
        index = self._index(holder, new[0])
        behind = [it[0] for it in present[index:] if not isinstance(it[0], ast.keyword)]
        if self.strict and behind:
            raise superseded("an item at that position", behind[0], behind[0].lineno)
        return spliced(search.source, holder, index, index, self.item)

    def looks_done(self, search: Search) -> bool:
        return self._is_in_place(self._find(search, having=self.item))

    def new_code(self) -> str:
        return self.item

    def unmoored(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), or_last=False) if self.after or self.before else None

    def _is_in_place(self, holder: Holder) -> bool:
        new, present = self._items(self.item, holder), items(holder)
        if all(map(name_of, new)) or isinstance(holder, ast.Set | ast.BoolOp):
            return all(any(same(item, it) for it in present) for item in new)
        beside = self._matches(text, holder) if (text := self.after or self.before) else []
        return any(
            (it.stop <= copy.start if self.after else copy.stop <= it.start) or it == copy
            for copy in self._matches(self.item, holder)
            for it in beside or [copy]
        )

    def _index(self, holder: Holder, first: Item) -> int:
        beside = neighbour(self.after, self.before)
        if beside and not (self.or_last and len(self._matches(beside[1], holder)) != 1):
            span = self._only(beside[1], holder)
            return span.stop if self.after else span.start
        if isinstance(holder, ast.Call) and not isinstance(first[0], ast.keyword):
            return len(holder.args)
        return len(items(holder))
