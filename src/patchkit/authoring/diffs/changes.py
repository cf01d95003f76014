"""From a diff's bytes to the files before and after it."""

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.misfit import misfit
from patchkit.authoring.diffs.reading import DiffFile
from patchkit.host.tree.tree import Tree
from patchkit.workspace import Workspace


def read_changes(
    data: bytes, tree: Tree, only: str | None = None, recount: bool = False
) -> list[FileChange]:
    """On the tree as it is, and less the files that it cannot show. `only` is one file's path."""
    diff = DiffFile.read(data, "the diff", recount)
    reading = diff.on(Base(tree, Workspace(tree)), only)
    if not reading.fits:
        raise misfit(diff, reading)
    return reading.replay.changes()
