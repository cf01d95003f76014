"""Converting diffs to patches, in memory."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import Converter
from patchkit.authoring.diffs.find_base import Bases, Match, base_tree, was_edited_by_hand
from patchkit.authoring.diffs.hunks import Section
from patchkit.authoring.diffs.other_version import (
    other_versions,
    read_against_git,
    require_enough_context,
)
from patchkit.authoring.diffs.reading import DiffFile, Reading, rejection
from patchkit.edits.files import SetExecutable
from patchkit.host.dispatch import TargetSpec
from patchkit.host.errors import PatchkitError, Problem, first_few
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.find import selected_by
from patchkit.host.tree.import_checker import ImportChecker
from patchkit.host.tree.interpreter import serving_interpreter
from patchkit.host.tree.outside import require_none_left_out
from patchkit.host.tree.tree import Tree
from patchkit.patch.model import Patch, Variant
from patchkit.plan.planner import plan
from patchkit.verify.static import check_statically

_IMPORTED_NAME = re.compile(rb"^[ \t]*(?:from|import) +(\w+)", re.M | re.A)


class ForAnotherTree(PatchkitError):
    """The diff changes nothing in this tree. That does not stop the other patches of a set."""


@dataclass(frozen=True)
class Converted:
    patch: Patch
    tree: Tree
    files: Mapping[str, str]
    """What the diff does to each path."""
    notes: Sequence[str]


@dataclass
class DiffConverter:
    """Converts the diffs of one command, in order. Each may depend on those before it."""

    where: TargetSpec
    progress: Progress
    option: str
    """The option that selects the base, for messages."""
    base_is_target: bool = False
    """Whether the patches are only for their base. Hunks that it already has are then dropped."""
    bases: dict[Path, Bases] = field(default_factory=dict)
    _converters: dict[Path, Converter] = field(default_factory=dict)
    _rejected: list[tuple[DiffFile, set[str]]] = field(default_factory=list)

    def convert(
        self,
        diff: DiffFile,
        choose_name: Callable[[Sequence[str]], str],
        later: Sequence[DiffFile] = (),
    ) -> Converted:
        """Convert one diff. `later` are the diffs that follow it in its series.

        `choose_name` names the patch, given the patches that it depends on.
        """
        with selected_by("--target" if self.base_is_target else self.option):
            tree = base_tree(diff, self.where, self.progress)
        bases = self.bases.setdefault(tree.folder, Bases(tree))
        recorded = bases.find_recorded(diff, choose_name(())) if self.base_is_target else None
        reading, requires = recorded or bases.find(diff)
        if not reading.applies:
            reading, requires = self._match_applied(diff, reading, bases, later)
        others = other_versions(reading, bases.states) if self.base_is_target else {}
        reading = read_against_git(diff, reading, others)
        name = choose_name(requires)
        changes, modes = _changes_of(reading)
        self._require_for_this_tree(diff, name, reading, changes)
        bases.add_to_series(name, diff)

        notes = [*reading.notes, *_notes_on(reading, changes)]
        notes += [f"the diff depends on {other}, so the patch requires it" for other in requires]
        summary, *subjects = diff.parsed.subjects or [f"The changes of {Path(diff.label).name}"]
        if reading.replay.skipped and not (changes or modes):
            return Converted(Patch(name, summary, variants=[_no_edits(reading)]), tree, {}, notes)
        self.progress(Step("finding the edits"))
        converter = self._converters.setdefault(tree.folder, Converter(tree))
        edits = converter.convert(changes, notes.append, keep_layout=True).edits
        require_enough_context(diff, reading, others, changes, edits)
        release = f"{tree.package} {tree.version}" if tree.version else tree.package
        patch = Patch(
            name,
            summary,
            description="\n".join([f"Imported from a diff against {release}.", *subjects]),
            edits=[*edits, *modes, *reading.unchecked],
            follow_moves=True,
            requires=requires,
            package=tree.package,
        )
        files = {edit.path: "changed" for edit in modes}
        files |= {change.path: change.change_kind for change in changes}
        files |= {edit.subject: "unchecked" for edit in reading.unchecked}
        return Converted(patch, tree, files, notes)

    def check(self, results: Sequence[Converted]) -> None:
        """Raise with what the static checks of `apply` would find in these patches."""
        self.progress(Step("checking the result"))
        self._converters.clear()  # each holds a syntax tree
        for bases in self.bases.values():
            tree = bases.tree
            patches = [result.patch for result in results if result.tree == tree]
            required = {name for patch in patches for name in patch.requires}
            required -= {patch.name for patch in patches}
            count = max((bases.applied_names.index(name) + 1 for name in required), default=0)
            workspace = bases.with_first_patches(count).workspace.as_baseline()
            for patch in patches:
                plan(patch, workspace)
            interpreter = serving_interpreter(tree, self.where)
            python = interpreter.executable if interpreter else None
            check_statically(workspace, ImportChecker(tree, python))

    def _match_applied(
        self, diff: DiffFile, rejected: Reading, bases: Bases, later: Sequence[DiffFile]
    ) -> Match:
        """Read a rejected diff against a base that already has all or part of it, or raise."""
        undo = rejected.reverse()
        # A reversed diff applies in reverse too, but then the files are as they were released.
        was_applied_by_hand = not undo.rejects and was_edited_by_hand(rejected.base, undo.contents)
        if was_applied_by_hand and (restored := _read_without(diff, rejected, rejected.sections)):
            return Match(restored)
        match = None if diff.parsed.is_swapped else bases.find_skipping_applied(diff, later)
        if match and self.base_is_target:
            return match
        # The patch may go onto other trees, so it needs the hunks that this one already has.
        if match and match.reading.replay.contents:
            restored = _read_without(diff, match.reading, match.reading.replay.skipped)
            if restored:
                return Match(restored, match.requires)
        raise self._rejection(diff, rejected)

    def _rejection(self, diff: DiffFile, reading: Reading) -> PatchkitError:
        # Late, because most diffs apply.
        from patchkit.authoring.diffs.matching_releases import matching_releases

        releases = matching_releases(reading, self.progress, download=not self._rejected)
        (problem,) = rejection(diff, reading, releases, self.option).problems
        hints = [
            f"it may depend on {Path(other.label).name}, which does not apply either"
            for other, paths in self._rejected
            if paths.intersection(reading.replay.rejects)
        ]
        self._rejected.append((diff, {section.new_path for section in reading.sections}))
        return PatchkitError(replace(problem, details=(*problem.details, *hints[-1:])))

    def _require_for_this_tree(
        self, diff: DiffFile, name: str, reading: Reading, changes: Sequence[FileChange]
    ) -> None:
        """Raise if the diff is only partly for this tree's package, or not at all."""
        tree = reading.base.tree
        paths = [path for change in changes for path in (change.path, change.moved_from) if path]
        paths += [section.new_path for section in reading.sections if section.action == "mode"]
        is_for_tree = reading.replay.skipped or any(map(tree.locate, paths))
        paths += [edit.subject for edit in reading.unchecked]
        added = [change.path for change in changes if change.old is None]
        if is_for_tree:
            require_none_left_out(name, tree, paths, added, _new_imports(changes, tree))
            return
        # A set may have diffs for other packages. Any other file of the target would be lost.
        outside_packages = [path for path in paths if not _is_in_a_package(path, tree)]
        require_none_left_out(name, tree, outside_packages, added)
        outside = [f"adds, outside the package: {change.path}" for change in changes]
        raise ForAnotherTree(
            Problem(
                f"the diff changes no file of {reading.base}",
                f"give {self.option} the tree that the diff was made against",
                diff.label,
                (*reading.notes[:5], *outside[:5]),
            )
        )


