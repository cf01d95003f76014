"""Hashing a package's files, on the machine that has them."""

from collections.abc import Mapping
from pathlib import Path

from patchkit.host.dispatch import on_host
from patchkit.host.scan import Survey
from patchkit.host.tree.distribution import Distribution, has_hash
from patchkit.host.tree.listing import package_files
from patchkit.host.tree.tree import Tree


@on_host
def compared(survey: Survey, hashes: Mapping[str, str]) -> tuple[Survey, list[str]]:
    """The survey with the new files, and the names in `hashes` that were changed or removed."""
    tree = survey.tree
    present = set(package_files(tree))
    owners = _other_owners(tree, present - hashes.keys())
    differing = []
    for name in sorted(present | hashes.keys()):
        path = tree.from_installed(name)
        if name in owners:
            survey.passed_over[path] = f"installed by {owners[name]}"
        elif name not in hashes:
            if survey.admits(path, is_new=True):
                survey.originals[path] = None
        elif name in present or not tree.withholds(path):
            is_changed = not _has_hash(tree.root / path, hashes[name])
            if is_changed and survey.admits(path, is_new=False):
                differing.append(name)
    return survey, differing


def _has_hash(file: Path, listed: str) -> bool:
    return file.is_file() and has_hash(file.read_bytes(), listed)


def _other_owners(tree: Tree, names: set[str]) -> dict[str, str]:
    """Some distributions put files into another's package."""
    return {
        name: other.name
        for other in map(Distribution, tree.folder.parent.glob("*.dist-info"))
        if other not in tree.distributions and other.lists(f"{tree.package}/")
        for name in names
        if other.hashes.get(name)
    }
