"""Rebasing a diff or a mail, and writing it back under its own header and message."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchkit.authoring.changes import FileChange, patch_path
from patchkit.authoring.convert import Converter
from patchkit.authoring.diffs.base_files import Base
from patchkit.authoring.diffs.decoding import decode_lines, split_mailbox
from patchkit.authoring.diffs.hunks import Section
from patchkit.authoring.diffs.other_version import other_versions, require_enough_context
from patchkit.authoring.diffs.reading import DiffFile, Reading, open_diff
from patchkit.git_tools import Blob, diffstat, format_diff
from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.tree.tree import Tree
from patchkit.patch.discovery import diff_name
from patchkit.porting.carried import Carried, Conflict
from patchkit.porting.carry import Carrier, Trees
from patchkit.porting.session import Outcome
from patchkit.porting.steps import Change
from patchkit.workspace import Workspace

_TRANSFER_ENCODING = re.compile(
    rb"^Content-Transfer-Encoding: *(?:quoted-printable|base64)", re.I | re.M
)
_MULTIPART = re.compile(rb"^Content-Type: *multipart/.*(?:\n[ \t].*)*", re.I | re.M)
_HAS_DIFF = re.compile(rb"^(?:diff --git |\+\+\+ )", re.M)
_COVER_LETTER = re.compile(rb"^Subject: \[[^]]*\b0+/\d+\]", re.M)
_DIFFSTAT = re.compile(
    rb"(?:^ .* \| .*\n)+^ \d+ files? changed.*\n(?:^ (?:create|delete|rename|copy|mode) .*\n)*\s*",
    re.M,
)
_FILE_BANNER = re.compile(rb"(?:^(?:diff -|Index: |={20}).*\n)+\Z", re.M)
_SIGNATURE = re.compile(rb"^-- \r?\n[^-+@ \\].*\n\s*\Z", re.M)
_BASE_COMMIT = re.compile(rb"^\r?\nbase-commit: [0-9a-f]+\r?\n(?:prerequisite-.*\n)*", re.M)


@dataclass(frozen=True)
class Mail:
    """One patch of a diff file: the whole file, unless that is a mailbox."""

    name: str
    text: bytes
    diff: DiffFile

    @property
    def preamble(self) -> bytes:
        """The text above the first file: a mail's headers and message, or a quilt description."""
        lines = self._lines[: self.diff.parsed.sections[0].number - 1]
        return _FILE_BANNER.sub(b"", b"".join(lines))

    @property
    def signature(self) -> bytes:
        match = self.diff.parsed.subjects and _SIGNATURE.search(self.text)
        return match[0] if match else b""

    def text_of(self, sections: Sequence[Section]) -> bytes:
        """Return what the diff says about these files, with paths for `patch -p1`."""
        lines = self._lines
        parts: list[bytes] = []
        starts = [section.number for section in self.diff.parsed.sections]
        for section in sections:
            stop = next((start for start in starts if start > section.number), len(lines) + 1)
            parts += _with_prefixes(lines[section.number - 1 : stop - 1], section)
        return _BASE_COMMIT.sub(b"", b"".join(parts).removesuffix(self.signature))

    def read(self, sections: Sequence[Section], base: Base) -> Reading:
        """Apply some of the sections to a base, in memory."""
        parsed = replace(self.diff.parsed, sections=list(sections), notes=[])
        if sections[-1].number != self.diff.parsed.sections[-1].number:
            parsed.may_end_mid_line = False
        return replace(self.diff, parsed=parsed).apply_to(base)

    def require_enough_context(self, reading: Reading) -> None:
        """Refuse hunks that merely fit a base which may not be theirs, as `apply` does."""
        if others := other_versions(reading, list):
            changes = [
                change
                for change in reading.replay.changes()
                if (change.moved_from or change.path) in others
            ]
            edits = Converter(reading.base.tree).convert(changes, keep_layout=True).edits
            require_enough_context(self.diff, reading, others, changes, edits)

    @property
    def _lines(self) -> list[bytes]:
        return decode_lines(self.text, self.diff.label)


