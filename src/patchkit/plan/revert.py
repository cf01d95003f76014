"""Planning `revert`: removing patches in memory, and checking that nothing still needs them.

They may be needed by other patches, by modules, or by lines that git has stashed or committed.
"""

import keyword
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.store.ledger import Ledger, Record, changes_to
from patchkit.host.tree.history import INDEX, Stash, stashes, versions_in_git
from patchkit.host.tree.tree import Tree
from patchkit.state.merge import has_trace, is_intact
from patchkit.state.tree_state import TreeState
from patchkit.state.unapply import Removal, former_path, unapply
from patchkit.workspace import Workspace

_TOP_LEVEL_NAME = re.compile(rb"^(?:(?:async )?def |class )?([A-Za-z_]\w*)", re.M)
_REMOVE_THE_USE = "first revert or remove the code that needs this, or pass --force"


class RevertPlan(NamedTuple):
    to_save: Sequence[str]
    """The files of which a copy is saved before they change."""
    notes: Sequence[str]


def plan_revert(
    tree_state: TreeState, records: Sequence[Record], force: bool, *, is_final: bool = True
) -> RevertPlan:
    """Remove these patches from the workspace and the ledger. Raises if that is not safe.

    If more is planned afterwards, `is_final` is false, and the caller checks the result's names.
    """
    tree, workspace = tree_state.tree, tree_state.workspace
    names = [record.name for record in records]
    if not force:
        _require_not_required(names, tree_state.ledger.records)
    in_git = _InGit(tree, tree_state.ledger, records, workspace)
    removal = unapply(tree_state, names, force=force)
    if removal.outdated:
        raise PatchkitError(*removal.outdated)
    if not force:
        _require_history(tree_state)
        _require_not_stashed(tree, records, removal)
        if is_final:
            _require_not_used(removal)
        tree_state.notes += in_git.keep_needed_files()

    changed, to_save = workspace.changed(), list(removal.overridden)
    committed = in_git.names()
    if tree_state.health.lacks_history:
        to_save += [path for path in changed if workspace.live(path) is not None]
    if committed or (removal.lost and tree.kind == "checkout"):
        # Git may bring back code that needs the removed files.
        to_save += [path for path in changed if workspace[path] is None]
    notes = [
        *(f"{path} no longer has the patch, so it needs no revert" for path in removal.lost),
        *(f"--force overrides the hand edits in {path}" for path in removal.overridden),
        *(f"git has {name} staged or committed, so `git add` the revert too" for name in committed),
    ]
    return RevertPlan(to_save, notes)


def require_unused_by_other_packages(names: Sequence[str], states: Sequence[TreeState]) -> None:
    """After planning in each package, check that none of them needs what another loses."""
    if len(states) < 2:
        return
    from patchkit.verify.across_packages import import_problems  # late: pyflakes is slow to load

    _require_not_required(names, [record for state in states for record in state.ledger.records])
    if problems := import_problems([state.workspace for state in states], _REMOVE_THE_USE):
        raise PatchkitError(*problems)


def _require_not_required(names: Sequence[str], records: Sequence[Record]) -> None:
    problems = [
        Problem(f"{record.name} requires {name}", f"revert {record.name} first, or name both")
        for record in records
        for name in record.requires
        if name in names and record.name not in names
    ]
    if problems:
        raise PatchkitError(*problems)


def _require_not_used(removal: Removal) -> None:
    """Refuse if a module would lose a name that it uses.

    Exact originals need no check, unless another module mentions a removed name.
    """
    workspace = removal.workspace
    if not (removal.merged or removal.ledger.records):
        gone = {name for path in workspace.modules() for name in _removed_names(path, workspace)}
        if not set(workspace.tree.modules_mentioning(gone)).difference(workspace.changed()):
            return
    from patchkit.verify.static import name_problems  # late: pyflakes is slow to load

    if problems := name_problems(workspace, _REMOVE_THE_USE):
        raise PatchkitError(*problems)


def _require_history(tree_state: TreeState) -> None:
    """Refuse if git cannot tell whether a pull has brought in the same lines as a patch."""
    if tree_state.health.lacks_history and tree_state.workspace.changed():
        raise refusal(
            "git failed, so patchkit cannot tell which lines came from upstream; the checkout "
            "may have moved to another commit since it was patched",
            "run this as a user for whom `git log` works here, or pass --force",
            place=str(tree_state.tree.root),
        )


