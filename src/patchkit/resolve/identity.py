"""Matching patch files to applied patches. Two files may share a name, and a file may move.

An applied patch's file is recognized by its path or by its content. Any other file with that name
replaces the patch if it makes all of its changes, and is refused if it changes some of the same
places in another way. If it changes none of them, a diff becomes a second patch (`two/fix.patch` is
`two-fix`), and a Python patch is refused.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from patchkit.host.errors import PatchkitError, refusal, suggest_command
from patchkit.host.store.ledger import Change, Record
from patchkit.patch.discovery import free_name, is_diff
from patchkit.state.merge import is_intact
from patchkit.state.patch_locations import known_sources, source_of
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import shared_places

if TYPE_CHECKING:
    from patchkit.patch.model import Patch

Verdict = Literal["same", "other", "unclear"]


class Identity(NamedTuple):
    """The name under which a tree has a file's patch, or would record it."""

    name: str
    verdict: Verdict = "same"
    """How it compares with the applied patch of its usual name, if there is one."""


def identities(
    names: Mapping[Path, str],
    transaction: Transaction,
    load: "Callable[[Path], Patch | None]",
    requires: Callable[[Path], Collection[str]] = lambda file: (),
) -> dict[Path, Identity]:
    """Identify each file in `names`, which gives its usual name.

    `load` is called only for a file whose path and content match no record.
    """
    ledger = transaction.ledger
    found: dict[Path, Identity] = {}
    for _, _, file, name in sorted(_matches(names, transaction, requires), reverse=True):
        if file not in found and Identity(name) not in found.values():
            found[file] = Identity(name)
    for file, name in names.items():
        if file in found:
            continue
        claimed = {identity.name for identity in found.values()}
        verdict: Verdict = "other" if name in claimed else "same"
        if verdict == "same" and (record := ledger.get(name)):
            verdict = _compare(load(file), is_diff(file), record, transaction)
        if verdict == "other":
            taken = {*claimed, *names.values(), *(record.name for record in ledger.records)}
            name = free_name(name, file, taken)
        found[file] = Identity(name, verdict)
    return {file: found[file] for file in names}


def name_clash_error(name: str, file: Path) -> PatchkitError:
    return refusal(
        f"the applied patch {name} came from another file, and this file has different changes",
        f"if this is a new version of it, run {suggest_command('revert', name)}; "
        "otherwise rename this patch",
        place=str(file),
    )


def _matches(
    names: Mapping[Path, str], transaction: Transaction, requires: Callable[[Path], Collection[str]]
) -> Iterator[tuple[tuple[bool, bool], int, Path, str]]:
    """Yield (quality, record's position, file, record's name) for each match by content or path."""
    for file, name in names.items():
        for rank, record in enumerate(transaction.ledger.records):
            if record.name != name and not (is_diff(file) and record.name.endswith(f"-{name}")):
                continue
            own, known = source_of(file), known_sources(record)
            has_content = any(source.content == own.content for source in known)
            has_path = any(source.path == own.path for source in known)
            if has_content or (has_path and record.name not in requires(file)):
                yield (has_content, has_path), rank, file, record.name


def _compare(
    patch: "Patch | None", from_diff: bool, record: Record, transaction: Transaction
) -> Verdict:
    """Compare a patch with the applied one of its name, which came from another file.

    It is a new version only if it keeps all the applied changes. If nothing is known of the applied
    patch's file, it is enough that it changes all the same places.
    """
    if patch is None:
        return "unclear"
    if record.name in patch.requires:
        return "other"
    has_known_file = bool(known_sources(record))
    if not (from_diff and has_known_file) and transaction.state(record) == "lost":
        return "same"
    changes = _planned(
        patch, transaction, {path: old.before for path, old in record.changes.items()}
    )
    if changes is None:
        # A patch that fits nowhere counts as the same, so that planning reports why it fails.
        return "other" if from_diff or _planned(patch, transaction, {}) is not None else "same"
    pairs = [(old, changes.get(path)) for path, old in record.changes.items()]
    if all(new and is_intact(old, new.after) for old, new in pairs):
        return "same"
    shared = [is_shared for old, new in pairs for is_shared in shared_places(old, new)]
    if all(shared) and not has_known_file:
        return "same"
    return "unclear" if any(shared) else "other"


def _planned(
    patch: "Patch", transaction: Transaction, contents: Mapping[str, bytes | None]
) -> Mapping[str, Change] | None:
    """The patch's changes on the tree with these `contents`, or None if it does not fit."""
    from patchkit.plan.planner import plan  # late: most files are known by their path

    workspace = transaction.workspace.branch()
    for path, content in contents.items():
        workspace[path] = content
    with suppress(PatchkitError):
        return plan(patch, workspace).record.changes
    return None
