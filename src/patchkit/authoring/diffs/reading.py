"""A diff file, the result of applying it to a base in memory, and the error if that fails."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.apply_hunks import Rejected, has_blob_id
from patchkit.authoring.diffs.base_files import Base, split_off_unavailable
from patchkit.authoring.diffs.decoding import decode_lines, read_limited
from patchkit.authoring.diffs.hunks import InvalidDiff, Section
from patchkit.authoring.diffs.parse import Parsed, parse
from patchkit.authoring.diffs.paths import resolve_paths
from patchkit.authoring.diffs.replay import Replay
from patchkit.edits.base import Edit
from patchkit.host.errors import PatchkitError, first_few, refusal
from patchkit.host.tree.tree import Tree
from patchkit.workspace import Workspace

_MAX_LISTED_FILES = 8


@dataclass(frozen=True)
class Reading:
    """A diff as it applies to one base."""

    base: Base
    sections: Sequence[Section]
    """Those that were tried on the base."""
    replay: Replay
    unchecked: Sequence[Edit]
    """The edits for files that the base cannot have."""
    notes: Sequence[str]

    @property
    def applies(self) -> bool:
        return not self.replay.rejects

    def reverse(self, sections: Sequence[Section] | None = None) -> Replay:
        """Apply the diff, or some of its sections, to the base in reverse."""
        undo = [section.reverse() for section in reversed(sections or self.sections)]
        available = [section for section in undo if not self.base.why_unavailable(section.old_path)]
        try:
            return Replay.of(available, self.base.read)
        except InvalidDiff as error:  # the diff only has to be valid when read forwards
            return Replay(self.base.read, {"": Rejected(error.number, error.cause)})


@dataclass(frozen=True)
class DiffFile:
    label: str
    """What messages call the diff."""
    parsed: Parsed
    exclude: Sequence[str] = ()

    @classmethod
    def read(
        cls, data: bytes, label: str, recount: bool = False, exclude: Sequence[str] = ()
    ) -> "DiffFile":
        lines = decode_lines(data, label)
        with _reporting_lines_of(label):
            parsed = parse(lines, recount)
            for path, error in parsed.omitted:
                if not (is_excluded(path, exclude) or is_excluded(path.partition("/")[2], exclude)):
                    raise error
                parsed.notes.append(f"excluded: {path}")
        if not parsed.sections:
            raise refusal(
                "no diff was found in this file" if data.strip() else "this file is empty",
                "create one with `git diff --no-color`, `git format-patch` or `diff -ruN`",
                *parsed.notes[:5],
                place=label,
            )
        if not (recount or data.endswith(b"\n")):
            parsed.may_end_mid_line = lines[-1].startswith(b"+")
        if _was_trimmed(data):
            last = parsed.sections[-1]
            hunks = [replace(hunk, may_be_truncated=False) for hunk in last.hunks]
            parsed.sections[-1] = replace(last, hunks=hunks)
        # Paths are matched as written, and again in `on` once their prefix is stripped.
        parsed.sections = _without_excluded(parsed.sections, exclude, parsed.notes)
        return cls(label, parsed, exclude)

    def sections_on(self, base: Base) -> list[Section]:
        """Return all the sections, with the paths that they have in `base`."""
        with _reporting_lines_of(self.label):
            return resolve_paths(self.parsed.sections, base, [])

    def apply_to(
        self, base: Base, only: str | None = None, *, skip_applied: bool = False
    ) -> Reading:
        """Apply the diff in memory, or with `only` its changes to one path.

        With `skip_applied`, hunks that the base already has are not rejected.
        """
        notes = list(self.parsed.notes)
        with _reporting_lines_of(self.label):
            sections = resolve_paths(self.parsed.sections, base, notes)
            wanted = [
                section
                for section in _without_excluded(sections, self.exclude, notes)
                if only in (None, section.old_path, section.new_path)
            ]
            available, unchecked = split_off_unavailable(wanted, base, notes)
            replay = Replay.of(available, base.read, skip_applied=skip_applied)
            if self.parsed.may_end_mid_line and available and available[-1] is sections[-1]:
                _reject_truncated_line(available[-1], replay)
        return Reading(base, available, replay, unchecked, list(dict.fromkeys(notes)))


@dataclass(frozen=True)
class MatchingReleases:
    """The pinned releases that a diff applies to, and how many could and could not be tried."""

    names: Sequence[str] = ()
    tried: int = 0
    untried: int = 0


def open_diff(file: Path, recount: bool = False, exclude: Sequence[str] = ()) -> DiffFile:
    if file.is_dir() or not file.exists():
        problem = "is a folder" if file.is_dir() else "does not exist"
        raise refusal(f"the diff {str(file)!r} {problem}", "name a .patch or .diff file")
    with file.open("rb") as stream:
        return DiffFile.read(read_limited(stream), str(file), recount, exclude)


def read_changes(
    data: bytes, tree: Tree, only: str | None = None, recount: bool = False
) -> list[FileChange]:
    """Return the files before and after a diff, without those that the tree cannot have."""
    diff = DiffFile.read(data, "the diff", recount)
    reading = diff.apply_to(Base(tree, Workspace(tree)), only)
    if not reading.applies:
        raise rejection(diff, reading)
    return reading.replay.changes()


def rejection(
    diff: DiffFile,
    reading: Reading,
    releases: MatchingReleases | None = None,
    option: str = "--target",
) -> PatchkitError:
    """Explain why a diff does not apply. `option` is the one that selects the base."""
    base, releases, undo = reading.base, releases or MatchingReleases(), reading.reverse()
    files = [
        f"{path}: already has the change"
        if path in undo.contents and path not in undo.rejects
        else f"{path}: {reject.reason} (line {reject.number} of the diff)"
        for path, reject in reading.replay.rejects.items()
    ]
    details = list(first_few(files, _MAX_LISTED_FILES, "files"))
    cause = f"the diff does not apply to {base}"
    next_step = f"give {option} the tree or the commit that the diff was made against"
    if not undo.rejects:
        cause, details = f"the diff is reversed, or is already applied in {base}", []
        next_step = f"if it is reversed, create it again with its sides swapped; else {next_step}"
    elif releases.names:
        cause = f"the diff is for another release: it does not apply to {base}"
    if releases.names:
        details.append(f"it applies to: {', '.join(releases.names)}")
        next_step = f"use {option} {releases.names[-1]}; the patch can then go onto other releases"
    elif releases.tried:
        details.append(f"it applies to none of {releases.tried} pinned releases")
    if releases.untried and not releases.names:
        details.append(
            f"it may be for another release: {releases.untried} that are pinned could not be "
            f"tried; `patchkit snapshot fetch {base.package}` downloads them"
        )
    return refusal(cause, next_step, *details, place=diff.label)


def is_excluded(path: str, globs: Sequence[str]) -> bool:
    """As in `git apply --exclude`, `*` matches `/` too. A folder matches everything in it."""
    patterns = (PurePosixPath(glob).as_posix() for glob in globs)
    return any(fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*") for glob in patterns)


def _without_excluded(
    sections: Sequence[Section], globs: Sequence[str], notes: list[str]
) -> list[Section]:
    kept = []
    for section in sections:
        if is_excluded(section.new_path, globs):
            notes.append(f"excluded: {section.new_path}")
        else:
            kept.append(section)
    return kept


def _was_trimmed(data: bytes) -> bool:
    """Whether an editor removed the final newline, or the space that starts each blank line."""
    hunks = data.partition(b"\n@@")[2].replace(b"\r\n", b"\n")
    lost_spaces = b"\n \n" not in hunks and re.search(rb"\n\n[-+ @]", hunks) is not None
    return lost_spaces or not data.rstrip(b"\0").endswith(b"\n")


def _reject_truncated_line(section: Section, replay: Replay) -> None:
    """Editors remove a final newline too, so only git's hashes can show that a line was cut."""
    if not section.blobs or section.new_path not in replay.contents:
        return
    old_blob, new_blob = section.blobs
    old, new = replay.read(section.old_path) or b"", replay.contents[section.new_path] or b""
    is_exact_base = section.action == "add" or has_blob_id(old, old_blob)
    if is_exact_base and not has_blob_id(new, new_blob):
        raise InvalidDiff(
            section.hunks[-1].number if section.hunks else section.number,
            "the diff ends inside the last line of this hunk",
            "if it was cut off, get all of it; else add a final newline, or pass --recount",
        )


@contextmanager
def _reporting_lines_of(label: str) -> Iterator[None]:
    try:
        yield
    except InvalidDiff as error:
        cause, place = f"line {error.number} of the diff: {error.cause}", f"{label}:{error.number}"
        raise refusal(cause, error.next_step, *error.details, place=place) from None
