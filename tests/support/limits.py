"""Running a command in a process with little memory and time."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import patchkit
from patchkit import Patch
from support import FILE, write

MIB = 2**20
MORE_MEMORY, CPU_SECONDS = 400 * MIB, 20


def capped(function, *arguments):
    """Return the function's error text, or None. Raise if it crashes or exceeds a limit."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _cap) as child:
        return child.submit(refusal_text, function, *arguments).result()


def _cap():
    mapped = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (mapped + MORE_MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)


def refusal_text(function, *arguments):
    try:
        function(*arguments)
    except patchkit.PatchkitError as error:
        return str(error)
    return None


def apply(root, *edits):
    patchkit.apply(Patch("test", edits=edits), target=root / "pkg", verify="static", dry_run=True)


def module(tmp_path, expression):
    text = f"def f(a, b):\n    print({expression})\n"
    return write(tmp_path, {"pkg/__init__.py": "", FILE: text})