def read_mails(file: Path, recount: bool, exclude: Sequence[str]) -> tuple[bytes, list[Mail]]:
    """Return a diff file's cover letter, if it has one, and its patches."""
    open_diff(file, recount, exclude)  # which reports faults with the file's own line numbers
    mailbox = file.read_bytes()
    decoded = b"".join(decode_lines(mailbox, str(file)))
    texts = [_as_plain_text(text) for text in split_mailbox(decoded) if text.strip()]
    if not mailbox.endswith(b"\n"):  # the last line may have been cut off
        texts[-1] = texts[-1].removesuffix(b"\n")
    cover_letter = b""
    if len(texts) > 1:
        cover_letter = b"".join(text for text in texts if _is_cover_letter(text))
        texts = [text for text in texts if not _is_cover_letter(text)]
    mails = []
    for number, text in enumerate(texts, 1):
        name, label = str(diff_name(file)), str(file)
        if len(texts) > 1:
            name, label = f"{name}-{number}", f"{file}, mail {number}"
        diff = DiffFile.read(text, label, recount, exclude)
        if len({section.mail_number for section in diff.parsed.sections}) > 1:
            raise refusal(
                "this file has several mails, without the `From ` lines that separate them",
                "save each mail in a file of its own",
                place=label,
            )
        if diff.parsed.sections:  # `exclude` may leave none
            mails.append(Mail(name, text, diff))
    if not mails:
        raise refusal(
            "every file of the diff is excluded", "remove it from the manifest", place=str(file)
        )
    return cover_letter, mails


def _with_prefixes(lines: Sequence[bytes], section: Section) -> Iterator[bytes]:
    """Add `a/` and `b/` to the paths in a file's header, if it was written for `patch -p0`."""
    old, new = os.fsencode(section.old_path), os.fsencode(section.new_path)
    headers = {
        b"diff --git %b %b" % (old, new): b"diff --git a/%b b/%b" % (old, new),
        b"--- " + old: b"--- a/" + old,
        b"+++ " + new: b"+++ b/" + new,
    }
    in_header = True
    for line in lines:
        in_header = in_header and not line.startswith(b"@@")
        start = re.split(rb"[\t\r\n]", line, maxsplit=1)[0]
        yield headers.get(start, start) + line.removeprefix(start) if in_header else line


def _as_plain_text(mail: bytes) -> bytes:
    """Correct the MIME headers of a mail whose body has been decoded."""
    headers, *rest = re.split(rb"(?<=\n)(?=\r?\n)", mail, maxsplit=1)
    headers = _TRANSFER_ENCODING.sub(b"Content-Transfer-Encoding: 8bit", headers)
    return b"".join([_MULTIPART.sub(b"Content-Type: text/plain; charset=UTF-8", headers), *rest])


def _is_cover_letter(text: bytes) -> bool:
    return bool(_COVER_LETTER.search(text)) or not _HAS_DIFF.search(text)


