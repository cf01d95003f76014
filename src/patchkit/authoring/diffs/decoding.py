"""Turning a diff file into lines, undoing what shells, editors and mail programs do to it.

Lines stay bytes, because each file in a diff has its own encoding.
"""

import codecs
import email
import re
from typing import BinaryIO

from patchkit.host.errors import refusal
from patchkit.linediff import at_newlines

MAX_BYTES = 10 * 2**20
MAX_LINES = 500_000

MAIL_SEPARATOR = re.compile(rb"^From \S+ .{,40}\d\d:\d\d.{,30}$", re.M)
_MAIL_HEADER = re.compile(rb"From \S+ |[A-Za-z][\w-]{,80}: ")
_MIME_HEADER = re.compile(
    rb"^Content-(?:Transfer-Encoding: *(?:quoted-printable|base64)|Type: *multipart/)", re.I | re.M
)
_FILE_HEADER = re.compile(rb"([ \t]*)(?:diff -|Index: |--- \S|\*\*\* \S)")
_UNINDENTED_DIFF = re.compile(rb"^(?:diff --git |\+\+\+[ \t]|\*{15})", re.M)


def read_limited(stream: BinaryIO) -> bytes:
    """Read a diff, but only enough of one that is too large to tell that it is."""
    return stream.read(MAX_BYTES + 1)


def decode_lines(data: bytes, label: str) -> list[bytes]:
    """Split a diff into lines that all end in a newline. `label` names the diff in errors."""
    if len(data) > MAX_BYTES or data.count(b"\n") > MAX_LINES:
        raise refusal(
            f"the diff is larger than {MAX_BYTES // 2**20} MiB or {MAX_LINES:,} lines",
            "leave generated files and data out of it, or split it",
            place=label,
        )
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # written by PowerShell's `>`
        try:
            data = data.decode("utf-16").encode()
        except UnicodeError as error:
            raise refusal(
                f"the diff is not valid UTF-16: {error}", "save it as UTF-8", place=label
            ) from error
    if b"\n" not in data:  # saved with the line endings of classic Mac OS
        data = data.replace(b"\r", b"\n")
    data = data.removeprefix(codecs.BOM_UTF8)
    if _MIME_HEADER.search(data):
        try:
            data = b"".join(map(_decode_mail, split_mailbox(data)))
        except RecursionError:
            raise refusal(
                "the mail's attachments are nested too deeply", "save the diff alone", place=label
            ) from None
    lines = at_newlines(_with_final_newline(data))
    # Diffs that were joined with `cat` may each have a BOM.
    lines = [line.removeprefix(codecs.BOM_UTF8) for line in lines]
    return lines if _UNINDENTED_DIFF.search(data) else _dedent(lines)


def _with_final_newline(data: bytes) -> bytes:
    return data if data.endswith(b"\n") else data + b"\n"


def split_mailbox(data: bytes) -> list[bytes]:
    starts = [match.start() for match in MAIL_SEPARATOR.finditer(data)]
    return [data[start:end] for start, end in zip([0, *starts], [*starts, len(data)], strict=True)]


def _decode_mail(mail: bytes) -> bytes:
    """Replace the body of a MIME mail with its decoded text and attachments."""
    headers = re.split(rb"\n\r?\n", mail, maxsplit=1)[0]
    if not (_MAIL_HEADER.match(headers) and _MIME_HEADER.search(headers)):
        return mail
    texts = [headers + b"\n\n"]
    for part in email.message_from_bytes(mail).walk():
        content = part.get_payload(decode=True)
        is_html_copy = part.get_content_type() == "text/html"
        if isinstance(content, bytes) and not is_html_copy:
            texts.append(_with_final_newline(content))
    return b"".join(texts)


def _dedent(lines: list[bytes]) -> list[bytes]:
    """Remove the indentation of diffs that were pasted from YAML, Markdown or a list item."""
    first = next((line for line in lines if line.strip()), b"")
    indent = first[: len(first) - len(first.lstrip(b" \t"))]
    result = []
    for line in lines:
        if line.strip() and not line.startswith(indent):
            indent = b""
        if not indent and (header := _FILE_HEADER.match(line)):
            indent = header[1]
        result.append(line.removeprefix(indent))
    return result
