"""Edits inside one statement, whose calls and collections gained, lost or changed items."""

import ast
from contextlib import suppress

from patchkit.authoring.derive.align import align, gaps
from patchkit.authoring.derive.holders import Holders
from patchkit.authoring.derive.outlines import call_outlines
from patchkit.authoring.derive.quoting import one_line
from patchkit.authoring.derive.site import Site, Unplaceable, code_of
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.replace import Replace
from patchkit.edits.wrap import Wrap
from patchkit.errors import PatchkitError
from patchkit.syntax.compare import same
from patchkit.syntax.items import Holder, Item, items, name_of


def has_the_same_frame(old: ast.stmt, new: ast.stmt) -> bool:
    """Whether two statements differ in their value alone."""
    if type(old) is not type(new) or not all(getattr(it, "value", None) for it in (old, new)):
        return False
    rest = (it for it in old._fields if it != "value")
    return all(same(getattr(old, it, None), getattr(new, it, None)) for it in rest)


def value_edits(site: Site, old: ast.stmt, new: ast.stmt) -> list[SyntaxEdit]:
    if has_the_same_frame(old, new):
        with suppress(PatchkitError):
            edits = _edits(site, (old, new), vars(old)["value"], vars(new)["value"])
            site.note_added([new])
            return edits
    raise Unplaceable


def _edits(
    site: Site, statement: tuple[ast.stmt, ast.stmt], old: ast.expr, new: ast.expr
) -> list[SyntaxEdit]:
    if isinstance(old, ast.Await) and isinstance(new, ast.Await):
        return _edits(site, statement, old.value, new.value)
    if isinstance(old, Holder) and isinstance(new, Holder) and _have_one_head([old], [new]):
        return _item_edits(Holders(site, statement, old, new))
    if not isinstance(old, ast.Call):
        raise Unplaceable
    if isinstance(new, ast.Call) and same(items(old), items(new)):
        return [_other_function(site, old, new)]
    return [_wrapped(site, old, new)]


def _item_edits(holders: Holders) -> list[SyntaxEdit]:
    old, new = items(holders.old), items(holders.new)
    keys = ([name_of(it) or ast.dump(it[0]) for it in side] for side in (old, new))
    pairs = align(next(keys), next(keys), lambda a, b: _have_one_head(old[a], new[b]))
    # What goes comes first, since a keyword that moves cannot stand twice.
    changes = sorted(gaps(pairs, len(old), len(new)), key=lambda it: not it.old)
    edits = [holders.edit(gap) for gap in changes]
    for was, now in ((old[a], new[b]) for a, b in pairs if not same(old[a], new[b])):
        try:
            edits += _edits(holders.site, holders.statement, _value(was), _value(now))
        except Unplaceable:
            edits.append(holders.replacement([was], [now]))
    return edits


def _other_function(site: Site, old: ast.Call, new: ast.Call) -> SyntaxEdit:
    calls = call_outlines(site.old, old)
    pattern, aim = site.locate([one_line(site.old, old.func)], code_of, statement=calls)
    return Replace(str(site), pattern, one_line(site.new, new.func), **aim)


def _wrapped(site: Site, old: ast.Call, new: ast.expr) -> SyntaxEdit:
    copies = [it for it in ast.walk(new) if isinstance(it, ast.Call) and same(old, it)]
    if len(copies) != 1:
        raise Unplaceable
    pattern, aim = site.locate(call_outlines(site.old, old), code_of, copies[0])
    inner = one_line(site.new, copies[0]) if new.lineno == new.end_lineno else ast.unparse(old)
    return Wrap(str(site), pattern, one_line(site.new, new).replace(inner, "..."), **aim)


def _value(item: Item) -> ast.expr:
    return item[-1].value if isinstance(item[-1], ast.keyword) else item[-1]


def _have_one_head(old: Item, new: Item) -> bool:
    one, other = old[0], new[0]
    if isinstance(one, ast.Call) and isinstance(other, ast.Call):
        return same(one.func, other.func)
    return len(old) == len(new) == 1 and isinstance(one, Holder) and type(one) is type(other)
