"""Loading patches. A patch file is Python, and loading it runs it."""

import os
import sys
import traceback
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from patchkit.errors import PatchkitError, explaining_os_errors, refusal
from patchkit.patch.model import Patch
from patchkit.patch.names import catalogue_files, patch_files
from patchkit.target.interpreter import Location

PatchReference = Patch | str | os.PathLike[str]


def catalogue() -> list[Patch]:
    """The patches that ship with patchkit."""
    return [_load(file) for file in catalogue_files().values()]


@explaining_os_errors()
def load_patches(
    *references: PatchReference, base: Location = None, python: Location = None
) -> list[Patch]:
    """The patches meant by catalogue names, paths and folders, in order and each once."""
    sources: dict[str, Path | Patch] = {}
    patches: dict[str, Patch] = {}
    for reference in references:
        for source in [reference] if isinstance(reference, Patch) else patch_files(reference):
            patch = source if isinstance(source, Patch) else _load(source := source.resolve())
            if sources.setdefault(patch.name, source) != source:
                raise refusal(f"two different patches are named {patch.name}", "rename one of them")
            patches[patch.name] = patch
    return list(patches.values())


def _load(file: Path) -> Patch:
    if file.suffix.lower() != ".py":
        raise refusal(f"{file} is not a Python file", "a patch is a .py file that defines a Patch")
    try:
        namespace = _run(file)
    except PatchkitError as error:
        place = _place(file, error)
        raise PatchkitError(*(replace(it, place=place) for it in error.problems)) from error
    except (Exception, SystemExit) as error:
        raise refusal(
            f"the patch file does not load: {type(error).__name__}: {error}",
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
