"""Finding the trees that `--target` and `--python` select, or the active environment's.

A per-user list of patched trees lets a bare `revert` work from any folder. It has a file for each
tree, so that runs on different trees need no lock.
"""

import glob
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchkit.host import files
from patchkit.host.dispatch import Location, TargetSpec, on_host
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.folders import user_state
from patchkit.host.store.state_dir import digest
from patchkit.host.tree import layout
from patchkit.host.tree.interpreter import Interpreter, active, all_active, probe
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.host.tree.processes import leads_to
from patchkit.host.tree.tree import Tree, is_single_file

Unpack = Callable[[str, str], Tree]
"""Makes the scratch copy of a package's version. Only the client can, as it may download."""

_RELEASE = re.compile(r"([\w.-]+) *== *([\w.+!-]*)")

_TARGET_FORMS = (
    "give --target a repository root, the package's folder, a site-packages folder, a virtual "
    "environment, or a release such as sglang==0.5.9"
)
_MAX_LISTED = 10


@on_host
def tree_to_patch(
    where: TargetSpec, packages: Sequence[str], unpack: Unpack, preferred: Sequence[str] = ()
) -> Tree:
    """The target's tree of one of `packages`. With no target, the active environment's."""
    target, python = where.target, where.python
    if trees := _found(packages, target, python, unpack):
        return _only([tree for tree in trees if tree.package in preferred] or trees)
    raise _not_there(packages, target, python)


@on_host
def patched_in_target(where: TargetSpec, unpack: Unpack) -> list[Tree]:
    """The patched packages of the target, or else of the active environment, and of no other."""
    trees = _patched_or_frameworks(where.target, where.python, unpack)
    return _each_package_once([tree for tree in trees if tree.has_patches])


@on_host
def patched_packages(
    where: TargetSpec, unpack: Unpack, packages: Callable[[], Sequence[str]] = tuple
) -> list[Tree]:
    """The patched packages of the target; if there are none, at most one unpatched tree.

    With no target, this user's patched trees must belong to one environment. They are refused if
    the active environment has another copy of their package, or of one of the `packages` that the
    command is about. That function is slow, and is called only if it matters.
    """
    target, python = where.target, where.python
    if target is not None or python is not None:
        if trees := _patched_or_frameworks(target, python, unpack):
            return _each_package_once(trees) if trees[0].has_patches else [_only(trees)]
        trees = [] if target is None else _all_in(target)
        return trees if len(trees) == 1 else []
    known, imported = patched_trees(), _imported(None)
    real = [tree for tree in known if tree.kind not in ("scratch", "uninstalled")]
    # The active tree may have been patched by another user, or while an image was built.
    real += [tree for tree in imported if tree.has_patches and tree not in real]
    if not (patched := real or known):
        frameworks = [tree for tree in imported if tree.package in FRAMEWORKS]
        return frameworks if len(frameworks) == 1 else []
    if set(patched) <= set(imported):
        return _each_package_once(patched)
    if len({tree.root for tree in patched}) > 1:
        raise _several_trees_error(patched)
    if imported:
        relevant = {*(tree.package for tree in patched), *packages()}
        for tree in imported:
            if tree.package in relevant and tree not in patched:
                raise _not_active_error(patched, tree)
    return _each_package_once(patched)


@on_host
def packages_in(where: TargetSpec, names: Sequence[str]) -> list[Tree]:
    """The target's packages that have one of these names. A release as the target has none."""
    if isinstance(where.target, Tree) or named_release(where.target):
        return []
    trees: list[Tree] = []
    python = where.python
    if where.target is not None:
        folder = _folder(where.target)
        for name in names:
            trees += layout.regular_in(folder, [name]) or layout.namespaces_in(folder, [name])
        if not layout.is_environment(folder):
            return trees
        python = folder  # an editable install lies elsewhere
    missing = [name for name in names if name not in {tree.package for tree in trees}]
    interpreter = _interpreter(python, missing) if missing else None
    if interpreter:
        trees += [tree for tree in interpreter.trees if tree.package in missing]
    return trees


