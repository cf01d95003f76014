"""Writing a unified diff. difflib's own cannot take our hunks, nor mark a missing final newline."""

import io
from collections.abc import Iterator

from patchkit.lines import Hunk, hunks

_CONTEXT = 3


def unified_diff(path: str, before: bytes | None, after: bytes) -> bytes:
    header = f"diff --git a/{path} b/{path}\n"
    if before is None:
        header += "new file mode 100644\n"
    old, new = io.BytesIO(before or b"").readlines(), io.BytesIO(after).readlines()  # at \n alone
    if old or new:
        header += f"--- {'/dev/null' if before is None else f'a/{path}'}\n+++ b/{path}\n"
    groups = _grouped(hunks(old, new))
    return header.encode() + b"".join(line for group in groups for line in _lines(group, old, new))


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
