"""Deciding whether a tree already has a patch's changes, from upstream or by hand.

A `Remove` or `Replace` whose pattern is gone counts as done only if the rest of the patch is there
too, and no more similar statements remain than its `lookalikes`.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from patchkit.edits.base import Edit, SyntaxEdit
from patchkit.edits.imports import AddImport, NeedImports, RemoveImport
from patchkit.edits.items import AddKeyword, ReplaceItem
from patchkit.edits.replace import Remove, Replace
from patchkit.edits.reword import Reword
from patchkit.edits.wrap import Wrap
from patchkit.host.ast_walk import Function, own_nodes, statements
from patchkit.host.errors import PatchkitError
from patchkit.patch.model import Variant
from patchkit.plan.editor import Editor
from patchkit.plan.file_edits import file_looks_done, make_file_edit
from patchkit.plan.surroundings import Surroundings
from patchkit.syntax.blocks import are_headers
from patchkit.syntax.branches import Headers, all_branches, enclosing, is_inside_a_statement
from patchkit.syntax.control_flow import exit_keyword
from patchkit.syntax.items import name_of, parsed
from patchkit.syntax.mismatch import LeftOut, Mismatch, headline
from patchkit.syntax.search import (
    MIN_SIMILARITY,
    Search,
    is_distinctive,
    may_have_become,
    resembles,
    similar_statements,
    word_similarity,
    words_of,
)
from patchkit.syntax.snippet import Snippet, same
from patchkit.syntax.source import Source
from patchkit.workspace import Workspace

ImportEdit = AddImport | NeedImports | RemoveImport


def all_there(variant: Variant, workspace: Workspace) -> bool:
    """Return whether every edit looks done, and at least one is certainly done."""
    is_sure = False
    edits = (edit for edit in variant.edits if not isinstance(edit, Reword))
    # File edits go first, since they need no parsing.
    for edit in sorted(edits, key=lambda edit: isinstance(edit, SyntaxEdit)):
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
    """Return whether upstream has made an edit: its old code is gone, with evidence of why."""
    if not isinstance(edit, SyntaxEdit):
        return False
    if renamed := _in_renamed_call(edit, variant, workspace):
        return _is_done(renamed, workspace.branch()) or was_taken(renamed, variant, workspace)
    with suppress(Mismatch, PatchkitError):
        search = edit.search(Editor(workspace, edit.subject).source())
        Surroundings(edit, search).check()
        is_done = _has_proof(edit, variant, search) and edit.looks_done(search)
        return is_done and not _is_still_there(edit, variant, search)
    return False


def traces(edit: Replace | Remove, edits: Sequence[Edit], search: Search) -> list[ast.stmt]:
    """Return the statements that resemble the old code, except those that the patch adds."""
    old, lines = Snippet(edit.old_code()), search.source.lines
    search = search.in_any_branch()
    alike = (
        _rewordings(search, old) if isinstance(edit, Remove) else similar_statements(search, old)
    )
    found = [node for node in alike if not _edits_adding(lines[node.lineno - 1], edit, edits)]
    if isinstance(edit, Remove) or not found:
        return found
    # The new code is there, so only a close match nearby shows that the old code remains.
    made = [stmts.first for stmts in search.anchors(Snippet(edit.new))]
    return [
        node
        for node in found
        if node not in made and search.is_within(node)
        if any(word_similarity(headline(node), headline(was)) >= MIN_SIMILARITY for was in old.body)
    ]


def _in_renamed_call(edit: SyntaxEdit, variant: Variant, workspace: Workspace) -> SyntaxEdit | None:
    """Return an edit of a call's arguments, aimed at the name that the patch gives that call."""
    field = "call" if isinstance(edit, AddKeyword) else "holder"
    function, bracket, rest = getattr(edit, field, "").partition("(")
    for other in variant.edits if bracket else ():
        if not (isinstance(other, Replace) and other.old == function and "(" not in other.new):
            continue
        is_same_place = (other.address, other.headers) == (edit.address, edit.headers)
        if is_same_place and was_taken(other, variant, workspace):
            changes: dict[str, Any] = {field: f"{other.new}({rest}"}
            return replace(edit, **changes)
    return None


def _has_proof(edit: SyntaxEdit, variant: Variant, search: Search) -> bool:
    """Return whether an edit's result is too specific to be there by chance."""
    match edit:
        case Remove():
            return edit.leaves_pattern_matches(search)
        case _ if not variant.follow_moves:
            return False
        case Replace(old=old, new=new):
            is_in_a_statement = bool(edit.within) and not search.blocks
            was, now = Snippet(old).body[0], Snippet(new).body[0]
            # In the edit's own branch, which did not have the new code, a weaker match is enough.
            is_related = may_have_become(was, now) or word_similarity(old, new) >= MIN_SIMILARITY
            is_alike = resembles(was, now) or (is_related and edit.under is not None)
            return is_distinctive(new) or is_in_a_statement or is_alike
        case ReplaceItem(new=new):
            return is_distinctive(new) or any(
                map(name_of, parsed(new, ast.Call) or parsed(new, ast.Dict))
            )
    return isinstance(edit, Wrap)