@on_host
def require_own_copy(tree: Tree, where: TargetSpec) -> None:
    """Refuse to change, by way of one environment, an install that others may share.

    An environment can reach such an install through a link, a `.pth` file or the system's
    site-packages. A repository is an editable install, and is shared on purpose.
    """
    target, python = where.target, where.python
    if tree.is_repository or isinstance(target, Tree) or named_release(target):
        return
    if target is not None:
        folder = Path(os.path.abspath(os.path.expanduser(target)))
        if places := layout.paths_to(tree, folder):
            _require_no_link_out(places[0], tree)
        if places or not layout.is_environment(folder):
            return
        python = folder
    if python and _lies_in_environment_of(python, tree):  # the usual case needs no process
        return
    interpreter = _interpreter(python, [tree.package])
    if interpreter is None or tree not in interpreter.trees:
        return
    for entry in interpreter.search_path:
        if places := layout.entries_of(entry, tree):
            _require_no_link_out(places[0], tree)
            break
    if tree.kind == "installed" and not _is_installed_for(interpreter, tree):
        raise _shared_install_error(interpreter, tree)


@on_host
def any_tree(where: TargetSpec, unpack: Unpack, likely: Sequence[str] = ()) -> Tree:
    """The target's tree, if no patch names its package. `likely` packages are tried first."""
    target, python = where.target, where.python
    unlikely = layout.BESIDE_THE_PACKAGE | sys.stdlib_module_names
    likely = [name for name in likely if name.isidentifier() and name not in unlikely]
    named = _found(likely, target, python, unpack) if likely else []
    # Any folder of scripts passes for a namespace package, so its name is a weak sign.
    sure = [tree for tree in named if tree.distributions or not layout.is_namespace(tree.folder)]
    if trees := sure or _patched_or_frameworks(target, python, unpack) or named:
        by_name = ([tree for tree in trees if tree.package == name] for name in likely)
        return _only(next(filter(None, by_name), trees))
    if target is None:
        raise _not_there(FRAMEWORKS, target, python)
    return _only(_all_in(target))


@on_host
def names_environment(where: TargetSpec) -> bool:
    """Whether the options select a whole environment, as opposed to one folder of packages."""
    if where.target is None or named_release(where.target):
        return where.target is None
    return layout.is_environment(Path(os.path.expanduser(where.target)))


@on_host
def knows_patched_trees(where: TargetSpec) -> bool:
    return bool(patched_trees())


@contextmanager
def selected_by(option: str) -> Iterator[None]:
    """Make the errors of finding a tree name `option`, such as `--base`, and not `--target`."""
    try:
        yield
    except PatchkitError as error:
        problems = (
            replace(
                problem,
                next_step=problem.next_step.replace("--target ", f"{option} "),
                details=tuple(line.replace("--target ", f"{option} ") for line in problem.details),
            )
            for problem in error.problems
        )
        raise type(error)(*problems) from error.__cause__


def named_release(target: Location) -> re.Match[str] | None:
    return _RELEASE.fullmatch(target.strip()) if isinstance(target, str) else None


def remember_tree(tree: Tree) -> None:
    entry, folder = _registry_entry(tree), os.fsencode(tree.folder)
    if files.read(entry) != folder:  # rewriting could damage a good entry
        entry.parent.mkdir(parents=True, exist_ok=True)
        files.create(entry, folder, files.Access.of(entry))


def forget_tree(tree: Tree) -> None:
    with suppress(OSError):  # an entry whose tree has no patches is ignored anyway
        if not tree.has_patches:  # or leftovers, which a bare command must be able to find
            _registry_entry(tree).unlink()


def patched_trees() -> list[Tree]:
    """The trees that this user has patched, and that still have patches."""
    found = []
    for entry in glob.glob(f"{glob.escape(str(user_state()))}/trees/*"):
        with suppress(OSError):  # a tree that cannot be read must not block the others
            tree = Tree(Path(os.fsdecode(files.read(Path(entry)) or b"")))
            is_complete = os.path.basename(entry) == _registry_entry(tree).name
            if is_complete and tree.has_patches:
                found.append(tree)
    return sorted(found, key=lambda tree: tree.folder)


def _require_no_link_out(package: Path, tree: Tree) -> None:
    if link := layout.link_out_of_environment(package):
        raise _shared_link_error(link, tree)


