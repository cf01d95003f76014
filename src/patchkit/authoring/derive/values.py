"""Deriving edits of the calls, collections and conditions inside one statement or header."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from patchkit.authoring.derive.patterns import LONG_PATTERN, call_patterns, one_line, quoted
from patchkit.authoring.derive.site import Kept, Placement, Site, Unplaceable, align, code_of, gaps
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.items import AddItem, AddKeyword, RemoveItem, ReplaceItem
from patchkit.edits.replace import Replace
from patchkit.edits.wrap import Wrap
from patchkit.host.caching import cached_property
from patchkit.host.errors import PatchkitError
from patchkit.linediff import Hunk
from patchkit.syntax.items import (
    LOOSER_THAN_NOT,
    Holder,
    Item,
    items,
    name_of,
    operator_of,
    taken_number,
)
from patchkit.syntax.search import is_distinctive
from patchkit.syntax.snippet import BELOW_THE_HEADER, Snippet, fits, same
from patchkit.syntax.source import Source

_BRACKETS: dict[type, str] = {ast.List: "[%s]", ast.Set: "{%s}", ast.Tuple: "(%s)"}


def has_same_targets(old: ast.stmt, new: ast.stmt) -> bool:
    """Return whether two simple statements are of one kind and have the same targets."""
    targets = ("targets", "target", "annotation")
    is_alike = type(old) is type(new) and not isinstance(old, ast.Import | ast.ImportFrom)
    return is_alike and all(same(getattr(old, name, 0), getattr(new, name, 0)) for name in targets)


def value_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    if has_same_targets(old, new):
        with suppress(PatchkitError):
            changed = list(_changed_parts(old, new))
            edits = [edit for was, now in changed for edit in _edits(site, (old, new), was, now)]
            for _, now in changed:
                site.note_added([now])
            return edits
    raise Unplaceable


def _changed_parts(old: ast.AST, new: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield the operands that differ between two nodes that are otherwise the same."""
    if type(old) is not type(new) or isinstance(old, ast.JoinedStr):
        raise Unplaceable
    fields = [name for name in old._fields if name not in BELOW_THE_HEADER]
    if isinstance(old, ast.expr):  # edit a condition last: the other edits use its old text
        fields = sorted(old._fields, key=lambda name: name == "test")
    for field in fields:
        before, after = vars(old)[field], vars(new)[field]
        if not isinstance(before, list):
            before, after = [before], [after]
        if len(before) != len(after):
            raise Unplaceable
        for was, now in zip(before, after, strict=True):
            if same(was, now):
                continue
            if isinstance(was, ast.expr) and isinstance(now, ast.expr):
                yield was, now
            elif isinstance(was, ast.AST) and was._fields:
                yield from _changed_parts(was, now)
            else:
                raise Unplaceable


def _edits(site: Site, statement: Kept, old: ast.expr, new: ast.expr) -> list[SyntaxEdit]:
    site = site.at(statement[0], old)
    if isinstance(old, ast.Call) and isinstance(new, ast.Call) and not same(old.func, new.func):
        with suppress(Unplaceable):
            return [_wrap_edit(site, statement, old, new)]
        if not any(same(was, now) for was in items(old) for now in items(new)) and items(old):
            raise Unplaceable
        edits = _item_edits(_Container(site, statement, old, new))
        return [*edits, _callee_replacement(site, statement, old, new)]
    if isinstance(old, Holder) and isinstance(new, Holder) and _have_same_head([old], [new]):
        return _item_edits(_Container(site, statement, old, new))
    if isinstance(old, ast.Call):
        return [_wrap_edit(site, statement, old, new)]
    return [edit for part in _changed_parts(old, new) for edit in _edits(site, statement, *part)]


