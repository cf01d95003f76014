"""From what a user typed to the files that define patches, without loading any."""

import os
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import chain, count
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.host.folders import bundled
from patchkit.host.progress import Note, ignore
from patchkit.patch.folder import ENTRY, SERIES, has_diff_suffix, is_diff, is_patch_file, patches_in
from patchkit.patch.plugins import Plugin, plugins


def catalogue_files() -> dict[str, Path]:
    entries = sorted(bundled("patches").glob(f"*/{ENTRY}"))
    return {entry.parent.name.replace("_", "-"): entry for entry in entries}


def catalogue_names() -> list[str]:
    """Those that ship with patchkit, and then those of other packages."""
    return list(dict.fromkeys([*catalogue_files(), *plugins()]))


def name_from(text: str) -> str:
    """The nearest thing to `text` that a patch can be named."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "patch"


def diff_name(path: Path) -> str | None:
    """A diff that is applied directly has the name of its file, so `revert` need not read it."""
    if not is_diff(path):
        return None
    return name_from(path.stem if has_diff_suffix(path) else path.name)


def free_name(name: str, file: Path, taken: Collection[str]) -> str:
    """`name` if it is not taken, and else that with the file's folder in front."""
    folder = file.absolute().parent.name
    starts = chain([folder], (f"{folder}-{number}" for number in count(2)))
    options = chain([name], (f"{name_from(start)}-{name}" for start in starts))
    return next(option for option in options if option not in taken)


def patch_sources(
    reference: str | os.PathLike[str], note: Note = ignore, named: Collection[Path] = ()
) -> Sequence[Path | Plugin]:
    """What is meant by a catalogue name, a patch's or a diff's path, or a folder of those."""
    path = Path(os.path.expanduser(reference))
    name = str(reference)
    is_name = isinstance(reference, str) and "/" not in name and not is_patch_file(path)
    if is_name and (source := catalogue_files().get(name) or plugins().get(name)):
        return [source]
    if path.is_file():
        return patches_in(path.parent, note) if path.name == SERIES else [path]
    if not reference or not path.is_dir():
        close = get_close_matches(name, catalogue_names(), n=1)
        raise refusal(
            f"unknown patch {name!r}: it is neither in the catalogue nor a path",
            f"did you mean {close[0]}?" if close else "`patchkit list` shows the catalogue",
        )
    return patches_in(path, note, named)
