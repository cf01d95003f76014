"""Carrying a series of patches one after the other, and stopping at each conflict."""

import hashlib
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from patchkit.authoring.changes import patch_path
from patchkit.authoring.diffs.find_base import Bases
from patchkit.git_tools import Blob
from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.progress import Progress
from patchkit.host.progress import Step as ProgressStep
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.tree import Tree
from patchkit.linediff import at_newlines, hunks
from patchkit.porting.carried import Carried, Conflict, split_place
from patchkit.porting.carry import Trees
from patchkit.porting.markers import leftover_markers
from patchkit.porting.session import Command, Finished, Outcome, RebasedPatch, Session
from patchkit.verify.static import check_statically
from patchkit.workspace import Workspace, collect_if_grown

Resume = Literal["continue", "skip"]


@dataclass(frozen=True)
class Change:
    """What one rebased patch does to the tree. Paths are relative to the tree's root."""

    workspace: Workspace
    before: Mapping[str, Blob]
    after: Mapping[str, Blob]


class Step(Protocol):
    """One patch of a series: a diff, a mail, a Python patch or a commit."""

    name: str
    subject: str
    """Empty where the name says enough."""
    trees: Trees

    def carry(self, workspace: Workspace) -> Carried:
        """Plan in `workspace` all of the patch that fits."""

    def on_base(self) -> Workspace | None:
        """Return the base with the patch planned, if the whole base is known."""

    def explain(self, conflicts: Sequence[Conflict], carried: Carried) -> list[Conflict]:
        """Return the conflicts, with whatever else the step knows about their causes."""

    def render(self, change: Change) -> tuple[Outcome, Mapping[str, bytes]]:
        """Return the rebased patch's files. Its own text has the empty name."""


@dataclass(frozen=True)
class Series:
    """The patches of a run. `write` puts the finished ones at `--out`."""

    trees: Trees
    workspace: Workspace
    steps: Sequence[Step]
    inputs: Sequence[bytes]
    """What the steps were read from."""
    write: Callable[[Sequence[Finished]], list[Path]]
    notes: Sequence[str] = ()
    python: str | None = None
    command: Command = "rebase"


@dataclass(frozen=True)
class Rebased:
    """The result of `rebase` or `backport`.

    If there are `conflicts`, nothing was written. Unless it was a dry run, they wait in `workdir`.
    """

    tree: Tree
    patches: Sequence[RebasedPatch]
    conflicts: Sequence[Conflict]
    workdir: Path | None
    written: Sequence[Path]
    dry_run: bool
    notes: Sequence[str]
    command: Command = "rebase"
    """The command that started the run. Either can continue it."""

    @property
    def ok(self) -> bool:
        return not self.conflicts


def without_patches(tree: Tree) -> Workspace:
    """Return a tree's files as they are without the patches that patchkit has applied."""
    return Bases(tree).with_first_patches(0).workspace.as_baseline()


