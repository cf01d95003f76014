"""What to say when the options lead to no tree, or to several."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.tree import layout
from patchkit.host.tree.interpreter import Interpreter
from patchkit.host.tree.tree import Tree

TARGET_FORMS = (
    "give --target a repository root, the package's folder, a site-packages folder, a virtual "
    "environment, or a release such as sglang==0.5.9"
)
_MOST_LISTED = 10


def not_imported(
    packages: Sequence[str], interpreter: Interpreter | None, was_named: bool
) -> PatchkitError:
    if interpreter and interpreter.single_files:
        return _single_file(interpreter.single_files[0])
    if interpreter and was_named:
        return refusal(
            f"{interpreter.executable} cannot find {' or '.join(packages)}",
            "give --python the serving interpreter, or name the tree with --target",
        )
    return refusal(
        f"the active environment has no {' or '.join(packages)}",
        "name the tree with --target, or the serving interpreter with --python",
    )


def not_in(folder: Path, packages: Sequence[str]) -> PatchkitError:
    for file in filter(Path.is_file, layout.places_in(folder, [f"{it}.py" for it in packages])):
        return _single_file(file)
    near = filter(Path.is_dir, (*folder.parents, *(folder / package for package in packages)))
    trees = [tree for other in near for tree in layout.regular_in(other, packages)]
    related = [it for it in trees if folder.is_relative_to(it.root) or it.root.parent == folder]
    return refusal(f"there is no {' or '.join(packages)} in {folder}", _suggestion(related))


def no_package_in(folder: Path) -> PatchkitError:
    around = [Tree(it) for it in reversed(folder.parents) if layout.is_regular(it)]
    return refusal(f"there is no top-level package in {folder}", _suggestion(around))


def several(trees: Sequence[Tree]) -> PatchkitError:
    options = first_few(map(_option, trees), _MOST_LISTED)
    return refusal(f"{len(trees)} trees could be meant", "choose one of these", *options)


def not_active(patched: Tree, active: Tree) -> PatchkitError:
    return refusal(
        f"the patched {patched.package} is not the install that the active environment uses",
        "choose one of these",
        f"patched: {_option(patched)}",
        f"active, with no patches: {_option(active)}",
    )


def shared(link: Path, tree: Tree) -> PatchkitError:
    return refusal(
        f"{link.name} is a link to a folder that other environments may share",
        "replace the link with a copy of the folder; or, to change every environment that uses "
        f"it, name the folder itself: {_option(tree)}",
        f"leads to: {link.resolve()}",
        place=str(link),
    )


def _single_file(file: Path) -> PatchkitError:
    return refusal(
        f"{file.name} is a single file, and patchkit patches packages only",
        "change it by hand, or patch the package that imports it",
        place=str(file),
    )


def _suggestion(trees: Sequence[Tree]) -> str:
    return f"did you mean {_option(trees[0])}?" if trees else TARGET_FORMS


def _option(tree: Tree) -> str:
    return f"--target {shlex.quote(str(tree.folder))}"