@dataclass(frozen=True)
class _Container:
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
        (holder, placement), old = (
            self._pattern_and_placement,
            _text(self.site.old, self.old, removed),
        )
        if not added:
            return RemoveItem(str(self.site), holder, old, **placement)
        return ReplaceItem(
            str(self.site), holder, old, _text(self.site.new, self.new, added), **placement
        )

    def _addition(self, index: int, added: list[Item]) -> SyntaxEdit:
        (holder, placement), present = self._pattern_and_placement, items(self.old)
        code, are_named = _text(self.site.new, self.new, added), all(map(name_of, added))
        above = name_of(present[index - 1]) if index else None
        is_last = index == len(present)
        is_keyword = isinstance(self.old, ast.Call) and are_named and len(added) == 1
        if is_keyword and (above or (is_last and not vars(self.old)["keywords"])):
            return AddKeyword(
                str(self.site), holder, code, after=above, or_last=bool(above), **placement
            )
        after = self._pattern(present[index - 1]) if index else None
        before = None if after or is_last else self._pattern(present[index])
        if any(map(self._count, added)) or (present and not (after or before)):
            raise Unplaceable
        if taken_number(self.old, added):
            raise Unplaceable
        # Position does not matter for keywords, keys and sets, and rarely at the end of a list.
        any_position_works = (
            are_named
            or isinstance(self.old, ast.Set | ast.Subscript)
            or (is_last and isinstance(self.old, ast.List))
        )
        is_positional = not are_named and isinstance(self.old, ast.Call | ast.Tuple)
        ends_positionals = all(isinstance(item[0], ast.keyword) for item in present[index:])
        if is_positional and not ends_positionals:  # later arguments would shift
            raise Unplaceable
        return AddItem(
            str(self.site),
            holder,
            code,
            after=after,
            before=before,
            or_last=bool(present) and any_position_works,
            strict=is_positional,
            **placement,
        )

    def _pattern(self, item: Item) -> str | None:
        if isinstance(item[0], ast.keyword) and item[0].arg:
            return f"{item[0].arg}=..."
        if len(item) == 2:
            return f"{quoted(self.site.old, item[:1])}: ..."
        text = _text(self.site.old, self.old, [item])
        if len(text) > LONG_PATTERN and (short := self._named_call(item[0])):
            return short
        return text if self._count(item) == 1 else None

    def _named_call(self, node: ast.expr | ast.keyword) -> str | None:
        """`Case("name", ...)` for a call, if no other item has that name as its first argument."""
        if not (
            isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant)
        ):
            return None
        short = next(call_patterns(self.site.old, node))
        pattern = [Snippet(short).expression]
        counts = [sum(fits(pattern, item) for item in items(side)) for side in (self.old, self.new)]
        return short if counts == [1, 1] and is_distinctive(short) else None

    def _count(self, item: Item) -> int:
        return sum(same(item, other) for other in items(self.old))

    @cached_property
    def _pattern_and_placement(self) -> tuple[str, Placement]:
        """A pattern that matches the call or collection before and after each of its edits."""
        source, (was, now) = self.site.old, self.statement
        if isinstance(self.old, ast.Tuple) and not _is_bracketed(source, self.old):
            raise Unplaceable
        if isinstance(self.old, ast.Call):
            patterns = [*call_patterns(source, self.old), f"{one_line(source, self.old.func)}(...)"]
            new: ast.expr = ast.Call(
                self.old.func, vars(self.new)["args"], vars(self.new)["keywords"]
            )
        elif self.old is getattr(was, "value", None):
            return self.site.locate(islice(self.site.stable_patterns(was, now), 1), code_of, now)
        else:
            remaining = items(self.new)
            kept = (
                item[0] for item in items(self.old) if any(same(item, new) for new in remaining)
            )
            entries = [_operand(source, self.old, node) for node in islice(kept, 2)]
            has_pattern = entries and not isinstance(self.old, ast.Dict)
            patterns, new = (
                [_pattern_containing(self.old, entries)] if has_pattern else [],
                self.new,
            )
        stable_patterns = [
            pattern for pattern in patterns if fits(Snippet(pattern).expression, new)
        ]
        return self.site.locate(
            stable_patterns, code_of, self.new, frames=self.site.frames(was, now)
        )


