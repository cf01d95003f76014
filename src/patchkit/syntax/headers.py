"""Changing the header of a compound statement, or its decorators, and keeping its blocks."""

import ast

from patchkit.host.ast_walk import Run
from patchkit.syntax.clauses import header_span, is_elif, is_header
from patchkit.syntax.compare import same, same_header
from patchkit.syntax.render import render
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Splice


def are_headers(old: Snippet, new: Snippet) -> bool:
    kinds = {type(it.body[0]).__name__.removeprefix("Async") for it in (old, new)}
    return is_header(old.body) and is_header(new.body) and len(kinds) == 1


def headers(search: Search, pattern: Snippet, other: Snippet) -> list[Run]:
    """Where `pattern` stands, the scope's own header included. What `other` shares may be loose."""
    ours, theirs = pattern.body[0], other.body[0]

    def is_match(_: object, node: object) -> bool:
        if _decorators(ours) + _decorators(theirs) and not same(
            _decorators(ours), _decorators(node)
        ):
            return False
        if same_header(ours, theirs):
            return getattr(node, "name", None) == getattr(ours, "name", "")
        return same_header(ours, node)

    own = [] if isinstance(search.scope, ast.Module) else [search.scope]
    return [Run([it], 0, 1) for it in own if is_match(ours, it)] or search.runs(pattern, is_match)


def replace_header(search: Search, old: Snippet, new: Snippet) -> Splice:
    source, node = search.source, search.only(headers(search, old, new), old).first
    indent, has_decorators = (
        source.indent(node.lineno),
        _decorators(old.body[0]) + _decorators(new.body[0]),
    )
    text = render(new.text, source, node.lineno, indent).strip().removesuffix("...").rstrip()
    start, end = header_span(source, node, decorators=bool(has_decorators))
    if same_header(old.body[0], new.body[0]):
        kept = new.body[0].lineno - 1
        end = source.offset(node.lineno, node.col_offset)
        text = "".join(text.splitlines(keepends=True)[:kept]) + indent * bool(kept)
    return Splice(start, end, "el" * is_elif(source, node) + text)


def _decorators(node: object) -> list[ast.expr]:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators
