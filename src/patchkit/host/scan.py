"""How a tree differs from its pristine files, less what is no edit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from patchkit.host.dispatch import Host
from patchkit.host.private import has_private_name, why_private
from patchkit.host.tree.tree import Tree

_BYTECODE = ("__pycache__", "*.py[co]")
_NO_EDITS = {
    "an editor's backup": ("*~", ".*.sw?", "#*#", ".#*", "*.bak", "*.bak[._0-9-]*", "*.save"),
    "a copy of an original": ("*.orig", "*.py.old", "*.py.backup"),
    "left by a patch tool": ("*.rej", "*.patchkit-new"),
    "a tool's own": (".DS_Store", ".*_cache", ".ipynb_checkpoints", ".idea", ".vscode"),
    "git's or patchkit's own": (".git", ".patchkit"),
}
_COMPILED = ("*.so", "*.so.[0-9]*", "*.o", "*.a", "*.cubin")


@dataclass
class Survey:
    """Paths are relative to the tree's root. `base` says in words what is pristine."""

    tree: Tree
    exclude: Sequence[str] = ()
    base: str = ""
    originals: dict[str, bytes | None] = field(default_factory=dict)
    """The pristine content of each file that differs. None stands for one that is new."""
    modes: dict[str, int] = field(default_factory=dict)
    """Those of pristine files, where they are known."""
    passed_over: dict[str, str] = field(default_factory=dict)

    @property
    def host(self) -> Host | None:
        return self.tree.host

    def admits(self, path: str, *, is_new: bool) -> bool:
        """Whether a file that differs counts as edited. If not, it is noted with the reason.

        Call it on the tree's machine.
        """
        if _has_part(path, _BYTECODE):
            self.passed_over["*.pyc"] = "bytecode"
        elif reason := self._objection(path, is_new):
            self.passed_over[path] = reason
        else:
            return True
        return False

    def _objection(self, path: str, is_new: bool) -> str | None:
        file = self.tree.root / path
        if any(_is_under(path, pattern) for pattern in self.exclude):
            return "excluded"
        if is_new:
            for reason, names in _NO_EDITS.items():
                if _has_part(path, names):
                    return reason
        if any(fnmatchcase(file.name, it) for it in _COMPILED):
            return "compiled"
        if self.tree.is_link(path) or (is_new and file.is_symlink()):
            return "a link"
        if not path.isprintable():
            return "a patch cannot have that name"
        if file.exists() and not file.is_file():
            return "not a regular file"
        if file.exists() and has_private_name(path):
            return "private: named like a file of secrets"
        return why_private(file, self.tree.folder) if is_new and file.exists() else None


def _has_part(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(part, it) for part in PurePosixPath(path).parts for it in patterns)


def _is_under(path: str, pattern: str) -> bool:
    """A pattern names a file or a folder at any depth, or from the root if it begins with `/`."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return fnmatchcase(f"/{path}/", f"{pattern}/*" if pattern[:1] == "/" else f"*/{pattern}/*")
