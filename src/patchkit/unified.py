"""Writing a unified diff. difflib's own cannot take our hunks, nor mark a missing final newline."""

import base64
import hashlib
import io
import string
import zlib
from collections.abc import Iterator

from patchkit.linediff import Hunk, at_newlines, hunks

_CONTEXT = 3
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase


def unified_diff(
    path: str, before: bytes | None, after: bytes | None, executable: bool = False
) -> bytes:
    """None stands for a file that does not exist."""
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n"
    if before is None or after is None:
        header += (
            f"{'new' if before is None else 'deleted'} file mode 100{755 if executable else 644}\n"
        )
    if b"\0" in (before or b"") or b"\0" in (after or b""):
        return header.encode() + _binary(before, after)
    old, new = (at_newlines(it or b"") for it in (before, after))
    if old or new:
        end = "\t" * (" " in path)  # or a tool takes what follows the space for a date
        header += f"--- {'/dev/null' if before is None else old_name + end}\n"
        header += f"+++ {'/dev/null' if after is None else new_name + end}\n"
    groups = _grouped(hunks(old, new))
    return header.encode() + b"".join(line for group in groups for line in _lines(group, old, new))


def _quoted(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return name if escaped == name else f'"{escaped}"'


def _binary(before: bytes | None, after: bytes | None) -> bytes:
    """git's own form: each side whole, deflated and in base 85, under the ids of both blobs."""
    ids = (
        "0" * 40 if it is None else hashlib.sha1(b"blob %d\0%s" % (len(it), it)).hexdigest()
        for it in (before, after)
    )
    lines = [f"index {'..'.join(ids)}".encode(), b"GIT binary patch"]
    for content in (after or b"", before or b""):
        lines.append(b"literal %d" % len(content))
        deflated = io.BytesIO(zlib.compress(content))
        while chunk := deflated.read(len(_LENGTHS)):
            lines.append(_LENGTHS[len(chunk) - 1].encode() + base64.b85encode(chunk, pad=True))
        lines.append(b"")
    return b"\n".join([*lines, b""])


def _grouped(found: list[Hunk]) -> list[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in found:
        if not groups or hunk.old.start - groups[-1][-1].old.stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    return groups


def _lines(group: list[Hunk], old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    first, last = group[0], group[-1]
    lead, trail = min(_CONTEXT, first.old.start), min(_CONTEXT, len(old) - last.old.stop)
    old_span = _span(first.old.start - lead, last.old.stop + trail)
    new_span = _span(first.new.start - lead, last.new.stop + trail)
    yield f"@@ -{old_span} +{new_span} @@\n".encode()
    done = first.old.start - lead
    for hunk in group:
        yield from _marked(b" ", old[done : hunk.old.start])
        yield from _marked(b"-", old[hunk.old.start : hunk.old.stop])
        yield from _marked(b"+", new[hunk.new.start : hunk.new.stop])
        done = hunk.old.stop
    yield from _marked(b" ", old[done : done + trail])


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"


def _marked(sign: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