@dataclass
class Run:
    """One command's way through a series. Without a session it is a dry run."""

    series: Series
    session: Session | None
    progress: Progress
    _finished: list[Finished] = field(default_factory=list)
    _ahead: deque[Carried] = field(default_factory=deque)
    """The patches after the current one, if they were carried already to check it."""
    _executable: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._tree = self.series.trees.onto
        self.workspace = self.series.workspace
        """The tree with the finished patches."""

    def start(self) -> Rebased:
        """Carry the remaining patches, until all are written or one has a conflict."""
        steps, conflicts = self.series.steps, []
        for step in steps[len(self._finished) :]:
            self.progress(ProgressStep("rebasing", len(self._finished), len(steps), "patches"))
            collect_if_grown()
            if self._ahead:
                carried = self._ahead.popleft()
            else:
                carried = step.carry(self.workspace.without_changes())
            if not (found := self._conflicts(step, carried)):
                self._finish(step, carried)
            elif self.session:
                return self._stop(self.session, carried, found)
            else:
                conflicts += found
                self._record(carried, "conflict", {})
        if not self.session:
            return self._result(conflicts, [])
        has_stopped = bool(self.session.fingerprint)
        notes = self._remaining_faults() if has_stopped and len(steps) > 1 else []
        result = self._result([], self.series.write(self._finished))
        Session.discard(self.session.folder)
        return replace(result, notes=[*result.notes, *notes])

    def resume(self, how: Resume) -> Rebased:
        """Take the stopped patch from the work folder or skip it, and carry the rest."""
        session = self.session
        assert session
        if session.fingerprint != self._fingerprint():
            raise refusal(
                f"the patches or the tree have changed since the {session.command} stopped",
                f"copy what you need from {session.workdir}, run "
                f"`patchkit {session.command} --abort`, and start again",
            )
        for finished in session.finished:
            self._advance(finished)
        if stopped := session.stopped:
            step = self.series.steps[len(self._finished)]
            carried = Carried(step.name, self.workspace.without_changes())
            if how == "skip":
                self._record(carried, "skipped", {})
            elif conflicts := self._resolve(step, carried, session, stopped):
                return self._result(conflicts, [], replace(stopped.patch, outcome="conflict"))
            else:
                self._finish(step, carried, if_empty="skipped")
            session.save(self._finished)
        return self.start()

    def _resolve(
        self, step: Step, carried: Carried, session: Session, stopped: Finished
    ) -> list[Conflict]:
        """Plan what the work folder has in `carried`, and return what is still wrong with it."""
        workspace, tree = carried.workspace, self._tree
        carried.on_base, carried.executable = step.on_base(), dict(stopped.executable)
        carried.changed_upstream = list(stopped.patch.changed_upstream)
        carried.notes = list(stopped.patch.notes)
        edited = session.read_workdir(tree, carried.notes.append)
        existing = (path for path in session.marked if workspace.live(path) is not None)
        for path in sorted({*edited, *existing, *self._contents(), *stopped.files}):
            content, original = edited.get(path), workspace.live(path)
            if path in session.marked and original is None and not (content or b"").strip():
                content = None  # upstream's side of a missing file is empty
            workspace[path] = content
            for line in leftover_markers(content or b"", original or b""):
                cause = "this conflict is not resolved yet"
                carried.conflicts.append(Conflict(step.name, path, line, cause))
            if path in session.marked and content == stopped.files.get(path, original):
                carried.notes.append(f"your resolution leaves out the conflicting change to {path}")
        for new_path, old_path in stopped.moves.items():
            workspace.origins[new_path] = workspace.origin(old_path)
        for path in edited:
            if session.is_executable(path) != self._is_executable_after(path, carried):
                carried.executable[path] = session.is_executable(path)
        return carried.conflicts or self._conflicts(step, carried)

    def _conflicts(self, step: Step, carried: Carried) -> list[Conflict]:
        """Return the patch's conflicts, and the static checks that the port makes fail."""
        problems = self._check(carried.workspace, self._tree)
        if problems and carried.on_base:
            base = step.trees.base
            carried.workspace.drop_parses()  # the two trees' may not fit in memory together
            collect_if_grown()
            on_base = self._recheck(problems, carried.on_base, carried.on_base, base)
            carried.on_base.drop_parses()
            old_faults = [problem for problem in problems if _unqualified(problem) in on_base]
            problems = [problem for problem in problems if problem not in old_faults]
            if not carried.conflicts:
                carried.notes += [f"as on the patch's base, {old.cause}" for old in old_faults]
        if problems and (later_steps := self.series.steps[len(self._finished) + 1 :]):
            # A patch may use what a later one adds.
            for later in later_steps[len(self._ahead) :]:
                latest = self._ahead[-1] if self._ahead else carried
                self._ahead.append(later.carry(latest.workspace.as_baseline()))
            final = self._ahead[-1].workspace
            remaining = self._recheck(problems, carried.workspace, final, self._tree)
            problems = [problem for problem in problems if _unqualified(problem) in remaining]
        conflicts = [
            *carried.conflicts,
            *(self._as_conflict(problem, carried) for problem in problems),
        ]
        return step.explain(conflicts, carried) if conflicts else []

    def _recheck(
        self, problems: Sequence[Problem], patch: Workspace, final: Workspace, tree: Tree
    ) -> set[str]:
        """Return the faults of the change planned in `patch`, if all files end up as in `final`.

        If it can, it checks only the files that have `problems`.
        """
        places = (
            patch_path(self._tree, split_place(problem, self._tree)[0]) for problem in problems
        )
        paths = {str(tree.locate(path)) for path in places}
        if not paths <= set(patch.changed()) or patch.origins:
            paths = set(patch.changed())
        before = final.branch()
        for path in paths:
            before[path] = patch.live(path)
        narrowed = before.as_baseline()
        narrowed.origins = dict(patch.origins)
        for path in paths:
            narrowed[path] = final[path]
        return {_unqualified(problem) for problem in self._check(narrowed, tree)}

    def _check(self, workspace: Workspace, tree: Tree) -> Sequence[Problem]:
        python = self.series.python if tree == self._tree else None
        try:
            if workspace.modules():
                check_statically(workspace, ImportChecker(tree, python), exhaustive=True)
        except PatchkitError as error:
            return error.problems
        return ()

    def _remaining_faults(self) -> list[str]:
        """Check the whole result, since a resolution may drop what another patch needs."""
        whole = self.series.workspace.without_changes()
        for finished in self._finished:
            for path, content in finished.files.items():
                whole[path] = content
        problems = self._check(whole, self._tree)
        return [
            f"`apply` will refuse these patches: {problem.cause} ({problem.place})"
            for problem in problems
        ]

    def _as_conflict(self, problem: Problem, carried: Carried) -> Conflict:
        path, line = split_place(problem, self._tree)
        if line and path in carried.marked:
            plain = at_newlines(carried.workspace[path] or b"")
            changes = hunks(plain, at_newlines(carried.marked[path]))
            line += sum(len(new) - len(old) for old, new in changes if old.stop < line)
        return Conflict(carried.name, path, line, problem.cause, problem.details)

    def _finish(self, step: Step, carried: Carried, if_empty: Outcome | None = None) -> None:
        workspace = carried.workspace
        before, after = {}, {}
        for path in {*workspace.changed(), *carried.executable}:
            if (old := workspace.live(path)) is not None:
                before[path] = Blob(old, self._is_executable(path))
            if (new := workspace[path]) is not None:
                carried.executable[path] = self._is_executable_after(path, carried)
                after[path] = Blob(new, carried.executable[path])
        outcome, output = step.render(Change(workspace, before, after))
        self._record(carried, outcome if output else if_empty or outcome, output)

    def _is_executable(self, path: str) -> bool:
        return self._executable.get(path, bool((self._tree.mode(path) or 0) & 0o100))

    def _is_executable_after(self, path: str, carried: Carried) -> bool:
        old_path = carried.workspace.origin(path).path
        return carried.executable.get(path, self._is_executable(old_path))

    def _record(self, carried: Carried, outcome: Outcome, output: Mapping[str, bytes]) -> None:
        self._advance(_summarize(carried, outcome, output))

    def _advance(self, finished: Finished) -> None:
        workspace = self.workspace.without_changes()
        for path, content in finished.files.items():
            workspace[path] = content
        self.workspace = workspace.as_baseline()
        self._executable.update(finished.executable)
        self._finished.append(finished)

    def _stop(self, session: Session, carried: Carried, conflicts: list[Conflict]) -> Rebased:
        stopped = _summarize(carried, "conflict", {})
        session.fingerprint = self._fingerprint()
        session.save(self._finished)
        contents = {**self._contents(), **stopped.files, **carried.marked}
        scripts = {path for path in contents if self._is_executable_after(path, carried)}
        session.write_workdir(contents, scripts)
        session.save(self._finished, stopped, carried.marked)
        return self._result(conflicts, [], stopped.patch)

    def _contents(self) -> dict[str, bytes | None]:
        """Return the files for the work folder, with the finished patches in them."""
        paths = [*self.series.trees.onto_files]
        paths += [path for finished in self._finished for path in finished.files]
        self._tree.prefetch(paths=paths)
        return {path: self.workspace[path] for path in paths}

    def _fingerprint(self) -> str:
        paths = self.series.trees.onto_files
        self._tree.prefetch(paths=paths)
        digest = hashlib.sha256()
        for content in (*self.series.inputs, *(self.series.workspace[path] for path in paths)):
            digest.update(content or b"")
        return digest.hexdigest()

    def _result(
        self, conflicts: list[Conflict], written: list[Path], *stopped: RebasedPatch
    ) -> Rebased:
        done = [*(finished.patch for finished in self._finished), *stopped]
        steps = self.series.steps
        patches = [
            replace(patch, subject=step.subject) for patch, step in zip(done, steps, strict=False)
        ]
        workdir = self.session.workdir if self.session and conflicts else None
        notes = list(self.series.notes)
        notes += [f"{patch.name}: {note}" for patch in patches for note in patch.notes]
        dry_run, command = not self.session, self.series.command
        return Rebased(self._tree, patches, conflicts, workdir, written, dry_run, notes, command)


def _unqualified(problem: Problem) -> str:
    """Return a problem's cause without module names, which change when upstream moves a file."""
    return re.sub(r"\b(?:\w+\.)+(?=\w)", "", problem.cause)


def _summarize(carried: Carried, outcome: Outcome, output: Mapping[str, bytes]) -> Finished:
    workspace = carried.workspace
    changed_upstream = list(dict.fromkeys(carried.changed_upstream))
    notes = carried.notes if outcome == "already there" else carried.notes + carried.already_there
    is_dropped = outcome != "conflict" and not output
    patch = RebasedPatch(
        carried.name, outcome, changed_upstream, [*dict.fromkeys(notes)], is_dropped=is_dropped
    )
    files = {path: workspace[path] for path in workspace.changed()}
    moves = {path: old.path for path, old in workspace.origins.items() if old.path != path}
    return Finished(patch, files, carried.executable, moves, output)
