"""Loading patches. A patch file is Python, and loading it runs it."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING

from patchkit.errors import PatchkitError, Problem, described, explaining_os_errors, refusal
from patchkit.patch.model import Patch
from patchkit.patch.names import catalogue_files, diff_name, is_diff, patch_sources
from patchkit.patch.plugins import Plugin, plugins
from patchkit.progress import Note, Progress, ignore, silent
from patchkit.target.host import Host, Location, Where

if TYPE_CHECKING:
    from patchkit.authoring.diffs.reading import DiffFile

PatchReference = Patch | str | os.PathLike[str]
Source = Patch | Path | Plugin


def shipped_patches() -> list[Patch]:
    return [_load(file) for file in catalogue_files().values()]


def catalogue(note: Note = ignore) -> list[Patch]:
    """patchkit's own patches, and those of other packages. One that is broken gives a note."""
    patches, shipped = shipped_patches(), catalogue_files()
    for name, plugin in plugins().items():
        if name in shipped:
            note(
                f"{name} of {plugin.providers} is left out, since patchkit has a patch of that name"
            )
            continue
        try:
            patches.append(plugin.load())
        except PatchkitError as error:
            note(f"{name} is left out, since {error.problems[0].cause}")
    return patches


@explaining_os_errors()
def load_patches(
    *references: PatchReference,
    base: Location = None,
    python: Location = None,
    host: Host | None = None,
    needs_base: bool = False,
    progress: Progress = silent,
    note: Note = ignore,
    found: Callable[[str, Source], None] = lambda name, source: None,
) -> list[Patch]:
    """The patches meant by catalogue names, paths and folders, in order and each once.

    A diff is read against the tree that `base` or `python` names, as `--target` and `--python` do.
    With neither, that is the active environment's, unless it `needs_base`. `found` is told where
    each patch comes from.
    """
    patches: dict[str, Patch] = {}
    diffs: dict[str, DiffFile] = {}
    misplaced: list[Problem] = []
    for source in _sources(references):
        if not (isinstance(source, Path) and (name := diff_name(source))):
            patch = _patch_of(source)
        elif needs_base and base is None:
            raise refusal(
                f"{source} is a diff, and its base was not named",
                "give --base the release that it was made against, such as sglang==0.5.9",
            )
        else:
            from patchkit.authoring.diffs import importing  # late: few runs have a diff

            diff = importing.open_diff(source)
            tree = importing.base_tree(diff, Where(base, python, host), progress)
            try:
                result = importing.converted(diff, name, tree, progress, "--base", diffs)
            except importing.ForAnotherTree as error:
                note(f"{name} is not for this tree: {error.problems[0].cause}")
                misplaced += error.problems
                continue
            patch, diffs[name] = result.patch, diff
            for text in result.notes:
                note(f"{name}: {text}")
        if patch.name in patches:
            raise refusal(f"two different patches are named {patch.name}", "rename one of them")
        patches[patch.name] = patch
        found(patch.name, source)
    if misplaced and not patches:
        raise PatchkitError(*misplaced)
    return list(patches.values())


@explaining_os_errors()
def patch_names(reference: PatchReference) -> list[str]:
    """A diff is not read for this, so it needs no base."""
    return [
        (isinstance(it, Path) and diff_name(it)) or _patch_of(it).name
        for it in _sources([reference])
    ]


def _sources(references: Sequence[PatchReference]) -> list[Source]:
    """Each once, however it was spelled."""
    sources: list[Source] = []
    for reference in references:
        for found in [reference] if isinstance(reference, Patch) else patch_sources(reference):
            # A diff is named after its file, and a link may give it a number for its turn.
            source = found.resolve() if isinstance(found, Path) and not is_diff(found) else found
            source = source.parent.resolve() / source.name if isinstance(source, Path) else source
            sources += [] if source in sources else [source]
    return sources


def _patch_of(source: Source) -> Patch:
    if isinstance(source, Plugin):
        return source.load()
    return source if isinstance(source, Patch) else _load(source)


def _load(file: Path) -> Patch:
    if file.suffix.lower() != ".py":
        raise refusal(
            f"{file} is not a Python file",
            "a patch is a .py file that defines a Patch, or a diff named .patch or .diff",
        )
    try:
        namespace = _run(file)
    except PatchkitError as error:
        place = _place(file, error)
        raise PatchkitError(*(replace(it, place=place) for it in error.problems)) from error
    except (Exception, SystemExit) as error:
        raise refusal(
            f"the patch file does not load: {described(error)}",
            "correct the patch file",
            place=_place(file, error),
        ) from error
    found = {id(value): value for value in namespace.values() if isinstance(value, Patch)}
    if len(found) != 1:
        raise refusal(
            f"the file defines {len(found)} patches, not one",
            'assign one at the top level, as in PATCH = Patch("name", edits=[...])',
            place=str(file),
        )
    return found.popitem()[1]


def _run(file: Path) -> dict[str, object]:
    """Run a file as a package of its own, so that it can say `from .neighbour import name`."""
    name = f"_patch_{os.urandom(8).hex()}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(file.parent)]
    module = sys.modules[name] = module_from_spec(spec)
    module.__file__ = str(file)
    # Cached bytecode would hide an edit of the same size in the same second.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    finally:
        sys.dont_write_bytecode = wrote_none
        for loaded in [it for it in sys.modules if it.startswith(name)]:
            del sys.modules[loaded]
    return vars(module)


def _place(file: Path, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f"{file}:{line}" if line else str(file)
