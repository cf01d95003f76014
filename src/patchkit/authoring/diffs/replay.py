"""Applying all the sections of a diff in memory, in order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.apply_hunks import Rejected, already_applied, apply_hunks, has_blob_id
from patchkit.authoring.diffs.binary import apply_binary_hunk, damaged_binary
from patchkit.authoring.diffs.hunks import Section, truncated_hunk

Read = Callable[[str], bytes | None]


@dataclass
class Replay:
    """The result of applying a diff to the files that `read` returns."""

    read: Read
    rejects: dict[str, Rejected] = field(default_factory=dict)
    """The first rejected hunk of each file."""
    contents: dict[str, bytes | None] = field(default_factory=dict)
    skipped: list[Section] = field(default_factory=list)
    """The parts of the diff that the files already had."""
    _moved_from: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sections: Iterable[Section],
        read: Read,
        *,
        stop_at_reject: bool = False,
        skip_applied: bool = False,
    ) -> "Replay":
        replay = cls(read)
        for _, mail in groupby(sections, lambda section: section.mail_number):
            before_mail = dict(replay.contents)
            for section in mail:
                # git copies a file as it was before the commit's other changes.
                contents = before_mail if section.action == "copy" else replay.contents
                try:
                    if pending := replay._pending_part(section) if skip_applied else section:
                        replay._apply(pending, contents)
                except Rejected as reject:
                    replay.rejects.setdefault(section.old_path, reject)
                    if stop_at_reject:
                        return replay
        return replay

    def changes(self) -> list[FileChange]:
        moves = {
            path: origin
            for path, origin in self._moved_from.items()
            if self.read(path) is None
            and self.contents[path] is not None
            and self.read(origin) is not None
            and self.contents[origin] is None
        }
        origins = set(moves.values())
        return [
            FileChange(path, self.read(moves.get(path, path)), new, moves.get(path))
            for path, new in self.contents.items()
            if path not in origins and new != self.read(path)
        ]

    def _content(self, path: str, contents: Mapping[str, bytes | None]) -> bytes | None:
        return contents[path] if path in contents else self.read(path)

    def _apply(self, section: Section, contents: Mapping[str, bytes | None]) -> None:
        new = self._result(section, contents)
        if section.action == "move":
            self.contents[section.old_path] = None
            origin = self._moved_from.pop(section.old_path, section.old_path)
            self._moved_from[section.new_path] = origin
        self.contents[section.new_path] = new

    def _result(self, section: Section, contents: Mapping[str, bytes | None]) -> bytes | None:
        """Return the content of the section's new file, or None if it removes the file."""
        action, hunks = section.action, section.hunks
        old = self._content(section.old_path, contents)
        only_adds_lines = bool(hunks) and not any(hunk.old or hunk.old_start for hunk in hunks)
        if old is None and not (action == "add" or (action == "change" and only_adds_lines)):
            raise Rejected(section.number, "the file does not exist")
        creates_file = action in ("add", "move", "copy")
        if creates_file and self._content(section.new_path, self.contents) is not None:
            raise Rejected(section.number, f"{section.new_path} already exists")
        if old is None and (short := next((hunk for hunk in hunks if hunk.missing), None)):
            raise truncated_hunk(short.number)

        old_blob, new_blob = section.blobs or ("", "")
        # With no lines to compare, only the hash can tell that this is the right file.
        needs_hash = section.binary or (not hunks and (old_blob or action == "remove"))
        if needs_hash and old and not (old_blob and has_blob_id(old, old_blob)):
            raise Rejected(section.number, "the file is not the one that the diff was made against")
        new = apply_hunks(old or b"", hunks, old_blob if old else "")
        if action == "remove":
            if new and hunks:
                raise Rejected(section.number, "the file has more lines than the diff removes")
            return None
        if section.binary:
            new = apply_binary_hunk(old or b"", section.binary[0], section.number)
            if not has_blob_id(new, new_blob):
                raise damaged_binary(section.number)
        return new

    def _applies(self, section: Section) -> bool:
        try:
            self._result(section, self.contents)
        except Rejected:
            return False
        return True

    def _pending_part(self, section: Section) -> Section | None:
        """Return what remains to be done of a section, and add the rest to `skipped`."""
        if self._applies(section):
            return section
        if self._applies(section.reverse()):
            self.skipped.append(section)
            return None
        rename = Section(section.number, "move", section.old_path, section.new_path)
        if section.action == "move" and self._applies(rename.reverse()):
            self.skipped.append(rename)
            section = replace(section, action="change", old_path=section.new_path)
        content = self._content(section.old_path, self.contents)
        if section.action not in ("change", "move") or content is None:
            return section
        if done := already_applied(content, section.hunks):
            path = section.old_path
            self.skipped.append(Section(section.number, "change", path, path, done))
            pending = [hunk for hunk in section.hunks if hunk not in done]
            return replace(section, hunks=pending, blobs=None)
        return section
