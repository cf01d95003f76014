"""Parsing the header of one file in a diff: its paths, its mode, and what happens to it."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from patchkit.authoring.diffs.context_format import is_context_header
from patchkit.authoring.diffs.hunks import (
    REGENERATE,
    Action,
    Hunk,
    InvalidDiff,
    Section,
    is_file_header,
    line_at,
)

_GIT_HEADER = b"diff --git "
_GIT_FIELD = re.compile(
    rb"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.*)"
)
_GIT_PREFIX = re.compile("[abciow12]/")
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_BEFORE_TIMESTAMP = re.compile(rb"\t| (?=\d{4}-\d\d-\d\d[ T]\d\d:|\w{3} \w{3} [ \d]\d \d\d:)")
_EPOCH = re.compile(rb"1970-01-01|1969-12-31|Jan  1 .{,40} 1970|Dec 31 .{,40} 1969|\(nonexistent\)")
_EMPTY_BLOBS = re.compile(rb"(0+|e69de29\w*|473a0f4\w*)\.\.(0+|e69de29\w*|473a0f4\w*)")
_BLOBS = re.compile(rb"([0-9a-f]{7,})\.\.([0-9a-f]{7,})")
_REGULAR_FILE_MODE = re.compile(rb"100[0-7]{3}")
_LINK_OR_SUBMODULE_MODE = re.compile(rb"(?:^| )1[26]0000$")
_NO_FILE = ("/dev/null", "nul", "NUL")
_MAX_LINE_LENGTH = 2**15  # two of the longest paths, with every byte escaped


@dataclass
class Header:
    number: int
    old: str = ""
    new: str = ""
    git: dict[bytes, bytes] = field(default_factory=dict)
    """git's extended header lines, such as `index` and `rename from`."""
    old_is_at_epoch: bool = False
    new_is_at_epoch: bool = False

    @property
    def path(self) -> str:
        return self._paths()[1]

    @property
    def is_swapped(self) -> bool:
        """Whether the names show that the old and the new side were given in the wrong order."""
        is_backup = self.new in (f"{self.old}.orig", f"{self.old}.bak")
        return is_backup or (self.old[:2], self.new[:2]) == ("b/", "a/")

    def section(self, hunks: Sequence[Hunk] = (), is_binary: bool = False) -> Section:
        action = self._action(hunks)
        if not (hunks or is_binary):
            if self._needs_hunks(action):
                cause = f"no hunk follows the header of {self.path}"
                raise InvalidDiff(self.number, cause, REGENERATE)
            if action == "change":
                action = "mode"
        if not all(self._paths()):
            raise InvalidDiff(self.number, "the header names no file", REGENERATE)
        unsupported = None
        if any(map(_LINK_OR_SUBMODULE_MODE.search, self.git.values())):
            unsupported = InvalidDiff(
                self.number,
                f"{self.path} is a link or a submodule, which a patch cannot contain",
                "leave it out with --exclude",
            )
        blobs = _BLOBS.match(self.git.get(b"index", b""))
        mode = self.git.get(b"new mode") or self.git.get(b"new file mode", b"")
        return Section(
            self.number,
            action,
            *self._paths(),
            hunks,
            is_git=bool(self.git) or self._has_git_prefixes(),
            mode=int(mode[3:], 8) if _REGULAR_FILE_MODE.fullmatch(mode) else None,
            blobs=(blobs[1].decode(), blobs[2].decode()) if blobs else None,
            unsupported=unsupported,
        )

    def _has_git_prefixes(self) -> bool:
        names = [name for name in (self.old, self.new) if name and name not in _NO_FILE]
        return self.old[:2] != self.new[:2] and all(map(_GIT_PREFIX.match, names))

    def _action(self, hunks: Sequence[Hunk]) -> Action:
        if b"rename from" in self.git:
            return "move"
        if b"copy from" in self.git:
            return "copy"
        # `diff -N` dates a missing file at the epoch, but some image builders date all files so.
        if (
            b"new file mode" in self.git
            or self.old in _NO_FILE
            or (self.old_is_at_epoch and not any(hunk.old for hunk in hunks))
        ):
            return "add"
        if (
            b"deleted file mode" in self.git
            or self.new in _NO_FILE
            or (self.new_is_at_epoch and not any(hunk.new for hunk in hunks))
        ):
            return "remove"
        return "change"

    def _needs_hunks(self, action: Action) -> bool:
        if b"index" in self.git:
            return not _EMPTY_BLOBS.match(self.git[b"index"])
        return not self.git or (action == "change" and b"new mode" not in self.git)

    def _paths(self) -> tuple[str, str]:
        """Return the old and the new path, without git's prefixes."""
        for verb in (b"rename", b"copy"):
            if verb + b" from" in self.git:
                source, destination = self.git[verb + b" from"], self.git.get(verb + b" to", b"")
                return _decode_path(source), _decode_path(destination)
        old, new = ("" if name in _NO_FILE else name for name in (self.old, self.new))
        if self._has_git_prefixes():
            old, new = old[2:], new[2:]
        return old or new, new or old


def starts_header(lines: Sequence[bytes], at: int) -> bool:
    return lines[at].startswith(_GIT_HEADER) or _has_name_lines(lines, at)


def read_header(lines: Sequence[bytes], at: int) -> tuple[Header, int]:
    """Parse the header that starts at `lines[at]`. Also return the index of the line after it."""
    header = Header(at + 1)
    if lines[at].startswith(_GIT_HEADER):
        names = _header_line(lines, at).removeprefix(_GIT_HEADER).strip()
        header.old, header.new = _split_git_names(names)
        at += 1
        while match := _GIT_FIELD.match(line_at(lines, at)):
            header.git[match[1]] = _header_line(lines, at)[match.start(2) :].strip()
            at += 1
    if _has_name_lines(lines, at):
        header.old, header.old_is_at_epoch = _read_name_line(_header_line(lines, at))
        header.new, header.new_is_at_epoch = _read_name_line(_header_line(lines, at + 1))
        at += 2
    return header, at


def _has_name_lines(lines: Sequence[bytes], at: int) -> bool:
    return is_file_header(lines, at) or is_context_header(lines, at)


def _header_line(lines: Sequence[bytes], at: int) -> bytes:
    if len(lines[at]) > _MAX_LINE_LENGTH:
        raise InvalidDiff(at + 1, "this line is too long for a file header", REGENERATE)
    return lines[at]


def _read_name_line(line: bytes) -> tuple[str, bool]:
    """Return the path of a `---` or `+++` line, and whether its timestamp is the epoch."""
    name, *timestamp = _BEFORE_TIMESTAMP.split(line[4:].strip(), 1)
    return _decode_path(name), any(map(_EPOCH.search, timestamp))


def _split_git_names(names: bytes) -> tuple[str, str]:
    """git does not quote spaces, but the two names are equally long unless the file is renamed."""
    if match := re.fullmatch(rb"(%b|\S+) +(%b|\S+)" % (_QUOTED, _QUOTED), names):
        return _decode_path(match[1]), _decode_path(match[2])
    middle = len(names) // 2
    return _decode_path(names[:middle]), _decode_path(names[middle:])


def _decode_path(name: bytes) -> str:
    name = name.strip()
    if re.fullmatch(_QUOTED, name):
        name = re.sub(rb'\\([0-3][0-7]{2}|[abtnvfr"\\])', _unescape, name[1:-1])
    return os.fsdecode(name).replace("\\", "/")


def _unescape(escape: re.Match[bytes]) -> bytes:
    return codecs.decode(escape[0], "unicode_escape").encode("latin-1")