def _read_without(diff: DiffFile, reading: Reading, applied: Sequence[Section]) -> Reading | None:
    """Take the `applied` sections out of the base, and read the whole diff against the result."""
    undo = reading.reverse(applied)
    again = diff.apply_to(reading.base.with_contents(undo.contents))
    if undo.rejects or not again.applies:
        return None
    note = (
        f"the diff is already applied, wholly or partly, to {', '.join(undo.contents)}; it was "
        "read against the files without it"
    )
    return replace(again, notes=[*again.notes, note])


def _changes_of(reading: Reading) -> tuple[list[FileChange], list[SetExecutable]]:
    """Return the changes to the files' contents, and edits for the modes of existing files."""
    executable: dict[str, bool] = {}
    for section in reading.sections:
        if section.action in ("move", "remove") and section.old_path in executable:
            was_executable = executable.pop(section.old_path)
            if section.action == "move":
                executable[section.new_path] = was_executable
        if section.is_executable or (section.mode and section.action != "add"):
            executable[section.new_path] = section.is_executable
    changes = [
        replace(change, executable=executable.pop(change.path, False))
        if change.old is None
        else change
        for change in reading.replay.changes()
    ]
    return changes, [SetExecutable(path, executable=flag) for path, flag in executable.items()]


def _notes_on(reading: Reading, changes: Sequence[FileChange]) -> list[str]:
    changed = {path for change in changes for path in (change.path, change.moved_from)}
    changed |= {section.new_path for section in reading.sections if section.mode}
    notes = []
    for section in reading.replay.skipped if changes else ():
        numbers = [hunk.number for hunk in section.hunks] or [section.number]
        lines = ", ".join(map(str, numbers))
        notes.append(f"already there: {section.new_path} (line {lines} of the diff)")
        changed.add(section.new_path)
    unchanged = [path for path in reading.replay.contents if path not in changed]
    return notes + [f"{path} ends up unchanged" for path in unchanged]


def _no_edits(reading: Reading) -> Variant:
    """Return the variant for a tree that already has the whole diff."""
    base = reading.base
    paths = list(dict.fromkeys(section.new_path for section in reading.replay.skipped))
    # `when` must name a module that exists, and a namespace package has no file.
    modules = [base.package, *(path.removesuffix(".py").replace("/", ".") for path in paths)]
    module = next(filter(base.workspace.module_file, modules), base.package)
    reason = f"the diff's changes are in {', '.join(first_few(paths, 3, 'files'))}"
    return Variant("default", (), when=[module], upstream_has=reason)


def _new_imports(changes: Sequence[FileChange], tree: Tree) -> set[str]:
    """Return the top-level names that the package's changed modules start to import."""
    names: set[bytes] = set()
    for change in changes:
        if change.path.endswith(".py") and tree.locate(change.path):
            before = _IMPORTED_NAME.findall(change.old or b"")
            names |= set(_IMPORTED_NAME.findall(change.new or b"")).difference(before)
    return {name.decode() for name in names}


def _is_in_a_package(path: str, tree: Tree) -> bool:
    top = path.partition("/")[0]
    return top.isidentifier() and tree.is_folder(top)
