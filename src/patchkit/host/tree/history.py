"""What git has done to patched files: pulled commits, local commits, and stashes."""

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
        """The removed lines and the added lines, ignoring their order and blank ones."""
        old, new = (set(filter(bytes.strip, (content or b"").splitlines())) for content in self)
        return old - new, new - old


class History(NamedTuple):
    """How a file has changed in HEAD since a patch was applied."""

    whole: Revision
    own: Sequence[Revision]
    """The changes that were committed in this checkout. The rest is upstream's."""

    def undone_by(self, old: bytes | None, new: bytes | None) -> list[bytes]:
        """The lines of upstream's changes that going from `old` to `new` would undo."""
        upstream_removed, upstream_added = self.whole.lines()
        for removed, added in map(Revision.lines, self.own):
            upstream_removed -= removed
            upstream_added -= added
        removed, added = Revision(old, new).lines()
        return sorted((added & upstream_removed) | (removed & upstream_added))


Stash = Mapping[str, Revision]
"""The files that a stash entry changes."""


@on_host
def head(tree: Tree) -> str | None:
    return git.head(tree.root)


@on_host
def histories(
    tree: Tree, wanted: Collection[tuple[str, str]]
) -> dict[tuple[str, str], History] | None:
    """The history of each (commit that a patch was applied on, path) that has changed.

    None if HEAD may have moved since, and git fails.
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
        whole, *own = (
            Revision(blobs.get((old, path)), blobs.get((new, path))) for old, new in spans[since]
        )
        if whole.old != whole.new:
            found[since, path] = History(
                whole, [commit for commit in own if commit.old != commit.new]
            )
    return found


@on_host
def versions_in_git(
    tree: Tree, originals: Mapping[str, bytes | None], since: Collection[str]
) -> dict[str, Mapping[str, bytes]]:
    """The files' contents in the `INDEX`, in HEAD and on each branch.

    Empty if the index has the `originals`, and no commit was made here after those in `since`.
    """
    folder = git.folder_of(tree.root)
    index = (folder and files.read(folder / "index")) or b""

    def is_staged(content: bytes) -> bool:  # the index names files by hash, so no git runs
        return bytes.fromhex(git.blob_id(content)) in index

    reflog = git.reflog(tree.root) or []
    has_commits = any(_local_commits(tree, reflog, commit) for commit in since)
    existing = [content for content in originals.values() if content is not None]
    if not has_commits and all(map(is_staged, existing)):
        return {}
    names = {INDEX: "", "HEAD": "HEAD"} | {
        f"branch {branch.removeprefix('refs/heads/')}": branch for branch in git.branches(tree.root)
    }
    blobs = git.blobs(tree.root, ((ref, path) for ref in names.values() for path in originals))
    if blobs is None:
        live = {path: tree.read(path) for path in originals}
        return {INDEX: {path: data for path, data in live.items() if data and is_staged(data)}}
    return {
        name: {path: blobs[commit, path] for path in originals if (commit, path) in blobs}
        for name, commit in names.items()
    }


@on_host
def stashes(tree: Tree, paths: Collection[str]) -> dict[str, Stash] | None:
    """Each stash entry by its name. None if there may be some, and git fails."""
    entries = git.stash_entries(tree.root)
    if not entries:
        return None if entries is None else {}
    # An entry's first parent is what it was made on, and its third has the untracked files.
    asked = ((entry + end, path) for entry in entries for end in ("", "^", "^3") for path in paths)
    if (blobs := git.blobs(tree.root, asked)) is None:
        return None

    def revision(entry: str, path: str) -> Revision:
        tracked = blobs.get((entry, path))
        return Revision(blobs.get((f"{entry}^", path)), blobs.get((f"{entry}^3", path), tracked))

    def changes(entry: str) -> Stash:
        revisions = {path: revision(entry, path) for path in paths}
        return {path: change for path, change in revisions.items() if change.old != change.new}

    return {entry: changes(entry) for entry in entries}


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
