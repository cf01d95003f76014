"""Which recorded patches the arguments of `revert` and `status` mean."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import Note, Progress
from patchkit.host.tree.find import patched_tree
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import catalogue_files, catalogue_names, diff_name
from patchkit.state.transaction import Transaction

if TYPE_CHECKING:
    from patchkit.patch.model import Patch
    from patchkit.resolve.references import PatchReference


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


@dataclass(frozen=True)
class Meant:
    """A patch that an argument names. A diff has no `patch`: reading it would need its base."""

    name: str
    file: Path | None = None
    patch: "Patch | None" = None
    is_unclear: bool = False
    """Whether the applied patch of that name may be another."""


def meant_by(
    references: "Sequence[PatchReference]", transaction: Transaction | None, note: Note
) -> list[Meant]:
    """Each under the name that the tree has for it, or one that the tree does not have."""
    if not references:
        return []
    from patchkit.resolve import identity  # late: a recorded name needs neither
    from patchkit.resolve import references as patches

    found = []
    for source in patches.sources_of(references, note):
        file = source if isinstance(source, Path) else None
        if file and (name := diff_name(file)):
            found.append(Meant(name, file))
        else:
            patch = patches.patch_of(source)
            found.append(Meant(patch.name, file, patch))
    if transaction is None:
        return found
    tree, by_file = transaction.tree, {meant.file: meant for meant in found if meant.file}

    def load(file: Path) -> "Patch | None":
        with suppress(PatchkitError):
            loaded = by_file[file].patch
            return loaded or patches.load_patches(file, base=tree, host=tree.host, recount=True)[0]
        return None

    names = {file: meant.name for file, meant in by_file.items()}
    for file, (name, verdict) in identity.identities(names, transaction, load).items():
        by_file[file] = replace(by_file[file], name=name, is_unclear=verdict == "unclear")
    return [by_file[meant.file] if meant.file else meant for meant in found]