def _lies_in_environment_of(python: str | os.PathLike[str], tree: Tree) -> bool:
    path = Path(os.path.abspath(os.path.expanduser(python)))
    environment = path if path.is_dir() else path.parent.parent
    return layout.is_environment(environment) and tree.folder.is_relative_to(environment.resolve())


def _is_installed_for(interpreter: Interpreter, tree: Tree) -> bool:
    """Whether it lies in the interpreter's environment, the user's site-packages or PYTHONPATH."""
    user_base = os.path.expanduser(os.environ.get("PYTHONUSERBASE") or "~/.local")
    homes = [interpreter.environment, Path(user_base, "lib")]
    on_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if str(tree.folder.parent) in map(os.path.realpath, on_path):
        return True
    return any(tree.folder.is_relative_to(home.resolve()) for home in homes)


def _found(
    packages: Sequence[str], target: Location, python: Location, unpack: Unpack
) -> list[Tree]:
    if target is None:
        interpreter = _interpreter(python, packages)
        return _require_same_names(interpreter.trees if interpreter else [], packages)
    if isinstance(target, Tree):
        return [target]
    if release := named_release(target):
        return [unpack(release[1].lower(), release[2])]
    folder = _folder(target)
    trees = layout.regular_in(folder, packages)
    if not trees and layout.is_environment(folder):  # an editable install lies elsewhere
        trees = list(probe(folder, packages).trees)
    return _require_same_names(trees or layout.namespaces_in(folder, packages), packages)


def _require_same_names(trees: Sequence[Tree], packages: Sequence[str]) -> list[Tree]:
    """Refuse a link to a folder of another name, since a tree is named after its real folder."""
    if renamed := [tree for tree in trees if tree.package not in packages]:
        raise refusal(
            "the package is a link to a folder of another name, which others may share",
            "replace the link with a copy of the folder",
            place=str(renamed[0].folder),
        )
    return list(trees)


def _patched_or_frameworks(target: Location, python: Location, unpack: Unpack) -> list[Tree]:
    if target is None:
        trees = _imported(python)
    elif isinstance(target, Tree) or named_release(target):
        trees = _found((), target, python, unpack)
    elif trees := layout.patched_in(folder := _folder(target)):
        # Editable installs lie elsewhere. Reading files finds them sooner than asking Python.
        sites = list(folder.glob("lib/python*/site-packages"))
        for tree in patched_trees() if sites else ():
            is_new = tree.package not in {found.package for found in trees}
            if is_new and any(leads_to(site, tree) for site in sites):
                trees.append(tree)
    else:
        trees = layout.regular_in(folder, FRAMEWORKS)
        if layout.is_environment(folder):
            trees = list(dict.fromkeys([*trees, *_imported(folder)]))
    return [tree for tree in trees if tree.has_patches] or [
        tree
        for tree in trees
        if tree.package in FRAMEWORKS or tree.kind == "scratch" or tree == target
    ]


def _imported(python: Location) -> list[Tree]:
    """The frameworks that an interpreter imports, and its other packages that may have patches.

    By default, each package comes from the first activated environment that has it.
    """
    packages = sorted({*FRAMEWORKS, *(tree.package for tree in patched_trees())})
    trees: list[Tree] = []
    for interpreter in all_active(packages) if python is None else [probe(python, packages)]:
        found = list(interpreter.trees)
        if others := set(layout.patched_names(interpreter.search_path)).difference(packages):
            found += probe(interpreter.executable, sorted(others)).trees
        known = {tree.package for tree in trees}
        trees += [tree for tree in found if tree.package not in known]
    return trees


def _interpreter(python: Location, packages: Sequence[str]) -> Interpreter | None:
    return active(packages) if python is None else probe(python, packages)


def _folder(target: str | os.PathLike[str]) -> Path:
    folder = Path(os.path.expanduser(target))
    if not target or not (folder.is_dir() or is_single_file(folder)):
        problem = "is not a folder" if target and folder.exists() else "does not exist"
        raise refusal(f"the path {os.fspath(target)!r} {problem}", _TARGET_FORMS)
    return folder.resolve()


def _all_in(target: str | os.PathLike[str]) -> list[Tree]:
    if trees := layout.all_in(folder := _folder(target)):
        return trees
    raise _no_package_error(folder)


