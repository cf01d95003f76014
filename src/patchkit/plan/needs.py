"""Telling a tree beforehand which files the patches look at, so that they come in one go."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchkit.edits.add_module import AddModule
from patchkit.edits.files import FileEdit
from patchkit.host.errors import PatchkitError
from patchkit.patch.model import Patch, Variant
from patchkit.plan.file_edits import paths_of
from patchkit.plan.variants import candidates
from patchkit.syntax.address import Address
from patchkit.syntax.mismatch import LeftOut
from patchkit.workspace import Workspace


def expect_needs(patches: Sequence[Patch], workspace: Workspace) -> None:
    """Only a hint: a file that is not named here is fetched when it is asked for."""
    tree = workspace.tree
    variants = (it for patch in patches for it in patch.variants if it.package == tree.package)
    tree.expect(Address.parse(name).module for variant in variants for name in variant.when)
    tree.expect(_modules(patches, workspace), _paths(patches, workspace))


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
