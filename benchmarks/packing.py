"""Packing a change as the commands take it: as files, as commits and as a wheel."""

import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path


def git(repo: Path, *arguments: str | Path) -> None:
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@test")
    subprocess.run(["git", "-C", repo, *identity, *arguments], check=True)


def write_files(root: Path, contents: Mapping[str, bytes | None]) -> Path:
    """Write these files under `root`, and remove those whose content is None."""
    for path, content in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            (root / path).unlink(missing_ok=True)
        else:
            (root / path).write_bytes(content)
    return root


def repository(folder: Path, *commits: Mapping[str, bytes | None]) -> Path:
    """Create a checkout, with a commit for each set of files."""
    folder.mkdir()
    git(folder, "init", "--quiet")
    for number, contents in enumerate(commits):
        write_files(folder, contents)
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message", f"Change {number}")
    return folder


def wheel_of(tree: Path, name: str, version: str, folder: Path) -> Path:
    """Pack the modules of a tree's package as a wheel."""
    wheel = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in tree.glob(f"{name}/**/*.py"):
            archive.write(file, file.relative_to(tree))
        metadata = f"Name: {name}\nVersion: {version}\n"
        archive.writestr(f"{name}-{version}.dist-info/METADATA", metadata)
    return wheel
