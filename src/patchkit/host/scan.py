"""Scanning a tree for hand edits, against a git commit or the hashes of a release.

Editor backups and build products are skipped. So are files that may hold secrets, since people
share and commit patches.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from patchkit.host.dispatch import Host, on_host
from patchkit.host.errors import refusal
from patchkit.host.git import attempt
from patchkit.host.redaction import is_secret_file
from patchkit.host.tree.distribution import Distribution, has_hash
from patchkit.host.tree.tree import Tree, package_files

_BYTECODE = ("__pycache__", "*.py[co]")
_NO_EDITS = {
    "an editor's backup": ("*~", ".*.sw?", "#*#", ".#*", "*.bak", "*.bak[._0-9-]*", "*.save"),
    "a copy of an original": ("*.orig", "*.py.old", "*.py.backup"),
    "left by a patch tool": ("*.rej", "*.patchkit-new"),
    "a tool's own": (".DS_Store", ".*_cache", ".ipynb_checkpoints", ".idea", ".vscode"),
    "git's or patchkit's own": (".git", ".patchkit"),
}
_COMPILED = ("*.so", "*.so.[0-9]*", "*.o", "*.a", "*.cubin")

_PLAIN_MODES = ("000000", "100644", "100755")
_USE_A_BASE = "or name the pristine files with --base"

_SHARED = 0o044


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
        if not file.exists():
            return None
        if is_secret_file(path):
            return "private: files of this name usually hold secrets"
        if (is_new or file.suffix != ".py") and _is_closed(file, self.tree.folder):
            return "private: other users cannot read it; run `chmod go+r` to include it"
        return None


@on_host
def survey_checkout(survey: Survey, since: str) -> Survey:
    """Compare a checkout's working tree with a commit."""
    tree = survey.tree
    git = _Git(tree.root)
    commit = git.commit(since)
    survey.base = f"{since} ({commit[:10]})"
    rows = git.fields("diff", "--raw", "--no-renames", "--no-ext-diff", commit, "--")
    tracked = dict(zip(rows[1::2], rows[::2], strict=True))
    for path, row in tracked.items():
        old_mode, new_mode = row.removeprefix(":").split()[:2]
        is_new = old_mode == "000000"
        if old_mode not in _PLAIN_MODES:
            survey.passed_over[path] = "a link or a submodule"
        elif survey.admits(path, is_new=is_new):
            # With filters, it has the line endings that a checkout would give it.
            original = None if is_new else git.run("cat-file", "--filters", f"{commit}:{path}")
            if original != tree.read(path):
                survey.originals[path] = original
                survey.modes[path] = int(old_mode[3:], 8)
            if {old_mode, new_mode} == set(_PLAIN_MODES[1:]):
                survey.passed_over[path] = "a change of its mode"
    for path in git.fields("diff", "--cached", "--name-only", "--no-renames", "--"):
        if path not in tracked:
            survey.passed_over[path] = "staged, but undone in the working tree"
    _add_untracked(survey, git, set(tracked))
    return survey


@on_host
def compared(survey: Survey, hashes: Mapping[str, str]) -> tuple[Survey, list[str]]:
    """Compare a package's files with these hashes.

    The survey with the new files, and the names in `hashes` that were changed or removed.
    """
    tree = survey.tree
    present = set(package_files(tree))
    owners = _other_owners(tree, present - hashes.keys())
    differing = []
    for name in sorted(present | hashes.keys()):
        path = tree.from_installed(name)
        if name in owners:
            survey.passed_over[path] = f"installed by {owners[name]}"
        elif name not in hashes:
            if survey.admits(path, is_new=True):
                survey.originals[path] = None
        elif name in present or not tree.withholds(path):
            is_changed = not _has_hash(tree.root / path, hashes[name])
            if is_changed and survey.admits(path, is_new=False):
                differing.append(name)
    return survey, differing


def _has_part(path: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(part, it) for part in PurePosixPath(path).parts for it in patterns)


def _is_under(path: str, pattern: str) -> bool:
    """A pattern names a file or a folder at any depth, or from the root if it begins with `/`."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return fnmatchcase(f"/{path}/", f"{pattern}/*" if pattern[:1] == "/" else f"*/{pattern}/*")


def _add_untracked(survey: Survey, git: "_Git", tracked: set[str]) -> None:
    """Outside the package lie the user's scripts, logs and weights, which are no part of it."""
    package = survey.tree.path_of(survey.tree.package)
    untracked = ("ls-files", "--others", "--exclude-standard")
    for path in git.fields(*untracked, "--", package):
        if path not in tracked and survey.admits(path, is_new=True):
            survey.originals[path] = None
    for path in git.fields(*untracked, "--ignored", "--", package):
        if path not in tracked and survey.admits(path, is_new=True):
            survey.passed_over[path] = "ignored by git; `git add -f` takes it in"
    for path in git.fields(*untracked, "--directory", "--no-empty-directory"):
        if not path.startswith(f"{package}/") and path not in tracked:
            survey.passed_over[path] = "untracked, outside the package; `git add` takes it in"


class _Git:
    def __init__(self, root: Path) -> None:
        self._root = root

    def commit(self, ref: str) -> str:
        arguments = ("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        return self.run(*arguments, cause=f"git finds no commit {ref!r}").decode().strip()

    def fields(self, command: str, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(command, "-z", *arguments)).split("\0")[:-1]

    def run(self, *arguments: str, cause: str = "git cannot read the checkout") -> bytes:
        try:
            process = attempt(self._root, "--literal-pathspecs", *arguments)
        except FileNotFoundError as error:
            raise refusal("git is not installed", f"install it, {_USE_A_BASE}") from error
        if process.returncode:
            said = process.stderr.decode(errors="replace")
            raise refusal(
                cause,
                f"see that git works there and knows the commit (--since), {_USE_A_BASE}",
                *(f"git: {line}" for line in said.splitlines()[:1]),
                place=str(self._root),
            )
        return process.stdout


def _has_hash(file: Path, listed: str) -> bool:
    return file.is_file() and has_hash(file.read_bytes(), listed)


def _other_owners(tree: Tree, names: set[str]) -> dict[str, str]:
    """Some distributions put files into another's package."""
    return {
        name: other.name
        for other in map(Distribution, tree.folder.parent.glob("*.dist-info"))
        if other not in tree.distributions and other.lists(f"{tree.package}/")
        for name in names
        if other.hashes.get(name)
    }


def _is_closed(file: Path, package: Path) -> bool:
    """Whether it is less readable than the package, and than the umask makes any new file."""
    umask = os.umask(0o077)
    os.umask(umask)
    usual = package.stat().st_mode & _SHARED & ~umask
    folders = [folder for folder in file.parents if package in folder.parents]
    return any(usual & ~path.stat().st_mode for path in (file, *folders))
