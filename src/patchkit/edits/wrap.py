"""The edit that wraps statements in a block, or an expression in another."""

import ast
from dataclasses import KW_ONLY, dataclass

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import StatementRange, encloses, statements
from patchkit.host.errors import refusal
from patchkit.syntax import blocks
from patchkit.syntax.expressions import needs_parentheses, replace_expression
from patchkit.syntax.mismatch import shorten
from patchkit.syntax.search import Search, is_distinctive
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Source, Splice, parse

_MARK = "__wrapped_code__"


@dataclass(frozen=True)
class Wrap(SyntaxEdit):
    """Put the code that matches `pattern` in place of the `...` in `into`.

    `into` is a block (`with lock: ...`) to wrap statements, up to `through` if that is given, or
    an expression (`min(..., 8)`) to wrap an expression.
    """

    pattern: str
    into: str
    _: KW_ONLY
    through: str | None = None

    def validate(self) -> None:
        pattern, into = Snippet(self.pattern), Snippet(self.into)
        if len(into.holes) != 1:
            raise refusal("Wrap needs one `...` in `into`", "put it where the wrapped code goes")
        if self.through:
            Snippet(self.through)
        if into.expression and (self.through or not pattern.expression):
            raise refusal(
                "Wrap cannot put statements inside an expression",
                "make `into` a block, or `pattern` an expression",
            )
        if not into.expression and not isinstance(_parent_of_hole(into), ast.Expr):
            raise refusal(
                "the `...` in Wrap's block is not a statement", "put it on a line of its own"
            )

    def describe(self) -> str:
        return f"wrap `{shorten(self.pattern)}` in `{shorten(self.into)}` in {self.where.label}"

    def splice(self, search: Search) -> Splice | None:
        into = Snippet(self.into)
        if into.expression:
            return self._wrap_expression(search, into, into.expression)
        return self._wrap_statements(search, into)

    def looks_done(self, search: Search) -> bool:
        into = Snippet(self.into)
        if into.expression is None:
            wrapped = search.in_any_branch().anchors(Snippet(self.pattern))
            return any(
                outer.holds(inner.first) for outer in search.ranges(into) for inner in wrapped
            )
        result = Snippet(_marked(into).text.replace(_MARK, f"({self.pattern})"))
        return bool(search.expressions(result))

    def new_code(self) -> str:
        return self.into

    def sought(self) -> str:
        return f"{self.pattern} {self.through or ''} {self.within or ''}"

    def old_code(self) -> str:
        return self.pattern

    def without_scope(self) -> SyntaxEdit | None:
        return self.without_frames() if is_distinctive(self.pattern) else None

    def _wrap_expression(self, search: Search, into: Snippet, outer: ast.expr) -> Splice | None:
        pattern, source = Snippet(self.pattern), search.source
        match, marked = search.only(search.expressions(pattern), pattern), _marked(into).code_alone
        done = Snippet(marked.replace(_MARK, f"({ast.unparse(match.node)})"))
        if any(encloses(copy.node, match.node) for copy in search.expressions(done, same)):
            return None
        is_ambiguous = needs_parentheses(match.node, into.holes[0], _parent_of_hole(into))
        parenthesize = is_ambiguous or not _stands_alone(source.code(match.node))
        return replace_expression(
            source, match, outer, marked, hole=_MARK, parenthesize_old=parenthesize
        )

    def _wrap_statements(self, search: Search, into: Snippet) -> Splice | None:
        pattern, source = Snippet(self.pattern), search.source
        stmts = search.only(search.anchors(pattern), pattern)
        if self.through:
            through = Snippet(self.through)
            later = [
                last
                for last in search.anchors(through)
                if last.block is stmts.block and last.stop >= stmts.stop
            ]
            stmts = StatementRange(stmts.block, stmts.start, search.only(later, through).stop)
        marked = _marked(into)
        if any(copy.holds(stmts.first) for copy in search.copies(_filled(marked.text, stmts))):
            return None
        return blocks.wrap(source, stmts, marked, _MARK)


def _stands_alone(code: str) -> bool:
    """Whether an expression parses without the brackets that may let it span lines."""
    try:
        return len(parse(code).body) == 1
    except SyntaxError:
        return False


def _filled(marked: str, stmts: StatementRange) -> Snippet:
    """The result of the wrap, to compare with the file's code."""
    tree = parse(marked)
    hole = next(place for place in statements(tree) if ast.unparse(place.first) == _MARK)
    hole.block[hole.start : hole.stop] = stmts.block[stmts.start : stmts.stop]
    return Snippet(ast.unparse(tree))


def _parent_of_hole(into: Snippet) -> ast.AST:
    nodes = (node for statement in into.body for node in ast.walk(statement))
    return next(node for node in nodes if into.holes[0] in ast.iter_child_nodes(node))


def _marked(into: Snippet) -> Snippet:
    """`into` with a name in place of its `...`, so that other dots are not taken for the hole."""
    source, hole = Source(into.text.encode()), into.holes[0]
    return Snippet(source.text[: source.start(hole)] + _MARK + source.text[source.end(hole) :])
