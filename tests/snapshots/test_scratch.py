"""Scratch copies of pinned releases, which have only the `.py` files."""

import io
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import patchkit
from patchkit import AddField, AddImport, Patch
from patchkit.host.folders import user_cache
from support import cli, contents, refused

FIELD = Patch("field", edits=[AddField("pkg.mod:Args", "third = 3")])


@pytest.fixture
def wheel(index):
    name = index.publish("1.0", {"pkg/data/table.json": "{}", "pkg/_gone.pyi": "x: int"})
    patchkit.add_snapshots("pkg==1.0")
    return zipfile.ZipFile(io.BytesIO(index.wheels[name]))


def test_a_release_is_downloaded_once_with_progress(index, wheel):
    shutil.rmtree(user_cache())
    steps = []

    tree = patchkit.apply(FIELD, target="pkg==1.0", progress=steps.append).tree

    assert (tree.kind, tree.version) == ("scratch", "1.0")
    assert any(0 < step.done <= step.total for step in steps if step.total)
    assert patchkit.revert().tree == tree

    index.wheels.clear()
    shutil.rmtree(tree.root)
    assert patchkit.apply(FIELD, target="pkg==1.0").files


def test_the_real_release_is_a_target(sglang_wheel):
    shutil.copytree(sglang_wheel.parent, user_cache() / "snapshots")
    root = patchkit.status(target="sglang==0.5.9").tree.root
    pristine = contents(root)

    assert patchkit.apply("spec-disable", target="sglang==0.5.9").files
    patchkit.revert()
    assert contents(root) == pristine


def test_a_bare_command_prefers_a_real_tree(wheel, tree):
    patchkit.apply(FIELD, target="pkg==1.0")
    patchkit.apply(FIELD, target=tree)

    assert [patchkit.revert().tree.kind for _ in range(2)] == ["source", "scratch"]


def test_a_copy_of_a_whole_wheel_keeps_its_patches(wheel):
    root = user_cache() / "scratch" / "pkg-1.0"
    wheel.extractall(root)
    pristine = contents(root)
    patchkit.apply(FIELD, target=root)

    assert patchkit.revert(target="pkg==1.0").reverted == ["field"]
    assert contents(root) == pristine


@pytest.mark.parametrize(
    ("statement", "exists"),
    [
        ("import pkg._C", True),
        ("from pkg import _C", True),
        ("from pkg._C import anything", True),
        ("import pkg.data", True),
        ("import pkg._D", False),
        ("import pkg._gone", False),
        ("from pkg.data import table", False),
    ],
)
def test_imports_are_judged_as_in_the_whole_wheel(wheel, tmp_path, statement, exists):
    patch = Patch("import", edits=[AddImport("pkg.mod", statement)])
    wheel.extractall(tmp_path / "whole")

    for target in (tmp_path / "whole", "pkg==1.0"):
        if exists:
            assert patchkit.apply(patch, target=target, verify="static").files
        else:
            assert "does not exist" in refused(patchkit.apply, patch, target=target)
    assert patchkit.matrix(patch).ok == exists


def test_runs_at_once_share_a_cold_cache(wheel):
    shutil.rmtree(user_cache())

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: cli("status", "--target", "pkg==1.0"), range(3)))

    assert len(list(user_cache().glob("*/*"))) == 2  # one zip, and one scratch copy
    assert patchkit.apply(FIELD, target="pkg==1.0").files


@pytest.mark.parametrize("target", ["sglang==0.0.1", "sglang==", "other==1"])
def test_a_release_that_is_not_pinned_is_refused(target):
    assert "release" in cli("status", "--target", target, expect=1).stderr
    assert not user_cache().exists()
