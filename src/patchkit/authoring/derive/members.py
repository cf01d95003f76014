"""Named edits for what a scope gains: imports, fields, methods, definitions and parameters."""

import ast
import re
from collections.abc import Iterator
from itertools import groupby

from patchkit.authoring.derive.patterns import one_line
from patchkit.authoring.derive.site import Aim, Site, Spot, Unplaceable, align, gaps
from patchkit.edits.add_parameter import AddParameter, parameters
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.imports import AddImport, RemoveImport
from patchkit.edits.members import AddDefinition, AddField, AddMember, AddMethod
from patchkit.host.ast_walk import Function, Run, Scope, bound_names, is_docstring
from patchkit.syntax.address import members_named
from patchkit.syntax.imports import Import, imported_names, module_of
from patchkit.syntax.snippet import same

Kind = type[AddMember] | type[AddImport]


def member_edits(spot: Spot) -> list[SyntaxEdit]:
    site, edits = spot.site, list[SyntaxEdit]()
    _require_one_block(site)
    if not all(isinstance(it, Import) for it in spot.removed) or not (spot.above or spot.below):
        raise Unplaceable
    within = _aim(site)
    edits += [RemoveImport(str(site), ast.unparse(it), **within) for it in spot.removed]
    start = spot.new.start
    for kind, group in groupby(_kinds(spot)):
        run = Run(spot.new.block, start, start := start + len(list(group)))
        edits.append(_addition(spot, kind, run))
    if spot.added:
        site.note_added(spot.added)
    return edits


def import_edits(site: Site, old: ast.ImportFrom, new: ast.ImportFrom) -> list[SyntaxEdit]:
    """For one statement that gained or lost names."""
    _require_one_block(site)
    was, now = ([ast.unparse(alias) for alias in it.names] for it in (old, new))
    if not (pairs := align(was, now)):
        raise Unplaceable
    start, changes, names = (
        f"from {module_of(old)} import ",
        [*gaps(pairs, len(was), len(now))],
        bound_names(new),
    )
    gone = [was[index] for gap in changes for index in gap.old]
    edits: list[SyntaxEdit] = []
    if gone:
        edits.append(RemoveImport(str(site), start + ", ".join(gone), **_aim(site)))
    for added in (gap.new for gap in changes if gap.new):
        code = start + ", ".join(now[added.start : added.stop])
        after, before = (names[added.start - 1], None) if added.start else (None, names[added.stop])
        edits.append(
            AddImport(str(site), code, after=after, before=before, join=True, **_aim(site))
        )
    return edits


def parameter_edits(site: Site, old: Function, new: Function) -> list[SyntaxEdit]:
    """Edits for a function that gained parameters.

    `site` is the function's own.
    """
    was, now = parameters(old.args), parameters(new.args)
    added = [name for name in now if name not in was]
    if not same([old.decorator_list, old.returns], [new.decorator_list, new.returns]):
        raise Unplaceable
    edits: list[SyntaxEdit] = []
    if [it for it in now if it in was] != [*was] or type(old) is not type(new):
        raise Unplaceable
    if not all(same([*was[it]], [*now[it]]) and _group(old, it) == _group(new, it) for it in was):
        raise Unplaceable
    for name in added:
        index = [*now].index(name)
        above = [*now][index - 1] if index else None
        group = _group(new, name)
        if group == "kwonlyargs" and (not above or _group(new, above) not in (group, "vararg")):
            above = "*" if old.args.kwonlyargs else None
        elif above and group not in ("kwonlyargs", _group(new, above)):
            above = None
        if not above:
            raise Unplaceable
        parameter, default = now[name]
        code = name
        if parameter.annotation:
            code += f": {one_line(site.new, parameter.annotation)}"
        if default:
            code += (" = " if parameter.annotation else "=") + one_line(site.new, default)
        later = [it for it in [*now][index:] if it in was and _group(new, it) == group]
        strict = group != "kwonlyargs" and not later
        ends_the_list = not (new.args.vararg or new.args.kwonlyargs)
        or_last = bool(default) and (ends_the_list or not strict)
        edits.append(
            AddParameter(
                str(site),
                code,
                after=above,
                before=later[0] if later and group != "kwonlyargs" else None,
                or_last=or_last,
                strict=strict,
                under=site.aim()["under"] or None,
            )
        )
    return edits


