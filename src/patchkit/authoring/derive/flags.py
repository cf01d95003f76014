"""`AddArgument` edits for added `add_argument` calls."""

import ast
from typing import Any

from patchkit.authoring.derive.patterns import one_line
from patchkit.authoring.derive.site import ChangedSpan, Kept, Unplaceable
from patchkit.edits.add_argument import CODE_OPTIONS, OPTIONS, AddArgument
from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import declared_flags, statements
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Source


def flag_edits(span: ChangedSpan) -> list[SyntaxEdit]:
    """An edit for each added call. Raises `Unplaceable` unless `AddArgument` can write them all."""
    site = span.site
    edits: list[SyntaxEdit] = []
    if span.removed or site.address.names in site.coarse:
        raise Unplaceable
    calls = [_call_of(statement) for statement in span.added]
    parser = calls[0].func
    after, before = (_neighbouring_flag(span, kept, parser) for kept in (span.above, span.below))
    neighbour = span.above if after else span.below
    if not (neighbour and (after or before)):
        raise Unplaceable
    outer = site.search().owner
    has_duplicates = any(_count(outer, flag) > 1 for flag in (after, before) if flag)
    model, source = _call_of(neighbour[0]), site.old
    for call in calls:
        flag = ast.literal_eval(call.args[0])
        edit = AddArgument(
            str(site),
            flag,
            after=after,
            before=before,
            parser=one_line(site.new, vars(parser)["value"]),
            **_options(call, site.new),
            **site.placement(stay=has_duplicates),
        )
        written = Snippet(edit.code_like(model, source))
        # The order of positional arguments matters, and `AddArgument` does not guard it.
        if not (flag.startswith("-") and same(written.expression, call)):
            raise Unplaceable
        if _count(site.search().scope, flag):
            raise Unplaceable
        edits.append(edit)
        after, source = flag, Source(written.text.encode())
        model = _call_of(source.tree.body[0])
    site.note_added(span.added)
    return edits


def _call_of(statement: ast.stmt) -> ast.Call:
    match statement:
        case ast.Expr(value=ast.Call(args=[ast.Constant(value=str()), *_]) as call):
            if declared_flags(statement):
                return call
    raise Unplaceable


def _neighbouring_flag(span: ChangedSpan, kept: Kept | None, parser: ast.expr) -> str | None:
    """The flag of a neighbouring call on the same parser, if the scope declares it only once."""
    if not kept or not all(isinstance(statement, ast.Expr) for statement in kept):
        return None
    flag = max(declared_flags(kept[0]), key=len, default=None)
    if flag is None or flag not in declared_flags(kept[1]):
        return None
    site = span.site
    scopes = [site.address.scope(source.tree) for source in (site.old, site.new)]
    is_unique = all(_count(scope, flag) == 1 for scope in scopes)
    return flag if is_unique and all(same(_call_of(node).func, parser) for node in kept) else None


def _count(scope: ast.AST, flag: str) -> int:
    return sum(flag in declared_flags(stmts.first) for stmts in statements(scope))


def _options(call: ast.Call, source: Source) -> dict[str, Any]:
    options = {}
    for keyword in call.keywords:
        if keyword.arg in CODE_OPTIONS:
            options[keyword.arg] = one_line(source, keyword.value)
        elif keyword.arg in OPTIONS and _is_plain(keyword.value, in_list=keyword.arg == "choices"):
            options[keyword.arg] = ast.literal_eval(keyword.value)
        else:
            raise Unplaceable
    if not isinstance(options.get("help", ""), str):
        raise Unplaceable
    return options


def _is_plain(node: ast.expr, in_list: bool) -> bool:
    """Whether this is a string or a whole number, or with `in_list` a list of them."""
    if in_list:
        return isinstance(node, ast.List) and all(_is_plain(item, False) for item in node.elts)
    return isinstance(node, ast.Constant) and isinstance(node.value, str | int)
