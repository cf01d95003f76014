"""From what a user typed to the files that define patches, without loading any."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from patchkit.errors import refusal
from patchkit.folders import bundled
from patchkit.patch.plugins import Plugin, plugins

ENTRY = "patch.py"
_DIFF_SUFFIXES = (".patch", ".diff")


def catalogue_files() -> dict[str, Path]:
    entries = sorted(bundled("patches").glob(f"*/{ENTRY}"))
    return {entry.parent.name.replace("_", "-"): entry for entry in entries}


def catalogue_names() -> list[str]:
    """Those that ship with patchkit, and then those of other packages."""
    return list(dict.fromkeys([*catalogue_files(), *plugins()]))


def name_from(text: str) -> str:
    """The nearest thing to `text` that a patch can be named."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "patch"


def is_diff(path: Path) -> bool:
    return path.suffix.lower() in _DIFF_SUFFIXES


def diff_name(path: Path) -> str | None:
    """A diff that is applied directly has the name of its file, so `revert` need not read it."""
    return name_from(path.stem) if is_diff(path) else None


def patch_sources(reference: str | os.PathLike[str]) -> Sequence[Path | Plugin]:
    """What is meant by a catalogue name, a patch's or a diff's path, or a folder of those."""
    path = Path(os.path.expanduser(reference))
    name = str(reference)
    is_name = isinstance(reference, str) and "/" not in name and not _is_patch_file(path)
    if is_name and (source := catalogue_files().get(name) or plugins().get(name)):
        return [source]
    if path.is_file():
        return [path]
    if not reference or not path.is_dir():
        close = get_close_matches(name, catalogue_names(), n=1)
        raise refusal(
            f"unknown patch {name!r}: it is neither in the catalogue nor a path",
            f"did you mean {close[0]}?" if close else "`patchkit list` shows the catalogue",
        )
    return [path / ENTRY] if (path / ENTRY).is_file() else _in_folder(path)


def _in_folder(folder: Path) -> list[Path]:
    """A diff is passed over beside the patch that was imported from it."""
    entries = [it for it in sorted(folder.iterdir()) if not it.name.startswith(("_", ".", "test_"))]
    files = filter(_is_patch_file, (it / ENTRY if it.is_dir() else it for it in entries))
    if patches := [it for it in files if not (is_diff(it) and _was_imported(it))]:
        return patches
    raise refusal(
        f"{folder} holds no patches",
        f"name a .py file, a diff, a folder with a {ENTRY}, or a folder of those",
    )


def _is_patch_file(path: Path) -> bool:
    return (path.suffix.lower() == ".py" or is_diff(path)) and path.is_file()


def _was_imported(diff: Path) -> bool:
    return diff.with_suffix(".py").is_file() or (diff.with_suffix("") / ENTRY).is_file()
