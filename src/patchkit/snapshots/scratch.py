"""Scratch copies of pinned releases, to try patches on."""

import shutil
from contextlib import closing
from functools import partial
from pathlib import Path

from patchkit.host.files import locked
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.find import Unpack
from patchkit.host.tree.tree import Tree, has_modules, scratch_folder
from patchkit.snapshots.lock import Pin, pins


def unpacker(progress: Progress) -> Unpack:
    """Return the callback that unpacks a target such as `sglang==0.5.9` into a scratch copy."""
    return partial(_scratch_tree, progress=progress)


def _scratch_tree(package: str, version: str, progress: Progress) -> Tree:
    """Return a release's scratch copy. It is unpacked once, and keeps its patches between runs."""
    release = _pin(f"{package}=={version}")
    root = scratch_folder() / release.folder_name
    if not has_modules(root / release.package):
        _create(release, root, progress)
    return Tree(root / release.package)


def _pin(release: str) -> Pin:
    if pin := next((known for known in pins() if str(known) == release), None):
        return pin
    from patchkit.snapshots.ranges import pinned  # slow; needed only for other spellings and errors

    return pinned(release)[0]


def _create(release: Pin, root: Path, progress: Progress) -> None:
    import tempfile  # imported late, since most runs unpack nothing

    from patchkit.snapshots.cache import Snapshot
    from patchkit.snapshots.fetch import cached_file

    file = cached_file(release, progress)
    progress(Step(f"unpacking {release}"))
    root.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=root.parent) as folder,
        closing(Snapshot(release, file)) as snapshot,
    ):
        snapshot.unpack(unpacked := Path(folder, "tree"))
        with locked(root.parent):
            if not has_modules(root / release.package):  # another process may have unpacked it
                shutil.rmtree(root, ignore_errors=True)
                unpacked.rename(root)
