"""Code that a patch carries: a file beside it, a few lines in a string, or exact bytes."""

import textwrap
from pathlib import Path


def read_script(source: Path | str | bytes) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    if isinstance(source, bytes):
        return source
    return textwrap.dedent(source).lstrip("\n").encode()
