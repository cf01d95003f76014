"""One copy of a package: its kind and version, its paths, and where its state lives."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import ClassVar, Literal

from patchkit.host import files, git
from patchkit.host.dispatch import Host, on_host
from patchkit.host.store.state_dir import Store
from patchkit.host.tree.distribution import Distribution, distributions_of, unlisted_version
from patchkit.host.tree.marks import LAYOUTS, has_modules, is_project, scratch_folder, state_homes

Kind = Literal["installed", "checkout", "source", "scratch", "uninstalled"]

_VERSION = re.compile(rb"""^(?:__version__|version)(?: = version)? = ["'](\d[^"']*)["']""", re.M)


@dataclass(frozen=True)
class Package:
    """`folder` is the package's own. Paths are relative to `root`, as git would give them."""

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
    )
    """What comes along when a tree is found on another machine."""

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def package(self) -> str:
        return self.folder.name

    @cached_property
    def root(self) -> Path:
        parent = self.folder.parent
        # `pip install --target /opt/python` makes a folder of that name too.
        is_layout = parent.name in LAYOUTS and (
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
        return Store(self.root, next((it for it in folders if it.is_dir()), folders[0]))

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
        """What an installer put at these paths. It changes when they are upgraded."""
        if len(self.distributions) < 2:
            return self.release
        return " ".join(sorted({it.folder.stem for it in map(self.owner, paths) if it}))

    def owner(self, path: str) -> Distribution | None:
        """The distribution that has the file, or else the one with a file nearest to it."""
        if not self.in_package(path):
            return None
        file = PurePosixPath(self.as_installed(path))
        starts = (f"{file},", *(f"{folder}/" for folder in file.parents[:-1]))
        return next((it for start in starts for it in self.distributions if it.lists(start)), None)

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
        if path.startswith(f"{self.package}/"):
            return self.path_of(self.package) + path.removeprefix(self.package)
        return path if self.is_repository else None

    def in_package(self, path: str) -> bool:
        return path.startswith(f"{self.path_of(self.package)}/")

    def as_installed(self, path: str) -> str:
        """A path in the package, as RECORD gives it."""
        return (self.root / path).relative_to(self.folder.parent).as_posix()

    def from_installed(self, name: str) -> str:
        return (self.folder.parent / name).relative_to(self.root).as_posix()

    def is_module(self, path: str) -> bool:
        is_python = self.in_package(path) and path.endswith(".py")
        return is_python and self.as_installed(path).count(".") == 1

    def withholds(self, path: str) -> bool:
        """Whether the release has this file, and a scratch copy does not."""
        owner = self.owner(path) if self.kind == "scratch" and not path.endswith(".py") else None
        return owner is not None and owner.has_file(self.as_installed(path))

    def path_of(self, module: str) -> str:
        """A module's path without `.py`."""
        return "/".join([*self.folder.parts[len(self.root.parts) : -1], *module.split(".")])

    def module_of(self, path: str) -> str:
        parts = (self.root / path).relative_to(self.folder.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    def place(self, path: str, line: int | None = None) -> str:
        return f"{self.root / path}:{line}" if line else str(self.root / path)
