"""Whether a tree has a patch's changes already, however they got there."""

import ast
from contextlib import suppress

from patchkit.edits.add_import import AddImport
from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.need_imports import NeedImports
from patchkit.edits.remove import Remove
from patchkit.edits.remove_import import RemoveImport
from patchkit.edits.replace import Replace
from patchkit.edits.replace_item import ReplaceItem
from patchkit.edits.reword import Reword
from patchkit.edits.wrap import Wrap
from patchkit.errors import PatchkitError
from patchkit.patch.model import Variant
from patchkit.plan.editor import Editor
from patchkit.plan.files import file_looks_done, make_file_edit
from patchkit.plan.traces import bringing, traces
from patchkit.syntax.items import name_of, parsed
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.resemblance import is_telling, resembles
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.workspace import Workspace

ImportEdit = AddImport | NeedImports | RemoveImport


def all_there(variant: Variant, workspace: Workspace) -> bool:
    """Some edits can only say that they look done. That counts beside one that is sure."""
    is_sure = False
    edits = (it for it in variant.edits if not isinstance(it, Reword))
    for edit in sorted(edits, key=lambda it: isinstance(it, SyntaxEdit)):  # files need no parse
        try:
            if _is_done(edit, workspace.branch()):
                # Upstream may well have or lack an import, for reasons of its own.
                is_sure |= not isinstance(edit, ImportEdit)
            elif was_taken(edit, variant, workspace):
                is_sure = True
            elif not _looks_done(edit, variant, workspace):
                return False
        except LeftOut:
            continue
    return is_sure


def was_taken(edit: Edit, variant: Variant, workspace: Workspace) -> bool:
    """The old code is gone, nothing like it is left, and something shows that it went this way."""
    if not isinstance(edit, SyntaxEdit):
        return False
    with suppress(Mismatch, PatchkitError):
        search = edit.search(Editor(workspace, edit.subject).source())
        is_done = _has_proof(edit, variant, search) and edit.looks_done(search)
        return is_done and not _is_still_there(edit, variant, search)
    return False


def _has_proof(edit: SyntaxEdit, variant: Variant, search: Search) -> bool:
    match edit:
        case Remove():
            return edit.has_left_its_neighbours(search)
        case _ if not variant.follow_moves:
            return False
        case Replace(old=old, new=new):
            is_in_a_statement = bool(edit.within) and not search.blocks
            was, now = Snippet(old).body[0], Snippet(new).body[0]
            return is_telling(new) or is_in_a_statement or resembles(was, now)
        case ReplaceItem(new=new):
            return is_telling(new) or any(
                map(name_of, parsed(new, ast.Call) or parsed(new, ast.Dict))
            )
    return isinstance(edit, Wrap)


def _is_done(edit: Edit, scratch: Workspace) -> bool:
    with suppress(Mismatch, PatchkitError):
        if isinstance(edit, SyntaxEdit):
            return not Editor(scratch, edit.subject).make(edit)
        return not make_file_edit("", edit, scratch)
    return False


def _looks_done(edit: Edit, variant: Variant, workspace: Workspace) -> bool:
    with suppress(Mismatch, PatchkitError):
        if not isinstance(edit, SyntaxEdit):
            return file_looks_done(edit, workspace)
        source = Editor(workspace, edit.subject).source()
        try:
            search = edit.search(source)
        except Mismatch:  # the patch itself may have changed the header that `within` names
            search = Search(source, edit.where)
        is_done = edit.looks_done(search) or _was_moved(edit, variant, workspace, search)
        return is_done and not _is_still_there(edit, variant, search)
    return False


def _was_moved(edit: SyntaxEdit, variant: Variant, workspace: Workspace, search: Search) -> bool:
    """Whether the old code is there only because the patch has put it in again elsewhere."""
    if not isinstance(edit, Replace | Remove):
        return False
    again = (it for it in bringing(edit.old_code(), edit, variant.edits) if it is not edit)
    if not any(
        _is_done(it, workspace.branch()) or was_taken(it, variant, workspace) for it in again
    ):
        return False
    return isinstance(edit, Remove) or bool(search.anchors(Snippet(edit.new)))


def _is_still_there(edit: SyntaxEdit, variant: Variant, search: Search) -> bool:
    if not isinstance(edit, Replace | Remove):
        return False
    return len(traces(edit, variant.edits, search)) > edit.lookalikes
