"""Keeping added modules in a wheel's RECORD, so that `pip uninstall` removes them too."""

from collections.abc import Sequence

from patchkit.agent.commit import Write
from patchkit.target.tree import Tree


def record_writes(tree: Tree, writes: Sequence[Write]) -> list[Write]:
    if tree.dist_info is None:
        return []
    path = (tree.dist_info / "RECORD").relative_to(tree.root).as_posix()
    old = tree.read(path) or b""

    def row(write: Write) -> bytes:
        return f"{(tree.root / write.path).relative_to(tree.folder.parent)},,\n".encode()

    ours = {row(write) for write in writes if None in (write.old, write.new)}
    kept = [line for line in old.splitlines(keepends=True) if line not in ours]
    # At the top, where they can be taken out exactly however the file ends.
    new = b"".join([*(row(write) for write in writes if write.old is None), *kept])
    return [Write(path, old, new)] if new != old else []
