"""The work that is left to git: three-way merges and writing diffs."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from patchkit.host.errors import refusal

_MAX_CONFLICTS = 127  # `git merge-file` exits with their number, or with more on an error


class Blob(NamedTuple):
    content: bytes
    executable: bool = False


class Git:
    """Runs git in one folder, and exchanges bytes with it."""

    def __init__(self, folder: Path, **environment: str) -> None:
        if not shutil.which("git"):
            raise refusal("git is not installed", "install it: rebase and backport need it")
        from patchkit.git_client import CheckoutGit  # late: it does not load without git

        self.folder = folder
        self._git = CheckoutGit(folder)
        self._git.update_environment(**environment)

    def attempt(self, command: str, *arguments: str, stdin: bytes = b"") -> tuple[int, bytes, str]:
        """Return the exit status, the standard output and the standard error."""
        with tempfile.TemporaryFile() as stream:
            stream.write(stdin)
            stream.seek(0)
            result: tuple[int, bytes, str] = getattr(self._git, command)(
                *arguments,
                istream=stream,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        return result

    def run(self, command: str, *arguments: str, stdin: bytes = b"", max_status: int = 0) -> bytes:
        """Return the standard output, or raise with what git said."""
        status, output, errors = self.attempt(command, *arguments, stdin=stdin)
        if not 0 <= status <= max_status:
            said = (f"git: {line}" for line in errors.splitlines()[:3] if line)
            raise refusal(f"`git {command}` failed", "fix what git reports, and try again", *said)
        return output


def merge_file(ours: bytes, base: bytes, theirs: bytes, *options: str) -> bytes:
    """Run `git merge-file`. The result has conflict markers unless an option resolves them."""
    versions = {"ours": ours, "base": base, "theirs": theirs}
    with _scratch_git() as git:
        for name, content in versions.items():
            (git.folder / name).write_bytes(content)
        return git.run("merge-file", "-p", *options, *versions, max_status=_MAX_CONFLICTS)


def format_diff(before: Mapping[str, Blob], after: Mapping[str, Blob]) -> bytes:
    """Return the diff between two sets of files, with hashes, renames, modes and binary hunks."""
    commands = []
    for branch, files in (("before", before), ("after", after)):
        commands.append(f"commit refs/heads/{branch}\ncommitter <> 0 +0000\ndata 0\n".encode())
        for path, (content, executable) in files.items():
            mode = b"100755" if executable else b"100644"
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            commands.append(b'M %b inline "%b"\ndata %d\n' % (mode, quoted, len(content)))
            commands += [content, b"\n"]
    with _scratch_git() as git:
        git.run("init", "--bare", "--template=")
        git.run("fast-import", "--quiet", stdin=b"".join(commands))
        return git.run("diff-tree", "-p", "--binary", "-M", "--abbrev=12", "before", "after")


def diffstat(diff: bytes) -> bytes:
    """Return the summary that `git format-patch` puts above a diff, if git can read the diff."""
    with _scratch_git() as git:
        return git.attempt("apply", "--stat", "--summary", stdin=diff)[1]


@contextmanager
def _scratch_git() -> Iterator[Git]:
    """Yield git in an empty folder, where no settings or enclosing checkout affect its output."""
    with tempfile.TemporaryDirectory(prefix="patchkit-") as name:
        folder = Path(name).resolve()
        yield Git(
            folder,
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_CEILING_DIRECTORIES=str(folder.parent),
        )
