"""Telling a tree beforehand which files the patches look at, so that they come in one go."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchkit.edits.add_module import AddModule
from patchkit.edits.base import Edit
from patchkit.edits.file import FileEdit
from patchkit.edits.move_file import MoveFile
from patchkit.errors import PatchkitError
from patchkit.patch.model import Patch
from patchkit.plan.variants import candidates
from patchkit.syntax.address import Address
from patchkit.workspace import Workspace


def expect_needs(patches: Sequence[Patch], workspace: Workspace) -> None:
    """Only a hint: a file that is not named here is fetched when it is asked for."""
    tree = workspace.tree
    variants = (it for patch in patches for it in patch.variants if it.package == tree.package)
    tree.expect(Address.parse(name).module for variant in variants for name in variant.when)
    tree.expect(_modules(patches, workspace), _paths(patches, workspace))


def _modules(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for patch in patches:
        with suppress(PatchkitError):
            for variant in candidates(patch, workspace):
                yield from (Address.parse(name).module for name in variant.relies_on)
                yield from (module for claim in variant.in_use for module in claim.modules)
                yield from (it.subject for it in variant.edits if not isinstance(it, FileEdit))
                added = (it.subject for it in variant.edits if isinstance(it, AddModule))
                yield from (it.rpartition(".")[0] for it in added)


def _paths(patches: Sequence[Patch], workspace: Workspace) -> Iterator[str]:
    for patch in patches:
        with suppress(PatchkitError):
            edits = (edit for variant in candidates(patch, workspace) for edit in variant.edits)
            named = (path for edit in edits for path in _paths_of(edit))
            yield from filter(None, map(workspace.tree.locate, named))


def _paths_of(edit: Edit) -> list[str]:
    if isinstance(edit, MoveFile):
        return [edit.subject, edit.to]
    return [edit.subject] if isinstance(edit, FileEdit) else []
