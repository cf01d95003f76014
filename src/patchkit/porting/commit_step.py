"""Backporting upstream's commits, and writing them as mails or as one Python patch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from email import message_from_bytes, policy
from pathlib import Path

from patchkit.authoring.changes import FileChange, patch_path
from patchkit.authoring.convert import edits_for
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.write import create_files, default_name, write_patch
from patchkit.edits.files import SetExecutable
from patchkit.git_tools import diffstat, format_diff
from patchkit.host.errors import refusal
from patchkit.host.tree.tree import SOURCE_FOLDERS, Tree
from patchkit.linediff import find_renames
from patchkit.patch.model import Patch
from patchkit.porting.carried import Carried, Conflict
from patchkit.porting.carry import Carrier, Trees
from patchkit.porting.patch_set import is_mailbox_path
from patchkit.porting.session import Finished, Outcome
from patchkit.porting.steps import Change, Series, without_patches
from patchkit.upstream.repository import ChangedFile, Pick, Upstream
from patchkit.workspace import Workspace

_REGULAR_MODES = (0, 0o100644, 0o100755)
_MAX_SEARCHES = 10
# The lines at which `git am` or `apply` would take a commit message to end, or a diff to begin.
_LOOKS_LIKE_DIFF = re.compile(
    rb"^(?=---|\+\+\+|\*\*\*|@@|diff -|Index: |Only in |Binary files |From \S+ .*\d:\d\d)", re.M
)


class CommitStep:
    """One commit or pull request. Its base is the target, with upstream's old files on top."""

    def __init__(self, upstream: Upstream, pick: Pick, trees: Trees) -> None:
        self.name = f"pull/{pick.pull_request}" if pick.pull_request else pick.new[:10]
        self._upstream, self._pick, self.trees = upstream, pick, trees
        self._notes: list[str] = []
        self._header = self._read_header()
        self.subject = _field(self._header, "subject")
        tree, paths = trees.onto, upstream.paths(pick.old)
        self._layout = _layout(tree.package, paths)
        self._base_paths = {self._patch_path(path) for path in paths}
        self._files = [file for file in upstream.changed_files(pick) if self._has_place(file)]
        self.changes = self._read_changes()

    def _patch_path(self, path: str) -> str:
        is_in_package = path.startswith(f"{self._layout}{self.trees.onto.package}/")
        return path.removeprefix(self._layout) if is_in_package else path

    def _has_place(self, file: ChangedFile) -> bool:
        if self.trees.onto.locate(self._patch_path(file.path)) is None:
            self._notes.append(f"left out {file.path}: an installed package has no place for it")
        elif file.old_mode not in _REGULAR_MODES or file.new_mode not in _REGULAR_MODES:
            self._notes.append(f"left out {file.path}: it is a link or a submodule")
        else:
            return True
        return False

    def _read_changes(self) -> list[FileChange]:
        hashes = [file.old_blob for file in self._files if file.old_mode]
        hashes += [file.new_blob for file in self._files if file.new_mode]
        blobs, changes = self._upstream.blobs(hashes), {}
        for file in self._files:
            path = self._patch_path(file.path)
            changes[path] = FileChange(path, blobs.get(file.old_blob), blobs.get(file.new_blob))
        removed = {
            path: file.old for path, file in changes.items() if file.old and file.new is None
        }
        added = {path: file.new for path, file in changes.items() if file.new and file.old is None}
        for new, old in find_renames(removed, added).items():
            changes[new] = FileChange(new, changes.pop(old).old, added[new], old)
        return list(changes.values())

    def on_base(self) -> None:
        return None

    def carry(self, workspace: Workspace) -> Carried:
        result, tree = Carried(self.name, workspace, notes=list(self._notes)), self.trees.onto
        originals = {change.moved_from or change.path: change.old for change in self.changes}
        base = Base(tree, workspace.without_changes()).with_contents(originals)
        carrier = Carrier(self.trees, base, result, self._base_paths)
        carrier.carry(self.changes)
        for file in self._files:
            if file.new_mode and (file.old_mode ^ file.new_mode) & 0o100:
                path = self._patch_path(file.path)
                located = str(tree.locate(carrier.renames.get(path, path)))
                result.executable[located] = bool(file.new_mode & 0o100)
        return result

    def explain(self, conflicts: Sequence[Conflict], carried: Carried) -> list[Conflict]:
        """Name the upstream commits that added what the target lacks."""
        explained, package = list(conflicts), self.trees.onto.package
        for index, conflict in enumerate(conflicts[:_MAX_SEARCHES]):
            for path, text in self._missing(conflict, carried):
                own_path = self._layout + path if path.startswith(f"{package}/") else path
                commit = self._upstream.commit_that_added(text, own_path, self._pick.old)
                if commit:
                    what = f"`{text.decode(errors='replace')}` to {path}" if text else path
                    hint = f"upstream added {what} in {commit}; backport that first"
                    explained[index] = replace(conflict, details=(*conflict.details, hint))
                    break
        return explained

    def _missing(self, conflict: Conflict, carried: Carried) -> Iterator[tuple[str, bytes]]:
        """Yield each file and text that a conflict may need, and that the target lacks."""
        tree = self.trees.onto
        target, path = (
            Base(tree, carried.workspace.without_changes()),
            patch_path(tree, conflict.path),
        )
        if (content := target.read(path)) is None and path in self._base_paths:
            yield path, b""
        for block in carried.markers.find(carried.marked.get(conflict.path, b"")):
            if block.line == conflict.line:
                yield from ((path, line) for line in self._newer_lines(block.base, content))
                return
        # A static finding names a module, a member of one, or a name in the file itself.
        names = re.findall(r"[\w.]*\w", conflict.cause)
        files = [file for name in names for file in self._files_of(name)] or [path]
        new_code = b"".join(change.new or b"" for change in self.changes)
        used = " ".join(conflict.details) or new_code.decode(errors="replace")
        words = [name.rpartition(".")[2] for name in reversed(names)]
        for file in files:
            if (content := target.read(file)) is None and file in self._base_paths:
                yield file, b""
            for word in words:
                if _has_word(used, word) and not _has_word(
                    (content or b"").decode("latin-1"), word
                ):
                    yield file, word.encode()

    def _newer_lines(self, conflicting: bytes, content: bytes | None) -> list[bytes]:
        """Return the longest line of upstream's side of a conflict that the target lacks."""
        present = {line.strip() for line in (content or b"").splitlines()}
        newer = {line.strip() for line in conflicting.splitlines()} - present - {b""}
        return sorted(newer, key=lambda line: (len(line), line))[-1:]

    def _files_of(self, dotted_name: str) -> list[str]:
        """Return upstream's file for the longest module that a dotted name begins with."""
        parts = dotted_name.split(".")
        for length in range(len(parts), 0, -1):
            stem = "/".join(parts[:length])
            found = [
                path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in self._base_paths
            ]
            if found and parts[0] == self.trees.onto.package:
                return found
        return []

    def render(self, change: Change) -> tuple[Outcome, Mapping[str, bytes]]:
        if not (diff := format_diff(change.before, change.after)):
            return "already there" if self.changes else "skipped", {}
        return "rebased", {"": self._header + b"---\n" + diffstat(diff) + b"\n" + diff + b"\n"}

    def _read_header(self) -> bytes:
        """Return the commit's author and message. Several commits have those of the first."""
        pick = self._pick
        first, origin = pick.new, f"(cherry picked from commit {pick.new})"
        if pick.pull_request or pick.is_range:
            commits = self._upstream.summaries(f"{pick.old}..{pick.new}")
            first = commits[0].split()[0] if commits else pick.new
            source = f"pull request {pick.pull_request}" if pick.pull_request else "these commits"
            origin = "\n  ".join([f"Backport of {source}:", *commits])
        headers, _, body = self._upstream.mail_header(first).partition(b"\n\n")
        body = _LOOKS_LIKE_DIFF.sub(b"> ", body)
        return headers + b"\n\n" + (body.rstrip() + f"\n\n{origin}\n".encode()).lstrip(b"\n")


