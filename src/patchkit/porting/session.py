"""A rebase that has stopped at a conflict: its work folder, and what it has finished so far.

Each lives in the user's state folder, under a name made from its `--out`.
"""

import json
import os
import shutil
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.host.folders import user_state
from patchkit.host.progress import Note
from patchkit.host.scan import Survey
from patchkit.host.store.state_dir import digest
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import name_from

Outcome = Literal["rebased", "unchanged", "already there", "skipped", "conflict"]
Command = Literal["rebase", "backport"]

_STATE_FILE = "state.json"
_WORK_FOLDER = "work"


@dataclass(frozen=True)
class RebasedPatch:
    """What became of one patch.

    `changed_upstream` has the addresses of the patched functions that upstream changed too.
    `subject` is that of a backported commit. A patch that `is_dropped` is not in the output.
    """

    name: str
    outcome: Outcome
    changed_upstream: Sequence[str] = ()
    notes: Sequence[str] = ()
    subject: str = ""
    is_dropped: bool = False


@dataclass(frozen=True)
class Finished:
    """A patch's effect on the tree, by paths from its root, and its rebased text."""

    patch: RebasedPatch
    files: Mapping[str, bytes | None]
    executable: Mapping[str, bool]
    moves: Mapping[str, str]
    """The old path of each file that the patch moves."""
    output: Mapping[str, bytes]


@dataclass
class Session:
    """`request` has the command's arguments, from which `--continue` reads the patches again."""

    out: Path
    request: dict[str, Any] = field(default_factory=dict)
    started_in: str = ""
    fingerprint: str = ""
    """A hash of the patches and the tree, which must not change meanwhile."""
    finished: Sequence[Finished] = ()
    stopped: Finished | None = None
    """The part of the conflicting patch that fits."""
    marked: Collection[str] = ()
    copied: Collection[str] = ()
    """The paths that were written to the work folder."""

    @property
    def folder(self) -> Path:
        key = str(digest(os.fsencode(self.out)))[:8]
        return _sessions_folder() / f"{name_from(self.out.name)[:40]}-{key}"

    @property
    def command(self) -> Command:
        return "backport" if "repo" in self.request else "rebase"

    @property
    def workdir(self) -> Path:
        return self.folder / _WORK_FOLDER

    @classmethod
    def new(cls, out: Path, command: Command) -> "Session":
        session = cls(out, started_in=os.getcwd())
        if (session.folder / _STATE_FILE).exists():
            raise refusal(
                f"a {command} to {out} is already in progress",
                f"finish it with `patchkit {command} --continue`, or end it with `--abort`",
                place=str(session.workdir),
            )
        return session

    @classmethod
    def load(cls, folder: Path) -> "Session":
        try:
            state = json.loads((folder / _STATE_FILE).read_bytes())
            state["out"] = Path(state["out"])
            state["finished"] = [_decode_finished(entry) for entry in state["finished"]]
            state["stopped"] = state["stopped"] and _decode_finished(state["stopped"])
            return cls(**state)
        except (ValueError, KeyError, TypeError) as error:
            raise refusal(
                "the state of the rebase is damaged",
                "end it with `patchkit rebase --abort`, and start again",
                place=str(folder / _STATE_FILE),
            ) from error

    def save(
        self,
        finished: Sequence[Finished],
        stopped: Finished | None = None,
        marked: Collection[str] = (),
    ) -> None:
        """Record the progress. Without `stopped`, the work folder holds nothing to read back."""
        self.finished, self.stopped, self.marked = list(finished), stopped, list(marked)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)  # a repository's URL may have a password
        state = {**asdict(self), "out": str(self.out)}
        text = json.dumps(state, default=lambda content: content.decode("latin-1"))
        file = self.folder / _STATE_FILE
        files.write(file, text.encode(), files.Access.of(file))

    @staticmethod
    def discard(folder: Path) -> Path:
        """Delete a session, even a damaged one, and return the path of its work folder."""
        if folder.exists():
            shutil.rmtree(folder)
        return folder / _WORK_FOLDER

    def write_workdir(self, contents: Mapping[str, bytes | None], scripts: Collection[str]) -> None:
        """Make the work folder hold these files. It stays in place for editors and shells.

        `scripts` are the paths of the executable ones.
        """
        wanted = {path: content for path, content in contents.items() if content is not None}
        for path in set(self._workdir_paths()) - wanted.keys():
            (self.workdir / path).unlink()
        for path, content in wanted.items():
            file = self.workdir / path
            if files.read(file) != content:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            file.chmod(0o755 if path in scripts else 0o644)
        self.copied = list(wanted)

    def read_workdir(self, tree: Tree, note: Note) -> dict[str, bytes]:
        """Return the work folder's files, without editor backups and the like."""
        package = self.workdir / tree.path_of(tree.package)
        if not package.is_dir():
            raise refusal(
                "the work folder no longer has the package",
                f"put it back, or give up with `patchkit {self.command} --abort`",
                place=str(package),
            )
        survey, copied, contents = Survey(Tree(package)), set(self.copied), {}
        for path in self._workdir_paths():
            if path.endswith(".orig") and path in self.marked:
                continue
            if path not in copied:
                if not (tree.in_package(path) or tree.is_repository):
                    note(f"ignored {path} in the work folder: it is outside the package")
                    continue
                if not survey.accepts(path, is_new=True):
                    continue
                note(f"added your new file {path}")
            contents[path] = (self.workdir / path).read_bytes()
        for path, reason in survey.skipped.items():
            note(f"ignored {path} in the work folder: {reason}")
        return contents

    def is_executable(self, path: str) -> bool:
        """Return whether a file in the work folder is executable."""
        return bool((self.workdir / path).stat().st_mode & stat.S_IXUSR)

    def _workdir_paths(self) -> list[str]:
        paths = []
        for folder, subfolders, names in os.walk(self.workdir):
            subfolders[:] = [name for name in subfolders if name not in (".git", "__pycache__")]
            paths += [os.path.relpath(f"{folder}/{name}", self.workdir) for name in names]
        return paths


def find_session(out: Path | None) -> Path:
    """Return the folder of the rebase to `out`, or of this directory's, or of the only one."""
    folders = [file.parent for file in sorted(_sessions_folder().glob(f"*/{_STATE_FILE}"))]
    if out:
        folders = [folder for folder in folders if folder == Session(out).folder]
    if not folders:
        next_step = "start one with `patchkit rebase` or `patchkit backport`"
        raise refusal("no rebase is in progress, and no backport", next_step)
    if len(folders) == 1:
        return folders[0]
    sessions, here = [Session.load(folder) for folder in folders], Path.cwd()
    nearby = [
        session
        for session in sessions
        if session.started_in == str(here) or here.is_relative_to(session.folder.resolve())
    ]
    if len(nearby) != 1:
        options = (f"--out {session.out}" for session in sessions)
        raise refusal(f"{len(sessions)} rebases are in progress", "choose one of them", *options)
    return nearby[0].folder


def _sessions_folder() -> Path:
    return user_state() / "rebase"


def _decode_finished(entry: dict[str, Any]) -> Finished:
    for key in ("files", "output"):
        entry[key] = {
            path: None if text is None else text.encode("latin-1")
            for path, text in entry[key].items()
        }
    return Finished(**{**entry, "patch": RebasedPatch(**entry["patch"])})
