"""Which statement of a block became which."""

import ast

from patchkit.authoring.derive.align import Pair, align
from patchkit.authoring.derive.site import Site
from patchkit.authoring.derive.values import has_the_same_frame
from patchkit.host.ast_walk import COMPOUND, Definition, is_docstring, statements
from patchkit.syntax.clauses import is_elif
from patchkit.syntax.compare import same, same_header
from patchkit.syntax.imports import is_like
from patchkit.syntax.resemblance import ALIKE, shared_words
from patchkit.syntax.source import Source


def pair_up(site: Site, old: list[ast.stmt], new: list[ast.stmt]) -> list[Pair]:
    keys = [_key(site.old, it) for it in old], [_key(site.new, it) for it in new]
    return align(*keys, lambda a, b: _likeness(site, old[a], new[b]))


def is_kept(site: Site, old: ast.stmt, new: ast.stmt) -> bool:
    """Whether a pair needs no edit of its code. Docstrings are seen to last, with the comments."""
    if is_docstring(old) or _text(site.old, old) == _text(site.new, new):
        return True
    return not isinstance(old, COMPOUND) and same(old, new)


def _key(source: Source, node: ast.stmt) -> str:
    return f"{type(node)} {node.name}" if isinstance(node, Definition) else _text(source, node)


def _text(source: Source, node: ast.stmt) -> str:
    return source.code(node).replace("\n" + source.indent(node.lineno), "\n")


def _likeness(site: Site, old: ast.stmt, new: ast.stmt) -> float:
    """Above 0 only where edits finer than a replacement could come of it."""
    if type(old) is not type(new) or isinstance(old, Definition):
        return 0
    if is_docstring(old) or is_docstring(new):
        return is_docstring(old) and is_docstring(new)
    if same(old, new):
        return 3
    if not (isinstance(old, COMPOUND) or is_like(old, new) or has_the_same_frame(old, new)):
        return 0
    share = shared_words(site.old.code(old), site.new.code(new))
    if not isinstance(old, COMPOUND):
        values = [getattr(it, "value", None) for it in (old, new)]
        functions = [getattr(it, "func", None) for it in values]
        is_one_call = all(functions) and same(*functions)
        return share if share >= ALIKE or is_one_call or not isinstance(old, ast.Expr) else 0
    if same_header(old, new):
        return 1 + share
    inner = [it.first for it in statements(new) if same_header(old, it.first)]
    if inner and not (isinstance(new, ast.If) and is_elif(site.new, inner[0])):
        return 0  # it was wrapped
    return share if share >= ALIKE or inner else 0
