"""Edits inside one statement or header, whose calls, collections or conditions changed items."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from patchkit.authoring.derive.align import align, gaps
from patchkit.authoring.derive.holders import Holders
from patchkit.authoring.derive.patterns import call_outlines
from patchkit.authoring.derive.quoting import one_line
from patchkit.authoring.derive.site import Site, Unplaceable, code_of
from patchkit.authoring.derive.spot import Kept
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.replace import Replace
from patchkit.edits.wrap import Wrap
from patchkit.host.errors import PatchkitError
from patchkit.syntax.compare import BELOW_THE_HEADER, same
from patchkit.syntax.items import Holder, Item, items, name_of


def has_the_same_frame(old: ast.stmt, new: ast.stmt) -> bool:
    """Whether two simple statements differ in what they compute, and not in what they set."""
    targets = ("targets", "target", "annotation")
    is_alike = type(old) is type(new) and not isinstance(old, ast.Import | ast.ImportFrom)
    return is_alike and all(same(getattr(old, it, 0), getattr(new, it, 0)) for it in targets)


def value_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    if has_the_same_frame(old, new):
        with suppress(PatchkitError):
            changed = list(_changed_parts(old, new))
            edits = [edit for was, now in changed for edit in _edits(site, (old, new), was, now)]
            for _, now in changed:
                site.note_added([now])
            return edits
    raise Unplaceable


def _changed_parts(old: ast.AST, new: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The operands that differ, of two nodes that are otherwise the same."""
    if type(old) is not type(new) or isinstance(old, ast.JoinedStr):
        raise Unplaceable
    fields = [name for name in old._fields if name not in BELOW_THE_HEADER]
    if isinstance(old, ast.expr):  # a condition changes last, as the edits under it name it
        fields = sorted(old._fields, key=lambda name: name == "test")
    for field in fields:
        sides = [
            it if isinstance(it, list) else [it] for it in (vars(old)[field], vars(new)[field])
        ]
        if len(sides[0]) != len(sides[1]):
            raise Unplaceable
        for was, now in (it for it in zip(*sides, strict=True) if not same(*it)):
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
            return [_wrapped(site, statement, old, new)]
        if not any(same(was, now) for was in items(old) for now in items(new)) and items(old):
            raise Unplaceable
        edits = _item_edits(Holders(site, statement, old, new))
        return [*edits, _other_function(site, statement, old, new)]
    if isinstance(old, Holder) and isinstance(new, Holder) and _have_one_head([old], [new]):
        return _item_edits(Holders(site, statement, old, new))
    if isinstance(old, ast.Call):
        return [_wrapped(site, statement, old, new)]
    return [edit for part in _changed_parts(old, new) for edit in _edits(site, statement, *part)]


def _item_edits(holders: Holders) -> list[SyntaxEdit]:
    old, new = items(holders.old), items(holders.new)
    keys = ([name_of(it) or ast.dump(it[0]) for it in side] for side in (old, new))
    pairs = align(next(keys), next(keys), lambda a, b: _have_one_head(old[a], new[b]))
    if isinstance(holders.old, ast.BoolOp) and not pairs:
        raise Unplaceable
    # What goes comes first, since a keyword that moves cannot stand twice.
    changes = sorted(gaps(pairs, len(old), len(new)), key=lambda it: not it.old)
    edits = [holders.edit(gap) for gap in changes]
    for was, now in ((old[a], new[b]) for a, b in pairs if not same(old[a], new[b])):
        try:
            edits += _edits(holders.site, holders.statement, _value(was), _value(now))
        except Unplaceable:
            edits.append(holders.replacement([was], [now]))
    return edits


def _other_function(site: Site, statement: Kept, old: ast.Call, new: ast.Call) -> SyntaxEdit:
    was, now = one_line(site.old, old.func), one_line(site.new, new.func)
    frames = [*site.frames(*statement), f"{was}(...)"]
    _, aim = site.locate([was], code_of, frames=frames, news=now)
    return Replace(str(site), was, now, **aim)


def _wrapped(site: Site, statement: Kept, old: ast.Call, new: ast.expr) -> SyntaxEdit:
    copies = [it for it in ast.walk(new) if isinstance(it, ast.Call) and same(old, it)]
    if len(copies) != 1:
        raise Unplaceable
    pattern, aim = site.locate(
        call_outlines(site.old, old), code_of, copies[0], frames=site.frames(*statement)
    )
    inner = one_line(site.new, copies[0]) if new.lineno == new.end_lineno else ast.unparse(old)
    return Wrap(str(site), pattern, one_line(site.new, new).replace(inner, "..."), **aim)


def _value(item: Item) -> ast.expr:
    return item[-1].value if isinstance(item[-1], ast.keyword) else item[-1]


def _have_one_head(old: Item, new: Item) -> bool:
    one, other = old[0], new[0]
    if len(old) + len(new) > 2 or type(one) is not type(other) or isinstance(one, ast.keyword):
        return False
    heads = ("func", "op", "left")
    has_parts = isinstance(one, Holder | ast.Compare | ast.UnaryOp)
    return has_parts and all(same(getattr(one, it, 0), getattr(other, it, 0)) for it in heads)
