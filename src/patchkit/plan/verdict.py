"""What upstream has done about an edit that no longer fits."""

from contextlib import suppress

from patchkit.edits.base import SyntaxEdit
from patchkit.syntax.mismatch import Mismatch, Superseded
from patchkit.syntax.search import Search
from patchkit.syntax.source import Source


def verdict(edit: SyntaxEdit, mismatch: Mismatch, source: Source | None) -> str:
    if isinstance(mismatch, Superseded):
        return "has made a change of its own there"
    if source is None:
        return "has moved or removed this module"
    try:
        scope = Search(source, edit.where)
    except Mismatch:
        return f"has renamed, moved or removed {edit.where.label}"
    with suppress(Mismatch):
        if edit.looks_done(scope):
            return (
                "seems to have taken this change"
                if edit.new_code()
                else "has removed or changed it"
            )
    return "has changed the code there, and not in this way"
