"""Where the code that an edit is aimed at may have gone."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from patchkit.edits.base import SyntaxEdit
from patchkit.host.ast_walk import COMPOUND, Function
from patchkit.plan.changed_guards import under_changed_guards
from patchkit.plan.editor import Editor, scope_at
from patchkit.syntax.address import Address
from patchkit.syntax.resemblance import remnants
from patchkit.syntax.search import Search
from patchkit.syntax.snippet import Snippet
from patchkit.workspace import Workspace


def elsewhere(
    edit: SyntaxEdit, workspace: Workspace, is_taken: Callable[[SyntaxEdit], bool]
) -> Iterator[SyntaxEdit]:
    """The edit as aimed at each other place, the nearest first. Its guards hold in all of them."""
    if not scope_at(edit.where, workspace):
        if edit.stay or not (moved := _in_new_home(edit, workspace)):
            return
        yield (edit := moved)
    source = Editor(workspace, edit.subject).source()
    has_guards = edit.under is not None or edit.without_frames().within
    if has_guards and not edit.exact and (moved := under_changed_guards(edit, source, is_taken)):
        yield moved
    if edit.stay or not isinstance(scope_at(edit.where, workspace), Function):
        return
    if (loose := edit.unmoored()) and not _has_traces(edit, workspace):
        yield loose  # in its branch, and in another statement
        if moved := under_changed_guards(loose, source, is_taken, into_helpers=True):
            yield moved


def _in_new_home(edit: SyntaxEdit, workspace: Workspace) -> SyntaxEdit | None:
    address = edit.where
    if home := _new_home(address, workspace):
        moved = edit if _is_the_same_thing(address, home, workspace) else edit.witnessed()
    elif home := _new_name(address, workspace):
        moved = edit.unmoored()
    if home and moved and _has_what_it_uses(edit, address, home, workspace):
        return replace(moved, address=str(home))
    return None


def _new_name(address: Address, workspace: Workspace) -> Address | None:
    """The one function beside it that has the old name's words, as `_load_impl` for `load`.

    `forward_hip` is not what `forward_cuda` became, however alike their code is.
    """
    if not address.names or not (owner := scope_at(address.outer, workspace)):
        return None
    words = set(re.findall(r"[^_]+", address.names[-1]))
    names = [node.name for node in owner.body if isinstance(node, Function)]
    alike = [name for name in names if words <= set(name.split("_"))]
    home = Address(address.module, (*address.outer.names, *alike))
    return home if len(alike) == 1 and scope_at(home, workspace) else None


def _is_the_same_thing(old: Address, new: Address, workspace: Workspace) -> bool:
    """A name alone shows that where the old module is gone, or still uses that name."""
    text = _text(old.module, workspace)
    return not text or bool(re.search(rf"\b{new.names[0]}\b", text))


def _has_traces(edit: SyntaxEdit, workspace: Workspace) -> bool:
    """Whether the code seems to have changed where it was, and not to have gone."""
    search = Search(Editor(workspace, edit.subject).source(), edit.where)
    frames = [Snippet(it) for it in edit.steps[-1:]]
    if any(search.anchors(it) for it in frames if not isinstance(it.body[0], COMPOUND)):
        return True
    return bool(edit.old_code() and remnants(search, Snippet(edit.old_code())))


def _new_home(address: Address, workspace: Workspace) -> Address | None:
    """The one definition that has taken the place of an address that is gone."""
    if not address.names or scope_at(address, workspace):
        return None
    outer, name = address.outer, address.names[-1]
    if outer.names and not scope_at(outer, workspace):
        moved = _new_home(outer, workspace)
        inner = moved and Address(moved.module, (*moved.names, name))
        return inner and (inner if scope_at(inner, workspace) else _new_home(inner, workspace))
    owner = scope_at(outer, workspace)
    if isinstance(owner, ast.ClassDef):
        homes = _methods(name, workspace, known_to=outer.module)
        if not all(_serves(owner, home, outer.module, workspace) for home in homes):
            return None
    else:
        homes = [] if outer.names else _definitions(name, workspace)
    return homes[0] if len(homes) == 1 else None


def _definitions(name: str, workspace: Workspace) -> list[Address]:
    addresses = (Address(it, (name,)) for it in _modules_defining(name, workspace))
    return [it for it in addresses if scope_at(it, workspace)]


def _methods(name: str, workspace: Workspace, known_to: str) -> list[Address]:
    """In the classes of other modules that the old home names: its mixins and its components."""
    words = set(re.findall(r"\w+", _text(known_to, workspace)))
    return [
        Address(module, (owner.name, name))
        for module in _modules_defining(name, workspace)
        for owner in getattr(scope_at(Address(module), workspace), "body", ())
        if isinstance(owner, ast.ClassDef) and module != known_to and owner.name in words
        if scope_at(Address(module, (owner.name, name)), workspace)
    ]


def _serves(owner: ast.ClassDef, method: Address, module: str, workspace: Workspace) -> bool:
    """Whether a method is one of a mixin or of a component, and not that of a sibling class."""
    bases = {ast.unparse(base) for base in owner.bases}
    if method.outer.label in bases:
        return True
    other = scope_at(method.outer, workspace)
    is_related = any(ast.unparse(base) in {*bases, owner.name} for base in vars(other)["bases"])
    return not is_related and f".{method.names[-1]}(" in _text(module, workspace)


def _has_what_it_uses(edit: SyntaxEdit, old: Address, new: Address, workspace: Workspace) -> bool:
    """In a class that is no mixin of the old one, `self` is another object."""
    owner = scope_at(old.outer, workspace)
    if not isinstance(owner, ast.ClassDef) or new.outer == old.outer:
        return True
    if new.outer.label in map(ast.unparse, owner.bases):
        return True
    text = _text(new.module, workspace)
    used = re.findall(r"\bself\.(\w+)\b(?! *=[^=])", edit.new_code())
    return all(re.search(rf"(self\.|def |\n    ){it}\b", text) for it in used)


def _modules_defining(name: str, workspace: Workspace) -> list[str]:
    paths = workspace.tree.modules_mentioning({f"class {name}", f"def {name}"})
    return list(map(workspace.tree.module_of, paths))


def _text(module: str, workspace: Workspace) -> str:
    path = workspace.module_file(module)
    return ((path and workspace[path]) or b"").decode(errors="replace")
