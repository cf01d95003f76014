"""Following an edit's code after upstream has moved it or changed the conditions above it.

- A class or a function is followed to the one module that now defines its name.
- A method is followed to the one mixin or component that now has it, and never to a sibling class.
- Statements are followed to the one sibling function that their old function calls, once and under
  the same guards.
- A guard may have been extended, as in `a and b`, `in (1, 2)` or `except (A, B)`.

Nothing is followed if similar code remains in the old place, or if the pattern is too short to
identify the code.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from patchkit.edits.base import SyntaxEdit
from patchkit.edits.insert import Insert
from patchkit.host.ast_walk import COMPOUND, Function, is_docstring, own_nodes
from patchkit.plan.editor import Editor, scope_at
from patchkit.syntax.address import Address
from patchkit.syntax.blocks import SharedLine
from patchkit.syntax.branches import (
    Branch,
    Headers,
    all_branches,
    block_for_pattern,
    clauses,
    enclosing,
    exits,
    headers_inside,
    is_exit,
    is_inside_a_statement,
)
from patchkit.syntax.control_flow import requires_hardware
from patchkit.syntax.guards import guards_of
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.syntax.search import Search, may_have_become, similar_statements
from patchkit.syntax.snippet import Snippet
from patchkit.syntax.source import Source, Splice
from patchkit.workspace import Workspace


def elsewhere(
    edit: SyntaxEdit, workspace: Workspace, is_taken: Callable[[SyntaxEdit], bool]
) -> Iterator[SyntaxEdit]:
    """Yield the edit aimed at each other place where its guards hold, the nearest first."""
    if not scope_at(edit.where, workspace):
        if edit.stay or not (moved := _at_new_address(edit, workspace)):
            return
        edit = moved
        yield edit
    source = Editor(workspace, edit.subject).source()
    has_guards = edit.under is not None or edit.without_frames().within
    if has_guards and not edit.exact and (moved := _under_changed_guards(edit, source, is_taken)):
        yield moved
    if edit.stay or not isinstance(scope_at(edit.where, workspace), Function):
        return
    if (loose := edit.without_scope()) and not _changed_in_place(edit, workspace):
        yield loose  # the same branch, but another statement
        if moved := _under_changed_guards(loose, source, is_taken, into_helpers=True):
            yield moved


class Place(NamedTuple):
    """A block in which all of an edit's guards hold."""

    address: Address
    branch: Branch
    is_trusted: bool
    """False under a new condition, where a single matching statement could be unrelated code."""
    path: tuple[ast.stmt, ...]
    """The compound statements and the calls that lead to the block."""


def fits_under_other_guards(edit: SyntaxEdit, source: Source) -> bool:
    """Return whether the file has similar code under extended guards, which the edit would fit."""
    own = guards_of(edit.headers or ())
    places = []
    with suppress(Mismatch):
        for branch in all_branches(Search(source, edit.where).body):
            guards = guards_of(branch.headers_with_exits())
            if own.are_extended_in(guards) and not own.are_kept_in(guards):
                places.append(Place(edit.where, branch, True, ()))
    return any(_attempt(moved, source)[0] for moved, _ in _aimed(edit, places))


def _at_new_address(edit: SyntaxEdit, workspace: Workspace) -> SyntaxEdit | None:
    """Return the edit aimed at its moved or renamed class or function."""
    address = edit.where
    if target := _new_address(address, workspace):
        moved = edit if _name_proves_move(address, target, workspace) else edit.with_strict_anchor()
    elif target := _new_name(address, workspace):
        moved = edit.without_scope()
    if target and moved and _has_what_it_uses(edit, address, target, workspace):
        return replace(moved, address=str(target))
    return None


def _new_name(address: Address, workspace: Workspace) -> Address | None:
    """Return the one sibling function whose name has all the words of the old name.

    `load` may have become `_load_impl`. `forward_cuda` never becomes `forward_hip`, however alike
    their code is.
    """
    if not address.names or not (owner := scope_at(address.outer, workspace)):
        return None
    words = set(re.findall(r"[^_]+", address.names[-1]))
    names = [node.name for node in owner.body if isinstance(node, Function)]
    alike = [name for name in names if words <= set(name.split("_"))]
    target = Address(address.module, (*address.outer.names, *alike))
    return target if len(alike) == 1 and scope_at(target, workspace) else None


def _name_proves_move(old: Address, new: Address, workspace: Workspace) -> bool:
    """Return whether the name is proof of a move: the old module is gone or still uses it."""
    text = _text(old.module, workspace)
    return not text or bool(re.search(rf"\b{new.names[0]}\b", text))


def _changed_in_place(edit: SyntaxEdit, workspace: Workspace) -> bool:
    """Return whether the code seems to have changed in place, rather than moved."""
    search = Search(Editor(workspace, edit.subject).source(), edit.where)
    statement_steps = [Snippet(step) for step in edit.steps[-1:]]
    if any(
        search.anchors(pattern)
        for pattern in statement_steps
        if not isinstance(pattern.body[0], COMPOUND)
    ):
        return True
    return bool(edit.old_code() and similar_statements(search, Snippet(edit.old_code())))


