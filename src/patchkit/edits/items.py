"""The edits of one item in a call or a collection."""

import ast
from dataclasses import KW_ONLY, dataclass, replace
from typing import cast

from patchkit.edits.base import SyntaxEdit, side_and_anchor
from patchkit.host.errors import refusal
from patchkit.syntax.items import Holder, Item, items, name_of, parsed, replace_items, taken_number
from patchkit.syntax.mismatch import Mismatch, ambiguous, headline, missing, shorten, superseded
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet, dedented, fits, same
from patchkit.syntax.source import Splice


@dataclass(frozen=True)
class ItemEdit(SyntaxEdit):
    """An edit of the items in `holder`: a pattern for a call, a collection or a condition.

    It can also be a pattern for a statement whose value is one of those, such as `NAMES = ...`.
    """

    holder: str

    def without_scope(self) -> SyntaxEdit | None:
        return self.without_frames()

    def _require_items(self, *codes: str | None) -> None:
        Snippet(self.holder)
        for code in codes:
            if code is not None and not (parsed(code, ast.Call) or parsed(code, ast.Dict)):
                raise refusal(
                    f"{shorten(code)!r} is not an item",
                    'write it like `value`, `name=value` or `"key": value`',
                )

    def _find(self, search: Search, having: str | None = None) -> Holder:
        """Find the holder. If several match, prefer the one that has the item `having`."""
        pattern = Snippet(self.holder)
        if pattern.expression:
            found = search.expressions(pattern)
            fitting = [
                match
                for match in found
                if having and isinstance(match.node, Holder) and self._matches(having, match.node)
            ]
            node: ast.AST = search.only(fitting or found, pattern).node
        else:
            statement = search.only(search.ranges(pattern), pattern).first
            node = getattr(statement, "value", None) or statement
        if not isinstance(node, Holder):
            raise self._wrong_holder("is not a call or a collection", node)
        return node

    def _items(self, code: str, holder: Holder) -> list[Item]:
        if found := parsed(code, type(holder)):
            return found
        raise self._wrong_holder(f"cannot hold `{shorten(code)}`", holder)

    def _matches(self, pattern: str, holder: Holder) -> list[range]:
        """The positions of each run of items that matches."""
        wanted, present = self._items(pattern, holder), items(holder)
        return [
            range(start, start + len(wanted))
            for start in range(len(present) - len(wanted) + 1)
            if all(map(fits, wanted, present[start : start + len(wanted)]))
        ]

    def _only(self, pattern: str, holder: Holder) -> range:
        found, within = self._matches(pattern, holder), f"`{shorten(self.holder)}`"
        if len(found) > 1:
            raise ambiguous(pattern, within, [holder] * len(found))
        if not found:
            shown = ((": ".join(map(ast.unparse, item)), item[0].lineno) for item in items(holder))
            raise missing(pattern, within, shown)
        return found[0]

    def _wrong_holder(self, why: str, node: ast.AST) -> Mismatch:
        line = getattr(node, "lineno", None)
        return Mismatch(f"`{shorten(self.holder)}` {why}", f"found: {headline(node)}", line=line)


@dataclass(frozen=True)
class AddItem(ItemEdit):
    """Add arguments or entries, `after` or `before` an item, or as the last.

    With `or_last`, they go last if that neighbour is gone. With `strict`, the edit is refused if it
    would shift a positional item.
    """

    item: str
    _: KW_ONLY
    after: str | None = None
    before: str | None = None
    or_last: bool = False
    strict: bool = False

    def validate(self) -> None:
        side_and_anchor(self.after, self.before)
        self._require_items(self.item, self.after, self.before)

    def describe(self) -> str:
        return f"add `{shorten(self.item)}` to `{shorten(self.holder)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        holder = self._find(search)
        new, present = self._items(self.item, holder), items(holder)
        if self._is_in_place(holder):
            return None
        for item in new:
            for other in present:
                if same(item, other) or (name_of(item) and name_of(item) == name_of(other)):
                    name = name_of(other) or ast.unparse(other[0])
                    raise superseded(name, other[-1], other[0].lineno)
        if self.or_last and (taken := taken_number(holder, new)):
            raise superseded(f"the value of `{shorten(self.item)}`", taken, taken.lineno)
        index = self._index(holder, new[0])
        shifted = [item[0] for item in present[index:] if not isinstance(item[0], ast.keyword)]
        if self.strict and shifted:
            raise superseded("an item at that position", shifted[0], shifted[0].lineno)
        return replace_items(search.source, holder, index, index, self.item)

    def looks_done(self, search: Search) -> bool:
        return self._is_in_place(self._find(search, having=self.item))

    def new_code(self) -> str:
        return self.item

    def without_scope(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), or_last=False) if self.after or self.before else None

    def _is_in_place(self, holder: Holder) -> bool:
        new, present = self._items(self.item, holder), items(holder)
        if all(map(name_of, new)) or isinstance(holder, ast.Set | ast.BoolOp):
            return all(any(same(item, other) for other in present) for item in new)
        # Position matters, so a copy counts only on the right side of the neighbour.
        copies, pattern = self._matches(self.item, holder), self.after or self.before
        anchors = self._matches(pattern, holder) if pattern else []
        if not anchors or any(copy in anchors for copy in copies):
            return bool(copies)
        if self.after:
            return any(anchor.stop <= copy.start for copy in copies for anchor in anchors)
        return any(copy.stop <= anchor.start for copy in copies for anchor in anchors)

    def _index(self, holder: Holder, first: Item) -> int:
        beside = side_and_anchor(self.after, self.before)
        if beside and not self._may_go_last(beside[1], holder, first):
            span = self._only(beside[1], holder)
            return span.stop if self.after else span.start
        if isinstance(holder, ast.Call) and not isinstance(first[0], ast.keyword):
            return len(holder.args)
        return len(items(holder))

    def _may_go_last(self, neighbour: str, holder: Holder, first: Item) -> bool:
        if not self.or_last or len(self._matches(neighbour, holder)) == 1:
            return False
        is_keyword = isinstance(first[0], ast.keyword)
        was_beside_keyword = isinstance(self._items(neighbour, holder)[0][0], ast.keyword)
        return not (is_keyword and was_beside_keyword) or _has_keywords(holder)