def backport_series(
    upstream: Upstream, picks: Sequence[Pick], tree: Tree, out: Path | None, python: str | None
) -> Series:
    trees, workspace = Trees(tree, tree), without_patches(tree)
    steps = [CommitStep(upstream, pick, trees) for pick in picks]
    if not any(step.changes for step in steps):
        raise refusal(
            f"these commits change no file that {tree.package} has here",
            "check the commits; a change to tests, docs or compiled code needs a git checkout",
        )
    notes, target = [], Base(tree, workspace)
    for change in (change for step in steps for change in step.changes):
        path = change.moved_from or change.path
        if reason := change.old is not None and target.why_unavailable(path):
            workspace[str(tree.locate(path))] = change.old
            notes.append(f"{path} is taken to be as upstream had it, since {reason}")
    workspace = workspace.as_baseline()

    def write(finished: Sequence[Finished]) -> list[Path]:
        assert out
        return _write(finished, tree, workspace, out)

    return Series(trees, workspace, steps, [], write, notes, python, "backport")


def _write(finished: Sequence[Finished], tree: Tree, target: Workspace, out: Path) -> list[Path]:
    if not (mails := [result.output[""] for result in finished if result.output]):
        return []
    if is_mailbox_path(out):
        with ExitStack() as undo:
            written = create_files(out.parent, {out.name: b"".join(mails)}, undo)
            undo.pop_all()
        return written
    contents = {path: new for result in finished for path, new in result.files.items()}
    scripts = {path: flag for result in finished for path, flag in result.executable.items()}
    changes = [
        FileChange(patch_path(tree, path), target[path], new, executable=scripts.get(path, False))
        for path, new in contents.items()
        if new != target[path]
    ]
    modes = [
        SetExecutable(patch_path(tree, path), executable=flag)
        for path, flag in scripts.items()
        if target[path] is not None
        and contents.get(path, b"") is not None
        and flag != bool((tree.mode(path) or 0) & 0o100)
    ]
    if not (changes or modes):
        return []
    sources = [result.patch for result in finished if result.output]
    lines = [f"Backported to {tree.package} {tree.version or ''}".strip() + " from upstream's:"]
    for source, mail in zip(sources, mails, strict=True):
        lines.append(f"{source.name} {_field(mail, 'subject')}, by {_field(mail, 'from')}")
    patch = Patch(
        default_name(out),
        _field(mails[0], "subject"),
        description="\n".join(lines),
        edits=[*edits_for(changes, tree), *modes],
        follow_moves=True,
        package=tree.package,
    )
    return write_patch(patch, out)


def _field(mail: bytes, name: str) -> str:
    return str(message_from_bytes(mail, policy=policy.default)[name]).removeprefix("[PATCH] ")


def _layout(package: str, paths: Sequence[str]) -> str:
    """Return the folder that holds the package in upstream's repository, such as `python/`."""
    for layout in (*(f"{name}/" for name in SOURCE_FOLDERS), ""):
        if any(path.startswith(f"{layout}{package}/") for path in paths):
            return layout
    raise refusal(
        f"the repository has no package {package}",
        "give --repo the repository of the target's package",
    )


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"\b{re.escape(word)}\b", text) is not None
