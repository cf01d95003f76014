"""Dividing the patches of one command among the packages of an environment.

A diff that changes several packages becomes one patch for each, under the same name. Each part is
the diff with the other parts' paths excluded.
"""

import glob
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError
from patchkit.host.progress import silent
from patchkit.host.tree.find import packages_in, tree_to_patch
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.host.tree.outside import packages_by_path, possible_packages
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import is_diff
from patchkit.patch.load import Source, patch_of
from patchkit.snapshots.scratch import unpacker


@dataclass
class Share:
    """The patches for one package."""

    tree: Tree
    sources: list[Source] = field(default_factory=list)
    foreign_paths: list[str] = field(default_factory=list)
    """The paths in its diffs that belong to another share."""
    other_packages: dict[Path, tuple[str, ...]] = field(default_factory=dict)
    """For each diff that changes several packages, the others."""

    @property
    def exclude(self) -> list[str]:
        return [glob.escape(path) for path in self.foreign_paths]


def split_by_package(
    sources: Sequence[Source],
    where: TargetSpec,
    exclude: Sequence[str],
    patched: Sequence[Tree],
    own_excludes: Mapping[Path, Sequence[str]],
) -> list[Share]:
    """Return a share for each package involved, or nothing if there is at most one.

    The `patched` trees get a share in any case. A patch that fits no package goes into the first
    share that has patches, where loading or planning reports it.
    """
    diffs = {
        source: _paths_of(source, [*exclude, *own_excludes.get(source, ())])
        for source in sources
        if isinstance(source, Path) and is_diff(source)
    }
    if len(sources) < 2 and not (diffs or patched):
        return []
    declared = {
        index: _packages_of(source)
        for index, source in enumerate(sources)
        if not (isinstance(source, Path) and source in diffs)
    }
    paths = [path for diff_paths in diffs.values() for path in diff_paths]
    needs = [{name} for name in (*possible_packages(paths), *(tree.package for tree in patched))]
    needs += [set(packages) for packages in declared.values() if packages]
    if len(patched) < 2 and (not needs or set.intersection(*needs)):
        return []  # one package suits them all, so the target need not be searched

    owner = packages_by_path(where, paths, patched) if paths else {}
    trees = list(dict.fromkeys([*patched, *owner.values()]))
    for packages in sorted(declared.values(), key=len):
        if not any(tree.package in packages for tree in trees):
            found = packages_in(where, packages)
            if len(found) > 1:  # this raises the usual error
                found = [tree_to_patch(where, packages, unpacker(silent))]
            trees += found
    trees.sort(key=lambda tree: tree.package not in FRAMEWORKS)

    shares = {tree: Share(tree) for tree in trees}
    unplaced = []
    for index, source in enumerate(sources):
        if isinstance(source, Path) and source in diffs:
            chosen = _split_diff(source, diffs[source], owner, shares)
        else:
            chosen = [tree for tree in trees if tree.package in declared[index]]
        for tree in chosen:
            shares[tree].sources.append(source)
        if not chosen:
            unplaced.append(source)
    involved = [share for share in shares.values() if share.sources or share.tree in patched]
    if len(involved) < 2:
        return []
    first = next((share for share in involved if share.sources), involved[0])
    first.sources = [source for source in sources if source in (*first.sources, *unplaced)]
    return involved


def _split_diff(
    file: Path, paths: Sequence[str], owner: dict[str, Tree], shares: dict[Tree, Share]
) -> list[Tree]:
    """Return the diff's packages, and tell their shares which paths to leave to the others."""
    changed = {owner[path] for path in paths if path in owner}
    trees = [tree for tree in shares if tree in changed]
    if not trees:
        return []
    # The first package gets the paths outside any package. In a repository it gets them all.
    first = trees[0]
    others = [tree for tree in trees[1:] if not (first.is_repository and tree.root == first.root)]
    if not others:
        return [first]
    part_of = {path: owner[path] if owner.get(path) in others else first for path in paths}
    trees = [first, *others]
    for tree in trees:
        shares[tree].foreign_paths += [path for path in paths if part_of[path] != tree]
        shares[tree].other_packages[file] = tuple(other.package for other in trees if other != tree)
    return trees


def _paths_of(diff: Path, exclude: Sequence[str]) -> list[str]:
    """The paths that a diff changes, as it writes them. Errors are left for loading to report."""
    from patchkit.authoring.diffs.reading import is_excluded, open_diff  # late: few runs need it

    with suppress(PatchkitError):
        paths = [section.new_path for section in open_diff(diff, True, exclude).parsed.sections]
        return [path for path in paths if not is_excluded(path.partition("/")[2], exclude)]
    return []


def _packages_of(source: Source) -> list[str]:
    with suppress(PatchkitError):
        return patch_of(source).packages
    return []
