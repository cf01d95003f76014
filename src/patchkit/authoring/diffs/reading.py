"""A diff, what it comes to on one base, and the error where it does not apply."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.apply_hunks import Misfit, Replay
from patchkit.authoring.diffs.base_files import Base, split_off_unseen
from patchkit.authoring.diffs.hunks import BadLine, Parsed, Section
from patchkit.authoring.diffs.parse import lines_of, parse
from patchkit.authoring.diffs.paths import placed
from patchkit.edits.base import Edit
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.git import blob_id
from patchkit.host.tree.tree import Tree
from patchkit.workspace import Workspace

_MOST_FILES = 8


@dataclass(frozen=True)
class Reading:
    """`unseen` has the edits of files that the base cannot show, and `sections` all the others."""

    base: Base
    sections: Sequence[Section]
    replay: Replay
    unseen: Sequence[Edit]
    notes: Sequence[str]

    @property
    def fits(self) -> bool:
        return not self.replay.misfits

    def backwards(self) -> Replay:
        sections = [it.opposite() for it in reversed(self.sections)]
        shown = [it for it in sections if not self.base.cannot_show(it.old_path)]
        try:
            return Replay.of(shown, self.base.read)
        except BadLine as bad:  # what is wrong only when read backwards is no fault of the diff
            return Replay(self.base.read, {"": Misfit(bad.number, bad.cause)})


@dataclass(frozen=True)
class DiffFile:
    """`label` is what messages call it."""

    label: str
    parsed: Parsed
    exclude: Sequence[str] = ()

    @classmethod
    def read(
        cls, data: bytes, label: str, recount: bool = False, exclude: Sequence[str] = ()
    ) -> "DiffFile":
        lines = lines_of(data, label)
        with _naming_lines(label):
            parsed = parse(lines, recount)
        parsed.may_end_early = not (recount or data.endswith(b"\n")) and lines[-1].startswith(b"+")
        if parsed.sections and _is_trimmed(data):
            last = parsed.sections[-1]
            hunks = [replace(hunk, ends_abruptly=False) for hunk in last.hunks]
            parsed.sections[-1] = replace(last, hunks=hunks)
        if not parsed.sections:
            raise refusal(
                "this is empty"
                if not data.strip()
                else "this holds no unified diff of a file's text",
                "make one with `git diff --no-color`, `git format-patch` or `diff -ruN`",
                *parsed.notes[:5],
                place=label,
            )
        return cls(label, parsed, exclude)

    def on(self, base: Base, only: str | None = None) -> Reading:
        notes = list(self.parsed.notes)
        with _naming_lines(self.label):
            sections = _without_excluded(self.parsed.sections, self.exclude, notes)
            sections = placed(sections, base, notes) if sections else []
            sections = _without_excluded(sections, self.exclude, notes)
            wanted = [it for it in sections if only in (None, it.old_path, it.new_path)]
            seen, unseen = split_off_unseen(wanted, base, notes)
            replay = Replay.of(seen, base.read)
            if self.parsed.may_end_early and seen[-1:] == sections[-1:]:
                _require_hash(seen[-1], replay)
        return Reading(base, seen, replay, unseen, list(dict.fromkeys(notes)))


@dataclass(frozen=True)
class Elsewhere:
    """The pinned releases that a diff fits, and how many could not be tried."""

    fitting: Sequence[str] = ()
    tried: int = 0
    untried: int = 0


def misfit(
    diff: DiffFile, reading: Reading, elsewhere: Elsewhere | None = None, option: str = "--target"
) -> PatchkitError:
    """`option` is the one with which the user names the base."""
    base, misfits, elsewhere = reading.base, reading.replay.misfits, elsewhere or Elsewhere()
    undoing = reading.backwards()
    details = [
        f"{path}: has the change already"
        if path in undoing.contents and path not in undoing.misfits
        else f"{path}: {it.reason} (line {it.number} of the diff)"
        for path, it in misfits.items()
    ]
    details = [*first_few(details, _MOST_FILES, "files")]
    cause = f"the diff does not fit {base}"
    next_step = f"give {option} the tree or the commit that the diff was made against"
    if not undoing.misfits:
        cause, details = f"the diff is reversed, or is already applied in {base}", []
        next_step = f"if it is reversed, make it again with its sides swapped; else {next_step}"
    elif elsewhere.fitting:
        cause = f"the diff is for another release: it does not fit {base}"
    if elsewhere.fitting:
        details.append(f"it fits: {', '.join(elsewhere.fitting)}")
        next_step = (
            f"use {option} {elsewhere.fitting[-1]}; the patch can then go onto other releases"
        )
    elif elsewhere.tried:
        details.append(f"it fits none of {elsewhere.tried} pinned releases")
    if elsewhere.untried and not elsewhere.fitting:
        details.append(
            f"it may be for another release: {elsewhere.untried} that are pinned could not be "
            f"tried; `patchkit snapshot fetch {base.package}` gets them"
        )
    return refusal(cause, next_step, *details, place=diff.label)


def read_changes(
    data: bytes, tree: Tree, only: str | None = None, recount: bool = False
) -> list[FileChange]:
    """The files before and after a diff.

    On the tree as it is, and less the files that it cannot show. `only` is one file's path.
    """
    diff = DiffFile.read(data, "the diff", recount)
    reading = diff.on(Base(tree, Workspace(tree)), only)
    if not reading.fits:
        raise misfit(diff, reading)
    return reading.replay.changes()


def _without_excluded(
    sections: Sequence[Section], globs: Sequence[str], notes: list[str]
) -> list[Section]:
    """As in `git apply --exclude`, `*` matches `/` too. A folder stands for all that is in it."""
    patterns = [PurePosixPath(glob).as_posix() + tail for glob in globs for tail in ("", "/*")]
    kept = []
    for section in sections:
        if any(fnmatchcase(section.new_path, pattern) for pattern in patterns):
            notes.append(f"excluded: {section.new_path}")
        else:
            kept.append(section)
    return kept


def _is_trimmed(data: bytes) -> bool:
    """Whether an editor took the final newline, or the space that begins each blank line."""
    hunks = data.partition(b"\n@@")[2].replace(b"\r\n", b"\n")
    lost_spaces = b"\n \n" not in hunks and re.search(rb"\n\n[-+ @]", hunks) is not None
    return lost_spaces or not data.rstrip(b"\0").endswith(b"\n")


def _require_hash(section: Section, replay: Replay) -> None:
    """Editors drop a final newline too. Only git's hashes show that a line was cut short."""
    if not section.blobs or section.new_path not in replay.contents:
        return
    (old_hash, new_hash), new = section.blobs, replay.contents[section.new_path] or b""
    is_base = section.action == "add" or blob_id(replay.read(section.old_path) or b"").startswith(
        old_hash
    )
    if is_base and not blob_id(new).startswith(new_hash):
        raise BadLine(
            section.hunks[-1].number if section.hunks else section.number,
            "the diff ends inside the last line of this hunk",
            "if it was cut off, get all of it; else add a final newline, or pass --recount",
        )


@contextmanager
def _naming_lines(label: str) -> Iterator[None]:
    try:
        yield
    except BadLine as bad:
        cause, place = f"line {bad.number} of the diff: {bad.cause}", f"{label}:{bad.number}"
        raise refusal(cause, bad.next_step, *bad.details, place=place) from None
