"""From what a user typed to the files that define patches, without loading any."""

import os
from difflib import get_close_matches
from pathlib import Path

from patchkit.errors import refusal
from patchkit.folders import bundled

_ENTRY = "patch.py"


def catalogue_files() -> dict[str, Path]:
    entries = sorted(bundled("patches").glob(f"*/{_ENTRY}"))
    return {entry.parent.name.replace("_", "-"): entry for entry in entries}


def patch_files(reference: str | os.PathLike[str]) -> list[Path]:
    """The files meant by a catalogue name, a patch's path or a folder of patches."""
    known = catalogue_files()
    if isinstance(reference, str) and reference in known:
        return [known[reference]]
    path = Path(os.path.expanduser(reference))
    if path.is_file():
        return [path]
    if not reference or not path.is_dir():
        close = get_close_matches(str(reference), known, n=1)
        raise refusal(
            f"unknown patch {str(reference)!r}: it is neither in the catalogue nor a path",
            f"did you mean {close[0]}?" if close else "`patchkit list` shows the catalogue",
        )
    if (path / _ENTRY).is_file():
        return [path / _ENTRY]
    entries = [it for it in sorted(path.iterdir()) if not it.name.startswith(("_", ".", "test_"))]
    files = [it / _ENTRY if it.is_dir() else it for it in entries]
    if patches := [file for file in files if file.suffix.lower() == ".py" and file.is_file()]:
        return patches
    raise refusal(
        f"{path} holds no patches",
        f"name a .py file, a folder with a {_ENTRY}, or a folder of those",
    )
