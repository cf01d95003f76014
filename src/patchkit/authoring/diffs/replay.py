"""Applying a diff's sections in turn, in memory. A series of mails may touch a file many times."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.apply_hunks import Misfit, cut_off, fitted
from patchkit.authoring.diffs.model import Section

Read = Callable[[str], bytes | None]


@dataclass
class Replay:
    """`misfits` has the first of each file that does not fit."""

    read: Read
    misfits: dict[str, Misfit] = field(default_factory=dict)
    contents: dict[str, bytes | None] = field(default_factory=dict)
    _origins: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, sections: Iterable[Section], read: Read, stop_at_misfit: bool = False) -> "Replay":
        replay = cls(read)
        for _, mail in groupby(sections, lambda it: it.mail):
            before_mail = dict(replay.contents)
            for section in mail:
                try:
                    # Git copies a file as it was before the commit's other changes.
                    replay._apply(
                        section, before_mail if section.action == "copy" else replay.contents
                    )
                except Misfit as misfit:
                    replay.misfits.setdefault(section.old_path, misfit)
                    if stop_at_misfit:
                        return replay
        return replay

    def changes(self) -> list[FileChange]:
        moves = {
            to: origin
            for to, origin in self._origins.items()
            if self.read(to) is None
            and self.contents[to] is not None
            and self.read(origin) is not None
            and self.contents[origin] is None
        }
        origins = set(moves.values())
        return [
            FileChange(path, self.read(moves.get(path, path)), new, moves.get(path))
            for path, new in self.contents.items()
            if path not in origins and new != self.read(path)
        ]

    def _content(self, path: str, changed: Mapping[str, bytes | None]) -> bytes | None:
        return changed[path] if path in changed else self.read(path)

    def _apply(self, section: Section, so_far: Mapping[str, bytes | None]) -> None:
        action, old_path, new_path = section.action, section.old_path, section.new_path
        old = self._content(old_path, so_far)
        makes_all = not any(hunk.old or hunk.old_start for hunk in section.hunks)
        if old is None and not (action == "add" or (action == "change" and makes_all)):
            raise Misfit(section.number, "the file is not there")
        if action in ("add", "move", "copy") and self._content(new_path, self.contents) is not None:
            raise Misfit(section.number, f"{new_path} is there already")
        if old is None and (cut := next((it for it in section.hunks if it.lacking), None)):
            raise cut_off(cut)
        new = fitted(old or b"", section.hunks, section.blobs[0] if old and section.blobs else "")
        if action == "remove" and new and section.hunks:
            raise Misfit(section.number, "the file has more lines than the diff removes with it")
        if action == "move":
            self.contents[old_path] = None
            self._origins[new_path] = self._origins.pop(old_path, old_path)
        self.contents[new_path] = None if action == "remove" else new
