"""What to say when a patch cannot be taken out."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from patchkit.host.errors import PatchkitError, Problem, first_few
from patchkit.host.store.ledger import Change, Ledger, Record, changes_to
from patchkit.linediff import hunks
from patchkit.workspace import Workspace

_SHOWN_LINES = 8


class InTheWay(PatchkitError):
    """The patch `name` has to come out before another can."""

    def __init__(self, name: str, lower: str, place: str) -> None:
        cause = f"{name} stands on changed lines of {lower}"
        super().__init__(Problem(cause, f"revert {name} first, or name both", place))
        self.name = name


def hand_edits(record: Record, path: str, ledger: Ledger, workspace: Workspace) -> Problem:
    """Shows what was done to its lines between the later patches, and after the last."""
    changes = changes_to(path, (record, *ledger.after(record.name)))
    own = {*(changes[0].after or b"").splitlines()} - {*(changes[0].before or b"").splitlines()}
    found = [*(it.before for it in changes[1:]), workspace[path]]
    edits = [it for pair in zip(changes, found, strict=True) for it in _edits(*pair, own)]
    edits = [it for it in edits if it.is_inside] or edits
    shown = [line for it in edits for line in it.shown]
    return Problem(
        f"{record.name}: the patch's own lines were edited by hand",
        f"undo those edits, or run `patchkit revert {record.name} --force`, which saves the "
        "file first",
        workspace.tree.place(path, edits[0].line if edits else None),
        _few(shown or ["only the line endings differ"]),
    )


def outdated(record: Record, path: str, lines: Sequence[bytes], workspace: Workspace) -> Problem:
    return Problem(
        f"taking {record.name} out would undo what git has brought in since it was applied",
        f"keep a copy of the file, run `git checkout HEAD -- {shlex.quote(path)}` at the "
        "checkout's top, and try again",
        workspace.tree.place(path),
        _few([_marked("line:", it) for it in lines]),
    )


class _Edit(NamedTuple):
    line: int
    shown: list[str]
    is_inside: bool


def _edits(change: Change, content: bytes | None, own: set[bytes]) -> Iterator[_Edit]:
    old, new = (change.after or b"").splitlines(), (content or b"").splitlines()
    for hunk in hunks(old, new):
        gone, come = old[hunk.old.start : hunk.old.stop], new[hunk.new.start : hunk.new.stop]
        shown = [*(_marked("-", it) for it in gone), *(_marked("+", it) for it in come)]
        around = old[max(hunk.old.start - 1, 0) : hunk.old.stop + 1]
        yield _Edit(hunk.new.start + 1, shown, not own.isdisjoint(gone or around))


def _marked(sign: str, line: bytes) -> str:
    return f"{sign} {line.decode(errors='replace').strip()}"


def _few(lines: list[str]) -> tuple[str, ...]:
    return first_few(lines, _SHOWN_LINES, "lines")
