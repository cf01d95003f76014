"""Reading commits from upstream's repository, which is a folder or a URL.

A folder is only read. A URL gets a partial clone in the user's cache, which fetches only the
commits, trees and files that are needed.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from patchkit.git_tools import Git
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.folders import user_cache
from patchkit.host.progress import Progress, Step
from patchkit.host.redaction import without_secrets
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.tree import SOURCE_FOLDERS

_T = TypeVar("_T")

_URL = re.compile(r"\w+://|[\w.-]+@[\w.-]+:")
_PULL_REQUEST = re.compile(r"(?:refs/)?pull/(\d+)(?:/head)?")
_HASH = re.compile(r"[0-9a-f]{4,64}")
_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_DEPTHS = (2, 32, 512, 8192, 2**31 - 1)  # to git, the last means the whole history
_GIVE_COMMITS = "give a commit, a range such as A..B, or a pull request such as pull/1234"


class Pick(NamedTuple):
    """The change from the commit `old` to the commit `new`."""

    old: str
    new: str
    pull_request: str = ""
    is_range: bool = False
    """Whether this is all the commits of a range, as one change."""


class ChangedFile(NamedTuple):
    """One row of `git diff-tree`. A side on which there is no file has the mode 0."""

    path: str
    old_mode: int
    new_mode: int
    old_blob: str
    new_blob: str


def is_url(repository: str) -> bool:
    return bool(_URL.match(repository))


class Upstream:
    def __init__(self, repository: str, progress: Progress) -> None:
        self._name, self._progress = without_secrets(repository), progress
        self._is_remote = is_url(repository)
        self._git = _open_clone(repository) if self._is_remote else _open_folder(Path(repository))

    def picks(self, commits: str) -> list[Pick]:
        """Return the changes that a commit, `A..B` or `pull/N` means, oldest first."""
        if match := _PULL_REQUEST.fullmatch(commits):
            return [self._pull_request(match[1])]
        start, dots, end = commits.partition("..")
        names = [start, end] if dots else [start]
        if not all(re.fullmatch(r"\w[\w./+-]*(?:[~^]\d*)*", name) for name in names):
            raise refusal(f"{commits!r} does not name commits", _GIVE_COMMITS)
        if not dots:
            names = [f"{start}^", start]
        if not (picks := self._fetch_until(names, lambda: self._range(*names))):
            if missing := [name for name in (start, end) if name and not self._resolve(name)]:
                raise refusal(f"{self._name} has no commit {missing[0]}", _GIVE_COMMITS)
            first, last = (str(self._resolve(name)) for name in names)
            if dots and self._merge_base(first, last) == last:
                cause = f"the range {commits} is empty, because {start} already has {end}"
                raise refusal(cause, "give the older commit first; A..B leaves out A itself")
            raise refusal(f"{commits} has no commit with a parent to compare with", _GIVE_COMMITS)
        return picks

    def changed_files(self, pick: Pick) -> list[ChangedFile]:
        fields = self._git.run("diff-tree", "-r", "-z", "--no-renames", pick.old, pick.new).split(
            b"\0"
        )
        changed = []
        for row, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, *blobs, _ = row.decode().removeprefix(":").split()
            modes = int(old_mode, 8), int(new_mode, 8)
            changed.append(ChangedFile(os.fsdecode(path), *modes, *blobs))
        return changed

    def paths(self, commit: str) -> list[str]:
        listing = self._git.run("ls-tree", "-r", "-z", "--name-only", commit)
        return os.fsdecode(listing).split("\0")[:-1]

    def packages(self, picks: Sequence[Pick]) -> list[str]:
        """Return the folders that may be the package which these changes are for."""
        names = []
        for file in (file for pick in picks for file in self.changed_files(pick)):
            folders = [name for name in file.path.split("/")[:-1] if name not in SOURCE_FOLDERS]
            names += folders[:1]
        return list(dict.fromkeys(names))

    def blobs(self, hashes: Sequence[str]) -> dict[str, bytes]:
        missing = [blob for blob in hashes if self._is_remote and not self._has_locally(blob)]
        if missing:  # otherwise git would fetch each in a request of its own
            self._fetch(missing, "--filter=blob:none")
        return {blob: self._git.run("cat-file", "blob", blob) for blob in hashes}

    def mail_header(self, commit: str) -> bytes:
        """Return a commit's author, date and message, as `git format-patch` writes them."""
        return self._log("--format=email", "--no-notes", "-1", commit)

    def summaries(self, revisions: str) -> list[str]:
        """Return a line for each commit of a range, oldest first, that begins with its hash."""
        listing = self._log("--format=%h %s (%an)", "--no-merges", "--reverse", revisions)
        return listing.decode(errors="replace").splitlines()

    def commit_that_added(self, text: bytes, path: str, commit: str) -> str | None:
        """Describe the commit that added `text` to a file, in the history of `commit`.

        `git log -S` would fetch every version of the file. Bisecting fetches about a dozen.
        """
        pattern = re.compile(rb"(?<!\w)%b(?!\w)" % re.escape(text) if text else b"")

        def has_text(candidate: str) -> bool:
            status, content, _ = self._git.attempt("cat-file", "blob", f"{candidate}:{path}")
            return status == 0 and pattern.search(content) is not None

        with suppress(PatchkitError):  # it is only a hint, so a failed fetch is no error
            if has_text(commit):
                if self._is_shallow():
                    self._fetch([commit], "--filter=tree:0", "--unshallow")
                history = self._git.run("rev-list", "--first-parent", "--reverse", commit)
                commits = history.decode().split()
                first = commits[bisect_left(commits, True, key=has_text)]
                return self._log("--format=%h (%s)", "-1", first).decode(errors="replace").strip()
        return None

    def _range(self, start: str, end: str) -> list[Pick]:
        first, last = self._resolve(start), self._resolve(end)
        if not (first and last and (fork := self._merge_base(first, last))):
            return []
        rows = self._git.run("rev-list", "--first-parent", "--parents", f"{first}..{last}")
        commits = [row.split() for row in reversed(rows.decode().splitlines())]
        if not all(len(row) > 1 for row in commits):  # the clone is too shallow
            return []
        if commits and commits[0][1] != fork:
            # The range merges in commits that `start` has, and those must stay out of the change.
            return [Pick(fork, last, is_range=True)]
        return [Pick(parent, commit) for commit, parent, *_ in commits]

    def _pull_request(self, number: str) -> Pick:
        """Return all of a pull request as one change, as its "Files changed" page shows it."""
        head, merge = f"refs/pull/{number}/head", f"refs/pull/{number}/merge"
        refs = self._refs(head, merge)
        if head not in refs:
            raise refusal(
                f"{self._name} has no {head}",
                "check the number; a clone lacks pull requests, so give --repo upstream's URL",
            )
        # An open pull request has a trial merge, which tells the branch that it is for.
        branch = f"{merge}^" if merge in refs else "HEAD"
        if not (fork := self._fetch_until([head, branch], lambda: self._fork_point(head, branch))):
            raise refusal(
                f"cannot tell where pull/{number} branched off", "give its commits as a range, A..B"
            )
        return Pick(fork, str(self._resolve(head)), number)

    def _fork_point(self, head_name: str, branch_name: str) -> str | None:
        head, branch = self._resolve(head_name), self._resolve(branch_name)
        if not (head and branch):
            return None
        if (fork := self._merge_base(head, branch)) != head:
            return fork
        # It has been merged. The merge's first parent is the branch as it was before.
        merges = self._git.run("rev-list", "--merges", "--parents", f"{head}..{branch}").decode()
        for _, before, *merged in map(str.split, merges.splitlines()):
            if head in merged:
                return self._merge_base(head, before)
        return None

    def _fetch_until(self, names: Sequence[str], find: Callable[[], _T]) -> _T:
        """Deepen the history of some revisions until `find` has an answer."""
        tips = list(dict.fromkeys(re.split("[~^]", name)[0] for name in names))
        is_pinned = all(map(_FULL_HASH.fullmatch, tips))
        if not self._is_remote or (is_pinned and all(map(self._has_locally, tips)) and find()):
            return find()
        refspecs = []
        for tip in tips:
            if _FULL_HASH.fullmatch(tip):
                refspecs.append(tip)
            elif self._refs(tip):
                refspecs.append(f"+{tip}:{_fetched_ref(tip)}")
            elif _HASH.fullmatch(tip):  # a server cannot look up a short hash
                refspecs.append("+refs/heads/*:refs/heads/*")
        for depth in _DEPTHS if refspecs else ():
            self._fetch(list(dict.fromkeys(refspecs)), "--filter=tree:0", f"--depth={depth}")
            if find() or not self._is_shallow():
                break
        return find()

    def _fetch(self, refspecs: Sequence[str], *options: str) -> None:
        self._progress(Step(f"fetching from {self._name}", may_prompt=True))
        self._git.run("fetch", "--quiet", "--no-tags", *options, "origin", *refspecs)

    def _has_locally(self, name: str) -> bool:
        offline = Git(self._git.folder)
        status, _, _ = offline.attempt("cat-file", "-e", name)
        return status == 0

    def _refs(self, *patterns: str) -> list[str]:
        remote = "origin" if self._is_remote else "."
        git = self._git if self._is_remote else Git(self._git.folder, GIT_ALLOW_PROTOCOL="file")
        return git.run("ls-remote", remote, *patterns).decode().split()[1::2]

    def _resolve(self, name: str) -> str | None:
        candidates = [name]
        if self._is_remote:
            candidates = [_fetched_ref(name), *(candidates if _HASH.match(name) else [])]
        for candidate in candidates:
            status, output, _ = self._git.attempt(
                "rev-parse", "--verify", f"{candidate}^{{commit}}"
            )
            if status == 0:
                return output.decode().strip()
        return None

    def _merge_base(self, one: str, other: str) -> str | None:
        return self._git.run("merge-base", one, other, max_status=1).decode().strip() or None

    def _is_shallow(self) -> bool:
        return self._is_remote and (self._git.folder / "shallow").exists()

    def _log(self, *arguments: str) -> bytes:
        return self._git.run("log", "--no-show-signature", "--no-color", "--abbrev=10", *arguments)


def _fetched_ref(name: str) -> str:
    return f"refs/fetched/{name}"


def _open_folder(folder: Path) -> Git:
    if not ((folder / ".git").exists() or (folder / "objects").is_dir()):
        raise refusal(
            f"{folder} is not a git repository", "give --repo the top of a checkout, or a git URL"
        )
    return Git(folder)


def _open_clone(url: str) -> Git:
    folder = user_cache() / "upstream" / str(digest(os.fsencode(url)))[:16]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    # The URL may have a password, so it goes into neither the clone's settings nor a command line.
    settings = {"remote.origin.url": url, "safe.bareRepository": "all", "maintenance.auto": "false"}
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    environment = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    git = Git(folder, GIT_ALLOW_PROTOCOL="file:git:http:https:ssh", **environment)
    git.run("init", "--quiet", "--bare", "--template=")
    return git
