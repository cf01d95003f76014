"""Creating a patch and its test from a template."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from patchkit.authoring.write import (
    create_files,
    default_name,
    patch_file,
    patch_source,
    test_source,
)
from patchkit.host.errors import explaining_os_errors, refusal
from patchkit.patch.discovery import has_diff_suffix
from patchkit.snapshots.ranges import pinned


@explaining_os_errors()
def new_patch(path: str | os.PathLike[str], *, releases: str = "sglang==0.5.9") -> list[Path]:
    """Write a small patch and a test of it on these pinned releases. Return both paths."""
    place = Path(os.path.expanduser(path))
    file, name = patch_file(place), default_name(place)
    # In a folder of patches, a patch.py would hide the others.
    if has_diff_suffix(place) or (place.exists() and (file == place or any(place.iterdir()))):
        problem = "already exists" if place.exists() else "is named like a diff"
        raise refusal(f"{place} {problem}", "name a new .py file or a new folder")
    if place.name.startswith(("test_", "_", ".")):
        raise refusal(
            f"{place.name} would be skipped in a folder of patches",
            "choose a name that does not start with test_, _ or a dot",
        )
    test = f"test_{re.sub(r'[.-]', '_', name)}.py"
    if (file.parent / test).exists():
        raise refusal(f"{file.parent / test} already exists", "give the patch another name")
    contents = {
        file.name: patch_source(name, pinned(releases)[0].package).encode(),
        test: test_source(file.name, releases).encode(),
    }
    with ExitStack() as undo:
        written = create_files(file.parent, contents, undo)
        undo.pop_all()
    return written