def _item_edits(container: _Container) -> list[SyntaxEdit]:
    old, new = items(container.old), items(container.new)
    old_keys = [name_of(item) or ast.dump(item[0]) for item in old]
    new_keys = [name_of(item) or ast.dump(item[0]) for item in new]
    pairs = align(old_keys, new_keys, lambda a, b: _have_same_head(old[a], new[b]))
    if isinstance(container.old, ast.BoolOp) and not pairs:
        raise Unplaceable
    # Removals go first, since a keyword that moves must not appear twice.
    changes = sorted(gaps(pairs, len(old), len(new)), key=lambda gap: not gap.old)
    edits = [container.edit(gap) for gap in changes]
    for was, now in ((old[a], new[b]) for a, b in pairs if not same(old[a], new[b])):
        try:
            edits += _edits(container.site, container.statement, _value(was), _value(now))
        except Unplaceable:
            edits.append(container.replacement([was], [now]))
    return edits


def _callee_replacement(site: Site, statement: Kept, old: ast.Call, new: ast.Call) -> SyntaxEdit:
    was, now = one_line(site.old, old.func), one_line(site.new, new.func)
    frames = [*site.frames(*statement), f"{was}(...)"]
    _, placement = site.locate([was], code_of, frames=frames, new_code=now)
    return Replace(str(site), was, now, **placement)


def _wrap_edit(site: Site, statement: Kept, old: ast.Call, new: ast.expr) -> SyntaxEdit:
    copies = [node for node in ast.walk(new) if isinstance(node, ast.Call) and same(old, node)]
    if len(copies) != 1:
        raise Unplaceable
    pattern, placement = site.locate(
        call_patterns(site.old, old), code_of, copies[0], frames=site.frames(*statement)
    )
    inner = one_line(site.new, copies[0]) if new.lineno == new.end_lineno else ast.unparse(old)
    return Wrap(str(site), pattern, one_line(site.new, new).replace(inner, "..."), **placement)


def _value(item: Item) -> ast.expr:
    return item[-1].value if isinstance(item[-1], ast.keyword) else item[-1]


def _have_same_head(old: Item, new: Item) -> bool:
    """Whether both call the same function, use the same operator, or have the same brackets."""
    one, other = old[0], new[0]
    if len(old) + len(new) > 2 or type(one) is not type(other) or isinstance(one, ast.keyword):
        return False
    if isinstance(one, ast.Subscript):  # in other subscripts, each position has its own meaning
        is_choice = ast.unparse(one.value).rpartition(".")[2] in ("Literal", "Union")
        return is_choice and same(one.value, vars(other)["value"])
    heads = ("func", "op", "left")
    has_parts = isinstance(one, Holder | ast.Compare | ast.UnaryOp)
    return has_parts and all(same(getattr(one, name, 0), getattr(other, name, 0)) for name in heads)


def _pattern_containing(holder: Holder, entries: list[str]) -> str:
    """Return a pattern such as `[..., a, ..., b, ...]`."""
    spread = ["...", *(part for entry in entries for part in (entry, "..."))]
    if isinstance(holder, ast.BoolOp):
        return f" {operator_of(holder)} ".join(spread)
    if isinstance(holder, ast.Subscript):
        return f"{ast.unparse(holder.value)}[...]"
    return _BRACKETS[type(holder)] % ", ".join(spread)


def _operand(source: Source, holder: Holder, node: ast.expr | ast.keyword) -> str:
    assert isinstance(node, ast.expr)
    needs_parentheses = isinstance(holder, ast.BoolOp) and isinstance(node, LOOSER_THAN_NOT)
    return f"({one_line(source, node)})" if needs_parentheses else one_line(source, node)


def _is_bracketed(source: Source, node: ast.Tuple) -> bool:
    code = source.code(node)
    return code.startswith("(") and code.endswith(")")


def _text(source: Source, holder: Holder, run: list[Item]) -> str:
    def text(item: Item) -> str:
        spread = "**" if isinstance(holder, ast.Dict) and len(item) == 1 else ""
        return spread + ": ".join(quoted(source, [node]) for node in item)

    separator = ", " if run[0][0].lineno == run[-1][0].lineno else ",\n"
    return separator.join(map(text, run))
