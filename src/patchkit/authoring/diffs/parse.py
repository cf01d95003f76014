"""Parsing a whole diff: finding its files among mail headers, commit messages and other text."""

import email.policy
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from email.parser import BytesHeaderParser
from itertools import takewhile

from patchkit.authoring.diffs import binary
from patchkit.authoring.diffs.context_format import SEPARATOR, read_context_hunk
from patchkit.authoring.diffs.decoding import MAIL_SEPARATOR
from patchkit.authoring.diffs.headers import Header, read_header, starts_header
from patchkit.authoring.diffs.hunks import (
    REGENERATE,
    Hunk,
    InvalidDiff,
    Section,
    excerpt,
    is_hunk_header,
    line_at,
    read_hunk,
)
from patchkit.patch.discovery import COVER_LETTER_SUBJECT

# The ways in which diff, git and Subversion say that a file differs without showing how.
_NO_CONTENT = re.compile(
    rb"Only in (?:\S+|[^\s/]*/.*): .|(?:Binary files|Files|Symbolic links) .* differ\s*$"
    rb"|File (?=.* is a ).* while file |GIT binary patch|Submodule \S+ [0-9a-f]+\.\."
    rb"|Cannot display: "
)
_NO_CONTENT_PATH = re.compile(rb"Only in (\S+): (.*)|.* and (\S+) differ$|Submodule (\S+)")
_BYTECODE_OR_BACKUP = re.compile(
    rb"__pycache__|(?:\.py[co]|\.orig|\.rej|\.bak|\.swp|~|: \.git)(?: differ)?\s*$"
)
_NEVER_IN_A_MESSAGE = re.compile(rb"@@|Only in [^\s/]*/\S*: |Binary files \S+ and \S+ differ")
_NORMAL_FORMAT_HUNK = re.compile(rb"\d+(?:,\d+)?[acd]\d+(?:,\d+)?\s*$")
_INDENTED_HUNK = re.compile(rb"[ \t]+@@ -\d+(?:,\d+)? \+\d")
_PARTIAL_HEADER = re.compile(rb"diff -|(?:d|di|dif|diff ?|@)\r?$")
_DIFFSTAT_ROW = re.compile(rb" ?(\S[^|]{,500})\| +(?:(\d{1,9})|Bin)")
_DIFFSTAT_TOTAL = re.compile(rb" ?(\d{1,9}) files? changed(?:, (\d{1,9}) [^,]+)?(?:, (\d{1,9}) )?")
_MAX_SUBJECT_LENGTH = 2000


@dataclass
class Parsed:
    sections: list[Section] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    omitted: list[tuple[str, InvalidDiff]] = field(default_factory=list)
    """The paths that differ but have no section, each with the error to raise unless excluded."""
    is_swapped: bool = False
    """Whether the file names show that the diff is reversed."""
    may_end_mid_line: bool = False
    """Whether the last line is an added one, and has no newline."""


def parse(lines: Sequence[bytes], recount: bool = False) -> Parsed:
    """With `recount`, the diff may be shorter than its hunk headers and its diffstat say."""
    return _Parser(lines, recount).parse()


@dataclass(frozen=True)
class _Diffstat:
    """The summary of changed files that git puts above a diff."""

    number: int
    """The line of the diff that has the totals."""
    first_section: int
    files: int
    changed_lines: int
    last_row: re.Match[bytes] | None

    def shows_truncation(self, sections: Sequence[Section]) -> bool:
        """Whether the end of the diff is missing. Files may be removed from its middle by hand."""
        counts = [_count_changed_lines(section) for section in sections]
        if len(sections) >= self.files and sum(counts) >= self.changed_lines:
            return False
        if not (sections and self.last_row):
            return True
        last_path, last_count = self.last_row.groups()
        # A long path starts with "...", and a rename looks like "a/{b => c}/d.py".
        name = re.split(r"/|\.\.\.| => ", os.fsdecode(last_path))[-1].strip('}" ')
        has_last_file = sections[-1].new_path.endswith(name)
        return not has_last_file or counts[-1] < int(last_count or 0)


