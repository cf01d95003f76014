"""Reading what stands above a file's hunks, as git and `diff -u` write it."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from patchkit.authoring.diffs.hunks import REMAKE, begins_file
from patchkit.authoring.diffs.model import Action, BadLine, Hunk, Section

GIT_HEADER = b"diff --git "

_GIT_FIELD = re.compile(
    rb"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.*)"
)
_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_TIME = re.compile(rb"\t| (?=\d{4}-\d\d-\d\d[ T]\d\d:|\w{3} \w{3} [ \d]\d \d\d:)")
_EPOCH = re.compile(rb"1970-01-01|1969-12-31|Jan  1 .{,40} 1970|Dec 31 .{,40} 1969|\(nonexistent\)")
_EMPTY_FILE = re.compile(rb"(0+|e69de29\w*|473a0f4\w*)\.\.(0+|e69de29\w*|473a0f4\w*)")
_BLOBS = re.compile(rb"([0-9a-f]{7,})\.\.([0-9a-f]{7,})")
_MODE = re.compile(rb"100[0-7]{3}")
_NO_FILE = ("/dev/null", "nul", "NUL")
_LONGEST_LINE = 2**15  # two of the longest paths, with every byte escaped
_GIT_PREFIX = re.compile("[abciow12]/")


@dataclass
class Header:
    number: int
    old: str = ""
    new: str = ""
    git: dict[bytes, bytes] = field(default_factory=dict)
    dated_as_absent: tuple[bool, bool] = (False, False)

    @property
    def label(self) -> str:
        return self._paths()[1]

    def binary_section(self) -> Section:
        return Section(self.number, "binary", *self._paths(), is_git=self._is_git)

    def section(self, hunks: Sequence[Hunk]) -> Section:
        if any(it.split()[-1:] in ([b"120000"], [b"160000"]) for it in self.git.values()):
            raise BadLine(
                self.number,
                f"{self.label} is a link or a submodule, which a patch cannot carry",
                "take it out of the diff",
            )
        action = self._action(hunks)
        if not hunks and self._promises_hunks(action):
            raise BadLine(self.number, f"no hunk follows the header of {self.label}", REMAKE)
        if not all(self._paths()):
            raise BadLine(self.number, "the header names no file", REMAKE)
        blobs = _BLOBS.match(self.git.get(b"index", b""))
        mode = self.git.get(b"new mode") or self.git.get(b"new file mode")
        return Section(
            self.number,
            action if hunks or action != "change" else "mode",
            *self._paths(),
            hunks,
            is_git=self._is_git,
            mode=int(mode[3:], 8) if mode and _MODE.fullmatch(mode) else None,
            blobs=(blobs[1].decode(), blobs[2].decode()) if blobs else None,
        )

    @property
    def _is_git(self) -> bool:
        return bool(self.git) or self._has_git_prefixes

    @property
    def _has_git_prefixes(self) -> bool:
        names = [name for name in (self.old, self.new) if name and name not in _NO_FILE]
        return self.old[:2] != self.new[:2] and all(map(_GIT_PREFIX.match, names))

    def _action(self, hunks: Sequence[Hunk]) -> Action:
        if b"rename from" in self.git or b"copy from" in self.git:
            return "move" if b"rename from" in self.git else "copy"
        # `diff -N` dates an absent file at the epoch, and so do some image builders a real one.
        was_absent, is_absent = self.dated_as_absent
        if (
            b"new file mode" in self.git
            or self.old in _NO_FILE
            or (was_absent and not any(it.old for it in hunks))
        ):
            return "add"
        if (
            b"deleted file mode" in self.git
            or self.new in _NO_FILE
            or (is_absent and not any(it.new for it in hunks))
        ):
            return "remove"
        return "change"

    def _promises_hunks(self, action: Action) -> bool:
        if b"index" in self.git:
            return not _EMPTY_FILE.match(self.git[b"index"])
        return not self.git or (action == "change" and b"new mode" not in self.git)

    def _paths(self) -> tuple[str, str]:
        for verb in (b"rename", b"copy"):
            if verb + b" from" in self.git:
                return _path(self.git[verb + b" from"]), _path(self.git.get(verb + b" to", b""))
        old, new = ("" if it in _NO_FILE else it for it in (self.old, self.new))
        if self._has_git_prefixes:
            old, new = old[2:], new[2:]
        return old or new, new or old


def read_header(lines: Sequence[bytes], at: int) -> tuple[Header, int]:
    """The header that begins at `lines[at]`, and the index of the first line after it."""
    header = Header(at + 1)
    if lines[at].startswith(GIT_HEADER):
        header.old, header.new = _git_names(_short(lines, at).removeprefix(GIT_HEADER).strip())
        at += 1
        while at < len(lines) and (found := _GIT_FIELD.match(lines[at])):
            header.git[found[1]] = _short(lines, at)[found.start(2) :].strip()
            at += 1
    if begins_file(lines, at):
        (old, *old_time), (new, *new_time) = (
            _TIME.split(_short(lines, it)[4:].strip(), 1) for it in (at, at + 1)
        )
        header.old, header.new = _path(old), _path(new)
        header.dated_as_absent = (
            any(map(_EPOCH.search, old_time)),
            any(map(_EPOCH.search, new_time)),
        )
        at += 2
    return header, at


def _short(lines: Sequence[bytes], at: int) -> bytes:
    if len(lines[at]) > _LONGEST_LINE:
        raise BadLine(at + 1, "this line is too long for a file's header", REMAKE)
    return lines[at]


def _git_names(both: bytes) -> tuple[str, str]:
    """Git does not quote spaces. Unless it names them below too, the names are equally long."""
    if found := re.fullmatch(rb"(%b|\S+) +(%b|\S+)" % (_QUOTED, _QUOTED), both):
        return _path(found[1]), _path(found[2])
    return _path(both[: len(both) // 2]), _path(both[len(both) // 2 :])


def _path(name: bytes) -> str:
    name = name.strip()
    if re.fullmatch(_QUOTED, name):
        name = re.sub(rb'\\([0-3][0-7]{2}|[abtnvfr"\\])', _unescaped, name[1:-1])
    return os.fsdecode(name).replace("\\", "/")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return codecs.decode(escape[0], "unicode_escape").encode("latin-1")
