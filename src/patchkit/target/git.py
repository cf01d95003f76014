"""What patchkit asks of git. Everything else works where git is missing or refuses."""

import os
import subprocess
from pathlib import Path


def folder_of(root: Path) -> Path | None:
    """The git folder of a checkout whose top is `root`. An enclosing checkout does not count."""
    marker = root / ".git"
    if marker.is_file():  # a worktree or a submodule
        marker = root / os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
    return marker.resolve() if marker.is_dir() else None


def describe(root: Path) -> str | None:
    described = _run(root, "describe", "--tags", "--always").decode(errors="replace").strip()
    return described.removeprefix("v") or None


def stashed(root: Path, path: str) -> dict[str, bytes]:
    """A file's content in each stash entry that changes it, by the entry's name."""
    entries = _run(root, "stash", "list", "--format=%gd").decode().split()
    return {
        entry: _run(root, "cat-file", "blob", f"{entry}:{path}")
        for entry in entries
        if _run(root, "diff-tree", "--name-only", "-r", f"{entry}^", entry, "--", path)
    }


def uncommitted(root: Path) -> set[str]:
    rows = _run(root, "--no-optional-locks", "status", "--porcelain", "-z", "-uall", "--no-renames")
    return {os.fsdecode(row[3:]) for row in rows.split(b"\0") if row}


def attempt(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Not through GitPython, which another machine does not have."""
    return subprocess.run(
        ["git", *arguments], cwd=root, stdin=subprocess.DEVNULL, capture_output=True
    )


def _run(root: Path, *arguments: str) -> bytes:
    try:
        process = attempt(root, *arguments)
    except OSError:
        return b""
    return b"" if process.returncode else process.stdout
