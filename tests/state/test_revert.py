"""What happens to a patch after it is applied: edits, stacks, losses and damaged state."""

import itertools
import os
import shlex
import shutil
from unittest import mock

import pytest

import patchkit
from patchkit import AddField, AddImport, AddModule, Insert, MoveFile, Patch, Replace
from patchkit.linediff import hunks
from support import cli, contents, refused, write

ARGS, RUN = "pkg.mod:Args", "pkg.mod:Args.run"
A = Patch("a", edits=[AddField(ARGS, "a: int = 0", after="first"), AddModule("pkg.a", "X = 1\n")])
B = Patch("b", edits=[AddField(ARGS, "b: int = 0", after="first")])
C = Patch("c", edits=[Replace(RUN, "self.second", "self.second * 2")])


def edit(tree, old, new):
    file = tree / "pkg" / "mod.py"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def states():
    return {patch.name: patch.state for patch in patchkit.status().patches}


def fresh(tree, *patches):
    """The package as applying these to a new copy leaves it."""
    copy = shutil.copytree(tree, tree.with_name("fresh"))
    if patches:
        patchkit.apply(*patches, target=copy)
    result = contents(copy / "pkg")
    shutil.rmtree(copy)
    return result


@pytest.mark.parametrize("order", list(itertools.permutations("abc")), ids="".join)
def test_a_stack_reverts_in_any_order_as_if_the_rest_were_applied_afresh(tree, order):
    expected = [
        fresh(tree, *(patch for patch in (A, B, C) if patch.name in order[n:])) for n in (1, 2, 3)
    ]
    patchkit.apply(A, B, C, target=tree)

    for name, result in zip(order, expected, strict=True):
        assert set(states().values()) == {"applied"}
        patchkit.revert(name)
        assert contents(tree / "pkg") == result


def test_applying_a_stack_again_changes_nothing(tree):
    patchkit.apply(A, B, C, target=tree)

    assert patchkit.apply(C, A, B, target=tree).files == {}


def test_one_patch_that_does_not_fit_stops_them_all(tree):
    before = contents(tree)
    misfit = Patch("misfit", edits=[Replace(RUN, "gone", "new")])

    assert "misfit: anchor not found" in refused(patchkit.apply, A, misfit, target=tree)
    assert contents(tree) == before


def test_a_patch_over_anothers_lines_is_named(tree):
    over = Patch("over", edits=[Replace(RUN, "self.second * 2", "self.second * 3")])
    before = contents(tree)
    patchkit.apply(C, over, target=tree)

    assert "revert over first" in refused(patchkit.revert, "c")
    patchkit.revert()
    assert contents(tree) == before


def test_a_patch_that_another_needs_stays(tree):
    imports = Patch("imports", edits=[AddImport("pkg.mod", "import re")])
    uses = Patch("uses", edits=[Insert(RUN, "re.purge()", at="start")])
    patchkit.apply(imports, uses, target=tree)

    assert "the name re is undefined" in refused(patchkit.revert, "imports")


def test_a_module_that_another_patch_imports_stays(tree):
    uses = Patch("uses", edits=[AddImport("pkg.other", "from pkg.a import X")])
    patchkit.apply(A, uses, target=tree)

    assert "pkg.a.X is imported, and does not exist" in refused(patchkit.revert, "a")


def test_a_changed_patch_replaces_its_older_self(tree):
    newer = Patch("a", edits=[AddField(ARGS, "a: int = 5", after="second")])
    expected, before = fresh(tree, newer), contents(tree)
    patchkit.apply(A, target=tree)

    assert patchkit.apply(newer, target=tree).files["pkg/a.py"] == "removed"
    assert contents(tree / "pkg") == expected
    patchkit.revert()
    assert contents(tree) == before


def test_hand_edits_before_and_after_apply_survive_revert(tree):
    edit(tree, "import os", "import os  # before")
    original = (tree / "pkg" / "mod.py").read_text()
    patchkit.apply(A, target=tree)
    edit(tree, "second: int = 2", "second: int = 3")

    assert states() == {"a": "edited"}
    assert patchkit.apply(A, target=tree).files == {}
    assert b"+    second" not in patchkit.diff().unified()
    patchkit.revert()
    assert (tree / "pkg" / "mod.py").read_text() == original.replace("int = 2", "int = 3")


