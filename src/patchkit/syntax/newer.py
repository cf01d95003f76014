"""Reading a module that is written for a newer Python than the one that runs patchkit."""

import ast
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

from patchkit.syntax.source import parse


def parse_newer(content: bytes) -> ast.Module | None:
    """An equivalent tree in older syntax, for reading only. None if no Python would parse it."""
    code = _downgraded(content)
    try:
        return ast.increment_lineno(parse(code), -1) if code else None
    except SyntaxError:
        return None


@lru_cache(maxsize=32)
def _downgraded(content: bytes) -> str | None:
    """In a process of its own, since libcst crashes on a very long chain of operators."""
    script = Path(__file__).with_name("downgrade.py").read_text()
    process = subprocess.run(
        [sys.executable, "-B", "-c", script], input=content, capture_output=True, cwd="/"
    )
    return process.stdout.decode() if process.returncode == 0 else None
