import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from patchkit.authoring.diffs.importing import base_tree, converted, open_diff
from patchkit.authoring.diffs.parse import read_limited
from patchkit.authoring.diffs.reading import DiffFile
from patchkit.authoring.write import default_name, require_free, write_patch
from patchkit.host.dispatch import Location
from patchkit.host.errors import explaining_os_errors
from patchkit.host.progress import Progress, silent
from patchkit.host.tree.tree import Tree
from patchkit.patch.model import Patch
from patchkit.remote.connect import HostReference, reaching


@dataclass(frozen=True)
class Imported:
    """`written` begins with the patch's file. `files` says what the diff does to each path."""

    tree: Tree
    patch: Patch
    written: Sequence[Path]
    files: Mapping[str, str]
    notes: Sequence[str]


@explaining_os_errors()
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
    """Turn a unified diff, made against the target, into a patch. The target is only read.

    `recount` reads a hunk that has fewer lines than it counts.
    """
    place = Path(os.path.expanduser(out))
    require_free(place)
    if isinstance(diff, str | os.PathLike):
        read = open_diff(Path(os.path.expanduser(diff)), recount, exclude)
    else:
        read = DiffFile.read(read_limited(diff), "standard input", recount, exclude)
    with reaching(target, python, host, progress) as where:
        tree = base_tree(read, where, progress)
        result = converted(read, lambda _: name or default_name(place), tree, progress, "--target")
    return Imported(
        tree, result.patch, write_patch(result.patch, place), result.files, result.notes
    )
