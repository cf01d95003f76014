"""Helpers that the tests share."""

import ast
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import patchkit
from patchkit.host.progress import silent
from patchkit.host.tree.tree import Tree
from patchkit.plan.planner import plan
from patchkit.snapshots.fetch import cached_file
from patchkit.snapshots.ranges import pinned
from patchkit.workspace import Workspace

CHECKOUT = Path(__file__).parents[2]
FILE = "pkg/mod.py"


def code(text):
    return textwrap.dedent(text).lstrip("\n")


def edited(source, *edits):
    """Return the bytes or text of `pkg.mod` after the edits, without touching the disk."""
    workspace = Workspace(Tree(Path("/nonexistent/pkg")))
    workspace[FILE] = source if isinstance(source, bytes) else source.encode()
    plan(patchkit.Patch("test", edits=edits), workspace)
    return workspace[FILE] if isinstance(source, bytes) else workspace[FILE].decode()


def assert_edit(edit, before, after, *, repeatable=True):
    """Check that the edit turns `before` into `after` in every file format, and only once."""
    before, after = code(before), code(after)
    assert edited(before, edit) == after
    for save in (
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.removesuffix("\n").encode(),
    ):
        assert edited(save(before), edit).rstrip(b"\n") == save(after).rstrip(b"\n")
    assert shape(edited(ast.unparse(ast.parse(before)), edit)) == shape(after)
    if repeatable:
        # Some edits count as already applied only if another edit of the patch clearly is.
        marked = after.rstrip("\n") + "\nMARK = 1\n"
        assert edited(marked, edit, patchkit.Insert("pkg.mod", "MARK = 1", at="end")) == marked


def shape(source):
    """Return a dump of the syntax tree that ignores whitespace in docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=ast.Constant(value=str() as text)):
                node.value.value = " ".join(text.split())
    return ast.dump(tree)


def refused(function, *arguments, **options):
    """Call the function, and return the text of the `PatchkitError` that it must raise."""
    with pytest.raises(patchkit.PatchkitError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(code(text))
    return root


def contents(root):
    """Every file and folder under `root`, with its mode and bytes."""
    return {
        path.relative_to(root).as_posix(): (
            path.stat().st_mode,
            path.read_bytes() if path.is_file() else None,
        )
        for path in root.rglob("*")
        if ".git" not in path.relative_to(root).parts
    }


def release_file(release):
    """A real release's RECORD and `.py` files, fetched once into the checkout's ignored cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(CHECKOUT / ".cache"))
        return cached_file(pinned(release)[0], silent)


def git(root, *arguments, **options):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", *identity, "-C", root, *arguments]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout.decode()


def commit_all(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "upstream")
    return root


def make_venv(folder, python=sys.executable):
    """Create an empty virtual environment, and return its site-packages."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/python*/site-packages"))


def cli(*arguments, expect=0, cwd="/", **environment):
    """Run the command as a user would."""
    process = subprocess.run(
        [sys.executable, "-m", "patchkit", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )
    assert "Traceback" not in process.stderr
    assert process.returncode == expect, process.stdout + process.stderr
    return process


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
