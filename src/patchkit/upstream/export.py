"""Saving upstream's commits as a diff and its base, for a manifest to apply to any release."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from patchkit.git_tools import Blob, format_diff
from patchkit.host.errors import refusal
from patchkit.host.folders import user_state
from patchkit.host.progress import Progress
from patchkit.host.store.state_dir import digest, tree_path
from patchkit.host.tree.tree import SOURCE_FOLDERS
from patchkit.upstream.repository import Pick, Upstream

_REGULAR_MODES = (0o100644, 0o100755)


def export_commits(repo: str, commits: str, progress: Progress) -> tuple[Path, Path]:
    """Return a diff of the commits, and a folder with the old versions of the changed files.

    `commits` has only hashes, so the result never changes, and upstream is asked only once.
    """
    folder = _exports_folder() / str(digest(os.fsencode(f"{repo} {commits}")))
    name = "-".join(commit.rstrip("^")[:10] for commit in commits.split(".."))
    diff, base = Path(f"{name}.patch"), Path("base")
    if not folder.is_dir():
        upstream = Upstream(repo, progress)
        picks = upstream.picks(commits)
        before, after = _changed_files(upstream, Pick(picks[0].old, picks[-1].new))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            staged = Path(temporary, "export")
            _write_base(staged / base, before, [*before, *after], upstream.paths(picks[0].old))
            (staged / diff).write_bytes(format_diff(before, after))
            with suppress(OSError):  # another run, or another host's thread, was quicker
                staged.rename(folder)
    return folder / diff, folder / base


def is_exported(diff: Path) -> bool:
    """Return whether a diff is one that `export_commits` wrote."""
    return diff.parent.parent == _exports_folder().resolve()


def _exports_folder() -> Path:
    return user_state() / "commits"


def _changed_files(upstream: Upstream, pick: Pick) -> tuple[dict[str, Blob], dict[str, Blob]]:
    """Return the changed files before and after. Submodules, which no wheel has, are left out."""
    files = upstream.changed_files(pick)
    if links := [file.path for file in files if stat.S_IFLNK in (file.old_mode, file.new_mode)]:
        raise refusal(
            f"the commits change a symbolic link, {links[0]}",
            "make a patch with `patchkit backport`, and name that in the manifest",
        )
    old = [(file.path, file.old_blob, file.old_mode) for file in files]
    new = [(file.path, file.new_blob, file.new_mode) for file in files]
    blobs = upstream.blobs([blob for _, blob, mode in (*old, *new) if mode in _REGULAR_MODES])

    def contents(rows: list[tuple[str, str, int]]) -> dict[str, Blob]:
        try:
            return {
                tree_path(path): Blob(blobs[blob], mode == 0o100755)
                for path, blob, mode in rows
                if mode in _REGULAR_MODES
            }
        except ValueError as error:
            raise refusal(f"the commits cannot be used: {error}", "check the commits") from None

    return contents(old), contents(new)


def _write_base(
    root: Path, before: dict[str, Blob], changed: list[str], all_paths: list[str]
) -> None:
    """Write the old files, and the empty ones that make the folder a repository with packages."""
    folders = {folder for path in changed for folder in PurePosixPath(path).parents}
    packages = {
        f"{folder}/__init__.py" for folder in folders if folder.name not in ("", *SOURCE_FOLDERS)
    }
    packages = packages.intersection(all_paths) or set(filter(_is_top_package, all_paths))
    markers = dict.fromkeys(["pyproject.toml", *packages], Blob(b""))
    for path, blob in (markers | before).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(blob.content)
        (root / path).chmod(0o755 if blob.executable else 0o644)


def _is_top_package(path: str) -> bool:
    file = PurePosixPath(path)
    return file.name == "__init__.py" and str(file.parent.parent) in (".", *SOURCE_FOLDERS)
