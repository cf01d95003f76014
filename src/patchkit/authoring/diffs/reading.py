"""A diff, and what it comes to on one base."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from patchkit.authoring.diffs.base import Base
from patchkit.authoring.diffs.fit import Misfit
from patchkit.authoring.diffs.model import BadLine, Parsed, Section
from patchkit.authoring.diffs.parse import parse
from patchkit.authoring.diffs.places import placed
from patchkit.authoring.diffs.replay import Replay
from patchkit.authoring.diffs.text import lines_of
from patchkit.authoring.diffs.unseen import split_off_unseen
from patchkit.edits.base import Edit
from patchkit.errors import refusal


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

    @classmethod
    def read(cls, data: bytes, label: str) -> "DiffFile":
        lines = lines_of(data, label)
        with _naming_lines(label):
            parsed = parse(lines)
        if not parsed.sections:
            raise refusal(
                "this is empty"
                if not data.strip()
                else "this holds no unified diff of a file's text",
                "make one with `git diff --no-color`, `git format-patch` or `diff -ruN`",
                *parsed.notes[:5],
                place=label,
            )
        return cls(label, parsed)

    def on(self, base: Base, only: str | None = None) -> Reading:
        notes = list(self.parsed.notes)
        with _naming_lines(self.label):
            sections = placed(self.parsed.sections, base, notes)
            wanted = [it for it in sections if only in (None, it.old_path, it.new_path)]
            seen, unseen = split_off_unseen(wanted, base, notes)
            replay = Replay.of(seen, base.read)
        return Reading(base, seen, replay, unseen, list(dict.fromkeys(notes)))


@contextmanager
def _naming_lines(label: str) -> Iterator[None]:
    try:
        yield
    except BadLine as bad:
        cause, place = f"line {bad.number} of the diff: {bad.cause}", f"{label}:{bad.number}"
        raise refusal(cause, bad.next_step, *bad.details, place=place) from None
