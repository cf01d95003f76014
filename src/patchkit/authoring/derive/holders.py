"""The edit for items that came to, or left, one call or collection."""

import ast
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from patchkit.authoring.derive.patterns import call_outlines
from patchkit.authoring.derive.quoting import one_line, quoted
from patchkit.authoring.derive.site import Aim, Site, Unplaceable, code_of
from patchkit.authoring.derive.spot import Kept
from patchkit.edits.add_item import AddItem
from patchkit.edits.add_keyword import AddKeyword
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.remove_item import RemoveItem
from patchkit.edits.replace_item import ReplaceItem
from patchkit.linediff import Hunk
from patchkit.syntax.compare import fits, same
from patchkit.syntax.conditions import LOOSER_THAN_NOT, operator_of
from patchkit.syntax.items import Holder, Item, items, name_of, taken_number
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source

_BRACKETS: dict[type, str] = {ast.List: "[%s]", ast.Set: "{%s}", ast.Tuple: "(%s)"}


@dataclass(frozen=True)
class Holders:
    """One call or collection of a statement, in both versions."""

    site: Site
    statement: Kept
    old: Holder
    new: Holder

    def edit(self, gap: Hunk) -> SyntaxEdit:
        removed = items(self.old)[gap.old.start : gap.old.stop]
        added = items(self.new)[gap.new.start : gap.new.stop]
        return self.replacement(removed, added) if removed else self._addition(gap.old.start, added)

    def replacement(self, removed: list[Item], added: list[Item]) -> SyntaxEdit:
        if self._count(removed[0]) > 1:
            raise Unplaceable
        (holder, aim), old = self._found, _text(self.site.old, self.old, removed)
        if not added:
            return RemoveItem(str(self.site), holder, old, **aim)
        return ReplaceItem(
            str(self.site), holder, old, _text(self.site.new, self.new, added), **aim
        )

    def _addition(self, index: int, added: list[Item]) -> SyntaxEdit:
        (holder, aim), present = self._found, items(self.old)
        code, are_named = _text(self.site.new, self.new, added), all(map(name_of, added))
        above = name_of(present[index - 1]) if index else None
        is_last = index == len(present)
        is_keyword = isinstance(self.old, ast.Call) and are_named and len(added) == 1
        if is_keyword and (above or (is_last and not vars(self.old)["keywords"])):
            return AddKeyword(str(self.site), holder, code, after=above, or_last=bool(above), **aim)
        after = self._pattern(present[index - 1]) if index else None
        before = None if after or is_last else self._pattern(present[index])
        if any(map(self._count, added)) or (present and not (after or before)):
            raise Unplaceable
        if taken_number(self.old, added):
            raise Unplaceable
        # Position means nothing to keywords and keys, and little to what a list gains at its end.
        is_loose = (
            are_named
            or isinstance(self.old, ast.Set)
            or (is_last and isinstance(self.old, ast.List))
        )
        is_positional = not are_named and isinstance(self.old, ast.Call | ast.Tuple)
        ends_positionals = all(isinstance(it[0], ast.keyword) for it in present[index:])
        if is_positional and not ends_positionals:  # only the whole call shows what would shift
            raise Unplaceable
        return AddItem(
            str(self.site),
            holder,
            code,
            after=after,
            before=before,
            or_last=bool(present) and is_loose,
            strict=is_positional,
            **aim,
        )

    def _pattern(self, item: Item) -> str | None:
        if isinstance(item[0], ast.keyword) and item[0].arg:
            return f"{item[0].arg}=..."
        if len(item) == 2:
            return f"{quoted(self.site.old, item[:1])}: ..."
        return _text(self.site.old, self.old, [item]) if self._count(item) == 1 else None

    def _count(self, item: Item) -> int:
        return sum(same(item, it) for it in items(self.old))

    @cached_property
    def _found(self) -> tuple[str, Aim]:
        """A pattern for the holder that lasts through all of its edits."""
        source, (was, now) = self.site.old, self.statement
        if isinstance(self.old, ast.Tuple) and not _is_bracketed(source, self.old):
            raise Unplaceable
        if isinstance(self.old, ast.Call):
            patterns = [*call_outlines(source, self.old), f"{one_line(source, self.old.func)}(...)"]
            new: ast.expr = ast.Call(
                self.old.func, vars(self.new)["args"], vars(self.new)["keywords"]
            )
        elif self.old is getattr(was, "value", None):
            return self.site.locate(islice(self.site.lasting(was, now), 1), code_of, now)
        else:
            kept = (it[0] for it in items(self.old) if any(same(it, x) for x in items(self.new)))
            entries = [_operand(source, self.old, it) for it in islice(kept, 2)]
            is_patterned = entries and not isinstance(self.old, ast.Dict)
            patterns, new = [_among(self.old, entries)] if is_patterned else [], self.new
        lasting = [it for it in patterns if fits(Snippet(it).expression, new)]
        return self.site.locate(lasting, code_of, self.new, frames=self.site.frames(was, now))


def _among(holder: Holder, entries: list[str]) -> str:
    spread = ["...", *(it for entry in entries for it in (entry, "..."))]
    if isinstance(holder, ast.BoolOp):
        return f" {operator_of(holder)} ".join(spread)
    return _BRACKETS[type(holder)] % ", ".join(spread)


def _operand(source: Source, holder: Holder, node: ast.expr | ast.keyword) -> str:
    assert isinstance(node, ast.expr)
    is_loose = isinstance(holder, ast.BoolOp) and isinstance(node, LOOSER_THAN_NOT)
    return f"({one_line(source, node)})" if is_loose else one_line(source, node)


def _is_bracketed(source: Source, node: ast.Tuple) -> bool:
    code = source.code(node)
    return code.startswith("(") and code.endswith(")")


def _text(source: Source, holder: Holder, run: list[Item]) -> str:
    def text(item: Item) -> str:
        spread = "**" * (isinstance(holder, ast.Dict) and len(item) == 1)
        return spread + ": ".join(quoted(source, [node]) for node in item)

    separator = ", " if run[0][0].lineno == run[-1][0].lineno else ",\n"
    return separator.join(map(text, run))
