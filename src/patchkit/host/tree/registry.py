"""The per-user list of patched trees, which lets a bare `revert` work from any folder.

A file for each tree, so that runs on different trees need no lock.
"""

import glob
import os
from contextlib import suppress
from pathlib import Path

from patchkit.host import files
from patchkit.host.folders import user_state
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.tree import Tree


def remember(tree: Tree) -> None:
    entry, folder = _entry(tree), os.fsencode(tree.folder)
    if files.read(entry) != folder:  # a whole entry is never put at risk
        entry.parent.mkdir(parents=True, exist_ok=True)
        files.create(entry, folder, files.Access.of(entry))


def forget(tree: Tree) -> None:
    with suppress(OSError):  # an entry whose tree has no patches is passed over anyway
        if not tree.has_patches:  # or there is tidying left, which a bare command must find
            _entry(tree).unlink()


def patched_trees() -> list[Tree]:
    found = []
    for entry in glob.glob(f"{glob.escape(str(user_state()))}/trees/*"):
        with suppress(OSError):  # a tree that cannot be read must not block the others
            tree = Tree(Path(os.fsdecode(files.read(Path(entry)) or b"")))
            is_whole = os.path.basename(entry) == _entry(tree).name
            if is_whole and tree.has_patches:
                found.append(tree)
    return sorted(found, key=lambda tree: tree.folder)


def _entry(tree: Tree) -> Path:
    return user_state() / "trees" / str(digest(os.fsencode(tree.folder)))
