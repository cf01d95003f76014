"""A kill, each kind of error and Ctrl-C at every file operation, and again in recovery."""

import os
import re
import shutil
import subprocess
import sys
from unittest.mock import ANY

import pytest

from patchkit.host import files
from support import CHECKOUT, contents, write
from support.crashing import (
    COMMANDS,
    FILES,
    Scene,
    commit_point,
    each_fault,
    each_fault_in_recovery,
    real_signals,
)
from support.faults import FAULTS, Operations, in_child

FIGURES = (CHECKOUT / "docs" / "figures.md").read_text()


@pytest.mark.parametrize("command", COMMANDS)
def test_after_any_fault_the_tree_is_wholly_old_or_wholly_new(tmp_path, command):
    def attempt():
        operations, scene = Operations(tmp_path), Scene(tmp_path, command)
        last, mod = commit_point(scene, operations), scene.root / "pkg/mod.py"
        scene.reset()
        edit = command == "apply" and (lambda: mod.write_text(mod.read_text() + "MINE = 1\n"))
        return (
            each_fault(scene, operations, lambda _: FAULTS),
            each_fault_in_recovery(scene, operations, last, lambda _: FAULTS, edit),
        )

    points, in_recovery = in_child(attempt)

    assert re.search(rf"^\| `{command}.*\| {points} \| {in_recovery} \|$", FIGURES, re.M), (
        f"docs/figures.md must say {points} and {in_recovery}"
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_is_relied_on_before_it_is_synced(tmp_path, command):
    """A power cut may undo whatever is not, in any order."""

    def record():
        operations = Operations(tmp_path / "site")
        operations.run(Scene(tmp_path, command).command)
        return operations.seen

    unsynced, state, checked = set(), f"{tmp_path}/site/.patchkit", set()
    for event, path, *rest in in_child(record):
        target = rest[0] if event == "os.rename" else path
        if event == "os.rename":
            assert path not in unsynced
        if event in ("os.rename", "os.remove") and not target.endswith(
            (files.STAGED_SUFFIX, ".pyc")
        ):
            if not target.startswith(state):
                checked.add("journal and backups before the tree")
                assert not [name for name in unsynced if name.startswith(state)]
            elif event == "os.rename" and target.endswith("journal.done"):
                checked.add("the tree before the end")
                assert not unsynced
            elif event == "os.remove" and "/backups/" in target:
                checked.add("the end before backups go")
                assert f"{state}/pkg" not in unsynced
            unsynced.add(os.path.dirname(target))
        if event in ("os.mkdir", "os.rmdir") and path.startswith(f"{tmp_path}/site/"):
            unsynced = unsynced - {path} | {os.path.dirname(path)}
        if event in ("write", "fsync"):
            unsynced = unsynced | {path} if event == "write" else unsynced - {path}
    assert len(checked) == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_real_signals_at_random_moments(tmp_path, command):
    in_child(lambda: real_signals(Scene(tmp_path, command), rounds=10))


@pytest.mark.parametrize(
    ("command", "share"), [("stack", 1), ("stack", 0.95), ("apply", 0.93), ("revert", 0.93)]
)
def test_the_recipe_for_recovering_by_hand(tmp_path, command, share):
    def attempt():
        operations, scene = Operations(tmp_path), Scene(tmp_path, command)
        last = commit_point(scene, operations)
        scene.reset()
        operations.run(scene.command, "kill", int(last * share) if share < 1 else None)
        assert scene.tree() != scene.old

    in_child(attempt)
    root, pristine = tmp_path / "site", write(tmp_path / "pristine", FILES)
    (pristine / "pkg/data").chmod(0o750)
    script = CHECKOUT / "scripts/recover.py"

    said = subprocess.check_output([sys.executable, script, root, root / ".patchkit/pkg"])

    shutil.rmtree(root / ".patchkit")
    (root / "pkg/__pycache__").rmdir()
    expected = contents(pristine)
    if command == "revert":  # its hand edit stays, with the patch's line around it
        assert said == b"left alone: pkg/mod.py\n"
        expected["pkg/mod.py"] = (ANY, b"class Args:\n    first = 1\n    a = 0 + 1\n")
    assert contents(root) == expected | {"pkg-1.dist-info/RECORD": ANY}
