"""Which recorded patches the arguments of `revert` and `status` mean."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError, refusal, suggest_command
from patchkit.host.progress import Note, Progress, ignore
from patchkit.host.store.ledger import Record
from patchkit.host.tree.find import patched_tree
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import catalogue_files, catalogue_names, diff_name, is_url
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction

if TYPE_CHECKING:
    from patchkit.patch.model import Patch
    from patchkit.resolve.patches import PatchReference


def tree_of(
    references: "Sequence[PatchReference]", where: Where, progress: Progress
) -> Tree | None:
    """A patch of the catalogue may be for several packages, one of them the active one."""

    def packages() -> list[str]:
        from patchkit.patch.load import load_file  # late: few runs get here

        files = (file for name, file in catalogue_files().items() if name in references)
        return [package for file in files for package in load_file(file).packages]

    return patched_tree(where, unpacker(progress), packages)


def is_unknown_name(reference: "PatchReference") -> bool:
    is_name = isinstance(reference, str) and not os.path.exists(os.path.expanduser(reference))
    return is_name and not is_url(str(reference)) and reference not in catalogue_names()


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
    from patchkit.patch.load import patch_of  # late: a recorded name needs none of these
    from patchkit.resolve.identity import identities
    from patchkit.resolve.patches import load_patches, sources_of

    found = []
    for source in sources_of(references, note):
        file = source if isinstance(source, Path) else None
        if file and (name := diff_name(file)):
            found.append(Meant(name, file))
        else:
            patch = patch_of(source)
            found.append(Meant(patch.name, file, patch))
    if transaction is None:
        return found
    tree, by_file = transaction.tree, {meant.file: meant for meant in found if meant.file}

    def load(file: Path) -> "Patch | None":
        with suppress(PatchkitError):
            loaded = by_file[file].patch
            return loaded or load_patches(file, base=tree, host=tree.host, recount=True)[0]
        return None

    names = {file: meant.name for file, meant in by_file.items()}
    for file, (name, verdict) in identities(names, transaction, load).items():
        by_file[file] = replace(by_file[file], name=name, is_unclear=verdict == "unclear")
    return [by_file[meant.file] if meant.file else meant for meant in found]


def records_to_revert(
    patches: "Sequence[PatchReference]", transaction: Transaction | None
) -> list[Record]:
    """A recorded name needs neither the patch's file nor libcst. Anything else is loaded."""
    recorded = {it.name: it for it in transaction.ledger.records} if transaction else {}
    others = [it for it in patches if not (isinstance(it, str) and it in recorded)]
    for reference in others:
        _require_known(reference, recorded)
    found = meant_by(others, transaction, transaction.notes.append if transaction else ignore)
    for meant in found:
        if meant.is_unclear:
            raise refusal(
                f"the {meant.name} that is applied came from another file, with other changes",
                f"to take it out, name it: {suggest_command('revert', meant.name)}",
                place=str(meant.file),
            )
    whole = [meant.patch for meant in found if meant.patch]
    if transaction and (whole or not recorded):
        _require_recorded(whole, transaction)
    wanted = [*patches, *(meant.name for meant in found)]
    return [record for name, record in recorded.items() if name in wanted or not patches]


def _require_known(reference: "PatchReference", recorded: Mapping[str, Record]) -> None:
    if is_unknown_name(reference):
        raise refusal(
            f"unknown patch {reference!r}: it is not applied, not in the catalogue and not a path",
            f"name one that is applied: {', '.join(recorded)}"
            if recorded
            else f"{suggest_command('status')} shows what is applied",
        )


def _require_recorded(patches: "Sequence[Patch]", transaction: Transaction) -> None:
    from patchkit.plan.variants import unrecorded_patches  # late: it loads the edits

    if stranded := unrecorded_patches(transaction, patches):
        raise refusal(
            f"{', '.join(stranded)} is in this tree, but there is no record to revert it from",
            "copy the state folder from the tree that was patched, or restore the package",
            place=str(transaction.tree.store.folder),
        )
