"""What to say when a patch cannot be taken out."""

import shlex
from collections.abc import Sequence

from patchkit.errors import PatchkitError, Problem, first_few
from patchkit.ledger import Ledger, Record, changes_to
from patchkit.lines import hunks
from patchkit.workspace import Workspace

_SHOWN_LINES = 8


class InTheWay(PatchkitError):
    """The patch `name` has to come out before another can."""

    def __init__(self, name: str, lower: str, place: str) -> None:
        cause = f"{name} stands on changed lines of {lower}"
        super().__init__(Problem(cause, f"revert {name} first, or name both", place))
        self.name = name


def hand_edits(record: Record, path: str, ledger: Ledger, workspace: Workspace) -> Problem:
    """Shows what was done to the file between the later patches, and after the last."""
    changes = changes_to(path, (record, *ledger.after(record.name)))
    found = [*(it.before for it in changes[1:]), workspace[path]]
    shown: list[str] = []
    first = None
    for change, content in zip(changes, found, strict=True):
        old, new = (change.after or b"").splitlines(), (content or b"").splitlines()
        for hunk in hunks(old, new):
            first = first or hunk.new.start + 1
            shown += [_marked("-", old[index]) for index in hunk.old]
            shown += [_marked("+", new[index]) for index in hunk.new]
    return Problem(
        f"{record.name}: the patch's own lines were edited by hand",
        f"undo those edits, or run `patchkit revert {record.name} --force`, which saves the "
        "file first",
        workspace.tree.place(path, first),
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


def _marked(sign: str, line: bytes) -> str:
    return f"{sign} {line.decode(errors='replace').strip()}"


def _few(lines: list[str]) -> tuple[str, ...]:
    return first_few(lines, _SHOWN_LINES, "lines")