def _is_done(edit: Edit, scratch: Workspace) -> bool:
    if isinstance(edit, Replace) and are_headers(Snippet(edit.old), Snippet(edit.new)):
        return False  # a header that matches is always replaced, so trying would only load libcst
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
        for search in _searches(edit, variant, source):
            with suppress(Mismatch):
                Surroundings(replace(edit, under=search.under), search).check()
                is_done = edit.looks_done(search) or _was_moved(edit, variant, workspace, search)
                if is_done and not _is_still_there(edit, variant, search):
                    return True
    return False


def _searches(edit: SyntaxEdit, variant: Variant, source: Source) -> Iterator[Search]:
    """Yield the searches that may find the result. The patch may have changed its headers."""
    for headers in [None] if edit.under is None else _patched_headers(edit, variant, source):
        for steps in (edit.steps, ()):
            with suppress(Mismatch):
                yield Search(source, edit.where, steps, headers)
                break


def _patched_headers(edit: SyntaxEdit, variant: Variant, source: Source) -> Iterator[Headers]:
    """Yield the edit's headers, and those that differ only by words of the other edits."""
    yield (headers := edit.headers or ())
    others = [
        other
        for other in variant.edits
        if isinstance(other, SyntaxEdit) and other.address == edit.address and other is not edit
    ]
    inside = tuple(filter(is_inside_a_statement, headers))
    own = enclosing(headers)
    unchanged = words_of(*own) - words_of(*(other.sought() for other in others))
    known = words_of(*own, *(other.new_code() for other in others), "if elif")
    for branch in all_branches(Search(source, edit.where).body) if others else ():
        now = enclosing(branch.headers)
        has_known_words = unchanged - {"if"} <= words_of(*now) <= known
        if now != own and len(now) >= len(own) and has_known_words:
            yield (*now, *inside)


def _was_moved(edit: SyntaxEdit, variant: Variant, workspace: Workspace, search: Search) -> bool:
    """Return whether the old code is there only because the patch moved it."""
    if not isinstance(edit, Replace | Remove):
        return False
    again = (
        other for other in _edits_adding(edit.old_code(), edit, variant.edits) if other is not edit
    )
    if not any(
        _is_done(other, workspace.branch()) or was_taken(other, variant, workspace)
        for other in again
    ):
        return False
    return isinstance(edit, Remove) or bool(search.anchors(Snippet(edit.new)))


def _is_still_there(edit: SyntaxEdit, variant: Variant, search: Search) -> bool:
    if not isinstance(edit, Replace | Remove):
        return False
    return len(traces(edit, variant.edits, search)) > edit.lookalikes


def _rewordings(search: Search, code: Snippet) -> list[ast.stmt]:
    """Return the statements that removed code may have become.

    An `assert` may now be an `if`, and may have moved to another function.
    """
    called = {_name(node.func) for node in ast.walk(search.scope) if isinstance(node, ast.Call)}
    owners = (search.source.tree, search.address.outer.scope(search.source.tree))
    helpers = (
        node
        for owner in owners
        for node in owner.body
        if isinstance(node, Function) and node.name in called and isinstance(search.scope, Function)
    )
    nearby = [stmts.first for scope in {search.scope, *helpers} for stmts in statements(scope)]
    found = [
        now
        for now in nearby
        if any(resembles(old, now) or _has_most_names(now, of=old) for old in code.body)
    ]
    return list(dict.fromkeys([*found, *_moved_within_file(search, code)]))


def _moved_within_file(search: Search, code: Snippet) -> Iterator[ast.stmt]:
    """Yield the copies of removed code in any scope, and the rewordings of a removed check."""
    source = search.source
    for old in code.body:
        if not (name := max(sorted(_names(old)), key=len, default="")):
            continue
        for now in (stmts.first for stmts in source.mentioning(name, source.tree)):
            if same(old, now) or (
                _is_check(old) and _is_check(now) and _has_most_names(now, of=old)
            ):
                yield now


def _is_check(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return exit_keyword(statement.body) == "raise"
    return isinstance(statement, ast.Assert)


def _has_most_names(statement: ast.stmt, of: ast.stmt) -> bool:
    names = _names(of)
    return 2 * len(names & _names(statement)) > len(names)


def _names(statement: ast.stmt) -> set[str]:
    return set(map(_name, own_nodes(statement))) - {"", "self"}


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _edits_adding(code: str, edit: SyntaxEdit, edits: Sequence[Edit]) -> list[SyntaxEdit]:
    """Return the edits of the same scope whose new code contains `code`."""
    return [
        other
        for other in edits
        if isinstance(other, SyntaxEdit) and other.address == edit.address
        if "".join(code.split()) in "".join(other.new_code().split())
    ]
