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


def _run(root: Path, *arguments: str) -> bytes:
    """Not through GitPython, which another machine does not have."""
    try:
        return subprocess.run(
            ["git", *arguments], cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""
