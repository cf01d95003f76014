"""What patchkit asks of git. Everything else works where git is missing or refuses."""

import io
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from patchkit.agent import files

_SECONDS = 60
# In a hook, or under `git rebase --exec`, these name the caller's repository.
_ELSEWHERE = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
)


class Move(NamedTuple):
    """HEAD went from one commit to another. `how` is as in the reflog: "pull", "commit (amend)"."""

    old: str
    new: str
    how: str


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
    """State is kept there, so a `.git` must not send root into a folder of someone else's."""
    if not (folder / "HEAD").exists():
        return False
    if (original := _way_back(folder)) and os.path.isfile(original):
        return original.parent.samefile(marker.parent)  # a copy must not use its original's state
    return marker.lstat().st_uid in (0, folder.stat().st_uid)


def _way_back(folder: Path) -> Path | None:
    """The `.git` file of the worktree or the submodule that a git folder was made for."""
    if named := files.read(folder / "gitdir"):
        return folder / os.fsdecode(named.strip())
    found = re.search(rb"^\s*worktree = (.+)$", files.read(folder / "config") or b"", re.M)
    return folder / os.fsdecode(found[1]) / ".git" if found else None


def describe(root: Path) -> str | None:
    described = _run(root, "describe", "--tags", "--always") or b""
    return described.decode(errors="replace").strip().removeprefix("v") or None


def uncommitted(root: Path) -> set[str]:
    rows = _run(root, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {os.fsdecode(row[3:]) for row in (rows or b"").split(b"\0") if row}


def moves(root: Path) -> list[Move]:
    """Oldest first. They are read from the reflog, so a checkout that stood still needs no git."""
    folder = folder_of(root)
    log = (folder and files.read(folder / "logs" / "HEAD")) or b""
    entries = (it.decode(errors="replace").partition("\t") for it in log.splitlines())
    return [
        Move(ids[0], ids[1], message.partition(":")[0])
        for start, _, message in entries
        if len(ids := start.split()) > 2
    ]


def branches(root: Path) -> list[str]:
    return os.fsdecode(
        _run(root, "for-each-ref", "--format=%(refname)", "refs/heads") or b""
    ).split()


def stash_entries(root: Path) -> list[str] | None:
    """None if there may be some, and git cannot be asked."""
    if (folder := folder_of(root)) is None:
        return []
    shared = folder / os.fsdecode(files.read(folder / "commondir") or b".").strip()
    if not any((shared / it).exists() for it in ("logs/refs/stash", "reftable")):
        return []
    listed = _run(root, "stash", "list", "--no-show-signature", "--format=%gd")
    return None if listed is None else listed.decode().split()


def blobs(root: Path, wanted: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bytes] | None:
    """Files by commit and path, less those that do not exist. None if git cannot be asked."""
    keys = [it for it in dict.fromkeys(wanted) if "".join(it).isprintable()]
    listed = _cat(root, "--batch-check", map(":".join, keys))
    if listed is None:
        return None
    rows = zip(keys, (line.split() for line in listed.splitlines()), strict=True)
    ids = {key: row[0].decode() for key, row in rows if row[-2] == b"blob" and row[-1].isdigit()}
    found = contents(root, ids.values())
    return None if found is None else {key: found[it] for key, it in ids.items()}


def contents(root: Path, ids: Iterable[str]) -> dict[str, bytes] | None:
    """Blobs by their ids. None if git cannot be asked, or lacks one."""
    unique = list(dict.fromkeys(ids))  # most commits leave a file alone
    stream, found = io.BytesIO(_cat(root, "--batch", unique) or b""), {}
    for it in unique:
        if not (size := stream.readline().strip().rpartition(b" ")[2]).isdigit():
            return None
        found[it] = stream.read(int(size) + 1)[:-1]
    return found


def _cat(root: Path, option: str, names: Iterable[str]) -> bytes | None:
    return _run(root, "cat-file", option, given=os.fsencode("".join(f"{it}\n" for it in names)))


def attempt(root: Path, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Raises OSError where git does not run."""
    environment = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
    try:
        return subprocess.run(
            # A checkout's settings can name programs: a monitor, and one to fetch what it lacks.
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=root,
            env={**environment, "GIT_ALLOW_PROTOCOL": ""},
            input=given,
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"git gave no answer in {_SECONDS} s") from None


def _run(root: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    try:
        process = attempt(root, *arguments, given=given)
    except OSError:
        return None
    return None if process.returncode else process.stdout
