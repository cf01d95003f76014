"""Finding the files of a diff among whatever text stands around them.

unidiff, whatthepatch and patch-ng all believe a hunk's counts. Where those are too low, each drops
the hunk's other lines without a word, as it does `Only in` lines, and none reads a padded header.
"""

import email.policy
import re
from collections.abc import Sequence
from dataclasses import replace
from email.parser import BytesHeaderParser
from itertools import takewhile

from patchkit.authoring.diffs.headers import GIT_HEADER, read_header
from patchkit.authoring.diffs.hunks import REMAKE, begins_file, begins_hunk, read_hunk
from patchkit.authoring.diffs.model import BadLine, Parsed, shown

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


def parse(lines: Sequence[bytes], recount: bool = False) -> Parsed:
    parsed, at, in_message = Parsed(), 0, False
    announced: int | None = None  # a line that promises a file which has not come yet
    while at < len(lines):
        line = lines[at]
        is_header = line.startswith(GIT_HEADER) or begins_file(lines, at)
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
    header, end = read_header(lines, at)
    return not header.git and not any(map(begins_hunk, lines[end : end + 1]))


def _read_file(lines: Sequence[bytes], at: int, parsed: Parsed, recount: bool) -> int:
    header, at = read_header(lines, at)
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
