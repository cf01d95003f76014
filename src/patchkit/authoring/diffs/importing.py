"""From a diff and its base to a patch, in memory."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from patchkit.authoring.convert import edits_for
from patchkit.authoring.diffs.fitting import fitting
from patchkit.authoring.diffs.reading import DiffFile
from patchkit.authoring.diffs.text import read_limited
from patchkit.host.dispatch import Where
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.beside import require_none_left_out
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.host.tree.tree import Tree
from patchkit.patch.model import Patch

_MOST_GUESSES = 20


class ForAnotherTree(PatchkitError):
    """In a set, such a diff does not stop the others."""


@dataclass(frozen=True)
class Converted:
    patch: Patch
    files: Mapping[str, str]
    notes: Sequence[str]


def open_diff(file: Path, recount: bool = False) -> DiffFile:
    if file.is_dir() or not file.exists():
        problem = "is a folder" if file.is_dir() else "does not exist"
        raise refusal(f"the diff {os.fspath(file)!r} {problem}", "name a .patch or .diff file")
    with file.open("rb") as stream:
        return DiffFile.read(read_limited(stream), str(file), recount)


def base_tree(diff: DiffFile, where: Where, progress: Progress) -> Tree:
    """Of the target's packages, the one that the diff's paths speak of."""
    paths = (path for it in diff.parsed.sections for path in (it.new_path, it.old_path))
    tails = (path.rpartition("-packages/")[2] for path in paths)
    folders = [
        (depth, name) for it in tails for depth, name in enumerate(PurePosixPath(it).parts[:-1])
    ]
    folders.sort(key=lambda it: (it[1] not in FRAMEWORKS, it[0]))
    names = dict.fromkeys(name for _, name in folders if name.isidentifier())
    return any_tree(where, progress, likely=list(names)[:_MOST_GUESSES])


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
    reading, under = fitting(diff, tree, earlier or {}, option, progress)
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