def _not_there(packages: Sequence[str], target: Location, python: Location) -> PatchkitError:
    if target is None:
        return _not_imported_error(packages, _interpreter(python, packages), python is not None)
    return _not_in_error(_folder(target), packages)


def _only(trees: list[Tree]) -> Tree:
    if len(trees) > 1:
        raise _several_trees_error(trees)
    return trees[0]


def _each_package_once(trees: list[Tree]) -> list[Tree]:
    if len({tree.package for tree in trees}) < len(trees):
        raise _several_trees_error(trees)
    return sorted(trees, key=lambda tree: (tree.package not in FRAMEWORKS, tree.package))


def _registry_entry(tree: Tree) -> Path:
    return user_state() / "trees" / str(digest(os.fsencode(tree.folder)))


def _not_imported_error(
    packages: Sequence[str], interpreter: Interpreter | None, was_named: bool
) -> PatchkitError:
    if interpreter and interpreter.compiled_files:
        return _compiled_file_error(interpreter.compiled_files[0])
    if interpreter and was_named:
        return refusal(
            f"{interpreter.executable} cannot find {' or '.join(packages)}",
            "give --python the serving interpreter, or name the tree with --target",
        )
    patched = [f"patched: {_option(tree)}" for tree in patched_trees() if tree.package in packages]
    return refusal(
        f"the active environment has no {' or '.join(packages)}",
        "name the tree with --target, or the serving interpreter with --python",
        *first_few(patched, _MAX_LISTED),
    )


def _not_in_error(folder: Path, packages: Sequence[str]) -> PatchkitError:
    near = filter(Path.is_dir, (*folder.parents, *(folder / package for package in packages)))
    trees = [tree for other in near for tree in layout.regular_in(other, packages)]
    related = [
        tree for tree in trees if folder.is_relative_to(tree.root) or tree.root.parent == folder
    ]
    return refusal(f"there is no {' or '.join(packages)} in {folder}", _suggestion(related))


def _no_package_error(folder: Path) -> PatchkitError:
    around = [
        Tree(parent) for parent in reversed(folder.parents) if layout.is_regular_package(parent)
    ]
    return refusal(f"there is no top-level package in {folder}", _suggestion(around))


def _several_trees_error(trees: Sequence[Tree]) -> PatchkitError:
    options = first_few(map(_option, trees), _MAX_LISTED)
    return refusal(f"found {len(trees)} matching installs", "choose one of these", *options)


def _not_active_error(trees: Sequence[Tree], active: Tree) -> PatchkitError:
    """The patched `trees` share a root, which selects them all."""
    patched = next((tree for tree in trees if tree.package == active.package), trees[0])
    option = _option(patched) if len(trees) == 1 else f"--target {shlex.quote(str(patched.root))}"
    return refusal(
        f"the patched {patched.package} is not the install that the active environment uses",
        "choose one of these",
        f"patched: {option}",
        f"active, with no patches: {_option(active)}",
    )


def _shared_link_error(link: Path, tree: Tree) -> PatchkitError:
    return refusal(
        f"{link.name} is a link to a folder that other environments may share",
        "replace the link with a copy of the folder; or, to change every environment that uses "
        f"it, name the folder itself: {_option(tree)}",
        f"leads to: {link.resolve()}",
        place=str(link),
    )


def _shared_install_error(interpreter: Interpreter, tree: Tree) -> PatchkitError:
    return refusal(
        f"{tree.package} is installed outside {interpreter.environment}, in a folder that other "
        "environments may share",
        f"install {tree.package} in this environment; or, to change every environment that uses "
        f"it, name the folder itself: {_option(tree)}",
        place=str(tree.folder),
    )


def _compiled_file_error(file: Path) -> PatchkitError:
    return refusal(
        f"{file.name} is compiled, so it has no source to patch",
        "patch its source and build it again",
        place=str(file),
    )


def _suggestion(trees: Sequence[Tree]) -> str:
    return f"did you mean {_option(trees[0])}?" if trees else _TARGET_FORMS


def _option(tree: Tree) -> str:
    return f"--target {shlex.quote(str(tree.folder))}"
