"""Which recorded patches the arguments of `revert` and `status` mean."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.find.trees import patched_tree
from patchkit.patch.names import catalogue_files, catalogue_names, is_diff, patch_sources
from patchkit.progress import Progress
from patchkit.target.host import Where
from patchkit.target.tree import Tree

if TYPE_CHECKING:
    from patchkit.api.patches import PatchReference
    from patchkit.patch.model import Patch


def tree_of(
    references: "Sequence[PatchReference]", where: Where, progress: Progress
) -> Tree | None:
    """A patch of the catalogue may be for several packages, one of them the active one."""

    def packages() -> list[str]:
        from patchkit.patch.load import load_file  # late: few runs get here

        files = (file for name, file in catalogue_files().items() if name in references)
        return [package for file in files for package in load_file(file).packages]

    return patched_tree(where, progress, packages)


def is_unknown_name(reference: "PatchReference") -> bool:
    is_name = isinstance(reference, str) and not os.path.exists(os.path.expanduser(reference))
    return is_name and reference not in catalogue_names()


def loaded(reference: "PatchReference") -> "Sequence[Patch | str]":
    """Where there is a diff, only names: reading it would need its base."""
    from patchkit.api.patches import (  # late: a recorded name needs neither
        load_patches,
        patch_names,
    )

    sources = patch_sources(reference) if isinstance(reference, str | os.PathLike) else []
    has_diff = any(isinstance(it, Path) and is_diff(it) for it in sources)
    return patch_names(reference) if has_diff else load_patches(reference)


def name_of(patch: "Patch | str") -> str:
    return patch if isinstance(patch, str) else patch.name
