"""Whether a tree has a patch's changes already, however they got there."""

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
from patchkit.plan.workspace import Workspace
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet

ImportEdit = AddImport | NeedImports | RemoveImport


def all_there(variant: Variant, workspace: Workspace) -> bool:
    """Some edits can only say that they look done. That counts beside one that is sure."""
    is_sure = False
    for edit in (it for it in variant.edits if not isinstance(it, Reword)):
        try:
            if _is_done(edit, workspace.branch()):
                # Upstream may well have or lack an import, for reasons of its own.
                is_sure |= not isinstance(edit, ImportEdit)
            elif was_taken(edit, variant, workspace):
                is_sure = True
            elif not (_looks_done(edit, workspace) or _is_undone(edit, variant, workspace)):
                return False
        except LeftOut:
            continue
    return is_sure


def was_taken(edit: Edit, variant: Variant, workspace: Workspace) -> bool:
    """The old code is gone and the new code is there, which a patch that follows moves trusts."""
    is_telling = variant.follow_moves and isinstance(edit, Replace | ReplaceItem | Wrap)
    return is_telling and _looks_done(edit, workspace, or_anywhere=False)


def _is_done(edit: Edit, scratch: Workspace) -> bool:
    with suppress(Mismatch, PatchkitError):
        if isinstance(edit, SyntaxEdit):
            return not Editor(scratch, edit.subject).make(edit)
        return not make_file_edit("", edit, scratch)
    return False


def _looks_done(edit: Edit, workspace: Workspace, or_anywhere: bool = True) -> bool:
    with suppress(Mismatch, PatchkitError):
        if not isinstance(edit, SyntaxEdit):
            return file_looks_done(edit, workspace)
        source = Editor(workspace, edit.subject).source()
        with suppress(Mismatch):
            return edit.looks_done(edit.search(source))
        # The patch itself may have changed the header that `within` names.
        return or_anywhere and edit.looks_done(Search(source, edit.where))
    return False


def _is_undone(edit: Edit, variant: Variant, workspace: Workspace) -> bool:
    """Whether the old code is there only because the patch puts it in again elsewhere."""
    if not isinstance(edit, Replace | Remove):
        return False
    old = _squeezed(edit.old if isinstance(edit, Replace) else edit.pattern)
    others = (it for it in variant.edits if isinstance(it, SyntaxEdit) and it is not edit)
    again = (it for it in others if it.address == edit.address and old in _squeezed(it.new_code()))
    if not any(
        _is_done(it, workspace.branch()) or was_taken(it, variant, workspace) for it in again
    ):
        return False
    with suppress(Mismatch, PatchkitError):
        search = Search(Editor(workspace, edit.subject).source(), edit.where)
        return isinstance(edit, Remove) or bool(search.anchors(Snippet(edit.new)))
    return False


def _squeezed(code: str) -> str:
    return "".join(code.split())
