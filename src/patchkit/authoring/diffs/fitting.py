"""Finding the state of a tree that a diff was made against."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.misfit import misfit
from patchkit.authoring.diffs.reading import DiffFile, Reading
from patchkit.host.progress import Progress
from patchkit.host.tree.listing import uncommitted
from patchkit.host.tree.tree import Tree
from patchkit.state.transaction import Transaction
from patchkit.workspace import Workspace

_Under = Mapping[str, Sequence[str]]
"""The patches that a base has in it, and the paths that each changes, from the tree's root."""


def fitting(
    diff: DiffFile, tree: Tree, earlier: Mapping[str, DiffFile], option: str, progress: Progress
) -> tuple[Reading, list[str]]:
    """The diff on the first base that it fits, and the names of the patches that it stands on."""
    readings = []
    for base, under in _bases(tree, earlier):
        readings.append(reading := diff.on(base))
        if reading.fits and reading.sections:  # with none, an earlier diff may add its files
            touched = {tree.locate(path) for path in reading.replay.contents}
            return reading, [name for name, paths in under.items() if touched.intersection(paths)]
    if not (readings := [reading for reading in readings if not reading.fits]):
        return reading, []
    if unapplied := _unapplied(diff, readings[0]):
        return unapplied, []
    from patchkit.authoring.diffs.matching_releases import elsewhere  # late: most diffs fit

    raise misfit(diff, readings[0], elsewhere(readings[0], progress), option)


def _bases(tree: Tree, earlier: Mapping[str, DiffFile]) -> Iterator[tuple[Base, _Under]]:
    """The tree less its patches; with the diffs named before this one; with its patches in turn."""
    records = Transaction(tree).ledger.records if tree.has_patches else ()
    for count in range(len(records) + 1):
        workspace = Workspace(tree)
        if records[count:]:
            transaction = Transaction(tree)
            transaction.take_out([it.name for it in records[count:]], force=True)
            workspace = transaction.workspace
        yield Base(tree, workspace), {it.name: list(it.changes) for it in records[:count]}
        if earlier and not count:
            base, under = Base(tree, workspace), {}
            for name, other in earlier.items():
                if (reading := other.on(base)).fits:
                    base = base.changed(reading.replay.contents)
                    under[name] = [tree.locate(it) or it for it in reading.replay.contents]
            yield base, under


def _unapplied(diff: DiffFile, reading: Reading) -> Reading | None:
    """A reversed diff fits backwards too, but there the files are as they were released."""
    undoing, tree = reading.backwards(), reading.base.tree
    if undoing.misfits or not _all_edited(reading.base, undoing.contents):
        return None
    again = diff.on(reading.base.changed(undoing.contents))
    note = (
        f"the diff is already applied in {tree.root}, so it was read against the files without it"
    )
    return replace(again, notes=[*again.notes, note]) if again.fits else None


def _all_edited(base: Base, paths: Collection[str]) -> bool:
    """Whether git or RECORD shows that none of these files is as it was released."""
    if base.tree.kind == "checkout":
        return {base.tree.locate(path) or path for path in paths} <= uncommitted(base.tree)
    return all(_differs_from_record(base, path) for path in paths)


def _differs_from_record(base: Base, path: str) -> bool:
    if (owner := base.tree.owner(base.tree.locate(path) or path)) is None:
        return False
    content = base.read(path)
    return path in owner.hashes if content is None else not owner.shipped(path, content)