def _require_not_stashed(tree: Tree, records: Sequence[Record], removal: Removal) -> None:
    """`git stash` leaves a patch's new files behind, and the stashed lines still need them."""
    workspace, lost = removal.workspace, set(removal.lost)
    removed = {path for path in workspace.changed() if workspace[path] is None}
    if tree.kind != "checkout" or not (lost or removed):
        return
    entries = stashes(tree, {path for record in records for path in record.changes})
    if entries is None and lost:
        raise refusal(
            "a git stash may hold the lost part of a patch, and git failed to list the stashes",
            "run this as a user for whom `git stash list` works here, or pass --force",
            place=str(tree.root),
        )
    for entry, stash in (entries or {}).items():
        for record in records:
            needs_a_file = any(path in removed and path not in stash for path in record.changes)
            for path in _stashed(record, stash):
                if needs_a_file or path in lost:
                    raise refusal(
                        f"{entry} holds lines of {record.name}, and popping it after a revert "
                        "would bring them back without the rest",
                        f"pop it first, or run `git stash drop {entry}`, or pass --force",
                        place=tree.place(path),
                    )


class _InGit:
    """Patches that git has staged or committed, whose lines a checkout can bring back.

    `records` are those of the `ledger` that are being reverted in the `workspace`.
    """

    def __init__(
        self, tree: Tree, ledger: Ledger, records: Sequence[Record], workspace: Workspace
    ) -> None:
        self._records, self._workspace = records, workspace
        paths = {path for record in records for path in record.changes}
        originals = {path: changes_to(path, ledger.records)[0].before for path in paths}
        since = {record.commit or "" for record in records}
        self._versions = versions_in_git(tree, originals, since) if tree.kind == "checkout" else {}

    def names(self) -> list[str]:
        """The reverted patches that the index or HEAD still has."""
        versions = [self._versions.get(source, {}) for source in (INDEX, "HEAD")]
        changed = self._workspace.changed()
        return [
            record.name
            for record in self._records
            if any(
                path in changed and path in files and is_intact(change, files[path])
                for path, change in record.changes.items()
                for files in versions
            )
        ]

    def keep_needed_files(self) -> list[str]:
        """Keep added files that git lacks, if it has lines that use them. Returns notes."""
        notes = []
        for record in self._records:
            for source, files in self._versions.items():
                missing = [path for path in self._deleted_files(record) if path not in files]
                if any(_uses(record, path, files) for path in missing):
                    for path in missing:
                        self._workspace[path] = self._workspace.live(path)
                    notes.append(
                        f"{source} has lines of {record.name} without the files that they need, so "
                        f"these stay; delete them once git has the revert: {shlex.join(missing)}"
                    )
        return notes

    def _deleted_files(self, record: Record) -> Iterator[str]:
        """The patch's new files, which the revert would delete."""
        for path in self._workspace.changed():
            is_added = path in record.changes and self._workspace[path] is None
            if is_added and not former_path(record, path):
                yield path


def _stashed(record: Record, stash: Stash) -> Iterator[str]:
    """The files in which a stash entry has lines of the patch."""
    for path in sorted(record.changes.keys() & stash.keys()):
        was_there, is_there = (
            has_trace(record.changes[path], content, by_place=False) for content in stash[path]
        )
        if is_there and not was_there:
            yield path


def _removed_names(path: str, workspace: Workspace) -> set[str]:
    """The top-level names that a module loses. Parsing would take longer than the whole revert."""
    if (new := workspace[path]) is None:
        return {workspace.tree.module_of(path).rpartition(".")[2]}
    before = set(_TOP_LEVEL_NAME.findall(workspace.live(path) or b""))
    after = set(_TOP_LEVEL_NAME.findall(new))
    return {name.decode() for name in before - after}.difference(keyword.kwlist)


def _uses(record: Record, added: str, files: Mapping[str, bytes]) -> bool:
    """Whether these files have lines of a patch that mention the file `added`."""
    file = PurePosixPath(added)
    name = file.parent.name if file.stem == "__init__" else file.stem
    word = re.compile(rb"\b%s\b" % re.escape(name.encode(errors="replace")))
    return any(
        len(word.findall(change.after or b"")) > len(word.findall(change.before or b""))
        and has_trace(change, files.get(path))
        for path, change in record.changes.items()
    )
