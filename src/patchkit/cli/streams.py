"""Standard output and error that take any text, whether or not anyone still reads them."""

import io
import os
import sys
from typing import Any, TextIO


class _Pipe(io.FileIO):
    """After `| grep -q`, the exit code must still be that of the result."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def reopen() -> None:
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)


def _reopened(stream: TextIO | None) -> TextIO:
    """It is None after `>&-`."""
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)
    file = io.BufferedWriter(_Pipe(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(file, encoding, errors="backslashreplace", line_buffering=True)