class _Parser:
    def __init__(self, lines: Sequence[bytes], recount: bool) -> None:
        self.lines, self.recount = lines, recount
        self.parsed = Parsed()
        self.in_message = False
        self.has_messages = False
        self.open_index_line: int | None = None
        """An `Index:` line whose file has not come yet."""
        self.diffstat: _Diffstat | None = None
        self.binary_bytes_left = binary.MAX_SIZE

    def parse(self) -> Parsed:
        at = 0
        while at < len(self.lines):
            at = self._read_file(at) if self._starts_file(at) else self._read_text(at)
        self._close_index_line()
        self._close_diffstat()
        return self.parsed

    def _starts_file(self, at: int) -> bool:
        if not starts_header(self.lines, at):
            return False
        if not self.in_message:
            return True
        # A commit message may have a line that merely looks like a header.
        header, end = read_header(self.lines, at)
        return bool(header.git) or _starts_hunk(line_at(self.lines, end))

    def _read_file(self, at: int) -> int:
        self.in_message, self.open_index_line = False, None
        header, at = read_header(self.lines, at)
        self.parsed.is_swapped |= header.is_swapped
        if line_at(self.lines, at).startswith((b"GIT binary patch", b"Binary files ", b"Files ")):
            return self._read_binary_file(header, at)
        hunks: list[Hunk] = []
        while at < len(self.lines):
            if is_hunk_header(self.lines[at]):
                hunk, at = read_hunk(self.lines, at, self.parsed.notes, self.recount)
                hunks.append(hunk)
            elif self.lines[at].startswith(SEPARATOR):
                hunk, at = read_context_hunk(self.lines, at)
                hunks.append(hunk)
            elif self.lines[at].strip():
                break
            else:
                at += 1
        self._add(header.section(hunks))
        return at

    def _read_binary_file(self, header: Header, at: int) -> int:
        section, end = header.section(is_binary=True), at + 1
        if self.lines[at].startswith(b"GIT binary patch"):
            hunks, end = binary.read_binary_hunks(self.lines, end, self.binary_bytes_left)
            self.binary_bytes_left -= sum(len(hunk.data) for hunk in hunks)
            section = replace(section, binary=hunks)
        if _BYTECODE_OR_BACKUP.search(header.path.encode(errors="replace")):
            self.parsed.notes.append(f"skipped as bytecode or a backup: {header.path}")
            self.diffstat = None  # it counts this file
            return end
        if not (section.blobs and (section.binary or section.action == "remove")):
            error = InvalidDiff(
                section.number,
                f"{header.path} is binary, and the diff does not have its content",
                "create the diff with `git diff --binary`, or leave the file out with --exclude",
            )
            section = replace(section, unsupported=error)
        self._add(section)
        return end

    def _add(self, section: Section) -> None:
        self.parsed.sections.append(replace(section, mail_number=len(self.parsed.subjects)))

    def _read_text(self, at: int) -> int:
        line = self.lines[at]
        if line.startswith(b"Subject:") and not self.in_message:
            self._close_diffstat()
            if COVER_LETTER_SUBJECT.match(line):
                return self._find_next_mail(at)
            self.parsed.subjects.append(_read_subject(self.lines, at))
            self.in_message = self.has_messages = True
        elif line.rstrip() == b"---" or MAIL_SEPARATOR.match(line):
            self.in_message = False
        elif self.in_message:
            if _NEVER_IN_A_MESSAGE.match(line):
                self._reject_stray_change(at)
        elif line.startswith(b"commit "):  # from `git show`
            self.has_messages = True
        elif line.rstrip() == b"--":  # a mail's signature, so its end is not missing
            self.diffstat = None
        elif line.startswith(b"Index: ") and self._is_underlined(at):  # Subversion, CVS and quilt
            self._close_index_line()
            self.open_index_line = at
        elif total := _DIFFSTAT_TOTAL.match(line):
            self._close_diffstat()
            files, insertions, deletions = map(int, total.groups(b"0"))
            last_row = _DIFFSTAT_ROW.match(self.lines[at - 1])
            first = len(self.parsed.sections)
            self.diffstat = _Diffstat(at + 1, first, files, insertions + deletions, last_row)
        else:
            self._reject_stray_change(at)
        return at + 1

    def _is_underlined(self, at: int) -> bool:
        return at + 1 == len(self.lines) or self.lines[at + 1].startswith(b"====")

    def _find_next_mail(self, at: int) -> int:
        following = range(at + 1, len(self.lines))
        subjects = (index for index in following if self.lines[index].startswith(b"Subject:"))
        return next(subjects, len(self.lines))

    def _close_index_line(self) -> None:
        if (at := self.open_index_line) is not None:
            line = self.lines[at].strip()
            error = InvalidDiff(
                at + 1,
                f"no diff follows `{excerpt(line)}`",
                "if the diff was cut off, get all of it; for an empty file, use `svn diff --git`",
            )
            self.parsed.omitted.append((os.fsdecode(line.removeprefix(b"Index: ")), error))

    def _close_diffstat(self) -> None:
        diffstat, self.diffstat = self.diffstat, None
        if diffstat is None or self.recount:
            return
        sections = self.parsed.sections[diffstat.first_section :]
        # Outside a mail, a diffstat may also come after its diff, as `git commit` prints one.
        if (sections or self.has_messages) and diffstat.shows_truncation(sections):
            raise InvalidDiff(
                diffstat.number,
                f"the diffstat says `{excerpt(self.lines[diffstat.number - 1].strip())}`, but "
                "the diff ends before that",
                "if it was cut off, get all of it; if it was shortened on purpose, pass --recount",
            )

    def _reject_stray_change(self, at: int) -> None:
        """Text between files is ignored, unless it describes a change that would be lost."""
        line, following = self.lines[at], line_at(self.lines, at + 1)
        if _NO_CONTENT.match(line):
            self._add_omitted(line.rstrip(), at + 1)
        elif (
            line.startswith((b"@@ -", b"@@@ -"))
            or (line.startswith(b"+++ ") and is_hunk_header(following))
            or (line.startswith(SEPARATOR) and following.startswith(b"*** "))
        ):
            raise InvalidDiff(
                at + 1,
                "this hunk follows neither another hunk nor a file header",
                f"check the lines above it; {REGENERATE}",
            )
        elif _INDENTED_HUNK.match(line) and not self.has_messages:
            raise InvalidDiff(
                at + 1, "this hunk is indented, and others are not", "remove the indentation"
            )
        elif _NORMAL_FORMAT_HUNK.match(line) and following.startswith((b"< ", b"> ")):
            raise InvalidDiff(
                at + 1, "this is not a unified diff", "create it with `diff -u` or `git diff`"
            )
        elif not following and _PARTIAL_HEADER.match(line):
            raise InvalidDiff(at + 1, "the diff is cut off here", "create it again")

    def _add_omitted(self, line: bytes, number: int) -> None:
        if _BYTECODE_OR_BACKUP.search(line):
            self.parsed.notes.append(f"skipped as bytecode or a backup: `{excerpt(line)}`")
            return
        error = InvalidDiff(
            number,
            f"a file differs, but the diff does not have its content: `{excerpt(line)}`",
            "create the diff with `diff -ruN` or `git diff --binary`, or leave the file out with "
            "--exclude",
        )
        match = _NO_CONTENT_PATH.match(line)
        path = b"/".join(filter(None, match.groups())) if match else b""
        self.parsed.omitted.append((os.fsdecode(path), error))


def _starts_hunk(line: bytes) -> bool:
    return is_hunk_header(line) or line.startswith(SEPARATOR)


def _count_changed_lines(section: Section) -> int:
    return sum(line.sign != b" " for hunk in section.hunks for line in hunk.lines)


def _read_subject(lines: Sequence[bytes], at: int) -> str:
    """Return a mail's subject, without a tag such as `[PATCH 1/2]`."""
    continuation = takewhile(lambda line: line[:1] in b" \t", lines[at + 1 : at + 20])
    text = b"".join([lines[at], *continuation])[:_MAX_SUBJECT_LENGTH]
    mail = BytesHeaderParser(policy=email.policy.default).parsebytes(text)
    return " ".join(re.sub(r"^\s*\[[^]]*PATCH[^]]*\]", "", str(mail["subject"])).split())
