"""Scratch copies of pinned releases, to try patches on."""

import shutil
import tempfile
import zipfile
from pathlib import Path

from patchkit.progress import Progress, Step
from patchkit.snapshots.download import wheel
from patchkit.snapshots.lock import pin
from patchkit.target.tree import Tree, scratch_folder


def scratch_tree(package: str, version: str, progress: Progress) -> Tree:
    """The scratch copy of a release. It is unpacked once, and keeps its patches between runs."""
    release = pin(package, version)
    root = scratch_folder() / f"{package}-{version}"
    if not (root / package / "__init__.py").exists():
        archive = wheel(release, progress)
        progress(Step(f"unpacking {release}"))
        root.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=root.parent) as folder,
            zipfile.ZipFile(archive) as zip,
        ):
            unpacked = Path(folder, "tree")
            zip.extractall(unpacked)
            if not (root / package / "__init__.py").exists():  # another run may have been quicker
                shutil.rmtree(root, ignore_errors=True)
                unpacked.rename(root)
    return Tree(root / package)
