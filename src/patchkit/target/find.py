"""From `--target` and `--python`, or neither, to one tree."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from patchkit.errors import PatchkitError, refusal
from patchkit.progress import Progress
from patchkit.target import registry
from patchkit.target.interpreter import Location, active_trees, probe
from patchkit.target.tree import Tree, state_homes

FRAMEWORKS = ("sglang", "vllm")
_RELEASE = re.compile(r"([\w.-]+) *== *([\w.+!-]*)")
_TARGET_FORMS = (
    "give --target a repository root, the package's folder, a site-packages folder, a virtual "
    "environment, or a release such as sglang==0.5.9"
)


def tree_to_patch(
    packages: Sequence[str], target: Location, python: Location, progress: Progress
) -> Tree:
    """The tree of one of `packages` that was named, or else the active environment's."""
    if target is not None or python is not None:
        return _only(_named(packages, target, python, progress))
    if trees := active_trees(packages):
        return _only(trees)
    raise refusal(
        f"the active environment has no {' or '.join(packages)}",
        "name the tree with --target, or the serving interpreter with --python",
    )


def patched_tree(target: Location, python: Location, progress: Progress) -> Tree | None:
    """The tree that was named, or else the one that has patches, or else the active one."""
    known = registry.patched_trees()
    packages = list(dict.fromkeys([*FRAMEWORKS, *(tree.package for tree in known)]))
    if target is not None or python is not None:
        trees = _named(packages, target, python, progress, any_patched=True)
        return _only([tree for tree in trees if tree.has_patches] or trees)
    if real := [tree for tree in known if tree.kind not in ("scratch", "uninstalled")]:
        return _only(real)
    # The active tree may have been patched by another user, or while an image was built.
    active = active_trees(FRAMEWORKS)
    if patched := [tree for tree in active if tree.has_patches] or known:
        return _only(patched)
    return active[0] if len(active) == 1 else None


def _named(
    packages: Sequence[str],
    target: Location,
    python: Location,
    progress: Progress,
    any_patched: bool = False,
) -> list[Tree]:
    sought = " or ".join(packages)
    if target is None:
        interpreter = probe(python or "", packages)
        if not interpreter.trees:
            raise refusal(
                f"{interpreter.executable} cannot find {sought}",
                "give --python the serving interpreter, or name the tree with --target",
            )
        return list(interpreter.trees.values())
    if isinstance(target, Tree):
        return [target]
    if isinstance(target, str) and (release := _RELEASE.fullmatch(target.strip())):
        from patchkit.snapshots.scratch import scratch_tree  # late: most runs never download

        return [scratch_tree(release[1].lower(), release[2], progress)]
    folder = Path(os.path.expanduser(target))
    if not target or not folder.is_dir():
        problem = "is not a folder" if target and folder.exists() else "does not exist"
        raise refusal(f"the target {os.fspath(target)!r} {problem}", _TARGET_FORMS)
    trees = _trees_in(folder.resolve(), packages, any_patched)
    if not trees and (folder / "bin" / "python").exists():  # an editable install lies elsewhere
        trees = list(probe(folder, packages).trees.values())
    if not trees:
        raise _not_there(folder.resolve(), packages)
    return trees


def _trees_in(folder: Path, packages: Sequence[str], any_patched: bool) -> list[Tree]:
    itself = Tree(folder)
    if _is_package(folder) and (folder.name in packages or (any_patched and itself.has_patches)):
        return [itself]
    roots = [folder, *sorted(folder.glob("lib*/python*/*-packages"))]
    homes = [home for root in roots for home in state_homes(root)] if any_patched else []
    patched = [state.name for home in homes for state in home.glob("*")]
    candidates = [
        parent / package
        for parent in (folder / "python", folder / "src", *roots)
        for package in (*packages, *patched)
    ]
    trees = [Tree(it.resolve()) for it in candidates if _is_package(it)]
    # An uninstall takes the package and leaves its state, which `revert` still has to reach.
    ghosts = (Tree(root.resolve() / package) for root in roots for package in patched)
    return list(dict.fromkeys(trees or (tree for tree in ghosts if tree.has_patches)))


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _not_there(folder: Path, packages: Sequence[str]) -> PatchkitError:
    near = [*folder.parents, *(folder / package for package in packages)]
    trees = [tree for other in near if other.is_dir() for tree in _trees_in(other, packages, False)]
    related = [it for it in trees if folder.is_relative_to(it.root) or it.root.parent == folder]
    return refusal(
        f"there is no {' or '.join(packages)} in {folder}",
        f"did you mean {_option(related[0])}?" if related else _TARGET_FORMS,
    )


def _only(trees: list[Tree]) -> Tree:
    if len(trees) > 1:
        raise refusal(
            f"{len(trees)} trees could be meant", "choose one of these", *map(_option, trees)
        )
    return trees[0]


def _option(tree: Tree) -> str:
    return f"--target {shlex.quote(str(tree.folder))}"
