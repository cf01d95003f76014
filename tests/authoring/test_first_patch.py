"""The scaffold, the helper for pytest, and the page for newcomers."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import patchkit
from patchkit import AddField, Patch
from patchkit.host.folders import user_cache
from patchkit.testing import assert_applies
from support import CHECKOUT, cli_json, commit_all, contents, git, refused, write

SECOND = Patch("second", edits=[AddField("pkg.mod:Args", "second = 2", after="first")])


@pytest.fixture
def releases(index):
    index.publish("1")
    index.publish("2", {"pkg/mod.py": "class Args:\n    other = 1\n"})
    patchkit.add_snapshots("pkg")


def test_the_page_runs_as_it_is_written(sglang_wheel, tmp_path):
    shutil.copytree(sglang_wheel.parent, user_cache() / "snapshots")
    workflow, mine = ".github/workflows/matrix.yml", tmp_path / "mine"
    clone = commit_all(write(tmp_path / "clone", {workflow: (CHECKOUT / workflow).read_text()}))
    git(clone, "remote", "add", "origin", clone.as_uri())
    git(tmp_path, "init", "-q", mine)
    page = (CHECKOUT / "docs/writing-a-patch.md").read_text()
    steps = re.findall(r"^## (?:From hand edits|Testing).*?^## ", page, re.S | re.M)
    path = f"{Path(sys.executable).parent}:{os.defpath}"

    run = subprocess.run(
        ["bash", "-euc", "".join(re.findall(r"```sh\n(.*?)```", "".join(steps), re.S))],
        cwd=mine,
        env=os.environ | {"PATH": path, "CLONE": str(clone)},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("1 passed") == 1
    assert b'+    print("starting, patched by me")' in patchkit.diff().unified()
    settings = dict(re.findall(r"^  (PATCH\w+): (.*)", (mine / workflow).read_text(), re.M))
    assert settings["PATCHKIT"] == f"git+{clone.as_uri()}@{git(clone, 'rev-parse', '@').strip()}"
    loaded = patchkit.load_patches(mine / settings["PATCHES"])
    assert [patch.name for patch in loaded] == ["hello"]


@pytest.mark.parametrize("path", ["my-fix.py", "deep/my-fix"])
def test_the_scaffold_does_something_and_its_test_passes(releases, tmp_path, path):
    written = cli_json("new", tmp_path / path, "-r", "pkg")

    runpy.run_path(written["test"])["test_it_applies_and_reverts"]()

    root = patchkit.apply(tmp_path / path, target="pkg==2").tree.root
    run = subprocess.run([sys.executable, "-c", "import pkg"], cwd=root, capture_output=True)
    assert run.stderr == b"pkg is patched with my-fix\n"
    assert Path(written["test"]).name == "test_my_fix.py"


@pytest.mark.parametrize(
    ("path", "wanted", "message"),
    [
        ("taken.py", "sglang", "taken.py already exists"),
        ("tested.py", "sglang", "test_tested.py already exists"),
        (".", "sglang", "already exists"),
        ("taken.py/x.py", "sglang", "a file operation failed"),
        ("test_x.py", "sglang", "would be skipped"),
        ("x.patch", "sglang", "like a diff"),
        ("x.py", "sglang==0.0.1", "not a pinned release"),
    ],
)
def test_the_scaffold_overwrites_nothing(tmp_path, path, wanted, message):
    before = contents(write(tmp_path, {"taken.py": "mine", "test_tested.py": "mine"}))

    assert message in refused(patchkit.new_patch, tmp_path / path, releases=wanted)
    assert contents(tmp_path) == before


def test_a_failure_names_the_release_and_the_edit(releases):
    assert len(assert_applies(SECOND, releases="pkg==1").cells) == 1

    with pytest.raises(AssertionError) as failure:
        assert_applies(SECOND)

    headline, *report, summary = str(failure.value).splitlines()
    assert headline == "second first breaks on pkg 2 (apply); it works on 1"
    assert "    sought: first" in report
    assert summary == "1 of 2 passed"


def test_trying_nothing_is_a_failure(releases):
    with pytest.raises(AssertionError, match="no release was tried"):
        assert_applies(SECOND, releases="pkg>2", latest=True)
    with pytest.raises(AssertionError, match="unknown patch"):
        assert_applies("absent.py")


def test_the_helper_does_not_load_pytest():
    script = "import sys, patchkit.testing; sys.exit('pytest' in sys.modules)"

    subprocess.run([sys.executable, "-c", script], check=True)
