"""Two patch files with one name, and one patch file in two places."""

import shutil

import pytest

import patchkit
from patchkit.linediff import unified_diff
from support import commit_all, contents, git, refused, write

BASE = "".join(f"{name} = 1\n" for name in "ABCDEFGHIJKLMNOP")


@pytest.fixture
def root(tmp_path):
    return commit_all(write(tmp_path / "root", {"pkg/__init__.py": "", "pkg/mod.py": BASE}))


def setting(base=BASE, **values):
    for name, value in values.items():
        base = base.replace(f"{name} = 1", f"{name} = {value}")
    return base


@pytest.fixture
def diff(tmp_path):
    def make(path, base=BASE, **values):
        text = unified_diff("pkg/mod.py", base.encode(), setting(base, **values).encode())
        return write(tmp_path, {path: text.decode()}) / path

    return make


@pytest.fixture
def patch(tmp_path):
    def make(path, name, value):
        edit = f'Replace("pkg.mod", "{name} = 1", "{name} = {value}")'
        return (
            write(tmp_path, {path: f'from patchkit import *\nP = Patch("fix", edits=[{edit}])'})
            / path
        )

    return make


@pytest.fixture
def apply(root):
    def run(*patches, **options):
        result = patchkit.apply(*patches, target=root, verify="static", **options)
        return {patch.name: patch.outcome for patch in result.patches}

    return run


def module(root):
    return (root / "pkg/mod.py").read_text()


@pytest.mark.parametrize("second", ["two/fix.patch", "one/fix.diff"])
@pytest.mark.parametrize("runs", ["one run", "two runs", "two users"])
def test_two_diffs_of_one_name_are_two_patches(root, diff, apply, second, runs, monkeypatch):
    one, two = diff("one/fix.patch", A=2), diff(second, B=3)
    name = f"{two.parent.name}-fix"
    if runs == "one run":
        apply(one, two)
    else:
        apply(one)
        if runs == "two users":
            monkeypatch.setenv("XDG_STATE_HOME", str(root.with_name("another user")))
        assert [patch.state for patch in patchkit.status(two, target=root).patches] == [
            "applied",
            "absent",
        ]
        assert not patchkit.revert(two, target=root).reverted
        assert apply(two) == {name: "applied"}

    assert module(root) == setting(A=2, B=3)
    assert apply(two, one) == {name: "already applied", "fix": "already applied"}
    assert patchkit.status(one, two).ok
    git(root, "checkout", ".")
    assert apply(lost=True) == {"fix": "applied", name: "applied"}
    assert patchkit.revert(two).reverted == [name]
    assert module(root) == setting(A=2)


@pytest.mark.parametrize("second", ["one/fix.patch", "two/fix.patch"])
def test_a_diff_may_stand_on_its_namesake(root, diff, apply, second):
    apply(diff("one/fix.patch", A=2))
    two = diff(second, setting(A=2), B=3)

    assert list(apply(two).values()) == ["applied"]
    assert list(apply(two).values()) == ["already applied"]
    assert module(root) == setting(A=2, B=3)


def test_a_namesake_that_changes_the_same_lines_is_refused(root, diff, apply):
    apply(diff("one/fix.patch", A=2))
    before, two = contents(root), diff("two/fix.patch", A=3)

    assert "came from another file" in refused(apply, two)
    assert "came from another file" in refused(patchkit.revert, two)
    assert not patchkit.status(two).ok
    assert contents(root) == before


def test_a_file_that_has_changed_replaces_its_patch_and_says_so(root, diff, apply, monkeypatch):
    apply(diff("one/fix.patch", A=2))
    monkeypatch.setenv("XDG_STATE_HOME", str(root.with_name("another user")))

    result = patchkit.apply(diff("one/fix.patch", A=3), target=root, verify="static")

    assert "fix replaces the version of it that was applied" in result.notes
    assert module(root) == setting(A=3)


def test_a_diff_that_has_moved_or_grown_is_the_same_patch(root, diff, apply, tmp_path):
    apply(one := diff("one/fix.patch", A=2))
    moved = shutil.move(one.parent, tmp_path / "moved") / one.name

    assert apply(moved) == {"fix": "already applied"}
    assert apply(diff("later/fix.patch", A=2, P=2)) == {"fix": "applied"}
    assert patchkit.revert().reverted == ["fix"]


def test_a_python_patch_from_another_file_never_drops_the_applied_changes(root, patch, apply):
    apply(patch("one/fix.py", "A", 2))
    other = patch("two/fix.py", "B", 2)

    assert "came from another file" in refused(apply, other)
    assert not patchkit.revert(other).reverted
    assert "came from another file" in refused(apply, patch("later/fix.py", "A", 3))
    assert apply(patch("one/fix.py", "A", 3)) == {"fix": "applied"}
    assert module(root) == setting(A=3)


def test_a_diff_and_a_patch_of_the_catalogue_do_not_replace_each_other(sglang, tmp_path):
    file = tmp_path / "hide-api-key.patch"
    file.write_bytes(unified_diff("sglang/mine.py", None, b"MINE = 1\n"))
    patchkit.apply(file, target=sglang, verify="static")
    assert "came from another file" in refused(patchkit.apply, "hide-api-key", target=sglang)

    patchkit.revert()
    for reference in ("hide-api-key", file):
        patchkit.apply(reference, target=sglang, verify="static")

    assert [patch.state for patch in patchkit.status().patches] == ["applied", "applied"]


def test_a_start_up_check_never_passes_a_diff_by_its_name_alone(root, diff, apply):
    apply(diff("one/fix.patch", A=2))

    changed = diff("one/fix.patch", "A = 1\nOTHER = 1\n", A=5)

    assert [patch.state for patch in patchkit.status(changed).patches] == ["outdated"]


@pytest.mark.parametrize("hand_edit", ["", "MINE = 1\n"])
@pytest.mark.parametrize(
    "other",
    [("pkg/new.py", None, b"NEW = 1\n"), ("pkg/mod.py", BASE.encode(), setting(P=2).encode())],
)
def test_an_unrelated_diff_saved_over_another_does_not_replace_it(
    root, diff, apply, other, hand_edit
):
    apply(file := diff("one/fix.patch", A=2))
    write(root, {"pkg/mod.py": setting(A=2).replace("H = 1\n", f"H = 1\n{hand_edit}")})
    before = contents(root)
    file.write_bytes(unified_diff(*other))

    assert "no change in common" in refused(apply, file)
    assert contents(root) == before