def _aim(site: Site) -> Aim:
    """A member of a scope that has no guards needs no `under` to say so."""
    aim = site.aim()
    aim["under"] = aim["under"] or None
    return aim


def _require_one_block(site: Site) -> None:
    is_coarse = site.address.names in site.coarse
    if is_coarse or len(site.search().blocks) != 1:
        raise Unplaceable


def _kinds(spot: Spot) -> Iterator[Kind]:
    scope, kind = spot.site.address.scope(spot.site.new.tree), None
    for statement in spot.added:
        if not (kind and is_docstring(statement)):  # a field's docstring goes with it
            kind = _kind(statement, scope, is_direct=not spot.site.is_nested)
        yield kind


def _kind(statement: ast.stmt, scope: Scope, is_direct: bool) -> Kind:
    names = imported_names(statement)
    if isinstance(statement, Import) and isinstance(scope, ast.Module):
        found = (it.first for name in bound_names(statement) for it in members_named(scope, name))
        if all(it is statement or not {*names} & {*imported_names(it)} for it in found):
            return AddImport
    for kind in (AddField, AddMethod, AddDefinition) if names and is_direct else ():
        if isinstance(scope, kind.home) and isinstance(statement, kind.node_types):
            return kind
    raise Unplaceable


def _addition(spot: Spot, kind: Kind, run: Run) -> SyntaxEdit:
    site, code = spot.site, spot.code(run)
    after = _name(spot, run.block[: run.start][::-1], run.start == spot.new.start)
    before = _name(spot, run.block[spot.new.stop :][:1], is_kept=True)
    if not (after or before):
        raise Unplaceable
    if issubclass(kind, AddImport):
        return kind(str(site), code, after=after, before=None if after else before, **_aim(site))
    scope = site.search().scope
    if any(
        members_named(scope, it)
        for node in run.block[run.start : run.stop]
        for it in bound_names(node)
    ):
        raise Unplaceable
    if kind is AddField:
        return _field(spot, code, after, before)
    return kind(str(site), code, after=after, before=before, or_last=True, **_aim(site))


def _field(spot: Spot, code: str, after: str | None, before: str | None) -> AddField:
    """It is strict until the whole patch is known to pass it by name, if at all."""
    if not before and any(
        isinstance(node, AddField.node_types) for node in spot.old.block[spot.old.stop :]
    ):
        raise Unplaceable
    site, owner = spot.site, vars(spot.site.search().scope)
    kinds = " ".join(map(ast.unparse, [*owner["bases"], *owner["keywords"]]))
    or_last = not re.search(r"NamedTuple|Structure|array_like", kinds)  # those go by position
    return AddField(
        str(site), code, after=after, before=before, or_last=or_last, strict=True, **_aim(site)
    )


def _name(spot: Spot, neighbours: list[ast.stmt], is_kept: bool) -> str | None:
    """A name that the nearest of these statements has, and no other in either version."""
    nearest = next((it for it in neighbours[:2] if not is_docstring(it)), None)
    for name in imported_names(nearest) if nearest else ():
        old, new = (
            sum(name in imported_names(it) for it in run.block) for run in (spot.old, spot.new)
        )
        if (old, new) == (is_kept, 1) and name.isidentifier():
            return name
    return None


def _group(function: Function, name: str) -> str:
    for group in ("posonlyargs", "args", "vararg", "kwonlyargs", "kwarg"):
        value = getattr(function.args, group)
        if any(it and it.arg == name for it in (value if isinstance(value, list) else [value])):
            break
    return group
