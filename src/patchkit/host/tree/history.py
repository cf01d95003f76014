"""What git has done to patched files: commits that came in or were made here, and stashes."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from patchkit.host import files, git
from patchkit.host.dispatch import on_host
from patchkit.host.tree.tree import Tree

INDEX = "the index"

# Reflog messages of a new commit, and of a copy of a commit.
_COMMITTED = ("commit: ", "commit (amend): ")
_COPIED = re.compile(r"^(cherry-pick|rebase|am): |\((pick|reword|edit|squash|fixup|continue)\): ")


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
    return git.head(tree.root)


@on_host
def histories(
    tree: Tree, wanted: Collection[tuple[str, str]]
) -> dict[tuple[str, str], History] | None:
    """By the commit that a patch was applied on, and the path.

    None if HEAD may have moved since, and git cannot be asked.
    """
    if git.folder_of(tree.root) is None:
        return {}
    now = git.head(tree.root)
    if not (wanted := [(since, path) for since, path in wanted if since != now]):
        return {}
    if now is None or (reflog := git.reflog(tree.root)) is None:
        return None
    spans = {
        since: [(since, now), *_local_commits_in_head(tree, reflog, since)]
        for since in {since for since, _ in wanted}
    }
    asked = ((commit, path) for since, path in wanted for span in spans[since] for commit in span)
    if (blobs := git.blobs(tree.root, asked)) is None:
        return None
    found = {}
    for since, path in wanted:
        whole, *own = (Revision(*(blobs.get((it, path)) for it in span)) for span in spans[since])
        if whole.old != whole.new:
            found[since, path] = History(whole, [it for it in own if it.old != it.new])
    return found


@on_host
def holdings(
    tree: Tree, originals: Mapping[str, bytes | None], since: Collection[str]
) -> dict[str, Mapping[str, bytes]]:
    """Those files in the `INDEX`, in HEAD and on each branch.

    Nothing if the index has the `originals`, and no commit was made here `since` those.
    """
    folder = git.folder_of(tree.root)
    index = (folder and files.read(folder / "index")) or b""

    def is_staged(content: bytes) -> bool:  # the index names files by hash, so no git runs
        return bytes.fromhex(git.blob_id(content)) in index

    reflog = git.reflog(tree.root) or []
    has_commits = any(_local_commits(tree, reflog, commit) for commit in since)
    if not has_commits and all(is_staged(it) for it in originals.values() if it is not None):
        return {}
    names = {INDEX: "", "HEAD": "HEAD"} | {
        f"branch {it.removeprefix('refs/heads/')}": it for it in git.branches(tree.root)
    }
    blobs = git.blobs(tree.root, ((it, path) for it in names.values() for path in originals))
    if blobs is None:
        return {INDEX: {at: it for at in originals if (it := tree.read(at)) and is_staged(it)}}
    return {
        name: {path: blobs[commit, path] for path in originals if (commit, path) in blobs}
        for name, commit in names.items()
    }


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


def _local_commits(
    tree: Tree, reflog: Sequence[git.ReflogEntry], since: str
) -> list[tuple[str, str]]:
    """The commits made in this checkout after `since`, as (parent, commit).

    That includes their rebased copies. If the reflog does not reach back to `since`, commits that
    no remote has count as local too.
    """
    authored_here = {entry.authorship for entry in reflog if entry.message.startswith(_COMMITTED)}
    start = next((index + 1 for index, entry in enumerate(reflog) if entry.commit == since), 0)
    commits = [
        (entry.parent, entry.commit)
        for entry in reflog[start:]
        if entry.message.startswith(_COMMITTED)
        or (_COPIED.search(entry.message) and entry.authorship in authored_here)
    ]
    if since and not start:
        commits += git.unpublished(tree.root, since)
    return commits


def _local_commits_in_head(
    tree: Tree, reflog: Sequence[git.ReflogEntry], since: str
) -> list[tuple[str, str]]:
    """Leaves out commits that a rebase or a reset dropped, as when upstream made the same fix."""
    commits = _local_commits(tree, reflog, since)
    in_head = git.commits_since(tree.root, since) if commits else set()
    return [(parent, commit) for parent, commit in commits if commit in in_head]
