"""Parsing and applying the binary hunks of `git diff --binary`."""

import base64
import io
import re
import zlib
from collections.abc import Sequence

from patchkit.authoring.diffs.hunks import BinaryHunk, InvalidDiff, line_at

MAX_SIZE = 64 * 2**20
"""Of all the binary data in one diff, once it is decompressed."""

_HEADER = re.compile(rb"(literal|delta) (\d{1,12})\s*$")
# The first character of a data line gives the number of bytes on it.
_LENGTH_CODES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def read_binary_hunks(lines: Sequence[bytes], at: int, limit: int) -> tuple[list[BinaryHunk], int]:
    """Parse the hunks that start at `lines[at]`. Also return the index of the line after them."""
    hunks = []
    while header := _HEADER.match(line_at(lines, at)):
        number, size = at + 1, int(header[2])
        if (limit := limit - size) < 0:
            raise _too_large(number)
        end = at + 1
        while line_at(lines, end).strip():
            end += 1
        try:
            data = _decode(lines[at + 1 : end], size)
        except (ValueError, zlib.error):
            raise damaged_binary(number) from None
        hunks.append(BinaryHunk(header[1] == b"delta", data))
        at = end + 1
    if not hunks:
        raise damaged_binary(at)
    return hunks, at


def apply_binary_hunk(old: bytes, hunk: BinaryHunk, number: int) -> bytes:
    """Return the new content. A delta is a list of ranges to copy and of bytes to insert."""
    if not hunk.is_delta:
        return hunk.data
    delta, new = io.BytesIO(hunk.data), bytearray()
    old_size, new_size = _read_size(delta), _read_size(delta)
    if new_size > MAX_SIZE:
        raise _too_large(number)
    while len(new) <= new_size and (byte := delta.read(1)):
        if byte[0] & 0x80:
            offset = _read_sparse_number(delta, byte[0], 4)
            length = _read_sparse_number(delta, byte[0] >> 4, 3) or 0x10000
            new += old[offset : offset + length]
        else:
            new += delta.read(byte[0])
    if (len(old), len(new)) != (old_size, new_size):
        raise damaged_binary(number)
    return bytes(new)


def damaged_binary(number: int) -> InvalidDiff:
    return InvalidDiff(
        number, "the binary data is cut off or damaged", "create the diff again with `--binary`"
    )


def _too_large(number: int) -> InvalidDiff:
    return InvalidDiff(
        number,
        f"the binary data is larger than {MAX_SIZE // 2**20} MiB",
        "remove that file from the diff",
    )


def _decode(lines: Sequence[bytes], size: int) -> bytes:
    compressed = b"".join(
        base64.b85decode(line[1:].rstrip())[: _LENGTH_CODES.index(line[0]) + 1] for line in lines
    )
    decompressor = zlib.decompressobj()
    data = decompressor.decompress(compressed, size + 1)
    if len(data) != size or not decompressor.eof:
        raise ValueError("wrong size")
    return data


def _read_size(delta: io.BytesIO) -> int:
    """Read a number that has seven bits in each byte. The top bit says that more follow."""
    size = 0
    for shift in range(0, 64, 7):
        byte = int.from_bytes(delta.read(1), "little")
        size |= (byte & 0x7F) << shift
        if not byte & 0x80:
            break
    return size


def _read_sparse_number(delta: io.BytesIO, present: int, length: int) -> int:
    """Read a number of `length` bytes, of which only those with a bit in `present` are stored."""
    parts = (delta.read(1) if present & (1 << index) else b"\0" for index in range(length))
    return int.from_bytes(b"".join(parts), "little")