def _new_address(address: Address, workspace: Workspace) -> Address | None:
    """Return the one definition that has replaced an address that is gone."""
    if not address.names or scope_at(address, workspace):
        return None
    outer, name = address.outer, address.names[-1]
    if outer.names and not scope_at(outer, workspace):
        moved = _new_address(outer, workspace)
        if moved is None:
            return None
        inner = Address(moved.module, (*moved.names, name))
        return inner if scope_at(inner, workspace) else _new_address(inner, workspace)
    owner = scope_at(outer, workspace)
    if isinstance(owner, ast.ClassDef):
        candidates = _methods(name, workspace, known_to=outer.module)
        if not all(
            _is_mixin_or_component(owner, target, outer.module, workspace) for target in candidates
        ):
            return None
    else:
        candidates = [] if outer.names else _definitions(name, workspace)
    return candidates[0] if len(candidates) == 1 else None


def _definitions(name: str, workspace: Workspace) -> list[Address]:
    addresses = (Address(module, (name,)) for module in _modules_defining(name, workspace))
    return [address for address in addresses if scope_at(address, workspace)]


def _methods(name: str, workspace: Workspace, known_to: str) -> list[Address]:
    """Find a method in the classes of other modules that the module `known_to` mentions."""
    words = set(re.findall(r"\w+", _text(known_to, workspace)))
    return [
        Address(module, (owner.name, name))
        for module in _modules_defining(name, workspace)
        for owner in getattr(scope_at(Address(module), workspace), "body", ())
        if isinstance(owner, ast.ClassDef) and module != known_to and owner.name in words
        if scope_at(Address(module, (owner.name, name)), workspace)
    ]


def _is_mixin_or_component(
    owner: ast.ClassDef, method: Address, module: str, workspace: Workspace
) -> bool:
    """Return whether a method belongs to a mixin or a component, and not to a sibling class."""
    bases = {ast.unparse(base) for base in owner.bases}
    if method.outer.label in bases:
        return True
    other = scope_at(method.outer, workspace)
    is_related = any(ast.unparse(base) in {*bases, owner.name} for base in vars(other)["bases"])
    return not is_related and f".{method.names[-1]}(" in _text(module, workspace)


def _has_what_it_uses(edit: SyntaxEdit, old: Address, new: Address, workspace: Workspace) -> bool:
    """Return whether the new class has the attributes of `self` that the new code reads."""
    owner = scope_at(old.outer, workspace)
    if not isinstance(owner, ast.ClassDef) or new.outer == old.outer:
        return True
    if new.outer.label in map(ast.unparse, owner.bases):
        return True
    text = _text(new.module, workspace)
    used = re.findall(r"\bself\.(\w+)\b(?! *=[^=])", edit.new_code())
    return all(re.search(rf"(self\.|def |\n    ){name}\b", text) for name in used)


def _modules_defining(name: str, workspace: Workspace) -> list[str]:
    return list(map(workspace.tree.module_of, workspace.modules_defining(name)))


def _text(module: str, workspace: Workspace) -> str:
    path = workspace.module_file(module)
    return ((path and workspace[path]) or b"").decode(errors="replace")


def _under_changed_guards(
    edit: SyntaxEdit,
    source: Source,
    is_taken: Callable[[SyntaxEdit], bool],
    *,
    into_helpers: bool = False,
) -> SyntaxEdit | None:
    """Return the edit aimed at the one block with extended guards that it fits or is done in.

    With `into_helpers`, search the sibling functions that the edit's function calls.
    """
    places = _places(edit, source, into_helpers)
    found = []
    for moved, same in _aimed(edit, places):
        if (moved.address != edit.address) == into_helpers:
            fits, splice = _attempt(moved, source)
            if fits or (not into_helpers and is_taken(moved)):
                found.append((moved, same, splice))
    if len(found) != 1:
        return None
    moved, same, splice = found[0]
    others = [place for place in places if place.address in (edit.where, moved.where)]
    return None if splice and _has_lookalike(source, splice, same, others) else moved


def _places(edit: SyntaxEdit, source: Source, into_helpers: bool) -> list[Place]:
    try:
        search = Search(source, edit.where)
    except Mismatch:
        return []
    helpers = _helpers(search) if into_helpers else {}
    return list(_Walk(_headers(edit), helpers).places(Place(edit.where, search.body, True, ()), ()))


def _helpers(search: Search) -> dict[str, Function]:
    """Return the sibling functions that are called only once, and so under known guards."""
    if not isinstance(search.scope, Function):
        return {}
    owner = search.address.outer.scope(search.source.tree)
    calls = Counter(_callee(node) for node in ast.walk(owner))
    functions = (node for node in owner.body if isinstance(node, Function))
    return {node.name: node for node in functions if calls[node.name] == 1 and node != search.scope}


def _headers(edit: SyntaxEdit) -> Headers:
    """Return the headers of `under`, and those of the blocks that `within` names."""
    headers = edit.headers or ()
    for pattern in (Snippet(step).body[0] for step in edit.steps):
        meant = block_for_pattern(pattern, pattern)
        headers += next((own for block, own in clauses(pattern) if block is meant), ())
    return headers


