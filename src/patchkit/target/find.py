"""From `--target` and `--python`, or neither, to one tree."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from patchkit.errors import PatchkitError, refusal
from patchkit.progress import Progress
from patchkit.target import layout, registry
from patchkit.target.interpreter import Interpreter, Location, active, probe
from patchkit.target.tree import Tree

FRAMEWORKS = ("sglang", "vllm")
_RELEASE = re.compile(r"([\w.-]+) *== *([\w.+!-]*)")
_MOST_LISTED = 10
_TARGET_FORMS = (
    "give --target a repository root, the package's folder, a site-packages folder, a virtual "
    "environment, or a release such as sglang==0.5.9"
)


def tree_to_patch(
    packages: Sequence[str],
    target: Location,
    python: Location,
    progress: Progress,
    preferred: Sequence[str] = (),
) -> Tree:
    """The tree of one of `packages` that was named, or else the active environment's."""
    if trees := _found(packages, target, python, progress):
        return _only([tree for tree in trees if tree.package in preferred] or trees)
    raise _not_there(packages, target, python)


def patched_tree(target: Location, python: Location, progress: Progress) -> Tree | None:
    """The tree that was named, or else the one that has patches, or else the active one."""
    if target is not None or python is not None:
        if trees := _patched_or_frameworks(target, python, progress):
            return _only(trees)
        trees = [] if target is None else _all_in(target)
        return trees[0] if len(trees) == 1 else None
    known = registry.patched_trees()
    if real := [tree for tree in known if tree.kind not in ("scratch", "uninstalled")]:
        return _only(real)
    # The active tree may have been patched by another user, or while an image was built.
    trees = _patched_or_frameworks(None, None, progress)
    if patched := [tree for tree in trees if tree.has_patches] or known:
        return _only(patched)
    return trees[0] if len(trees) == 1 else None


def any_tree(
    target: Location, python: Location, progress: Progress, likely: Sequence[str] = ()
) -> Tree:
    """The tree that is meant where no patch says which package. `likely` names are tried first."""
    unlikely = layout.BESIDE_THE_PACKAGE | sys.stdlib_module_names
    likely = [name for name in likely if name.isidentifier() and name not in unlikely]
    named = _found(likely, target, python, progress) if likely else []
    # Any folder of scripts passes for a namespace package, so its name is a weak sign.
    sure = [it for it in named if it.distributions or not layout.is_namespace(it.folder)]
    if trees := sure or _patched_or_frameworks(target, python, progress) or named:
        return _only(
            next(
                filter(None, ([it for it in trees if it.package == name] for name in likely)), trees
            )
        )
    if target is None:
        raise _not_there(FRAMEWORKS, target, python)
    return _only(_all_in(target))


def _found(
    packages: Sequence[str], target: Location, python: Location, progress: Progress
) -> list[Tree]:
    if target is None:
        interpreter = _asked(python, packages)
        return list(interpreter.trees) if interpreter else []
    if isinstance(target, Tree):
        return [target]
    if release := _release(target):
        from patchkit.snapshots.scratch import scratch_tree  # late: most runs never download

        return [scratch_tree(release[1].lower(), release[2], progress)]
    folder = _folder(target)
    trees = layout.regular_in(folder, packages)
    if not trees and layout.is_environment(folder):  # an editable install lies elsewhere
        trees = list(probe(folder, packages).trees)
    return trees or layout.namespaces_in(folder, packages)


def _patched_or_frameworks(target: Location, python: Location, progress: Progress) -> list[Tree]:
    if target is None:
        trees = _imported(python)
    elif isinstance(target, Tree) or _release(target):
        trees = _found((), target, python, progress)
    elif not (trees := layout.patched_in(folder := _folder(target))):
        trees = layout.regular_in(folder, FRAMEWORKS)
        if layout.is_environment(folder):
            trees = list(dict.fromkeys([*trees, *_imported(folder)]))
    return [it for it in trees if it.has_patches] or [
        it for it in trees if it.package in FRAMEWORKS or it.kind == "scratch" or it == target
    ]


def _imported(python: Location) -> list[Tree]:
    """An interpreter's frameworks, and every package of its that may have patches."""
    packages = {*FRAMEWORKS, *(tree.package for tree in registry.patched_trees())}
    if (interpreter := _asked(python, sorted(packages))) is None:
        return []
    if others := {*layout.patched_names(interpreter.search_path)} - packages:
        return [*interpreter.trees, *probe(interpreter.executable, sorted(others)).trees]
    return list(interpreter.trees)


def _asked(python: Location, packages: Sequence[str]) -> Interpreter | None:
    return active(packages) if python is None else probe(python, packages)


def _release(target: Location) -> re.Match[str] | None:
    return _RELEASE.fullmatch(target.strip()) if isinstance(target, str) else None


def _folder(target: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.expanduser(target))
    if not target or not folder.is_dir():
        problem = "is not a folder" if target and folder.exists() else "does not exist"
        raise refusal(f"the target {os.fspath(target)!r} {problem}", _TARGET_FORMS)
    return folder.resolve()


def _all_in(target: str | os.PathLike[str]) -> list[Tree]:
    folder = _folder(target)
    if trees := layout.all_in(folder):
        return trees
    around = [
        it for parent in folder.parents[:-1] for it in layout.regular_in(parent, [parent.name])
    ]
    related = [it for it in around if folder.is_relative_to(it.folder)]
    raise refusal(
        f"there is no top-level package in {folder}",
        f"did you mean {_option(related[-1])}?" if related else _TARGET_FORMS,
    )


def _not_there(packages: Sequence[str], target: Location, python: Location) -> PatchkitError:
    sought = " or ".join(packages)
    if target is None:
        interpreter = _asked(python, packages)
        if interpreter and interpreter.single_files:
            return _single_file(interpreter.single_files[0])
        if interpreter and python is not None:
            return refusal(
                f"{interpreter.executable} cannot find {sought}",
                "give --python the serving interpreter, or name the tree with --target",
            )
        return refusal(
            f"the active environment has no {sought}",
            "name the tree with --target, or the serving interpreter with --python",
        )
    folder = _folder(target)
    for file in filter(Path.is_file, layout.places_in(folder, [f"{it}.py" for it in packages])):
        return _single_file(file)
    near = [*folder.parents, *(folder / package for package in packages)]
    trees = [
        tree for other in near if other.is_dir() for tree in layout.regular_in(other, packages)
    ]
    related = [it for it in trees if folder.is_relative_to(it.root) or it.root.parent == folder]
    return refusal(
        f"there is no {sought} in {folder}",
        f"did you mean {_option(related[0])}?" if related else _TARGET_FORMS,
    )


def _single_file(file: Path) -> PatchkitError:
    return refusal(
        f"{file.name} is a single file, and patchkit patches packages only",
        "change it by hand, or patch the package that imports it",
        place=str(file),
    )


def _only(trees: list[Tree]) -> Tree:
    if len(trees) > 1:
        more = [f"and {len(trees) - _MOST_LISTED} more"] if len(trees) > _MOST_LISTED else []
        options = map(_option, trees[:_MOST_LISTED])
        raise refusal(f"{len(trees)} trees could be meant", "choose one of these", *options, *more)
    return trees[0]


def _option(tree: Tree) -> str:
    return f"--target {shlex.quote(str(tree.folder))}"
