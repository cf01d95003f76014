"""What git has done to patched files: commits that came in or were made here, and stashes."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from patchkit.agent import files
from patchkit.target import git
from patchkit.target.host import on_host
from patchkit.target.tree import Tree


class Revision(NamedTuple):
    """One file in two commits. None stands for a file that does not exist."""

    old: bytes | None
    new: bytes | None

    def lines(self) -> tuple[set[bytes], set[bytes]]:
        """Those that only the old one has, and those that only the new one has."""
        old, new = ({*filter(bytes.strip, (it or b"").splitlines())} for it in self)
        return old - new, new - old


class History(NamedTuple):
    """A file that HEAD no longer has as it had when a patch was applied."""

    whole: Revision
    own: Sequence[Revision]
    """The parts that were committed in this very checkout. The rest is upstream's."""

    def undone_by(self, old: bytes | None, new: bytes | None) -> list[bytes]:
        """The lines that upstream dropped and a change puts back, and the other way round."""
        dropped, brought = self.whole.lines()
        for gone, come in map(Revision.lines, self.own):
            dropped, brought = dropped - gone, brought - come
        gone, come = Revision(old, new).lines()
        return sorted((come & dropped) | (gone & brought))


Stash = Mapping[str, Revision]
"""The files that an entry changes."""


@on_host
def head(tree: Tree) -> str | None:
    return moves[-1].new if (moves := git.moves(tree.root)) else None


@on_host
def histories(tree: Tree, wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], History]:
    """By the commit that a patch was applied on, and the path."""
    moves = git.moves(tree.root)
    if not moves or not (wanted := [it for it in wanted if it[0] != moves[-1].new]):
        return {}
    spans = {
        since: [(since, moves[-1].new), *_own_commits(moves, since)]
        for since in {since for since, _ in wanted}
    }
    asked = ((commit, path) for since, path in wanted for span in spans[since] for commit in span)
    blobs = git.blobs(tree.root, asked) or {}
    found = {}
    for since, path in wanted:
        whole, *own = (Revision(*(blobs.get((it, path)) for it in span)) for span in spans[since])
        if whole.old != whole.new:
            found[since, path] = History(whole, [it for it in own if it.old != it.new])
    return found


@on_host
def staged(tree: Tree, paths: Collection[str]) -> set[str]:
    """The files that git's index has as they are now. It names them by hash, so no git runs."""
    folder = git.folder_of(tree.root)
    index = (folder and files.read(folder / "index")) or b""
    blobs = {path: b"blob %d\0%s" % (len(it), it) for path in paths if (it := tree.read(path))}
    return {it for it in blobs if hashlib.sha1(blobs[it], usedforsecurity=False).digest() in index}


@on_host
def stashes(tree: Tree, paths: Collection[str]) -> dict[str, Stash] | None:
    """By the entry's name. None if there may be some, and git cannot be asked."""
    entries = git.stash_entries(tree.root)
    if not entries:
        return None if entries is None else {}
    # An entry's first parent is what it was made on, and its third has the untracked files.
    asked = ((it + end, path) for it in entries for end in ("", "^", "^3") for path in paths)
    if (blobs := git.blobs(tree.root, asked)) is None:
        return None

    def revision(entry: str, path: str) -> Revision:
        tracked = blobs.get((entry, path))
        return Revision(blobs.get((f"{entry}^", path)), blobs.get((f"{entry}^3", path), tracked))

    return {
        entry: {path: it for path in paths if (it := revision(entry, path)).old != it.new}
        for entry in entries
    }


def _own_commits(moves: Sequence[git.Move], since: str) -> list[tuple[str, str]]:
    start = next((index + 1 for index, it in enumerate(moves) if it.new == since), 0)
    return [(it.old, it.new) for it in moves[start:] if it.how in ("commit", "commit (amend)")]
