"""From a diff to a patch, in memory, by way of the state of the tree that it was made against."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from patchkit.authoring.convert import edits_for
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.parse import read_limited
from patchkit.authoring.diffs.reading import DiffFile, Reading, misfit
from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.layout import FRAMEWORKS, require_none_left_out
from patchkit.host.tree.tree import Tree, uncommitted
from patchkit.patch.model import Patch
from patchkit.snapshots.scratch import unpacker
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import unapply
from patchkit.workspace import Workspace

_MOST_GUESSES = 20

_Under = Mapping[str, Sequence[str]]
"""The patches that a base has in it, and the paths that each changes, from the tree's root."""


class ForAnotherTree(PatchkitError):
    """In a set, such a diff does not stop the others."""


@dataclass(frozen=True)
class Converted:
    patch: Patch
    files: Mapping[str, str]
    notes: Sequence[str]


def open_diff(file: Path, recount: bool = False, exclude: Sequence[str] = ()) -> DiffFile:
    if file.is_dir() or not file.exists():
        problem = "is a folder" if file.is_dir() else "does not exist"
        raise refusal(f"the diff {os.fspath(file)!r} {problem}", "name a .patch or .diff file")
    with file.open("rb") as stream:
        return DiffFile.read(read_limited(stream), str(file), recount, exclude)


def base_tree(diff: DiffFile, where: Where, progress: Progress) -> Tree:
    """Of the target's packages, the one that the diff's paths speak of."""
    paths = (path for it in diff.parsed.sections for path in (it.new_path, it.old_path))
    tails = (path.rpartition("-packages/")[2] for path in paths)
    folders = [
        (depth, name) for it in tails for depth, name in enumerate(PurePosixPath(it).parts[:-1])
    ]
    folders.sort(key=lambda it: (it[1] not in FRAMEWORKS, it[0]))
    names = dict.fromkeys(name for _, name in folders if name.isidentifier())
    return any_tree(where, unpacker(progress), likely=list(names)[:_MOST_GUESSES])


def converted(
    diff: DiffFile,
    naming: Callable[[Sequence[str]], str],
    tree: Tree,
    progress: Progress,
    option: str,
    earlier: Mapping[str, DiffFile] | None = None,
) -> Converted:
    """`option` named the base. `earlier` are the diffs that are applied before this one.

    `naming` gives the patch's name, once the patches that it stands on are known.
    """
    reading, under = _fitting_state(diff, tree, earlier or {}, option, progress)
    name = naming(under)
    changes, notes = reading.replay.changes(), list(reading.notes)
    named = [path for change in changes for path in (change.path, change.moved_from) if path]
    paths = [*named, *(edit.subject for edit in reading.unseen)]
    is_for_another = all(tree.locate(change.path) is None for change in changes)
    if is_for_another:  # a set may have diffs for several packages, but others would be lost
        paths = [path for path in paths if not _is_in_a_package(path, tree)]
    require_none_left_out(name, tree, paths)
    if is_for_another:
        raise ForAnotherTree(
            Problem(
                f"the diff changes no file that {reading.base} has here",
                f"give {option} the tree that the diff was made against",
                diff.label,
                (*notes[:5], *(f"adds, outside the package: {it.path}" for it in changes[:5])),
            )
        )
    changed = set(named)
    notes += [f"{it} ends up as it was" for it in reading.replay.contents if it not in changed]
    notes += [f"the diff stands on the changes of {it}, so the patch requires it" for it in under]
    progress(Step("finding the edits"))
    scripts = {
        section.new_path
        for section in reading.sections
        if section.action == "add" and (section.mode or 0) & 0o100
    }
    changes = [replace(change, executable=change.path in scripts) for change in changes]
    edits = [*edits_for(changes, tree, notes.append, keep_layout=True), *reading.unseen]
    summary, *others = diff.parsed.subjects or [f"The changes of {Path(diff.label).name}"]
    patch = Patch(
        name,
        summary,
        description="\n".join(
            [
                f"Imported from a diff against {tree.package} {tree.version or ''}".strip() + ".",
                *others,
            ]
        ),
        edits=edits,
        follow_moves=True,
        requires=under,
        package=tree.package,
    )
    files = {it.path: it.fate for it in changes}
    return Converted(patch, files | {it.subject: "unchecked" for it in reading.unseen}, notes)


def _is_in_a_package(path: str, tree: Tree) -> bool:
    top = path.partition("/")[0]
    return top.isidentifier() and tree.is_folder(top)


def _fitting_state(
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
            unapply(transaction, [it.name for it in records[count:]], force=True)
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
