"""What may be left of the code that an edit replaces or removes, once upstream has changed it."""

import ast
from collections.abc import Sequence

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.remove import Remove
from patchkit.edits.replace import Replace
from patchkit.host.ast_walk import Function, own_nodes, statements
from patchkit.syntax.mismatch import headline
from patchkit.syntax.resemblance import ALIKE, remnants, resembles, shared_words
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet


def traces(edit: Replace | Remove, edits: Sequence[Edit], search: Search) -> list[ast.stmt]:
    """The statements that are like the old code, and not of the patch's own making."""
    old, lines = Snippet(edit.old_code()), search.source.lines
    search = search.in_any_branch()
    alike = _rewordings(search, old) if isinstance(edit, Remove) else remnants(search, old)
    found = [node for node in alike if not bringing(lines[node.lineno - 1], edit, edits)]
    if isinstance(edit, Remove) or not found:
        return found
    # With the new code in sight, only a close likeness nearby speaks against it.
    made = [run.first for run in search.anchors(Snippet(edit.new))]
    return [
        it
        for it in found
        if it not in made and search.is_within(it)
        if any(shared_words(headline(it), headline(was)) >= ALIKE for was in old.body)
    ]


def _rewordings(search: Search, code: Snippet) -> list[ast.stmt]:
    """An `assert` may be an `if` now, and may have gone into a function that the scope calls."""
    called = {_name(node.func) for node in ast.walk(search.scope) if isinstance(node, ast.Call)}
    owners = (search.source.tree, search.address.outer.scope(search.source.tree))
    helpers = (
        node
        for owner in owners
        for node in owner.body
        if isinstance(node, Function) and node.name in called and isinstance(search.scope, Function)
    )
    present = (run.first for scope in {search.scope, *helpers} for run in statements(scope))
    subjects = [(old, _names(old)) for old in code.body]
    return [
        now
        for now in present
        if any(
            resembles(old, now) or 2 * len(names & _names(now)) > len(names)
            for old, names in subjects
        )
    ]


def _names(statement: ast.stmt) -> set[str]:
    return set(map(_name, own_nodes(statement))) - {"", "self"}


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def bringing(code: str, edit: SyntaxEdit, edits: Sequence[Edit]) -> list[SyntaxEdit]:
    """The edits of the same scope whose new code has this."""
    beside = (it for it in edits if isinstance(it, SyntaxEdit) and it.address == edit.address)
    return [it for it in beside if "".join(code.split()) in "".join(it.new_code().split())]
