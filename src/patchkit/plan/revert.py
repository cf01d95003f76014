"""What must not be left behind when patches are reverted: code that still needs them."""

import keyword
import re
from collections.abc import Iterator, Sequence

from patchkit.host.errors import PatchkitError, Problem, refusal
from patchkit.host.store.ledger import Record
from patchkit.host.tree.history import Stash, stashes
from patchkit.host.tree.tree import Tree
from patchkit.state.traces import has_trace
from patchkit.state.transaction import Transaction
from patchkit.state.unapply import Takeout
from patchkit.workspace import Workspace

_TOP_LEVEL_NAME = re.compile(rb"^(?:(?:async )?def |class )?([A-Za-z_]\w*)", re.M)


def require_not_required(names: Sequence[str], records: Sequence[Record]) -> None:
    problems = [
        Problem(f"{it.name} requires {name}", f"revert {it.name} first, or name both")
        for it in records
        for name in it.requires
        if name in names and it.name not in names
    ]
    if problems:
        raise PatchkitError(*problems)


def require_not_used(takeout: Takeout) -> None:
    """Exact originals need no check, unless another module mentions a name that goes."""
    workspace = takeout.workspace
    if not (takeout.merged or takeout.ledger.records):
        gone = {name for path in workspace.modules() for name in _names_gone(path, workspace)}
        if not set(workspace.tree.modules_mentioning(gone)).difference(workspace.changed()):
            return
    from patchkit.verify.static import name_problems  # late: pyflakes is slow to load

    if problems := name_problems(workspace, "first take out what needs this, or pass --force"):
        raise PatchkitError(*problems)


def require_history(transaction: Transaction) -> None:
    """A pull may have brought the very lines of a patch, which are then upstream's."""
    if transaction.health.lacks_history and transaction.workspace.changed():
        raise refusal(
            "the checkout may be at another commit than when it was patched, and git cannot be "
            "asked which lines came from upstream",
            "run this as a user for whom `git log` works here, or pass --force",
            place=str(transaction.tree.root),
        )


def require_not_stashed(tree: Tree, records: Sequence[Record], takeout: Takeout) -> None:
    """`git stash` takes the hooks and leaves the added modules, which the hooks will want back."""
    workspace, lost = takeout.workspace, set(takeout.lost)
    removed = {path for path in workspace.changed() if workspace[path] is None}
    if tree.kind != "checkout" or not (lost or removed):
        return
    entries = stashes(tree, {path for record in records for path in record.changes})
    if entries is None and lost:
        raise refusal(
            "a git stash may hold the lost part of a patch, and git cannot be asked",
            "run this as a user for whom `git stash list` works here, or pass --force",
            place=str(tree.root),
        )
    for entry, stash in (entries or {}).items():
        for record in records:
            needs_a_file = any(it in removed and it not in stash for it in record.changes)
            for path in _stashed(record, stash):
                if needs_a_file or path in lost:
                    raise refusal(
                        f"{entry} holds lines of {record.name}, and popping it after a revert "
                        "would bring them back without the rest",
                        f"pop it first, or run `git stash drop {entry}`, or pass --force",
                        place=tree.place(path),
                    )


def _stashed(record: Record, stash: Stash) -> Iterator[str]:
    for path in sorted(record.changes.keys() & stash.keys()):
        was_there, is_there = (
            has_trace(record.changes[path], it, by_place=False) for it in stash[path]
        )
        if is_there and not was_there:
            yield path


def _names_gone(path: str, workspace: Workspace) -> set[str]:
    """By the text alone, as parsing would take longer than the rest of a revert."""
    if (new := workspace[path]) is None:
        return {workspace.tree.module_of(path).rpartition(".")[2]}
    before, after = (set(_TOP_LEVEL_NAME.findall(it or b"")) for it in (workspace.live(path), new))
    return {it.decode() for it in before - after}.difference(keyword.kwlist)
