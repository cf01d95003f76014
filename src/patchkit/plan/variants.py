"""Which of a patch's variants a tree may take, and which files have to be read to tell."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchkit.edits.files import AddModule, FileEdit
from patchkit.host.errors import PatchkitError, Problem
from patchkit.patch.load import shipped_patches
from patchkit.patch.model import Patch, Variant
from patchkit.plan.already_applied import all_there
from patchkit.plan.editor import Editor
from patchkit.plan.file_edits import paths_of
from patchkit.state.tree_state import TreeState
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import LeftOut, Mismatch
from patchkit.workspace import Workspace


class NotForThisTree(PatchkitError):
    """This does not stop the other patches of a run."""


class OutOfReach(NotForThisTree):
    """Every edit was left out, so nothing is known of whether the patch fits."""


def for_package(patch: Patch, package: str) -> list[Variant]:
    if variants := [it for it in patch.variants if it.package == package]:
        return variants
    cause = f"{patch.name} is for {' or '.join(patch.packages)}, and this tree is {package}"
    raise NotForThisTree(Problem(cause, "point --target at the right tree"))


def candidates(patch: Patch, workspace: Workspace) -> list[Variant]:
    """The first variant whose `when` holds, and the later ones with the same `when`.

    A variant with another is for another era: that its edits fit would only hide a break.
    """
    own = [it for it in patch.variants if it.package == workspace.tree.package]
    first = next((it for it in own if not _absent(it, workspace)), None)
    return [it for it in own if first and {*it.when} == {*first.when}]


def is_there(patch: Patch, workspace: Workspace) -> bool:
    """Whether the tree has all of a patch's code, however it got there."""
    own = (it for it in patch.variants if it.package == workspace.tree.package)
    try:  # choosing takes parses, and most often one missing file says enough
        return any(all_there(it, workspace) and it in candidates(patch, workspace) for it in own)
    except PatchkitError:
        return False


def unrecorded_patches(tree_state: TreeState, patches: Sequence[Patch] = ()) -> list[str]:
    """The patches, by default patchkit's own, that are in the tree but not in its ledger."""
    ledger, workspace = tree_state.ledger, tree_state.workspace
    unknown = [patch for patch in patches or shipped_patches() if not ledger.get(patch.name)]
    expect_needs(unknown, workspace)
    return [patch.name for patch in unknown if is_there(patch, workspace)]


def no_variant(patch: Patch, workspace: Workspace) -> NotForThisTree:
    reasons = tuple(
        f"{variant.name}: needs {', '.join(_absent(variant, workspace))}"
        for variant in for_package(patch, workspace.tree.package)
    )
    next_step = f"`patchkit show {patch.name}` names the releases that it is for"
    return NotForThisTree(
        Problem(f"{patch.name} has no variant for this tree", next_step, None, reasons)
    )


def lack(name: str, workspace: Workspace, cause: str = "", label: str = "") -> Problem | None:
    """What to report if the tree does not have a name."""
    address = Address.parse(name)
    editor = Editor(workspace, address.module)
    try:
        address.require(editor.syntax())
    except Mismatch as mismatch:
        return editor.problem(mismatch, cause, f"{label}: {name}")
    return None


def expect_needs(patches: Sequence[Patch], workspace: Workspace) -> None:
    """Tell the tree which files the patches will read, so that they come in one round trip.

    Only a hint: a file that is not named here is fetched when it is asked for.
    """
    tree = workspace.tree
    variants = (it for patch in patches for it in patch.variants if it.package == tree.package)
    tree.expect(Address.parse(name).module for variant in variants for name in variant.when)
    tree.expect(_modules(patches, workspace), _paths(patches, workspace))


def _absent(variant: Variant, workspace: Workspace) -> list[str]:
    return [name for name in variant.when if lack(name, workspace)]


def _modules(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for variant in _candidates(patches, workspace):
        yield from (Address.parse(name).module for name in variant.relies_on)
        yield from (module for claim in variant.in_use for module in claim.modules)
        yield from (it.subject for it in variant.edits if not isinstance(it, FileEdit))
        added = (it.subject for it in variant.edits if isinstance(it, AddModule))
        yield from (it.rpartition(".")[0] for it in added)


def _paths(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for variant in _candidates(patches, workspace):
        for edit in (it for it in variant.edits if isinstance(it, FileEdit)):
            with suppress(LeftOut):
                yield from paths_of(edit, workspace)


def _candidates(patches: Sequence[Patch], workspace: Workspace) -> Iterator[Variant]:
    for patch in patches:
        with suppress(PatchkitError):
            yield from candidates(patch, workspace)
