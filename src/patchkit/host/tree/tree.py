"""The tree that a command works on: its kind, version and state folder, and reading its files."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import ClassVar, Literal, TypeVar

from patchkit.host import files, git
from patchkit.host.caching import cached_property
from patchkit.host.dispatch import Host, on_host
from patchkit.host.errors import refusal
from patchkit.host.files import Access
from patchkit.host.folders import user_cache
from patchkit.host.store.state_dir import Store, folders_above
from patchkit.host.tree.distribution import Distribution, distributions_of, unlisted_version
from patchkit.host.tree.mentions import Use, defined_names, lines_using, word_finder

_T = TypeVar("_T")

Kind = Literal["installed", "checkout", "source", "scratch", "uninstalled"]
_VERSION = re.compile(rb"""^(?:__version__|version)(?: = version)? = ["'](\d[^"']*)["']""", re.M)

# Above the limit for edits, so that a revert can still read a module that has grown.
_MAX_READ_BYTES = 64 * 2**20
_MAX_EDITED_BYTES = 2 * 2**20

_DEFINITION = re.compile(rb"\n(?:class|def|async def) +(\w+)")

SOURCE_FOLDERS = ("python", "src")
"""Where a repository keeps its package, if not at the top."""
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Package:
    """A package's folder, and facts about it. Paths are relative to `root`, as in git."""

    folder: Path
    host: Host | None = field(default=None, kw_only=True)

    FACTS: ClassVar = (
        "root",
        "kind",
        "store",
        "distributions",
        "release",
        "version",
        "is_repository",
        "is_single_file",
    )
    """The properties that are sent along with a tree that was found on another machine."""

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def package(self) -> str:
        return self.folder.name

    @cached_property
    def is_single_file(self) -> bool:
        """Whether this is one module, such as `six.py`. `folder` is then its path without `.py`."""
        return is_single_file(self.folder)

    @property
    def location(self) -> Path:
        """The package's folder, or its single file."""
        return Path(f"{self.folder}.py") if self.is_single_file else self.folder

    @cached_property
    def root(self) -> Path:
        parent = self.folder.parent
        # `pip install --target /opt/python` makes a folder of that name too.
        is_layout = parent.name in SOURCE_FOLDERS and (
            is_project(parent.parent) or (parent.name == "python" and not self.distributions)
        )
        is_top = any((parent / name).exists() for name in (".git", ".patchkit"))
        return parent.parent if is_layout and not is_top else parent

    @cached_property
    def kind(self) -> Kind:
        if self.folder.is_relative_to(scratch_folder()):
            return "scratch"
        if git.folder_of(self.root):
            return "checkout"
        if not has_modules(self.folder):
            return "uninstalled"
        return "installed" if self.distributions or self.release else "source"

    @cached_property
    def store(self) -> Store:
        # A tree that was patched before `git init` keeps its state where it is.
        folders = [home / self.package for home in state_homes(self.root)]
        return Store(self.root, next((folder for folder in folders if folder.is_dir()), folders[0]))

    @property
    def has_patches(self) -> bool:
        return self._has_state()

    @on_host
    def _has_state(self) -> bool:
        return self.store.is_in_use()

    @cached_property
    def distributions(self) -> list[Distribution]:
        return distributions_of(self.folder)

    @property
    def dist_info(self) -> Path | None:
        """None also for a namespace package that several distributions share."""
        return self.distributions[0].folder if len(self.distributions) == 1 else None

    @cached_property
    def release(self) -> str | None:
        """The version that an installer put here."""
        if not self.distributions:
            return unlisted_version(self.folder)
        return self.distributions[0].version if self.dist_info else None

    def release_of(self, paths: Iterable[str]) -> str | None:
        """The installed release that these paths belong to, also in a shared namespace package."""
        if len(self.distributions) < 2:
            return self.release
        return " ".join(sorted({owner.folder.stem for owner in map(self.owner, paths) if owner}))

    def owner(self, path: str) -> Distribution | None:
        """The distribution that has the file, or else the one with a file nearest to it."""
        if not self.in_package(path):
            return None
        file = PurePosixPath(self.as_installed(path))
        starts = (f"{file},", *(f"{folder}/" for folder in file.parents[:-1]))
        for start in starts:
            for distribution in self.distributions:
                if distribution.lists(start):
                    return distribution
        return None

    def shipped_hash(self, path: str) -> str | None:
        """The file's hash in RECORD: empty if it has none there, None if there is no RECORD."""
        owner = self.owner(path)
        return owner.hash_of(self.as_installed(path)) if owner else None

    def is_as_shipped(self, path: str, content: bytes) -> bool:
        owner = self.owner(path)
        return owner is not None and owner.shipped(self.as_installed(path), content)

    @cached_property
    def version(self) -> str | None:
        if self.release:
            return self.release
        for name in ("_version.py", "version.py", "../pyproject.toml"):
            if found := _VERSION.search(files.read(self.folder / name) or b""):
                return found[1].decode(errors="replace")
        return git.describe(self.root) if self.kind == "checkout" else None

    @cached_property
    def is_repository(self) -> bool:
        is_install = self.distributions and self.root == self.folder.parent
        return (is_project(self.root) or is_project(self.folder.parent)) and not is_install

    def locate(self, path: str) -> str | None:
        """Where a file edit's path lies. None if outside the package, and this is no repository."""
        located = self.path_of(self.package) + path.removeprefix(self.package)
        if path.startswith(self.package) and self.in_package(located):
            return located
        return path if self.is_repository else None

    def in_package(self, path: str) -> bool:
        stem = self.path_of(self.package)
        return path == f"{stem}.py" if self.is_single_file else path.startswith(f"{stem}/")

    def as_installed(self, path: str) -> str:
        """A path in the package, as RECORD gives it."""
        return (self.root / path).relative_to(self.folder.parent).as_posix()

    def from_installed(self, name: str) -> str:
        return (self.folder.parent / name).relative_to(self.root).as_posix()

    def is_module(self, path: str) -> bool:
        is_python = self.in_package(path) and path.endswith(".py")
        return is_python and self.as_installed(path).count(".") == 1

    def is_missing_from_copy(self, path: str) -> bool:
        """Whether the release has this file, and a scratch copy does not."""
        owner = self.owner(path) if self.kind == "scratch" and not path.endswith(".py") else None
        return owner is not None and owner.has_file(self.as_installed(path))

    def may_be_missing_from_copy(self, path: str) -> bool:
        """Like `is_missing_from_copy`, but true also for a git ref, whose files are unknown."""
        if self.kind != "scratch" or path.endswith(".py"):
            return False
        is_from_wheel = any(b".dist-info/" in owner.record for owner in self.distributions)
        return self.is_missing_from_copy(path) or not (is_from_wheel and self.in_package(path))

    def path_of(self, module: str) -> str:
        """A module's path without `.py`."""
        return "/".join([*self.folder.parts[len(self.root.parts) : -1], *module.split(".")])

    def module_of(self, path: str) -> str:
        parts = (self.root / path).relative_to(self.folder.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    def place(self, path: str, line: int | None = None) -> str:
        return f"{self.root / path}:{line}" if line else str(self.root / path)


@dataclass(frozen=True)
class Tree(Package):
    """A package, and the reading of its files, on this machine or another."""

    def prefetch(self, modules: Iterable[str] = (), paths: Iterable[str] = ()) -> None:
        """Fetch these files in one round trip, if the tree is on another machine."""
        if self.host is None:
            return
        names = set(modules)
        stems = [*map(self.path_of, names)]
        wanted = {*paths, *(stem + end for stem in stems for end in (".py", "/__init__.py"))}
        around = {*stems, *folders_above(wanted)}
        methods = (Tree.read, Tree.is_folder, Tree.is_link, Tree.mode)
        self.host.call_ahead(
            [
                *((method, (self, path)) for path in wanted | around for method in methods),
                *((Tree.is_compiled, (self, name)) for name in names),
            ]
        )

    @on_host
    def is_link(self, path: str) -> bool:
        """Whether a link leads elsewhere. An installer's links into its cache count as files."""
        file = self.root / path
        is_cached = self.kind == "installed" and file.is_file()
        return os.path.realpath(file.parent) != str(file.parent) or (
            file.is_symlink() and not is_cached
        )

    @on_host
    def mode(self, path: str) -> int | None:
        file = self.root / path
        return files.Access.of(file).mode if file.exists() else None

    @on_host
    def read(self, path: str) -> bytes | None:
        file = self.store.file(path)
        if path.endswith(".py") and file.is_file() and file.stat().st_size > _MAX_READ_BYTES:
            cause = f"the module is larger than {_MAX_READ_BYTES // 2**20} MiB, and is not read"
            raise refusal(cause, "split it up, or leave it out of the patch", place=str(file))
        return files.read(file)

    def read_unchecked(self, path: str) -> bytes | None:
        """A faster `read` for searching many modules. Call it on the tree's machine."""
        file = f"{self.root}/{path}"
        if not os.path.isfile(file) or os.path.getsize(file) > _MAX_READ_BYTES:
            return None
        with open(file, "rb", buffering=0) as stream:
            return stream.read()

    def cache(self, factory: Callable[[], _T]) -> _T:
        """A cache for one command. The hosts of a rollout mostly have the same files, and share it.

        The tree does not hold it, or a caller that keeps a result would keep the cache too.
        """
        return self.host.shared(factory) if self.host else factory()

    @on_host
    def is_folder(self, path: str) -> bool:
        return (self.root / path).is_dir()

    @on_host
    def is_compiled(self, module: str) -> bool:
        stem = self.root / self.path_of(module)
        if self.kind == "scratch" and self.dist_info:  # it has only .py files; RECORD has all
            listed = rf"\n{re.escape(self.path_of(module))}\.[^/,]*so,".encode()
            return bool(re.search(listed, b"\n" + self.distributions[0].record))
        return any(stem.parent.glob(f"{stem.name}.*so"))

    @on_host
    def modules_mentioning(self, names: set[str]) -> list[str]:
        """The paths of the package's modules that have one of these words."""
        if not names:
            return []
        has_a_name = word_finder(names)
        return [path for path, content in self.scan_modules() if has_a_name(content)]

    @on_host
    def defined_names(self) -> dict[str, bytes]:
        """The result of `mentions.defined_names` for each module."""
        return {path: defined_names(content) for path, content in self.scan_modules()}

    @on_host
    def lines_using(self, names: dict[str, Use]) -> dict[str, list[int]]:
        """The result of `mentions.lines_using` for each module that has such lines."""
        found = ((path, lines_using(names, content)) for path, content in self.scan_modules())
        return {path: lines for path, lines in found if lines}

    def scan_modules(self) -> Iterator[tuple[str, bytes]]:
        """The path and content of each of the package's modules. Call it on the tree's machine."""
        if self.is_single_file:
            yield f"{self.path_of(self.package)}.py", self.location.read_bytes()
        else:
            yield from _modules_below(str(self.folder), self.path_of(self.package))


def _modules_below(folder: str, path: str) -> Iterator[tuple[str, bytes]]:
    """With thousands of files, `os.walk` or pathlib would take as long as reading them."""
    try:
        entries = list(os.scandir(folder))
    except OSError:  # Python cannot import from it either
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            if entry.name != "__pycache__":
                yield from _modules_below(entry.path, f"{path}/{entry.name}")
        elif entry.name.endswith(".py") and entry.is_file():
            with open(entry.path, "rb", buffering=0) as stream:
                yield f"{path}/{entry.name}", stream.read()


@on_host
def package_files(tree: Tree) -> list[str]:
    """The package's files and links, by their paths in RECORD."""
    if tree.is_single_file:
        return [tree.location.name]
    entries = tree.folder.rglob("*")
    return _paths(tree, (entry for entry in entries if entry.is_symlink() or not entry.is_dir()))


@on_host
def source_files(tree: Tree) -> list[str]:
    """List the files that a person might edit, by their paths from the root.

    These are the package's and, in a checkout, all that git tracks. Large files are left out.
    """
    paths = set(git.tracked(tree.root)) if tree.kind == "checkout" else set()
    if tree.is_single_file:
        paths.add(f"{tree.path_of(tree.package)}.py")
    for folder, _, names in os.walk(tree.folder):
        parent = os.path.relpath(folder, tree.root)
        paths.update(f"{parent}/{name}" for name in names if not name.endswith((".pyc", ".so")))
    return sorted(
        path
        for path in paths
        if os.path.isfile(file := f"{tree.root}/{path}")
        and os.path.getsize(file) <= _MAX_EDITED_BYTES
    )


@on_host
def files_named(tree: Tree, name: str) -> list[str]:
    return _paths(tree, tree.folder.rglob(glob.escape(name)))


@on_host
def definitions(tree: Tree) -> dict[str, list[str]]:
    """The names of each module's top-level classes and functions, by its path in RECORD."""
    layout = tree.path_of(tree.package).removesuffix(tree.package)
    return {
        path.removeprefix(layout): [name.decode() for name in _DEFINITION.findall(b"\n" + content)]
        for path, content in tree.scan_modules()
    }


@on_host
def git_objects(tree: Tree, hashes: dict[str, str]) -> dict[str, bytes]:
    """The files with these hashes, by path. Those that the checkout's git lacks are left out."""
    found = {
        path: git.blob(tree.root, name, tree.locate(path) or path) for path, name in hashes.items()
    }
    return {path: content for path, content in found.items() if content is not None}


@on_host
def added_since_removal(tree: Tree, path: str) -> list[str] | None:
    """The files that a removed one may have become. None if no history shows its removal."""
    return git.added_since_removal(tree.root, path) if tree.kind == "checkout" else None


@on_host
def uncommitted(tree: Tree) -> set[str]:
    """The files of a checkout that are not as in its commit, by their paths from the root."""
    return git.uncommitted(tree.root)


@on_host
def belongs_to_other_user(tree: Tree) -> bool:
    """Whether a user other than this one and root owns the tree, and so controls its code."""
    owners = {Access.of(folder).owner for folder in (tree.root, tree.folder)}
    return not owners <= {0, os.geteuid()}


def module_name(path: str) -> str:
    """Convert a path such as `pkg/sub/__init__.py` to its module's name, `pkg.sub`."""
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def scratch_folder() -> Path:
    return user_cache().resolve() / "scratch"


def is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in _PROJECT_FILES)


def is_single_file(folder: Path) -> bool:
    if os.path.isdir(folder) or not os.path.isfile(f"{folder}.py"):
        return False
    return not (folder.parent / "__init__.py").exists()


def has_modules(folder: Path) -> bool:
    return (folder / "__init__.py").exists() or is_single_file(folder) or any(folder.rglob("*.py"))


def state_homes(root: Path) -> list[Path]:
    """Folders that may hold a state folder for each package under `root`, the preferred first.

    Never inside the package: it would outlive an uninstall and shadow the next install.
    """
    git_folder = git.folder_of(root)
    return [*([git_folder / "patchkit"] if git_folder else []), root / ".patchkit"]


def _paths(tree: Tree, files: Iterable[Path]) -> list[str]:
    return sorted(file.relative_to(tree.folder.parent).as_posix() for file in files)
