"""The environments that are not active, in the places where operators keep them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchkit.host.tree.running import leads_to, trusted_users
from patchkit.host.tree.tree import Tree

SHARED_PLACES = ("/opt",)
# Of the tools that keep environments, those whose folder lies deeper than a plain search goes.
_IN_A_HOME = (
    ".cache/pypoetry/virtualenvs",
    ".local/share/mamba/envs",
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".pyenv/versions",
)
_MOST_ENTRIES = 1000  # a folder with more holds data


def environments_of(tree: Tree) -> Iterator[Path]:
    """The prefixes of those that have this tree installed. Only files are read to tell."""
    seen = set()
    for prefix in _prefixes(tree):
        if prefix not in seen and os.path.exists(f"{prefix}/bin/python"):
            seen.add(prefix)
            sites = Path(prefix).glob("lib/python*/site-packages")
            if any(leads_to(site, tree) for site in sites):
                yield Path(prefix)


def is_trusted(python: Path, tree: Tree) -> bool:
    """Whether only root, this user and the tree's owner could have made this interpreter."""
    with suppress(OSError):
        owners = trusted_users(tree)
        sites = python.parents[1].glob("lib/python*/site-packages")
        files = [python, python.resolve(), *sites]
        parts = {*files, *(folder for file in files for folder in file.parents)}
        return all(part.lstat().st_uid in owners for part in parts)
    return False


def _prefixes(tree: Tree) -> Iterator[str]:
    home = os.path.expanduser("~")
    for near in (tree.root, tree.folder.parent, tree.root.parent):
        yield from _folders_in(str(near))
    for place in (home, *SHARED_PLACES):
        for folder in _folders_in(place):
            yield folder
            yield from _folders_in(folder)  # ~/venvs/serve, /opt/app/.venv
            yield from _folders_in(f"{folder}/envs")  # conda's
    for place in _IN_A_HOME:
        yield from _folders_in(f"{home}/{place}")
    with suppress(OSError):
        yield from os.fsdecode(Path(home, ".conda/environments.txt").read_bytes()).splitlines()


def _folders_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in islice(entries, _MOST_ENTRIES) if entry.is_dir())
    return []
