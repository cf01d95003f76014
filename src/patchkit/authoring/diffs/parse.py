"""Finding the files of a diff, and their headers, among whatever text stands around them.

Lines stay bytes, since each file has its own encoding.
"""

import codecs
import email.policy
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from email.parser import BytesHeaderParser
from itertools import takewhile
from typing import BinaryIO

from patchkit.authoring.diffs.hunks import (
    REMAKE,
    Action,
    BadLine,
    Hunk,
    Parsed,
    Section,
    begins_file,
    begins_hunk,
    read_hunk,
    shown,
)
from patchkit.host.errors import refusal
from patchkit.linediff import at_newlines

_WITHOUT_CONTENT = re.compile(
    rb"Only in (?:\S+|[^\s/]*/.*): .|(?:Binary files|Files|Symbolic links) .* differ\s*$"
    rb"|File (?=.* is a ).* while file |GIT binary patch|Submodule \S+ [0-9a-f]+\.\."
)
_LITTER = re.compile(
    rb"__pycache__|(?:\.py[co]|\.orig|\.rej|\.bak|\.swp|~|: \.git)(?: differ)?\s*$"
)
_OTHER_FORMAT = re.compile(rb"\d+(?:,\d+)?[acd]\d+(?:,\d+)?\s*$|\*{15}(?: .*)?\s*$")
_NOT_PROSE = re.compile(rb"@@|Only in [^\s/]*/\S*: |Binary files \S+ and \S+ differ")
_ENCODED = re.compile(rb"Content-Transfer-Encoding: *(?:quoted-printable|base64)", re.I)
_START_OF_HEADER = re.compile(rb"diff -|(?:d|di|dif|diff ?|@)\r?$")
_DIFFSTAT = re.compile(rb" \d+ files? changed\b")
_LONGEST_SUBJECT = 2000

MOST_BYTES = 10 * 2**20
MOST_LINES = 500_000

_GIT_HEADER = b"diff --git "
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


def parse(lines: Sequence[bytes], recount: bool = False) -> Parsed:
    parsed, at, in_message = Parsed(), 0, False
    announced: int | None = None  # a line that promises a file which has not come yet
    while at < len(lines):
        line = lines[at]
        is_header = line.startswith(_GIT_HEADER) or begins_file(lines, at)
        if is_header and not (in_message and _is_only_words(lines, at)):
            at, in_message = _read_file(lines, at, parsed, recount), False
            announced = None
            continue
        if not in_message and _is_index(lines, at):
            _require_delivered(lines, announced)
            announced = at
        elif not in_message and parsed.subjects and _DIFFSTAT.match(line):
            announced = at
        if line.startswith(b"Subject:") and not in_message:
            parsed.subjects.append(_subject(lines, at))
            in_message = True
        elif line.rstrip() == b"---":
            in_message = False
        elif _ENCODED.match(line):
            raise BadLine(
                at + 1, "the mail is encoded for transport", "decode it with `git mailinfo`"
            )
        elif not in_message or _NOT_PROSE.match(line):
            _pass_over(lines, at, parsed)
        at += 1
    _require_delivered(lines, announced)
    return parsed


def read_limited(stream: BinaryIO) -> bytes:
    """No more than it takes to know that a diff is too large."""
    return stream.read(MOST_BYTES + 1)


def lines_of(data: bytes, label: str) -> list[bytes]:
    if len(data) > MOST_BYTES or data.count(b"\n") > MOST_LINES:
        raise refusal(
            f"the diff is larger than {MOST_BYTES // 2**20} MiB or {MOST_LINES:,} lines",
            "leave generated files and data out of it, or split it",
            place=label,
        )
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError as error:
            raise refusal(
                f"the diff is not valid UTF-16: {error}", "save it as UTF-8", place=label
            ) from error
    if b"\n" not in data:  # saved with the line ends of classic Mac OS
        data = data.replace(b"\r", b"\n")
    lines = at_newlines(data if data.endswith(b"\n") else data + b"\n")
    return _dedented([line.removeprefix(codecs.BOM_UTF8) for line in lines])  # files get joined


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


def _is_index(lines: Sequence[bytes], at: int) -> bool:
    """Subversion, CVS and quilt name each file in a line of its own."""
    below = lines[at + 1] if at + 1 < len(lines) else b"===="
    return lines[at].startswith(b"Index: ") and below.startswith(b"====")


