"""From a diff's file to its lines. They stay bytes, since each file has its own encoding."""

import codecs
from typing import BinaryIO

from patchkit.host.errors import refusal
from patchkit.linediff import at_newlines

MOST_BYTES = 10 * 2**20
MOST_LINES = 500_000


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


def _dedented(lines: list[bytes]) -> list[bytes]:
    """A diff that was pasted from YAML or Markdown is indented as a whole."""
    first = next((line for line in lines if line.strip()), b"")
    indent = first[: len(first) - len(first.lstrip(b" \t"))]
    if indent and all(line.startswith(indent) or not line.strip() for line in lines):
        return [line.removeprefix(indent) for line in lines]
    return lines
