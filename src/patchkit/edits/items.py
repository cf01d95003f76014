"""What the edits of one item in a call or a collection have in common."""

import ast
from dataclasses import dataclass
from typing import cast

from patchkit.edits.base import SyntaxEdit
from patchkit.host.errors import refusal
from patchkit.syntax.compare import fits
from patchkit.syntax.items import Holder, Item, items, parsed
from patchkit.syntax.mismatch import Mismatch, ambiguous, headline, missing, shorten
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet


@dataclass(frozen=True)
class ItemEdit(SyntaxEdit):
    """`holder` is a pattern for a call, a collection, a condition, or a statement with one."""

    holder: str

    def unmoored(self) -> SyntaxEdit | None:
        return self.without_frames()

    def _require_items(self, *codes: str | None) -> None:
        Snippet(self.holder)
        for code in codes:
            if code is not None and not any(parsed(code, it) for it in (ast.Call, ast.Dict)):
                raise refusal(
                    f"{shorten(code)!r} is not an item",
                    'write it like `value`, `name=value` or `"key": value`',
                )

    def _find(self, search: Search, having: str | None = None) -> Holder:
        """Of several that match, the one that is `having` the item."""
        pattern = Snippet(self.holder)
        if pattern.expression:
            found = search.expressions(pattern)
            holders = [it for it in found if having and isinstance(it.node, Holder)]
            fitting = [it for it in holders if self._matches(having or "", cast(Holder, it.node))]
            node: ast.AST = search.only(fitting or found, pattern).node
        else:
            statement = search.only(search.runs(pattern), pattern).first
            node = getattr(statement, "value", None) or statement
        if not isinstance(node, Holder):
            raise self._unfit("is not a call or a collection", node)
        return node

    def _items(self, code: str, holder: Holder) -> list[Item]:
        if found := parsed(code, type(holder)):
            return found
        raise self._unfit(f"cannot hold `{shorten(code)}`", holder)

    def _matches(self, pattern: str, holder: Holder) -> list[range]:
        wanted, present = self._items(pattern, holder), items(holder)
        spans = (range(it, it + len(wanted)) for it in range(len(present) - len(wanted) + 1))
        return [it for it in spans if all(map(fits, wanted, present[it.start : it.stop]))]

    def _only(self, pattern: str, holder: Holder) -> range:
        found, within = self._matches(pattern, holder), f"`{shorten(self.holder)}`"
        if len(found) > 1:
            raise ambiguous(pattern, within, [holder] * len(found))
        if not found:
            shown = ((": ".join(map(ast.unparse, it)), it[0].lineno) for it in items(holder))
            raise missing(pattern, within, shown)
        return found[0]

    def _unfit(self, why: str, node: ast.AST) -> Mismatch:
        line = getattr(node, "lineno", None)
        return Mismatch(f"`{shorten(self.holder)}` {why}", f"found: {headline(node)}", line=line)
