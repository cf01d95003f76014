"""Code that a patch carries: a file beside it, or a few lines in a string."""

import textwrap
from pathlib import Path


def read_script(source: Path | str) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    return textwrap.dedent(source).lstrip("\n").encode()