@pytest.mark.parametrize(
    ("old", "new"), [("a: int = 0", "a: int = 16"), ("a: int = 0", "a : int=(\n        0)")]
)
def test_hand_edits_inside_the_patch_need_force_which_saves_them(tree, old, new):
    before = contents(tree / "pkg")
    patchkit.apply(A, target=tree)
    edit(tree, old, new)
    mine = (tree / "pkg" / "mod.py").read_text()

    assert states() == {"a": "edited"}
    assert f"+ {new.splitlines()[0]}" in refused(patchkit.revert)
    assert (tree / "pkg" / "mod.py").read_text() == mine

    saved = patchkit.revert(force=True).saved
    assert (saved / "pkg" / "mod.py").read_text() == mine
    assert contents(tree / "pkg") == before


@pytest.mark.parametrize(
    ("line", "elsewhere"), [("a = 'all of my own'", "os, re"), ("print(os.getcwd())", "os")]
)
def test_a_line_that_was_rewritten_past_recognition_is_an_edit(tree, line, elsewhere):
    original = (tree / "pkg/mod.py").read_text().replace("import os", f"import {elsewhere}")
    patchkit.apply(A, target=tree)
    edit(tree, "a: int = 0", line)
    edit(tree, "import os", f"import {elsewhere}")

    assert states() == {"a": "edited"}
    message = refused(patchkit.revert)
    assert (f"+ {line}" in message, "import" in message) == (True, False)
    patchkit.revert(force=True)
    assert (tree / "pkg/mod.py").read_text() == original


def test_a_new_releases_line_in_the_same_place_is_no_edit(tree):
    patchkit.apply(A, target=tree)
    edit(tree, "a: int = 0", "upstream = None")
    edit(tree, "import os", "import os, re")

    assert states() == {"a": "lost"}


def test_an_edited_module_is_not_deleted(tree):
    patchkit.apply(A, target=tree)
    write(tree, {"pkg/a.py": "X = 2\n"})

    assert "+ X = 2" in refused(patchkit.revert)


def test_a_lost_patch_is_put_back_or_cleaned_up(tree):
    patchkit.apply(A, target=tree)
    upstream = {"pkg/mod.py": "class Args:\n    first = 'newer'\n"}
    write(tree, upstream)
    assert states() == {"a": "lost"}

    patchkit.apply(A, target=tree)
    assert states() == {"a": "applied"}

    write(tree, upstream)
    assert patchkit.revert().files == {"pkg/a.py": "removed"}
    assert (tree / "pkg" / "mod.py").read_text() == upstream["pkg/mod.py"]


def test_a_moved_tree_reverts(tree):
    before = contents(tree)
    patchkit.apply(A, target=tree)
    moved = tree.rename(tree.with_name("moved"))

    patchkit.revert(target=moved)

    assert contents(moved) == before


def test_a_dry_run_reverts_nothing(tree):
    patchkit.apply(A, target=tree)
    before = contents(tree)

    assert patchkit.revert(dry_run=True).files == {"pkg/mod.py": "changed", "pkg/a.py": "removed"}
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("backups/*", lambda data: data + b"#", "a backup is corrupt"),
        ("state.json", lambda data: data[:40], "the state file is damaged"),
        ("state.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "upgrade"),
        ("state.json", lambda data: data.replace(b"pkg/a.py", b"../a.py"), "inside the tree"),
    ],
)
def test_damaged_state_overwrites_nothing(tree, pattern, damage, message):
    file = next(patchkit.apply(A, target=tree).tree.store.folder.glob(pattern))
    file.write_bytes(damage(file.read_bytes()))
    before = contents(tree)

    assert message in refused(patchkit.revert, force=True)
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("import os", "import (", "already broken"), ("a: int = 0", "a: int = 9", "edited by hand")],
)
def test_a_damaged_patch_is_not_already_applied(tree, old, new, message):
    patchkit.apply(A, target=tree)
    edit(tree, old, new)

    assert message in refused(patchkit.apply, A, target=tree)


