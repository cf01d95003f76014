"""Loading patches. A patch file is Python, and loading it runs it."""

import os
import sys
import traceback
from dataclasses import replace
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from patchkit.host.errors import PatchkitError, describe_error, refusal
from patchkit.host.progress import Note, ignore
from patchkit.patch.discovery import Plugin, catalogue_files, plugins
from patchkit.patch.model import Patch

Source = Patch | Path | Plugin


def shipped_patches() -> list[Patch]:
    return [load_file(file) for file in catalogue_files().values()]


def catalogue(note: Note = ignore) -> list[Patch]:
    """Load patchkit's own patches and those of other packages. A broken one only gives a note."""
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


def patch_of(source: Source) -> Patch:
    if isinstance(source, Plugin):
        return source.load()
    return source if isinstance(source, Patch) else load_file(source)


def load_file(file: Path) -> Patch:
    if file.suffix.lower() != ".py":
        raise refusal(
            f"{file} is not a Python file",
            "a patch is a .py file that defines a Patch, or a diff named .patch or .diff",
        )
    try:
        namespace = _run(file)
    except PatchkitError as error:
        problems = (replace(problem, place=_place(file, error)) for problem in error.problems)
        raise PatchkitError(*problems) from error
    except (Exception, SystemExit) as error:
        raise refusal(
            f"the patch file does not load: {describe_error(error)}",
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
    """Run a file as a package of its own, so that it can use `from .neighbour import name`."""
    name = f"_patch_{os.urandom(8).hex()}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(file.parent)]
    module = sys.modules[name] = module_from_spec(spec)
    module.__file__ = str(file)
    # Cached bytecode would hide an edit of the same size in the same second.
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    finally:
        sys.dont_write_bytecode = previous_setting
        for loaded in [key for key in sys.modules if key.startswith(name)]:
            del sys.modules[loaded]
    return vars(module)


def _place(file: Path, error: BaseException) -> str:
    """Return the line of the patch file that raised the error, as `path:line`."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f"{file}:{line}" if line else str(file)
