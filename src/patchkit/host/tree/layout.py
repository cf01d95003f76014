"""Which packages a folder holds.

The folder may be a repository, an environment or a package itself.
"""

import os
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from patchkit.host.tree.tree import SOURCE_FOLDERS, Tree, has_modules, is_project, state_homes

FRAMEWORKS = ("sglang", "vllm")
REPOSITORY_FOLDERS = frozenset(
    {"benchmark", "benchmarks", "csrc", "docs", "examples", "scripts", "test", "tests", "tools"}
)
"""What a repository keeps beside its package."""
BESIDE_THE_PACKAGE = {"benchmarks", "docs", "examples", "scripts", "test", "tests", *SOURCE_FOLDERS}


def regular_in(folder: Path, packages: Sequence[str]) -> list[Tree]:
    """Those of the packages that a folder holds with an `__init__.py`."""
    if folder.name in packages and is_regular_package(folder):
        return [Tree(folder)]
    return _trees(filter(is_regular_package, places_in(folder, packages)))


def namespaces_in(folder: Path, packages: Sequence[str]) -> list[Tree]:
    inside = _trees(filter(is_namespace, places_in(folder, packages)))
    return inside or ([Tree(folder)] if folder.name in packages and is_namespace(folder) else [])


def patched_in(folder: Path) -> list[Tree]:
    if Tree(folder).has_patches and has_modules(folder):
        return [Tree(folder)]
    tops = [*_roots(folder), *([folder.parent] if folder.name in SOURCE_FOLDERS else [])]
    names = patched_names(tops)
    installed = _trees(filter(has_modules, places_in(folder, names)))
    # An uninstall takes the package and leaves its state, which `revert` still has to reach.
    uninstalled = _trees(root / name for root in _roots(folder) for name in names)
    return [tree for tree in installed or uninstalled if tree.has_patches]


def patched_names(roots: Iterable[Path]) -> list[str]:
    homes = (home for root in roots for home in state_homes(root))
    return sorted({state.name for home in homes for state in home.glob("*")})


def all_in(folder: Path) -> list[Tree]:
    """All the packages in a folder, except a repository's tests, docs and the like."""
    above = takewhile(lambda parent: not is_project(parent), (folder, *folder.parents))
    if any(is_regular_package(parent) for parent in above if parent != folder):
        return []  # a part of a package
    if folder.name not in SOURCE_FOLDERS and not is_project(folder) and _is_package(folder):
        return [Tree(folder)]
    for is_wanted in (is_regular_package, _is_package):
        for parent in _parents(folder):
            candidates = [
                child
                for child in sorted(parent.glob("*"))
                if child.name.isidentifier() and child.name not in BESIDE_THE_PACKAGE
            ]
            if found := list(filter(is_wanted, candidates)):
                return _trees(found)
    return []


def is_namespace(folder: Path) -> bool:
    """Whether a folder has modules, and is not a repository or an environment of that name."""
    is_other = is_project(folder) or is_environment(folder) or regular_in(folder, [folder.name])
    return not is_other and has_modules(folder)


def is_environment(folder: Path) -> bool:
    return (folder / "bin" / "python").exists()


def places_in(folder: Path, names: Sequence[str]) -> list[Path]:
    """Every path at which a folder could hold a top-level package of one of these names."""
    return [parent / name for parent in _parents(folder) for name in names]


def paths_to(tree: Tree, target: Path) -> list[Path]:
    """The unresolved paths in a target that lead to the tree's folder."""
    if os.path.realpath(target) == str(tree.folder):
        return [target]
    return [place for parent in _parents(target) for place in entries_of(parent, tree)]


def entries_of(parent: Path, tree: Tree) -> list[Path]:
    """The entries of a folder that are the tree's folder, or a link to it."""
    try:
        with os.scandir(parent) as entries:
            found = [
                entry.path for entry in entries if entry.name == tree.package or entry.is_symlink()
            ]
    except OSError:  # a search path has zip files, and folders that do not exist
        return []
    return [Path(path) for path in found if os.path.realpath(path) == str(tree.folder)]


def link_out_of_environment(package: Path) -> Path | None:
    """The link, if any, that puts a package's folder outside the environment that lists it."""
    inside = [package]
    if package.parent.name in ("site-packages", "dist-packages"):
        is_standard = package.parent.match("lib*/python*/*")
        inside += package.parents[: 3 if is_standard else 1]
    if package.resolve().is_relative_to(inside[-1].parent.resolve()):
        return None
    return next(filter(Path.is_symlink, inside), None)


def is_regular_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _is_package(folder: Path) -> bool:
    """Any folder could pass for a namespace package, so one counts only where packages are kept."""
    parent = folder.parent
    is_placed = (
        parent.name in SOURCE_FOLDERS or is_project(parent) or any(parent.glob("*.dist-info"))
    )
    return is_regular_package(folder) or (is_placed and is_namespace(folder))


def _parents(folder: Path) -> list[Path]:
    return [*(folder / name for name in SOURCE_FOLDERS), *_roots(folder)]


def _roots(folder: Path) -> list[Path]:
    return [folder, *sorted(folder.glob("lib*/python*/*-packages"))]


def _trees(folders: Iterable[Path]) -> list[Tree]:
    return list(dict.fromkeys(Tree(folder.resolve()) for folder in folders))