class DiffStep:
    """A diff's files fall into three groups, by which of the two trees has them.

    A release has neither its repository's tests nor, as a scratch copy, its data files.
    """

    subject = ""

    def __init__(self, mail: Mail, trees: Trees, base: Base, onto: Base) -> None:
        self.name, self._mail, self.trees, self._base = mail.name, mail, trees, base
        self._sections = mail.diff.sections_on(base)
        self._unchecked: list[Section] = []
        self._without_base: list[Section] = []
        with_base = []
        for section in self._sections:
            paths = section.old_path, section.new_path
            if section.unsupported or any(map(onto.why_unavailable, paths)):
                self._unchecked.append(section)
            elif base.why_unavailable(section.old_path):
                self._without_base.append(section)
            else:
                with_base.append(section)
        self.reading = mail.read(with_base, base) if with_base else None

    def patched_base(self) -> Base:
        return self._base.with_contents(self.reading.replay.contents if self.reading else {})

    def on_base(self) -> Workspace | None:
        if not self.trees.has_whole_base:
            return None
        workspace = self.patched_base().workspace
        for change in self.reading.replay.changes() if self.reading else ():
            if change.moved_from:
                old, new = (
                    str(self._base.tree.locate(path)) for path in (change.moved_from, change.path)
                )
                workspace.origins[new] = workspace.origin(old)
        return workspace

    def carry(self, workspace: Workspace) -> Carried:
        result, onto = Carried(self.name, workspace, self.on_base()), self.trees.onto
        carrier = Carrier(self.trees, self._base, result)
        if self.reading:
            carrier.carry(self.reading.replay.changes())
        for section in self._without_base:
            self._carry_without_base(section, carrier)
        for section in self._sections:
            if section.unsupported:
                result.notes.append(
                    f"{section.new_path} is copied unchecked, as {section.unsupported.cause}"
                )
            elif section in self._unchecked:
                result.notes.append(
                    f"{section.new_path} is copied unchecked, as the tree does not have that file; "
                    "rebase onto a checkout to port it"
                )
            elif section.mode:
                path = carrier.renames.get(section.new_path, section.new_path)
                result.executable[onto.locate(path) or path] = bool(section.mode & 0o100)
        return result

    def _carry_without_base(self, section: Section, carrier: Carrier) -> None:
        """Apply the hunks where they fit exactly, as `apply` does with no `--base`."""
        result, tree = carrier.result, self.trees.onto
        onto = Base(tree, result.workspace)
        reading = self._mail.read([section], onto)
        if reading.applies:
            try:
                self._mail.require_enough_context(reading)
            except PatchkitError as error:
                cause = "; ".join(error.problems[0].details)
            else:
                carrier.carry(reading.replay.changes())
                return
        elif not (undone := reading.reverse()).rejects:
            if section.action == "remove":  # a file that is gone may only have moved
                path = section.old_path
                carrier.carry([FileChange(path, undone.contents.get(path), None)])
            else:
                result.already_there.append(
                    f"upstream has the change to {section.new_path} already"
                )
            return
        else:
            cause = next(iter(reading.replay.rejects.values())).reason
        changes = [
            (hunk.old_start or 0, b"".join(hunk.old), b"".join(hunk.new)) for hunk in section.hunks
        ]
        content = onto.read(section.old_path) or b""
        marked = result.markers.insert(content, changes or [(0, b"", b"")])
        hint = "the base lacks this file, so each hunk is marked at its old line"
        result.mark_file(tree.locate(section.old_path) or section.old_path, marked, cause, hint)

    def explain(self, conflicts: Sequence[Conflict], carried: Carried) -> list[Conflict]:
        return list(conflicts)

    def render(self, change: Change) -> tuple[Outcome, Mapping[str, bytes]]:
        before, after = (dict(self._as_written(side)) for side in (change.before, change.after))
        diff = format_diff(before, after) + self._mail.text_of(self._unchecked)
        if not diff:
            return "already there", {}
        preamble = _DIFFSTAT.sub(lambda _: diffstat(diff) + b"\n", self._mail.preamble, count=1)
        return "rebased", {"": preamble + diff + self._mail.signature}

    def _as_written(self, files: Mapping[str, Blob]) -> Iterator[tuple[str, Blob]]:
        """Name files from the top of a repository, or else from where the diff's paths start."""
        tree = self.trees.onto
        written, placed = self._path_prefixes(tree)
        for path, blob in files.items():
            if tree.is_repository:
                yield path, blob
            elif (name := patch_path(tree, path)).startswith(placed):
                yield written + name.removeprefix(placed), blob
            else:
                yield name, blob

    def _path_prefixes(self, tree: Tree) -> tuple[str, str]:
        """Return how the diff starts a path in the package, and what that stands for."""
        for original, section in zip(self._mail.diff.parsed.sections, self._sections, strict=True):
            written, placed = original.new_path, section.new_path
            if original.is_git and placed.startswith(f"{tree.package}/"):
                if written.endswith(placed):
                    return written.removesuffix(placed), ""
                if placed.endswith(written):
                    return "", f"{tree.package}/"
        return "", ""
