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
_NOT_EDITS = {
    "an editor's backup": ("*~", ".*.sw?", "#*#", ".#*", "*.bak", "*.bak[._0-9-]*", "*.save"),
    "a copy of an original": ("*.orig", "*.py.old", "*.py.backup"),
    "left by a patch tool": ("*.rej", "*.patchkit-new"),
    "a tool's cache or settings": (
        ".DS_Store",
        ".*_cache",
        ".ipynb_checkpoints",
        ".idea",
        ".vscode",
    ),
    "git's or patchkit's own": (".git", ".patchkit"),
}
_COMPILED = ("*.so", "*.so.[0-9]*", "*.o", "*.a", "*.cubin")

_PLAIN_MODES = ("000000", "100644", "100755")
_USE_A_BASE = "or name the pristine files with --base"

_READABLE_BY_OTHERS = 0o044


@dataclass
class Survey:
    """The files of a tree that differ from a base, by their paths from the root.

    `base` describes the base, for messages.
    """

    tree: Tree
    exclude: Sequence[str] = ()
    base: str = ""
    originals: dict[str, bytes | None] = field(default_factory=dict)
    """The pristine content of each file that differs. None stands for one that is new."""
    modes: dict[str, int] = field(default_factory=dict)
    """The modes of the pristine files, where they are known."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that differ and are skipped, with the reason."""

    @property
    def host(self) -> Host | None:
        return self.tree.host

    def accepts(self, path: str, *, is_new: bool) -> bool:
        """Whether a file that differs counts as edited. If not, the reason is recorded.

        Call it on the tree's machine.
        """
        if _has_part(path, _BYTECODE):
            self.skipped["*.pyc"] = "bytecode"
        elif reason := self._reason_to_skip(path, is_new):
            self.skipped[path] = reason
        else:
            return True
        return False

    def _reason_to_skip(self, path: str, is_new: bool) -> str | None:
        file = self.tree.root / path
        if any(_is_under(path, pattern) for pattern in self.exclude):
            return "excluded"
        if is_new:
            for reason, names in _NOT_EDITS.items():
                if _has_part(path, names):
                    return reason
        if any(fnmatchcase(file.name, pattern) for pattern in _COMPILED):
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
        if (is_new or file.suffix != ".py") and _is_private(file, self.tree.folder):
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
            survey.skipped[path] = "a link or a submodule"
        elif survey.accepts(path, is_new=is_new):
            # With filters, it has the line endings that a checkout would give it.
            original = None if is_new else git.run("cat-file", "--filters", f"{commit}:{path}")
            if original != tree.read(path):
                survey.originals[path] = original
                survey.modes[path] = int(old_mode[3:], 8)
            if {old_mode, new_mode} == set(_PLAIN_MODES[1:]):
                survey.skipped[path] = "a change of its mode"
    for path in git.fields("diff", "--cached", "--name-only", "--no-renames", "--"):
        if path not in tracked:
            survey.skipped[path] = "staged, but undone in the working tree"
    _add_untracked(survey, git, set(tracked))
    return survey


@on_host
def survey_by_hashes(survey: Survey, hashes: Mapping[str, str]) -> tuple[Survey, list[str]]:
    """Compare a package's files with these hashes.

    Returns the survey with the new files, and the names in `hashes` that were changed or removed.
    """
    tree = survey.tree
    present = set(package_files(tree))
    owners = _other_owners(tree, present - hashes.keys())
    differing = []
    for name in sorted(present | hashes.keys()):
        path = tree.from_installed(name)
        if name in owners:
            survey.skipped[path] = f"installed by {owners[name]}"
        elif name not in hashes:
            if survey.accepts(path, is_new=True):
                survey.originals[path] = None
        elif name in present or not tree.is_missing_from_copy(path):
            is_changed = not _has_hash(tree.root / path, hashes[name])
            if is_changed and survey.accepts(path, is_new=False):
                differing.append(name)
    return survey, differing


def _has_part(path: str, patterns: Sequence[str]) -> bool:
    parts = PurePosixPath(path).parts
    return any(fnmatchcase(part, pattern) for part in parts for pattern in patterns)


def _is_under(path: str, pattern: str) -> bool:
    """A pattern names a file or a folder at any depth, or from the root if it begins with `/`."""
    pattern = pattern.removeprefix("./").rstrip("/")
    return fnmatchcase(f"/{path}/", f"{pattern}/*" if pattern[:1] == "/" else f"*/{pattern}/*")


def _add_untracked(survey: Survey, git: "_Git", tracked: set[str]) -> None:
    """Add the package's untracked files. Those outside it are usually scripts, logs or weights."""
    package = survey.tree.path_of(survey.tree.package)
    untracked = ("ls-files", "--others", "--exclude-standard")
    for path in git.fields(*untracked, "--", package):
        if path not in tracked and survey.accepts(path, is_new=True):
            survey.originals[path] = None
    for path in git.fields(*untracked, "--ignored", "--", package):
        if path not in tracked and survey.accepts(path, is_new=True):
            survey.skipped[path] = "ignored by git; `git add -f` includes it"
    for path in git.fields(*untracked, "--directory", "--no-empty-directory"):
        if not path.startswith(f"{package}/") and path not in tracked:
            survey.skipped[path] = "untracked, outside the package; `git add` includes it"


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
            message = process.stderr.decode(errors="replace")
            raise refusal(
                cause,
                f"check that git works there and has the commit (--since), {_USE_A_BASE}",
                *(f"git: {line}" for line in message.splitlines()[:1]),
                place=str(self._root),
            )
        return process.stdout


def _has_hash(file: Path, listed: str) -> bool:
    return file.is_file() and has_hash(file.read_bytes(), listed)


def _other_owners(tree: Tree, names: set[str]) -> dict[str, str]:
    """The files that another distribution has installed into this package, with its name."""
    return {
        name: other.name
        for other in map(Distribution, tree.folder.parent.glob("*.dist-info"))
        if other not in tree.distributions and other.lists(f"{tree.package}/")
        for name in names
        if other.hashes.get(name)
    }


def _is_private(file: Path, package: Path) -> bool:
    """Whether a file is less readable than both the package and any new file under the umask."""
    umask = os.umask(0o077)
    os.umask(umask)
    usual = package.stat().st_mode & _READABLE_BY_OTHERS & ~umask
    folders = [folder for folder in file.parents if package in folder.parents]
    return any(usual & ~path.stat().st_mode for path in (file, *folders))
