import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from typing import BinaryIO

from patchkit.authoring.diffs.decoding import read_limited
from patchkit.authoring.diffs.importing import Converted, DiffConverter
from patchkit.authoring.diffs.reading import DiffFile, open_diff
from patchkit.authoring.write import (
    create_files,
    default_name,
    patch_file,
    require_free,
    write_patch,
)
from patchkit.host.dispatch import Location
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import SERIES, is_diff, is_url
from patchkit.patch.model import Patch
from patchkit.remote.connect import HostReference, connect
from patchkit.resolve.patches import PatchLoader
from patchkit.resolve.references import DiffOptions, sources_of
from patchkit.workspace import gc_paused


@dataclass(frozen=True)
class Imported:
    """`written` starts with the first patch's file. `files` says what happens to each path."""

    tree: Tree
    patch: Patch
    """The patch, or the first one of a folder."""
    written: Sequence[Path]
    files: Mapping[str, str]
    notes: Sequence[str]
    patches: Sequence[Patch] = ()


@explaining_os_errors()
@gc_paused()
def import_diff(
    diff: str | os.PathLike[str] | BinaryIO,
    *,
    out: str | os.PathLike[str],
    target: Location = None,
    python: Location = None,
    host: HostReference = None,
    name: str | None = None,
    recount: bool = False,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
) -> Imported:
    """Create a patch from a diff, or a folder of patches from a folder of diffs.

    The target is the base of the diffs, and is only read. Nothing is written if the static checks
    of `apply` find a problem. `recount` and `exclude` are as for `apply`.
    """
    destination = Path(os.path.expanduser(out))
    require_free(destination)
    notes: list[str] = []
    folder = diff if isinstance(diff, str | os.PathLike) and _is_series(diff) else None
    with connect(target, python, host, progress) as where:
        converter = DiffConverter(where, progress, "--target")
        if folder is not None:
            _require_folder_options(destination, name)
            results = _convert_folder(folder, converter, recount, exclude, notes)
        else:
            patch_name = name or default_name(destination)
            results = [converter.convert(_read(diff, recount, exclude), lambda _: patch_name)]
            notes += results[0].notes
        converter.check(results)
    patches = [result.patch for result in results]
    if folder is None:
        written = write_patch(patches[0], destination)
    else:
        written = _write_series(patches, destination)
    files = {path: kind for result in results for path, kind in result.files.items()}
    return Imported(results[0].tree, patches[0], written, files, notes, patches)


def _is_series(reference: str | os.PathLike[str]) -> bool:
    path = Path(os.path.expanduser(reference))
    return bool(reference) and (path.is_dir() or path.name == SERIES)


def _read(
    diff: str | os.PathLike[str] | BinaryIO, recount: bool, exclude: Sequence[str]
) -> DiffFile:
    if isinstance(diff, str) and is_url(diff):
        from patchkit.resolve.download import download_diff  # late: HTTP is slow to import

        diff = download_diff(diff)
    if isinstance(diff, str | os.PathLike):
        return open_diff(Path(os.path.expanduser(diff)), recount, exclude)
    return DiffFile.read(read_limited(diff), "standard input", recount, exclude)


def _require_folder_options(destination: Path, name: str | None) -> None:
    if name or patch_file(destination) == destination:
        raise refusal(
            "a folder of diffs becomes a folder of patches, each named after its diff",
            "give --out a new folder, and leave out --name",
        )


def _convert_folder(
    folder: str | os.PathLike[str],
    converter: DiffConverter,
    recount: bool,
    exclude: Sequence[str],
    notes: list[str],
) -> list[Converted]:
    sources = sources_of([Path(folder)], notes.append)
    diffs = [source for source in sources if isinstance(source, Path) and is_diff(source)]
    if others := [str(source) for source in sources if source not in diffs]:
        raise refusal(
            "the folder has Python patches, and only diffs can be imported",
            "move these away, or import the diffs one by one",
            *others,
        )
    loader = PatchLoader({}, notes.append)
    for diff in diffs:
        loader.open_diff(diff, converter, DiffOptions(None, recount, tuple(exclude)))
    loader.load(diffs)
    return loader.converted


def _write_series(patches: Sequence[Patch], folder: Path) -> list[Path]:
    """Write a folder for each patch, and a series file with their order. All of it, or nothing."""
    # A folder named like `fix.py` would be taken for a file.
    names = {patch.name: re.sub(r"\.(?=py$|patch$|diff$)", "-", patch.name) for patch in patches}
    written = []
    with ExitStack() as undo:
        order = "".join(f"{name}\n" for name in names.values())
        series = create_files(folder, {SERIES: order.encode()}, undo)
        for patch in patches:
            written += write_patch(patch, patch_folder := folder / names[patch.name])
            undo.callback(rmtree, patch_folder)
        undo.pop_all()
    return [*written, *series]
