"""Finding the applied patches that the arguments of `revert` and `status` refer to."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError, refusal, suggest_command
from patchkit.host.progress import Note, Progress, ignore
from patchkit.host.store.ledger import Record
from patchkit.host.tree.find import patched_packages
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import catalogue_files, catalogue_names, diff_name, is_url
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction

if TYPE_CHECKING:
    from patchkit.patch.model import Patch
    from patchkit.resolve.references import PatchReference


def trees_of(
    references: "Sequence[PatchReference]", where: TargetSpec, progress: Progress
) -> list[Tree]:
    """The patched packages of the environment in which to look for these patches."""
    return patched_packages(where, unpacker(progress), partial(_catalogue_packages, references))


def _catalogue_packages(references: "Sequence[PatchReference]") -> list[str]:
    from patchkit.patch.load import load_file  # late: few runs get here

    files = (file for name, file in catalogue_files().items() if name in references)
    return [package for file in files for package in load_file(file).packages]


def is_unknown_name(reference: "PatchReference") -> bool:
    is_name = isinstance(reference, str) and not os.path.exists(os.path.expanduser(reference))
    return is_name and not is_url(str(reference)) and reference not in catalogue_names()


@dataclass(frozen=True)
class NamedPatch:
    """A patch that an argument refers to. A diff has no `patch`, since that needs its base."""

    name: str
    file: Path | None = None
    patch: "Patch | None" = None
    is_unclear: bool = False
    """Whether the applied patch of that name may be a different one."""


def identify(
    references: "Sequence[PatchReference]", transaction: Transaction | None, note: Note
) -> list[NamedPatch]:
    """Give each patch the name under which the tree has it, or else a name that it lacks."""
    if not references:
        return []
    from patchkit.patch.load import patch_of  # late: a recorded name needs none of these
    from patchkit.resolve.identity import identities
    from patchkit.resolve.patches import load_patches
    from patchkit.resolve.references import sources_of

    found = []
    for source in sources_of(references, note):
        file = source if isinstance(source, Path) else None
        if file and (name := diff_name(file)):
            found.append(NamedPatch(name, file))
        else:
            patch = patch_of(source)
            found.append(NamedPatch(patch.name, file, patch))
    if transaction is None:
        return found
    tree, by_file = transaction.tree, {named.file: named for named in found if named.file}

    def load(file: Path) -> "Patch | None":
        with suppress(PatchkitError):
            loaded = by_file[file].patch
            return loaded or load_patches(file, base=tree, host=tree.host, recount=True)[0]
        return None

    names = {file: named.name for file, named in by_file.items()}
    for file, (name, verdict) in identities(names, transaction, load).items():
        by_file[file] = replace(by_file[file], name=name, is_unclear=verdict == "unclear")
    return [by_file[named.file] if named.file else named for named in found]


def records_to_revert(
    references: "Sequence[PatchReference]", transactions: Sequence[Transaction]
) -> dict[Transaction, list[Record]]:
    """The records that the references mean in each package. No references mean all of them.

    A recorded name needs neither the patch's file nor libcst. Any other reference is loaded.
    """
    records = [record for transaction in transactions for record in transaction.ledger.records]
    recorded = list(dict.fromkeys(record.name for record in records))
    others = [reference for reference in references if reference not in recorded]
    for reference in others:
        _require_known(reference, recorded)
    for name in recorded:
        if name in references:
            _require_one_patch(name, transactions)
    if not transactions:
        identify(others, None, ignore)  # reports a patch that does not load

    chosen, unclear, matched = {}, [], set()
    for transaction in transactions:
        ledger = transaction.ledger
        found = identify(others, transaction, transaction.notes.append)
        unclear += [named for named in found if named.is_unclear]
        clear = [named for named in found if not named.is_unclear]
        matched |= {named.file for named in clear if ledger.get(named.name)}
        patches = [named.patch for named in clear if named.patch]
        if patches or not ledger.records:
            _require_recorded(patches, transaction)
        wanted = [*references, *(named.name for named in clear)]
        chosen[transaction] = [
            record for record in ledger.records if record.name in wanted or not references
        ]
    for named in unclear:
        if named.file not in matched:
            raise refusal(
                f"the applied patch {named.name} came from another file, and has other changes",
                f"to revert it anyway, use its name: {suggest_command('revert', named.name)}",
                place=str(named.file),
            )
    return chosen


def _require_known(reference: "PatchReference", recorded: Collection[str]) -> None:
    if is_unknown_name(reference):
        raise refusal(
            f"unknown patch {reference!r}: it is not applied, not in the catalogue and not a path",
            f"name one that is applied: {', '.join(recorded)}"
            if recorded
            else f"{suggest_command('status')} shows what is applied",
        )


def _require_one_patch(name: str, transactions: Sequence[Transaction]) -> None:
    """Two packages may have unrelated patches of one name."""
    records = {
        transaction.tree.package: record
        for transaction in transactions
        if (record := transaction.ledger.get(name))
    }
    if len({record.source and record.source.content for record in records.values()}) > 1:
        raise refusal(
            f"{' and '.join(records)} have different patches named {name}",
            "name the patch by its file, or give --target the folder of one package",
        )


def _require_recorded(patches: "Sequence[Patch]", transaction: Transaction) -> None:
    from patchkit.plan.variants import unrecorded_patches  # late: it loads the edits

    if unrecorded := unrecorded_patches(transaction, patches):
        raise refusal(
            f"{', '.join(unrecorded)} is in this tree, but there is no record to revert it from",
            "copy the state folder from the tree that was patched, or restore the package",
            place=str(transaction.tree.store.folder),
        )
