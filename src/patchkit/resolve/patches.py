"""From names, paths and folders to patches. A diff among them is converted."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.host.dispatch import Host, Location, Where
from patchkit.host.errors import PatchkitError, Problem, explaining_os_errors, refusal
from patchkit.host.progress import Note, Progress, ignore, silent
from patchkit.patch.discovery import diff_name, free_name, is_diff, patch_sources
from patchkit.patch.load import Source, patch_of
from patchkit.patch.model import Patch

if TYPE_CHECKING:
    from patchkit.authoring.diffs.reading import DiffFile

PatchReference = Patch | str | os.PathLike[str]


@explaining_os_errors()
def load_patches(
    *references: PatchReference,
    base: Location = None,
    python: Location = None,
    host: Host | None = None,
    needs_base: bool = False,
    recount: bool = False,
    exclude: Sequence[str] = (),
    names: Mapping[Path, str] | None = None,
    progress: Progress = silent,
    note: Note = ignore,
    found: Callable[[str, Source], None] = lambda name, source: None,
) -> list[Patch]:
    """The patches meant by catalogue names, paths and folders, in order and each once.

    A diff is read against the tree that `base` or `python` names, as `--target` and `--python` do.
    With neither, that is the active environment's, unless it `needs_base`. `recount` reads a hunk
    that has fewer lines than it counts. A diff is named after its file, unless it is in `names`.
    `found` is told where each patch comes from.
    """
    patches: dict[str, Patch] = {}
    diffs: dict[str, DiffFile] = {}
    misplaced: list[Problem] = []
    names = names or {}
    for source in sources_of(references, note):
        if not (isinstance(source, Path) and (name := diff_name(source))):
            patch = patch_of(source)
        elif needs_base and base is None:
            raise refusal(
                f"{source} is a diff, and its base was not named",
                "give --base the release that it was made against, such as sglang==0.5.9",
            )
        else:
            from patchkit.authoring.diffs import importing  # late: few runs have a diff

            diff = importing.open_diff(source, recount, exclude)
            taken = {*patches, *(other for file, other in names.items() if file != source)}
            naming = partial(_unique_name, names.get(source, name), source, taken)
            tree = importing.base_tree(diff, Where(base, python, host), progress)
            try:
                result = importing.converted(diff, naming, tree, progress, "--base", diffs)
            except importing.ForAnotherTree as error:
                note(f"{name} is not for this tree: {error.problems[0].cause}")
                misplaced += error.problems
                continue
            patch = result.patch
            if patch.name != name:
                note(f"{source} is named {patch.name} here, since {name} is another patch")
            diffs[patch.name] = diff
            for text in result.notes:
                note(f"{patch.name}: {text}")
        if patch.name in patches:
            raise refusal(f"two different patches are named {patch.name}", "rename one of them")
        patches[patch.name] = patch
        found(patch.name, source)
    if exclude and patches and not (diffs or misplaced):
        raise refusal(
            "--exclude leaves paths out of a diff, and none of these patches is a diff",
            "leave out --exclude, or remove those edits from the patch",
        )
    if misplaced and not patches:
        raise PatchkitError(*misplaced)
    return list(patches.values())


def _unique_name(name: str, file: Path, taken: Collection[str], under: Sequence[str]) -> str:
    return free_name(name, file, {*taken, *under})


def sources_of(references: Sequence[PatchReference], note: Note = ignore) -> list[Source]:
    """Each once, however it was spelled."""
    sources: list[Source] = []
    named = [Path(os.path.expanduser(path)) for path in references if not isinstance(path, Patch)]
    for reference in references:
        for found in (
            [reference] if isinstance(reference, Patch) else patch_sources(reference, note, named)
        ):
            # A diff is named after its file, and a link may give it a number for its turn.
            source = found.resolve() if isinstance(found, Path) and not is_diff(found) else found
            source = source.parent.resolve() / source.name if isinstance(source, Path) else source
            sources += [] if source in sources else [source]
    return sources
