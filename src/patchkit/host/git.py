"""Reading a checkout on a target. Most commands still work where git is missing or refuses.

Code that only runs on the client uses GitPython instead, through `patchkit.git_client`.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from patchkit.host import files

TIMEOUT_SECONDS = 60
_COMMIT = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
# In a hook, or under `git rebase --exec`, these name the caller's repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
)


class ReflogEntry(NamedTuple):
    """A commit that HEAD was set to."""

    commit: str
    parent: str
    """The first parent, or the commit itself if it has none."""
    authorship: str
    """The author and the author date, which survive a rebase or a cherry-pick."""
    message: str
    """As in the reflog: "commit (amend): Fix the limit"."""


def folder_of(root: Path) -> Path | None:
    """The git folder of a checkout whose top is `root`. An enclosing checkout does not count."""
    folder = marker = root / ".git"
    if marker.is_file():  # a worktree or a submodule
        folder = (
            root / os.fsdecode(files.read(marker, 2**20) or b"").removeprefix("gitdir:").strip()
        )
    if not folder.is_dir():
        return None
    is_own = folder == marker and not marker.is_symlink()
    return folder.resolve() if is_own or _belongs_to(folder, marker) else None


def _belongs_to(folder: Path, marker: Path) -> bool:
    """Whether a `.git` file or link may point here. It must not send root into a foreign folder."""
    if not (folder / "HEAD").exists():
        return False
    if (original := _original_marker(folder)) and os.path.isfile(original):
        return original.parent.samefile(marker.parent)  # a copy must not use its original's state
    return marker.lstat().st_uid in (0, folder.stat().st_uid)


def _original_marker(folder: Path) -> Path | None:
    """The `.git` file of the worktree or the submodule that a git folder was made for."""
    if named := files.read(folder / "gitdir"):
        return folder / os.fsdecode(named.strip())
    found = re.search(rb"^\s*worktree = (.+)$", files.read(folder / "config") or b"", re.M)
    return folder / os.fsdecode(found[1]) / ".git" if found else None


def _shared_folder(folder: Path) -> Path:
    """The folder with the refs, which all worktrees share."""
    return folder / os.fsdecode(files.read(folder / "commondir") or b".").strip()


def describe(root: Path) -> str | None:
    described = _run(root, "describe", "--tags", "--always") or b""
    return described.decode(errors="replace").strip().removeprefix("v") or None


def uncommitted(root: Path) -> set[str]:
    rows = _run(root, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {os.fsdecode(row[3:]) for row in (rows or b"").split(b"\0") if row}


def tracked(root: Path) -> list[str]:
    """List the regular files in the index, without links and submodules."""
    rows = (_run(root, "ls-files", "--stage", "-z") or b"").split(b"\0")
    return [os.fsdecode(row.partition(b"\t")[2]) for row in rows if row.startswith(b"100")]


def head(root: Path) -> str | None:
    """The current commit. It is read from git's files if possible, which works without git."""
    if (folder := folder_of(root)) is None:
        return None
    value = (files.read(folder / "HEAD") or b"").strip()
    if branch := re.fullmatch(rb"ref: (refs/heads/[^\0]+)", value):
        shared = _shared_folder(folder)
        packed = rb"^(\w+) %b$" % re.escape(branch[1])
        value = (files.read(shared / os.fsdecode(branch[1])) or b"").strip() or b"".join(
            re.findall(packed, files.read(shared / "packed-refs") or b"", re.M)
        )
    if not _COMMIT.fullmatch(value):  # a reftable, or no commit yet
        value = (_run(root, "rev-parse", "--quiet", "--verify", "HEAD") or b"").strip()
    return value.decode() or None


def reflog(root: Path) -> list[ReflogEntry] | None:
    """HEAD's reflog, oldest first. None if git fails."""
    fields = "--format=%H %P%x09%ae %at%x09%gs"
    log = _run(root, "log", "--walk-reflogs", "--no-show-signature", fields, "-z")
    if log is None:
        return None
    entries = []
    for row in reversed(log.decode(errors="replace").split("\0")[:-1]):
        commits, authorship, message = row.split("\t", 2)
        commit, *parents = commits.split()
        entries.append(ReflogEntry(commit, parents[0] if parents else commit, authorship, message))
    return entries