@dataclass(frozen=True)
class ReplaceItem(ItemEdit):
    """Replace an argument or an entry, such as `limit=8` with `limit=16`."""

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
        # `new` may contain `old`.
        if any(set(span) <= set(done) for done in self._matches(self.new, holder)):
            return None
        return replace_items(search.source, holder, span.start, span.stop, self.new)

    def looks_done(self, search: Search) -> bool:
        holder = self._find(search, having=self.new)
        return bool(self._matches(self.new, holder)) and not self._matches(self.old, holder)

    def new_code(self) -> str:
        return self.new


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
        return replace_items(search.source, holder, span.start, span.stop)

    def looks_done(self, search: Search) -> bool:
        holder = self._find(search)
        names = {name_of(item) for item in self._items(self.item, holder)} - {None}
        has_name = any(name_of(item) in names for item in items(holder))
        return not (has_name or self._matches(self.item, holder))


@dataclass(frozen=True)
class AddKeyword(SyntaxEdit):
    """Add `name=value` to the call that matches `call`: `after` another keyword, or as the last.

    With `or_last`, it goes last if that keyword is gone, unless all the keywords are.
    """

    call: str
    keyword: str
    _: KW_ONLY
    after: str | None = None
    or_last: bool = False

    def validate(self) -> None:
        if not isinstance(Snippet(self.call).expression, ast.Call):
            raise refusal(f"{shorten(self.call)!r} is not a call", "write it like `Worker(...)`")
        self._keyword()

    def describe(self) -> str:
        return f"pass `{shorten(self.keyword)}` to `{shorten(self.call)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        pattern, keyword = Snippet(self.call), self._keyword()

        def fits_but_for_keyword(wanted: object, node: object) -> bool:
            if not isinstance(node, ast.Call):
                return False
            others = [other for other in node.keywords if other.arg != keyword.arg]
            return fits(wanted, node) or fits(wanted, ast.Call(node.func, node.args, others))

        match = search.only(search.expressions(pattern, fits_but_for_keyword), pattern)
        call = cast(ast.Call, match.node)
        for existing in call.keywords:
            if existing.arg == keyword.arg:
                if same(existing, keyword):
                    return None
                raise superseded(f"the keyword {keyword.arg}", existing, existing.lineno)
        names = [node.arg if isinstance(node, ast.keyword) else "" for [node] in items(call)]
        if self.after and self.after in names:
            index = names.index(self.after) + 1
        elif self.after and not (self.or_last and _has_keywords(call)):
            keywords = [(other.arg, other.lineno) for other in call.keywords if other.arg]
            raise missing(self.after, f"the keywords of `{shorten(self.call)}`", keywords)
        else:
            index = len(names)
            while index and names[index - 1] is None:  # stay in front of any `**options`
                index -= 1
        return replace_items(search.source, call, index, index, self.keyword)

    def looks_done(self, search: Search) -> bool:
        calls = [cast(ast.Call, match.node) for match in search.expressions(Snippet(self.call))]
        return any(same(self._keyword(), other) for call in calls for other in call.keywords)

    def new_code(self) -> str:
        return self.keyword

    def without_scope(self) -> SyntaxEdit | None:
        return replace(self.without_frames(), or_last=False) if self.after else None

    def _keyword(self) -> ast.keyword:
        match Snippet(f"f({dedented(self.keyword)})").expression:
            case ast.Call(args=[], keywords=[ast.keyword(arg=str()) as keyword]):
                return keyword
        raise refusal(f"{self.keyword!r} is not one keyword", "write it like `limit=args.limit`")


def _has_keywords(call: Holder) -> bool:
    """A call that has lost all its keywords gets its values another way, as in one object."""
    return isinstance(call, ast.Call) and any(keyword.arg for keyword in call.keywords)