@dataclass
class _Walk:
    """Walks a function and its helpers, to find the blocks in which an edit's guards hold."""

    made_under: Headers
    helpers: dict[str, Function]

    def places(self, place: Place, callers: Headers) -> Iterator[Place]:
        """Yield those blocks in `place`. `callers` are the headers above the calls to it."""
        block, headers = place.branch
        if self._hold(callers + place.branch.headers_with_exits()):
            yield place
        is_alone = sum(not is_docstring(node) for node in block) == 1
        for node in block:
            path, is_outside = (*place.path, node), not self._hold(callers + headers)
            # While the old block is there, a new branch beside it is for other cases.
            old = [own for own in clauses(node) if self._is_the_old_block(callers + headers, own)]
            for clause in old or clauses(node):
                is_same_code = place.is_trusted and (is_alone or _always_runs(clause.headers))
                branch = Branch(clause.block, headers + clause.headers)
                inner = Place(place.address, branch, bool(old) or is_outside or is_same_code, path)
                yield from self.places(inner, callers)
            for helper in self._called_by(node):
                address = Address(place.address.module, (*place.address.names[:-1], helper.name))
                inner = Place(address, Branch(helper.body, ()), place.is_trusted, path)
                yield from self.places(inner, callers + headers)
            headers += tuple(exits(node))

    def _hold(self, headers: Headers) -> bool:
        made, now = guards_of(self.made_under), guards_of(headers)
        # Code for any hardware is not followed into a branch for one kind.
        was_specific, is_specific = (
            any(map(requires_hardware, [*guards.enclosing, *guards.exits]))
            for guards in (made, now)
        )
        return made.are_extended_in(now) and (was_specific or not is_specific)

    def _is_the_old_block(self, above: Headers, clause: Branch) -> bool:
        header = clause.headers[-1].removeprefix("el")
        own = [text.removeprefix("el") for text in enclosing(self.made_under)]
        return own[-1:] == [header] and self._hold(above + clause.headers)

    def _called_by(self, statement: ast.stmt) -> Iterator[Function]:
        for node in own_nodes(statement) if self.helpers else ():
            helper = self.helpers.get(_callee(node))
            if helper and isinstance(node, ast.Call) and not headers_inside(statement, node):
                yield helper


def _callee(node: ast.AST) -> str:
    match getattr(node, "func", None):
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
            return name
    return ""


def _always_runs(headers: Headers) -> bool:
    return headers[-1].partition(" ")[0] in ("with", "try")


def _aimed(edit: SyntaxEdit, places: list[Place]) -> Iterator[tuple[SyntaxEdit, list[Place]]]:
    """Yield the edit aimed at each distinct set of headers, with the blocks under them."""
    guards = guards_of(_headers(edit))
    groups: dict[tuple[Address, Headers], list[Place]] = {}
    inside = tuple(header for header in edit.headers or () if is_inside_a_statement(header))
    # Two anchors that are still adjacent show that this is the same code.
    has_two_anchors = isinstance(edit, Insert) and edit.after and edit.before
    for place in places:
        if place.is_trusted or has_two_anchors:
            headers = tuple(
                header
                for header in place.branch.headers_with_exits()
                if not is_exit(header) or guards.needs(guards_of((header,)).exits[0])
            )
            groups.setdefault((place.address, headers + inside), []).append(place)
    statement_steps = [
        step for step in edit.steps if not isinstance(Snippet(step).body[0], COMPOUND)
    ]
    edit = replace(edit, strict=True) if isinstance(edit, Insert) else edit
    for (address, headers), same in groups.items():
        yield replace(edit, address=str(address), under=headers, within=statement_steps), same


def _attempt(edit: SyntaxEdit, source: Source) -> tuple[bool, Splice | None]:
    """Return whether an edit fits, and the change that it would make."""
    try:
        return True, edit.splice(edit.search(source))
    except SharedLine as shared:
        return True, shared.unfolding
    except (Mismatch, LeftOut):
        return False, None


def _has_lookalike(
    source: Source, splice: Splice, chosen: list[Place], places: list[Place]
) -> bool:
    """Return whether upstream split the branch, and has similar code in the other part."""
    place = min(chosen, key=lambda place: _distance(source, splice, place.branch.block))
    block = place.branch.block
    code = [node for node in block if not _distance(source, splice, [node])]
    if splice.start == splice.end or not code:  # an insertion goes by its neighbours
        above = [node for node in block if source.start(node) < splice.start]
        code = [*above[-1:], *block[len(above) : len(above) + 1]]
    for other in places:
        if other not in chosen and set(block).isdisjoint(other.path):
            rivals = [node for node in other.branch.block if node not in place.path]
            if all(any(may_have_become(node, rival) for rival in rivals) for node in code):
                return True
    return False


def _distance(source: Source, splice: Splice, block: list[ast.stmt]) -> int:
    """Return the number of characters between a change and a block, or 0 if they overlap."""
    return max(source.start(block[0]) - splice.end + 1, splice.start - source.end(block[-1]), 0)
