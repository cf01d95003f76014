"""Comparing a checkout's working tree with a commit."""

import os
from pathlib import Path

from patchkit.host.dispatch import on_host
from patchkit.host.errors import refusal
from patchkit.host.git import attempt
from patchkit.host.scan import Survey

_PLAIN_MODES = ("000000", "100644", "100755")
_USE_A_BASE = "or name the pristine files with --base"


@on_host
def survey_checkout(survey: Survey, since: str) -> Survey:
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
