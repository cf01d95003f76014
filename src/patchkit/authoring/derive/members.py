"""Deriving edits for added imports, fields, methods, definitions and parameters."""

import ast
import re
from collections.abc import Iterator
from itertools import groupby

from patchkit.authoring.derive.patterns import one_line
from patchkit.authoring.derive.site import ChangedSpan, Placement, Site, Unplaceable, align, gaps
from patchkit.edits.add_parameter import AddParameter, parameters
from patchkit.edits.base import SyntaxEdit
from patchkit.edits.imports import AddImport, RemoveImport
from patchkit.edits.members import AddDefinition, AddField, AddMember, AddMethod
from patchkit.host.ast_walk import Function, Scope, StatementRange, bound_names, is_docstring
from patchkit.syntax.address import members_named
from patchkit.syntax.imports import Import, imported_names, module_of
from patchkit.syntax.snippet import same

Kind = type[AddMember] | type[AddImport]


def member_edits(span: ChangedSpan) -> list[SyntaxEdit]:
    site = span.site
    edits: list[SyntaxEdit] = []
    _require_one_block(site)
    if not all(isinstance(node, Import) for node in span.removed) or not (span.above or span.below):
        raise Unplaceable
    within = _member_placement(site)
    edits += [RemoveImport(str(site), ast.unparse(node), **within) for node in span.removed]
    start = span.new.start
    for kind, group in groupby(_kinds(span)):
        stmts = StatementRange(span.new.block, start, start + len(list(group)))
        start = stmts.stop
        edits.append(_addition(span, kind, stmts))
    if span.added:
        site.note_added(span.added)
    return edits


def import_edits(site: Site, old: ast.ImportFrom, new: ast.ImportFrom) -> list[SyntaxEdit]:
    """Return the edits for a `from` import that gained or lost names."""
    _require_one_block(site)
    was, now = ([ast.unparse(alias) for alias in node.names] for node in (old, new))
    if not (pairs := align(was, now)):
        raise Unplaceable
    start, names = f"from {module_of(old)} import ", bound_names(new)
    changes = list(gaps(pairs, len(was), len(now)))
    gone = [was[index] for gap in changes for index in gap.old]
    edits: list[SyntaxEdit] = []
    if gone:
        edits.append(RemoveImport(str(site), start + ", ".join(gone), **_member_placement(site)))
    for added in (gap.new for gap in changes if gap.new):
        code = start + ", ".join(now[added.start : added.stop])
        after, before = (names[added.start - 1], None) if added.start else (None, names[added.stop])
        edits.append(
            AddImport(
                str(site), code, after=after, before=before, join=True, **_member_placement(site)
            )
        )
    return edits


def parameter_edits(site: Site, old: Function, new: Function) -> list[SyntaxEdit]:
    """Return the edits for a function that gained parameters. `site` is the function's own."""
    was, now = parameters(old.args), parameters(new.args)
    added = [name for name in now if name not in was]
    if not same([old.decorator_list, old.returns], [new.decorator_list, new.returns]):
        raise Unplaceable
    edits: list[SyntaxEdit] = []
    if [name for name in now if name in was] != list(was) or type(old) is not type(new):
        raise Unplaceable
    for name in was:
        if not same(list(was[name]), list(now[name])) or _group(old, name) != _group(new, name):
            raise Unplaceable
    for name in added:
        index = list(now).index(name)
        above = list(now)[index - 1] if index else None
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
        later = [
            other for other in list(now)[index:] if other in was and _group(new, other) == group
        ]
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
                under=site.placement()["under"] or None,
            )
        )
    return edits


def _member_placement(site: Site) -> Placement:
    """Return a member's keywords, without `under` if it has no guards."""
    placement = site.placement()
    placement["under"] = placement["under"] or None
    return placement


def _require_one_block(site: Site) -> None:
    is_coarse = site.address.names in site.coarse
    if is_coarse or len(site.search().blocks) != 1:
        raise Unplaceable


def _kinds(span: ChangedSpan) -> Iterator[Kind]:
    scope, kind = span.site.address.scope(span.site.new.tree), None
    for statement in span.added:
        if not (kind and is_docstring(statement)):  # a field's docstring goes with it
            kind = _kind(statement, scope, is_direct=not span.site.is_nested)
        yield kind


def _kind(statement: ast.stmt, scope: Scope, is_direct: bool) -> Kind:
    names = imported_names(statement)
    if isinstance(statement, Import) and isinstance(scope, ast.Module):
        found = (
            stmts.first for name in bound_names(statement) for stmts in members_named(scope, name)
        )
        if all(other is statement or not {*names} & {*imported_names(other)} for other in found):
            return AddImport
    for kind in (AddField, AddMethod, AddDefinition) if names and is_direct else ():
        if isinstance(scope, kind.home) and isinstance(statement, kind.node_types):
            return kind
    raise Unplaceable


def _addition(span: ChangedSpan, kind: Kind, stmts: StatementRange) -> SyntaxEdit:
    site, code = span.site, span.code(stmts)
    after = _name(span, stmts.block[: stmts.start][::-1], stmts.start == span.new.start)
    before = _name(span, stmts.block[span.new.stop :][:1], is_kept=True)
    if not (after or before):
        raise Unplaceable
    if issubclass(kind, AddImport):
        return kind(
            str(site),
            code,
            after=after,
            before=None if after else before,
            **_member_placement(site),
        )
    scope = site.search().scope
    if any(
        members_named(scope, bound)
        for node in stmts.block[stmts.start : stmts.stop]
        for bound in bound_names(node)
    ):
        raise Unplaceable
    if kind is AddField:
        return _field(span, code, after, before)
    return kind(
        str(site), code, after=after, before=before, or_last=True, **_member_placement(site)
    )


def _field(span: ChangedSpan, code: str, after: str | None, before: str | None) -> AddField:
    """Return a strict `AddField`. `Converter` relaxes it if the patch passes the field by name."""
    if not before and any(
        isinstance(node, AddField.node_types) for node in span.old.block[span.old.stop :]
    ):
        raise Unplaceable
    site, owner = span.site, vars(span.site.search().scope)
    kinds = " ".join(map(ast.unparse, [*owner["bases"], *owner["keywords"]]))
    or_last = not re.search(r"NamedTuple|Structure|array_like", kinds)  # those go by position
    return AddField(
        str(site),
        code,
        after=after,
        before=before,
        or_last=or_last,
        strict=True,
        **_member_placement(site),
    )


def _name(span: ChangedSpan, neighbours: list[ast.stmt], is_kept: bool) -> str | None:
    """Return a name that only the nearest of these statements binds, in both versions."""
    nearest = next((node for node in neighbours[:2] if not is_docstring(node)), None)
    for name in imported_names(nearest) if nearest else ():
        old, new = (
            sum(name in imported_names(node) for node in stmts.block)
            for stmts in (span.old, span.new)
        )
        if old == int(is_kept) and new == 1 and name.isidentifier():
            return name
    return None


def _group(function: Function, name: str) -> str:
    """Return the field of `ast.arguments` that has a parameter."""
    for group in ("posonlyargs", "args", "vararg", "kwonlyargs", "kwarg"):
        value = getattr(function.args, group)
        members = value if isinstance(value, list) else [value]
        if any(parameter and parameter.arg == name for parameter in members):
            break
    return group