def commits_since(root: Path, since: str) -> set[str]:
    """The commits that HEAD contains and `since` does not."""
    listed = _run(root, "rev-list", "--ignore-missing", "HEAD", "--not", "--end-of-options", since)
    return set((listed or b"").decode().split())


def unpublished(root: Path, since: str) -> list[tuple[str, str]]:
    """The commits after `since` that no remote, tag or fetch has, as (parent, commit)."""
    published = ("--remotes", "--tags", "FETCH_HEAD")
    options = ("--parents", "--no-merges", "--ignore-missing")
    listed = _run(
        root, "rev-list", *options, "HEAD", "--not", *published, "--end-of-options", since
    )
    rows = (line.split() for line in (listed or b"").decode().splitlines())
    return [(row[1], row[0]) for row in rows if len(row) == 2]


def added_since_removal(root: Path, path: str) -> list[str] | None:
    """The files added by the commit that removed `path`, or later. None if there is no such one."""
    removals = ("--diff-filter=D", "--no-renames", "--no-show-signature", "--format=%H")
    found = _run(root, "--literal-pathspecs", "log", "-1", *removals, "--no-patch", "--", path)
    if not found:
        return None
    additions = ("-r", "-z", "--name-only", "--diff-filter=A", "--no-renames")
    listed = _run(root, "diff-tree", *additions, f"{found.decode().strip()}^", "HEAD")
    return None if listed is None else os.fsdecode(listed).split("\0")[:-1]


def branches(root: Path) -> list[str]:
    return os.fsdecode(
        _run(root, "for-each-ref", "--format=%(refname)", "refs/heads") or b""
    ).split()


def stash_entries(root: Path) -> list[str] | None:
    """The names of the stash entries. None if there may be some, and git fails."""
    if (folder := folder_of(root)) is None:
        return []
    shared = _shared_folder(folder)
    if not any((shared / name).exists() for name in ("logs/refs/stash", "reftable")):
        return []
    listed = _run(root, "stash", "list", "--no-show-signature", "--format=%gd")
    return None if listed is None else listed.decode().split()


def blobs(root: Path, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bytes] | None:
    """Files by commit and path, as a checkout would write them. None if git fails.

    Those that do not exist are left out.
    """
    keys = [key for key in dict.fromkeys(wanted) if "".join(key).isprintable()]
    listed = _cat(root, "--batch-check", map(":".join, keys))
    if listed is None:
        return None
    rows = zip(keys, (line.split() for line in listed.splitlines()), strict=True)
    ids = {key: row[0].decode() for key, row in rows if row[-2] == b"blob" and row[-1].isdigit()}
    requests = {key: f"{blob} {key[1]}" for key, blob in ids.items()}
    found = _filtered(root, list(dict.fromkeys(requests.values())))
    return None if found is None else {key: found[request] for key, request in requests.items()}


def blob(root: Path, name: str, path: str) -> bytes | None:
    """The file whose hash starts with `name`, as a checkout would write it to `path`."""
    return _run(root, "cat-file", "--filters", f"--path={path}", "--", name)


def _filtered(root: Path, requests: list[str]) -> dict[str, bytes] | None:
    """Blobs with the line endings and filters of their paths. A request is "ID PATH"."""
    # git reports each size from before the filters, so a random line separates the files.
    separator = os.urandom(16).hex()
    given = os.fsencode("".join(f"{request}\n" for request in requests))
    output = _run(root, "cat-file", f"--batch={separator}", "--filters", given=given)
    parts = (output or b"").split(f"{separator}\n".encode())[1:]
    if len(parts) != len(requests):
        return None
    return {request: part[:-1] for request, part in zip(requests, parts, strict=True)}


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    """git's name for a file with this content. A repository uses `sha1` or `sha256`."""
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest()


def _cat(root: Path, option: str, names: Iterable[str]) -> bytes | None:
    return _run(root, "cat-file", option, given=os.fsencode("".join(f"{name}\n" for name in names)))


def attempt(root: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run git, whatever its exit status. Raises OSError if it cannot be started."""
    environment = {
        name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES
    }
    try:
        return subprocess.run(
            # A checkout's settings can name programs to run: a file monitor, and a fetch helper.
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=root,
            env={**environment, "GIT_ALLOW_PROTOCOL": ""},
            input=given,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git gave no answer in {TIMEOUT_SECONDS} s") from None


def _run(root: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    try:
        process = attempt(root, *arguments, given=given)
    except OSError:
        return None
    return None if process.returncode else process.stdout
