"""What may be left of the code that an edit replaces or removes, once upstream has changed it."""

import ast
from collections.abc import Sequence

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.remove import Remove
from patchkit.edits.replace import Replace
from patchkit.syntax.mismatch import headline
from patchkit.syntax.resemblance import ALIKE, remnants, shared_words
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet


def traces(edit: Replace | Remove, edits: Sequence[Edit], search: Search) -> list[ast.stmt]:
    """The statements that are like the old code, and not of the patch's own making."""
    old, lines = Snippet(edit.old_code()), search.source.lines
    found = [it for it in remnants(search, old) if not bringing(lines[it.lineno - 1], edit, edits)]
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


def bringing(code: str, edit: SyntaxEdit, edits: Sequence[Edit]) -> list[SyntaxEdit]:
    """The edits of the same scope whose new code has this."""
    beside = (it for it in edits if isinstance(it, SyntaxEdit) and it.address == edit.address)
    return [it for it in beside if "".join(code.split()) in "".join(it.new_code().split())]
