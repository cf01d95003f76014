"""Choosing the variants of a patch that match a tree, and prefetching the files that they need."""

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
    """The patch does not target this tree. The other patches of the run still go ahead."""


class AllEditsSkipped(NotForThisTree):
    """Every edit was skipped, so it is unknown whether the patch applies."""


def for_package(patch: Patch, package: str) -> list[Variant]:
    if variants := [variant for variant in patch.variants if variant.package == package]:
        return variants
    cause = f"{patch.name} is for {' or '.join(patch.packages)}, and this tree is {package}"
    raise NotForThisTree(Problem(cause, "point --target at the right tree"))


def candidates(patch: Patch, workspace: Workspace) -> list[Variant]:
    """Return the first variant whose `when` holds, and later ones with the same `when`.

    A variant with a different `when` targets other releases. Trying it could only hide a failure.
    """
    own = [variant for variant in patch.variants if variant.package == workspace.tree.package]
    first = next((variant for variant in own if not _missing_names(variant, workspace)), None)
    return [variant for variant in own if first and {*variant.when} == {*first.when}]


def is_there(patch: Patch, workspace: Workspace) -> bool:
    """Return whether the tree contains all of a patch's code, however it got there."""
    own = (variant for variant in patch.variants if variant.package == workspace.tree.package)
    try:  # `all_there` goes first: it is cheaper, and usually false
        return any(
            all_there(variant, workspace) and variant in candidates(patch, workspace)
            for variant in own
        )
    except PatchkitError:
        return False


def unrecorded_patches(tree_state: TreeState, patches: Sequence[Patch] = ()) -> list[str]:
    """Return the patches (default: the built-in ones) that are in the tree but not its ledger."""
    ledger, workspace = tree_state.ledger, tree_state.workspace
    unknown = [patch for patch in patches or shipped_patches() if not ledger.get(patch.name)]
    prefetch_for_planning(unknown, workspace)
    return [patch.name for patch in unknown if is_there(patch, workspace)]


def no_variant_error(patch: Patch, workspace: Workspace) -> NotForThisTree:
    reasons = tuple(
        f"{variant.name}: needs {', '.join(_missing_names(variant, workspace))}"
        for variant in for_package(patch, workspace.tree.package)
    )
    next_step = f"`patchkit show {patch.name}` lists the releases that it was tested on"
    return NotForThisTree(
        Problem(f"{patch.name} has no variant for this tree", next_step, None, reasons)
    )


def missing_name_problem(
    name: str, workspace: Workspace, cause: str = "", label: str = ""
) -> Problem | None:
    """Return a problem if the tree does not define the name, else None."""
    address = Address.parse(name)
    editor = Editor(workspace, address.module)
    try:
        editor.require(address)
    except Mismatch as mismatch:
        return editor.problem(mismatch, cause, f"{label}: {name}")
    return None


def prefetch_for_planning(patches: Sequence[Patch], workspace: Workspace) -> None:
    """Prefetch the files that the patches will read, in one round trip.

    This is only a hint: any other file is fetched on demand.
    """
    tree = workspace.tree
    variants = (
        variant
        for patch in patches
        for variant in patch.variants
        if variant.package == tree.package
    )
    tree.prefetch(Address.parse(name).module for variant in variants for name in variant.when)
    tree.prefetch(_modules(patches, workspace), _paths(patches, workspace))


def _missing_names(variant: Variant, workspace: Workspace) -> list[str]:
    return [name for name in variant.when if not _is_defined(Address.parse(name), workspace)]


def _is_defined(address: Address, workspace: Workspace) -> bool:
    with suppress(Mismatch):
        Editor(workspace, address.module).require(address)
        return True
    return False


def _modules(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for variant in _candidates(patches, workspace):
        yield from (Address.parse(name).module for name in variant.relies_on)
        yield from (module for claim in variant.in_use for module in claim.modules)
        yield from (edit.subject for edit in variant.edits if not isinstance(edit, FileEdit))
        added = (edit.subject for edit in variant.edits if isinstance(edit, AddModule))
        yield from (module.rpartition(".")[0] for module in added)


def _paths(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for variant in _candidates(patches, workspace):
        for edit in (edit for edit in variant.edits if isinstance(edit, FileEdit)):
            with suppress(LeftOut):
                yield from paths_of(edit, workspace)


def _candidates(patches: Sequence[Patch], workspace: Workspace) -> Iterator[Variant]:
    for patch in patches:
        with suppress(PatchkitError):
            yield from candidates(patch, workspace)
