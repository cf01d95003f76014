"""Files that lie beside a package which is in no repository. A patch has no place for them."""

import os
from collections.abc import Sequence
from pathlib import PurePosixPath

from patchkit.host.dispatch import on_host
from patchkit.host.errors import first_few, refusal
from patchkit.host.tree.layout import REPOSITORY_FOLDERS
from patchkit.host.tree.marks import LAYOUTS
from patchkit.host.tree.tree import Tree

_SITE_FOLDERS = ("site-packages", "dist-packages")
_MOST_LISTED = 10


def require_none_left_out(name: str, tree: Tree, paths: Sequence[str]) -> None:
    """A patch's paths outside the package may be left out only where the target lacks them."""
    outside = tuple(dict.fromkeys(path for path in paths if tree.locate(path) is None))
    if outside and (held := held_beside(tree, outside)):
        raise refusal(
            f"{name} changes files that this target has beside the package {tree.package}",
            "a patch is for one package: make a diff for each, and change single files by hand",
            *first_few((f"beside {tree.package}: {path}" for path in held), _MOST_LISTED),
            place=str(tree.root),
        )


@on_host
def held_beside(tree: Tree, paths: Sequence[str]) -> list[str]:
    """Those that mean another package, an installer's metadata, or some other file of the root."""
    return [path for path in paths if _is_held(tree, PurePosixPath(path).parts)]


def _is_held(tree: Tree, parts: tuple[str, ...]) -> bool:
    if any(part in _SITE_FOLDERS or part.endswith(".dist-info") for part in parts[:-1]):
        return True
    is_site = bool(tree.distributions) or tree.root.name in _SITE_FOLDERS
    if is_site and parts[0] == "bin" and (tree.root / "../../.." / "/".join(parts)).is_file():
        return True
    if parts[0] in REPOSITORY_FOLDERS or (len(parts) == 1 and not _is_importable(parts[0])):
        # Careless wheels leave a tests/ or a README in site-packages, and these are not ours.
        path = "/".join(parts)
        if is_site:
            return any(distribution.has_file(path) for distribution in tree.distributions)
        return os.path.lexists(tree.root / path)
    # A repository may hold a second package, as in kernels/python/kernels/.
    starts = [index + 1 for index, part in enumerate(parts[:-2]) if part in LAYOUTS]
    tops = {parts[start] for start in (0, *starts)} - {tree.package, *LAYOUTS}
    return any(os.path.lexists(tree.root / top) for top in tops)


def _is_importable(name: str) -> bool:
    return name.endswith((".py", ".pth")) and name not in ("setup.py", "conftest.py")
