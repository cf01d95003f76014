"""Deciding whether a patch's files outside an installed package may be left out.

A pull request's tests and build files have no place in an install, so they are left out. A file
of another installed package, or one that Python would import, must not be.
"""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from patchkit.host.dispatch import TargetSpec, on_host
from patchkit.host.errors import first_few, refusal
from patchkit.host.tree.distribution import canonicalize_name
from patchkit.host.tree.find import packages_in
from patchkit.host.tree.interpreter import probe, serving_interpreter
from patchkit.host.tree.layout import FRAMEWORKS, REPOSITORY_FOLDERS, is_regular_package
from patchkit.host.tree.tree import SOURCE_FOLDERS, Tree

BUILD_FOLDERS = frozenset({"build", "cmake", "docker", "packaging", "requirements"})
"""Folders of a repository that share their names with packages that are often installed."""

_SITE_FOLDERS = ("site-packages", "dist-packages")
_MAX_LISTED = 10

_Parts = tuple[str, ...]


def require_none_left_out(
    name: str,
    tree: Tree,
    paths: Sequence[str],
    added: Collection[str] = (),
    imports: Collection[str] = (),
) -> None:
    """Raise if any of a patch's `paths` is outside the package, but matters to the target.

    `added` are the new files among them. `imports` are the top-level names that the patch imports.
    """
    outside = tuple(dict.fromkeys(path for path in paths if tree.locate(path) is None))
    if not outside:
        return
    needed = installed_outside(tree, outside)
    needed += [
        path
        for path in outside
        if path in added and path not in needed and _would_be_imported(path, imports)
    ]
    if needed:
        raise refusal(
            f"{name} changes files of this environment that are outside the package {tree.package}",
            "if they are in packages, name the environment with --python; or use --exclude",
            *first_few((f"beside {tree.package}: {path}" for path in needed), _MAX_LISTED),
            place=str(tree.root),
        )


@on_host
def installed_outside(tree: Tree, paths: Sequence[str]) -> list[str]:
    """Return the paths that lie in another installed package, in metadata or in the tree's root."""
    split = {path: PurePosixPath(path).parts for path in paths}
    names = {parts[index] for parts in split.values() for index in _package_indexes(parts)}
    packages = _find_packages(tree, names - {tree.package})
    return [
        path
        for path, parts in split.items()
        if _is_environment_file(tree, parts)
        or any(_is_in_package(parts, index, packages) for index in _package_indexes(parts))
    ]


def possible_packages(paths: Sequence[str]) -> list[str]:
    """Return the folder names in a diff's paths that could be top-level packages."""
    return list(
        dict.fromkeys(parts[index] for path in paths for parts, index in _package_positions(path))
    )


@on_host
def packages_by_path(
    where: TargetSpec, paths: Sequence[str], known: Sequence[Tree] = ()
) -> dict[str, Tree]:
    """Return the target's package for each of a diff's paths that lies in one."""
    # Any folder of scripts looks like a namespace package, so one counts only if it is installed.
    found = [
        tree
        for tree in packages_in(where, possible_packages(paths))
        if tree.distributions or is_regular_package(tree.folder)
    ]
    trees = {tree.package: tree for tree in (*reversed(found), *known)}
    folders = {name: tree.folder for name, tree in trees.items()}
    positions = [
        (path, parts, index) for path in paths for parts, index in _package_positions(path)
    ]
    # Existing files show the diff's prefix, which then places the new files too.
    prefixes = {
        parts[:index] for _, parts, index in positions if _is_in_package(parts, index, folders)
    }
    result: dict[str, Tree] = {}
    for path, parts, index in positions:
        if parts[:index] in prefixes and _is_in_package(parts[index:], 0, folders):
            result.setdefault(path, trees[parts[index]])
    return result


def _package_positions(path: str) -> Iterator[tuple[_Parts, int]]:
    """Yield a path's parts with the index of each one that could be the package's name."""
    parts = PurePosixPath(path.rpartition("-packages/")[2]).parts
    if parts[:1] in (("a",), ("b",)):
        parts = parts[1:]
    for index in _package_indexes(parts):
        yield parts, index
        if parts[index] in FRAMEWORKS:
            return


def _is_environment_file(tree: Tree, parts: _Parts) -> bool:
    path = "/".join(parts)
    if any(part in _SITE_FOLDERS or part.endswith(".dist-info") for part in parts[:-1]):
        return True
    if not (tree.distributions or tree.root.name in _SITE_FOLDERS):
        return os.path.lexists(tree.root / path)
    if parts[0] == "bin":
        return (tree.root / "../../.." / path).is_file()
    if len(parts) == 1 and _is_importable(path):
        return os.path.lexists(tree.root / path)
    # Other wheels leave a tests/ or a README in site-packages, so ask this package's RECORD.
    return any(distribution.has_file(path) for distribution in tree.distributions)


def _package_indexes(parts: _Parts) -> Iterator[int]:
    """Yield the indexes of the folders in a path that could be a top-level package."""
    for index, part in enumerate(parts[:-1]):
        if part in REPOSITORY_FOLDERS or part.endswith(("_test", "_tests")):
            return
        if (
            part.isidentifier()
            and part not in SOURCE_FOLDERS
            and part not in sys.stdlib_module_names
        ):
            yield index


def _find_packages(tree: Tree, names: set[str]) -> dict[str, Path]:
    """Return the folders of the named packages, beside the tree or elsewhere on its import path."""
    folders = {name: tree.root / name for name in names if os.path.isdir(tree.root / name)}
    if (others := names - folders.keys()) and (
        interpreter := serving_interpreter(tree, TargetSpec())
    ):
        found = probe(interpreter.executable, sorted(others)).trees
        folders |= {other.package: other.folder for other in found}
    return folders


def _is_in_package(parts: _Parts, index: int, packages: dict[str, Path]) -> bool:
    """Whether the path from `index` on is a file of an installed package, or belongs in one."""
    name = parts[index]
    if name not in packages:
        return False
    file = packages[name].joinpath(*parts[index + 1 :])
    is_top_level = _is_import_root(parts[:index], name)
    if os.path.lexists(file):
        return is_top_level or file.name != "__init__.py"  # any folder may have one of those
    if name in BUILD_FOLDERS or not is_top_level:
        return False
    return file.suffix == ".py" or (index == 0 and os.path.isdir(file.parent))


def _is_import_root(folder: _Parts, package: str) -> bool:
    """Whether a repository would keep the package here, as in kernels/src/ or gpu/python/."""
    if folder[-1:] == ("src",):  # projects in other languages have one too
        folder = folder[:-1]
    return (
        not folder
        or folder[-1] == "python"
        or canonicalize_name(folder[-1]) == canonicalize_name(package)
    )


def _would_be_imported(path: str, imports: Collection[str]) -> bool:
    """Whether a new file is a top-level module or package, or one that the patch imports."""
    parts = PurePosixPath(path).parts
    if len(parts) == 1:
        return _is_importable(path)
    folders = [parts[index] for index in _package_indexes(parts)]
    if parts[1:] == ("__init__.py",) and folders and parts[0] not in BUILD_FOLDERS:
        return True
    return path.endswith(".py") and any(folder in imports for folder in folders)


def _is_importable(name: str) -> bool:
    return name.endswith((".py", ".pth")) and name not in ("setup.py", "conftest.py")
