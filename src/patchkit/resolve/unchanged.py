"""A quick test that trees have exactly the declared patches, without converting any diff."""

from collections.abc import Sequence
from pathlib import Path

from patchkit.host.store.ledger import Record
from patchkit.patch.discovery import catalogue_names
from patchkit.patch.load import Source, patch_of
from patchkit.resolve.references import DiffOptions, PatchReference, options_of, sources_of
from patchkit.state.patch_locations import recall
from patchkit.state.tree_state import TreeState


def unchanged_patches(
    references: Sequence[PatchReference], states: Sequence[TreeState]
) -> list[str] | None:
    """Return the applied patches' names if they are just these references, and else None.

    None does not prove a difference: another user may have applied the patches, for example.
    """
    sources, options = sources_of(references), options_of(references)
    files = {str(source): source for source in sources if isinstance(source, Path)}
    matched: list[Source] = []
    names = []
    for state in states:
        last_rank: dict[str, int] = {}
        for record in state.ledger.records:
            if state.state(record) != "applied":
                return None
            source: Source | None
            if record.own:
                source = _unchanged_file(record, files, options)
            else:
                source = _unchanged_catalogue_patch(record, sources, state)
            if source is None:
                return None
            rank = sources.index(source)
            if any(last_rank.get(path, rank) > rank for path in record.changes):
                return None  # this file got its patches in another order
            last_rank |= dict.fromkeys(record.changes, rank)
            matched.append(source)
            names.append(record.name)
    return names if all(source in matched for source in sources) else None


def _unchanged_file(
    record: Record, files: dict[str, Path], options: dict[Path, DiffOptions]
) -> Path | None:
    if record.other_packages:  # its other parts may be gone
        return None
    for location in recall(record):
        if (file := files.get(location.file)) and not location.differences():
            base, _, exclude = options.get(file, DiffOptions())
            if (location.base, tuple(location.exclude)) == (base, tuple(exclude)):
                return file
    return None


def _unchanged_catalogue_patch(
    record: Record, sources: Sequence[Source], state: TreeState
) -> Source | None:
    """The catalogue changes with patchkit's version, so the patch is planned again."""
    from patchkit.plan.apply import replanned  # late: only catalogue patches need the edits

    if record.name not in catalogue_names():
        return None
    [source] = sources_of([record.name])
    return source if source in sources and replanned(patch_of(source), record, state) else None