def _require_delivered(lines: Sequence[bytes], announced: int | None) -> None:
    if announced is not None:
        raise BadLine(
            announced + 1,
            f"no diff follows `{shown(lines[announced].strip())}`",
            "if the diff was cut off, get all of it; for an empty file, use `svn diff --git`",
        )


def _is_only_words(lines: Sequence[bytes], at: int) -> bool:
    header, end = _read_header(lines, at)
    return not header.git and not any(map(begins_hunk, lines[end : end + 1]))


def _read_file(lines: Sequence[bytes], at: int, parsed: Parsed, recount: bool) -> int:
    header, at = _read_header(lines, at)
    if at < len(lines) and _WITHOUT_CONTENT.match(lines[at]):
        if _LITTER.search(header.label.encode(errors="replace")):
            parsed.notes.append(f"passed over as bytecode or a backup: {header.label} is binary")
        else:
            parsed.sections.append(header.binary_section())
        return at + 1
    hunks = []
    while at < len(lines) and (begins_hunk(lines[at]) or not lines[at].strip()):
        if lines[at].strip():
            hunk, at = read_hunk(lines, at, parsed.notes, recount)
            hunks.append(hunk)
        else:
            at += 1
    parsed.sections.append(replace(header.section(hunks), mail=len(parsed.subjects)))
    return at


def _pass_over(lines: Sequence[bytes], at: int, parsed: Parsed) -> None:
    """Text may stand between files, but nothing that speaks of a change."""
    line, following = lines[at], b"".join(lines[at + 1 : at + 2])
    if _WITHOUT_CONTENT.match(line):
        _without_content(line, at + 1, parsed)
    elif line.startswith((b"@@ -", b"@@@ -")) or (
        line.startswith(b"+++ ") and begins_hunk(following)
    ):
        raise BadLine(
            at + 1,
            "this hunk follows neither another hunk nor a file's `---` and `+++` lines",
            f"see what stands above it; {REMAKE}",
        )
    elif _OTHER_FORMAT.match(line) and following.startswith((b"< ", b"> ", b"*** ")):
        raise BadLine(at + 1, "this is not a unified diff", "make it with `diff -u` or `git diff`")
    elif line.startswith(b"Cannot display: "):  # Subversion's word for a binary file
        _without_content(line, at + 1, parsed)
    elif not following and _START_OF_HEADER.match(line):
        raise BadLine(at + 1, "the diff is cut off here", "make it again")


def _without_content(line: bytes, number: int, parsed: Parsed) -> None:
    what = f"`{shown(line)}`"
    if not _LITTER.search(line):
        raise BadLine(
            number,
            f"a file differs, and the diff does not have its text: {what}",
            "for added and removed files use `diff -ruN`; take a binary file out of the diff, and "
            "put it into the patch with AddFile",
        )
    parsed.notes.append(f"passed over as bytecode or a backup: {what}")


def _subject(lines: Sequence[bytes], at: int) -> str:
    folded = takewhile(lambda line: line[:1] in b" \t", lines[at + 1 : at + 20])
    text = b"".join([lines[at], *folded])[:_LONGEST_SUBJECT]
    mail = BytesHeaderParser(policy=email.policy.default).parsebytes(text)
    return " ".join(re.sub(r"^\s*\[[^]]*PATCH[^]]*\]", "", str(mail["subject"])).split())


def _dedented(lines: list[bytes]) -> list[bytes]:
    """A diff that was pasted from YAML or Markdown is indented as a whole."""
    first = next((line for line in lines if line.strip()), b"")
    indent = first[: len(first) - len(first.lstrip(b" \t"))]
    if indent and all(line.startswith(indent) or not line.strip() for line in lines):
        return [line.removeprefix(indent) for line in lines]
    return lines


def _read_header(lines: Sequence[bytes], at: int) -> tuple[Header, int]:
    """The header that begins at `lines[at]`, and the index of the first line after it."""
    header = Header(at + 1)
    if lines[at].startswith(_GIT_HEADER):
        header.old, header.new = _git_names(_short(lines, at).removeprefix(_GIT_HEADER).strip())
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