def test_force_keeps_what_lies_outside_the_patch(tree):
    original = (tree / "pkg" / "mod.py").read_text()
    patchkit.apply(A, target=tree)
    edit(tree, "a: int = 0", "a: int = 9")
    edit(tree, "import os", "import os, newer")

    assert b"+import" not in patchkit.diff().unified()
    patchkit.revert(force=True)
    assert (tree / "pkg" / "mod.py").read_text() == original.replace(
        "import os", "import os, newer"
    )


def test_a_file_that_was_broken_elsewhere_still_reverts(tree):
    patchkit.apply(A, target=tree)
    edit(tree, "import os", "import (")

    assert patchkit.revert().reverted == ["a"]


def test_force_keeps_later_patches_and_the_edits_beside_the_patch(tree):
    patchkit.apply(A, B, target=tree)
    edit(tree, "a: int = 0\n    second: int = 2", "a: int = 9\n    second: int = 3")
    edit(tree, "b: int = 0", "b: int = 7")

    patchkit.revert("a", force=True)

    fields = "first: int = 1\n    b: int = 7\n    second: int = 3\n"
    assert fields in (tree / "pkg" / "mod.py").read_text()


def test_edits_in_a_moved_file_go_back_with_it(tree):
    move = Patch("move", edits=[MoveFile("pkg/mod.py", "pkg/moved.py")])
    original = (tree / "pkg" / "mod.py").read_text()
    patchkit.apply(C, move, target=tree)
    with (tree / "pkg" / "moved.py").open("a") as file:
        file.write("MINE = 1\n")

    assert patchkit.apply(move, target=tree).files == {}
    assert patchkit.revert().files == {"pkg/mod.py": "added", "pkg/moved.py": "removed"}
    assert (tree / "pkg" / "mod.py").read_text() == f"{original}MINE = 1\n"


@pytest.mark.parametrize("use", ["from pkg.a import X", "from . import a", "from .other import f"])
def test_what_the_users_own_module_imports_stays(tree, use):
    patchkit.apply(
        A, Patch("f", edits=[Insert("pkg.other", "def f(): ...", at="end")]), target=tree
    )
    write(tree, {"pkg/mine.py": f"{use}\n"})

    assert "pkg/mine.py:1" in refused(patchkit.revert)
    write(tree, {"pkg/mine.py": f"# {use}\n"})
    assert patchkit.revert().reverted == ["a", "f"]


def test_a_suggested_command_works_as_it_is_shown(tree):
    tree = tree.rename(tree.with_name("it's a tree"))
    for root in (shutil.copytree(tree, tree.with_name("second")), tree):
        patchkit.apply(A, target=root)
    edit(tree, "a: int = 0", "a: int = 9")

    suggested = refused(patchkit.revert, target=tree).split("`")[1]

    assert "Reverted a" in cli(*shlex.split(suggested)[1:]).stdout


def test_the_merges_grow_with_the_number_of_patches_and_no_faster(tree, monkeypatch):
    names = [f"p{number}" for number in range(24)]
    patches = (Patch(name, edits=[AddField(ARGS, f"{name} = 0", after="first")]) for name in names)
    patchkit.apply(*patches, target=tree, verify="static")
    edit(tree, "import os", "import os  # mine")
    compared = mock.Mock(wraps=hunks)
    monkeypatch.setattr("patchkit.state.merge.hunks", compared)

    patchkit.revert(*names[::2])

    assert compared.call_count <= 8 * len(names)
    assert states() == dict.fromkeys(names[1::2], "edited")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_reverts_a_copy_in_an_image(tree, tmp_path):
    before = contents(tree / "pkg")
    patchkit.apply(A, target=tree)
    image = shutil.copytree(tree, tmp_path / "image" / "opt").parent
    for path in (image, *image.rglob("*")):
        os.chown(path, 1234, 1234)
    patchkit.revert()  # which also loads the modules, while they can be read

    if (child := os.fork()) == 0:
        try:
            os.chroot(image)
            os.setuid(1234)
            patchkit.revert(target="/opt")
        finally:
            os._exit(0)
    os.waitpid(child, 0)

    assert contents(image / "opt" / "pkg") == before
