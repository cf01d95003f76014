"""Which patches a folder means, and in what order."""

import gzip

import pytest

import patchkit
from patchkit.linediff import unified_diff
from support import contents, refused, write


def step(number):
    """Each fits only after the one before it."""
    old, new = (b"VALUE = %d\n" % value for value in (number, number + 1))
    return unified_diff("pkg/other.py", old, new).decode()


def applied(folder, tree):
    result = patchkit.apply(folder, target=tree, verify="static")
    skipped = [note for note in result.notes if note.startswith("skipped ")]
    return [patch.name for patch in result.patches], "\n".join(skipped)


def test_numbers_in_names_go_by_value(tree, tmp_path):
    folder = write(tmp_path / "set", {"p2.patch": step(1), "p10.patch": step(2)})

    assert applied(folder, tree) == (["p2", "p10"], "")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_series_file_is_obeyed(tree, tmp_path, newline, encoding):
    files = {"z first": step(1), "deep/_b.patch": step(2), "a.diff": step(3)}
    folder = write(tmp_path / "set", files | {"off.patch": step(4), "unlisted.py": "1 / 0"})
    lines = ["z first", "", "  deep/_b.patch\t-p1 # why", "# off.patch", "a.diff"]
    (folder / "series").write_bytes(newline.join(lines).encode(encoding))
    before = contents(tree)

    names, skipped = applied(folder, tree)

    assert names == ["z-first", "_b", "a"]
    assert (tree / "pkg/other.py").read_text() == "VALUE = 4\n"
    assert "off.patch: the series file does not list it" in skipped
    assert "unlisted.py" in skipped
    assert patchkit.status(folder / "series").ok
    patchkit.revert(folder)
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [("gone.patch", "no such patch"), ("a.patch", "twice"), ("b.patch -R", "the option -R")],
)
def test_a_series_that_cannot_be_obeyed_is_refused_by_line(tree, tmp_path, line, message):
    files = {"a.patch": step(1), "b.patch": step(2), "series": f"a.patch\n{line}\n"}

    error = refused(applied, write(tmp_path / "set", files), tree)

    assert message in error
    assert "series:2" in error


@pytest.mark.parametrize(
    "name",
    ["_b.patch", ".old/b.diff", "_old/b.patch", "b.patch.disabled", "0000-cover-letter.patch"],
)
def test_a_diff_that_is_set_aside_is_named(tree, tmp_path, name):
    folder = write(tmp_path / "set", {"a.patch": step(1), name: step(2), "README": "Words.\n"})

    names, skipped = applied(folder, tree)

    assert names == ["a"]
    assert skipped.startswith(f"skipped {folder / name}: ")
    assert "README" not in skipped


@pytest.mark.parametrize(
    "name",
    ["v0.5.9/b.patch", "sub/deep/b", "rocm/deep/patch.py", "test_b.patch", "b.txt", "b.patch.gz"],
)
def test_a_diff_that_may_belong_to_the_set_is_refused(tree, tmp_path, name):
    folder = write(tmp_path / "set", {"a.patch": step(1), name: step(2)})
    if name.endswith(".gz"):
        (folder / name).write_bytes(gzip.compress(step(2).encode()))

    assert f"not used: {folder / name}" in refused(applied, folder, tree)


def test_a_subfolder_may_be_named_beside_its_folder(tree, tmp_path):
    folder = write(tmp_path / "set", {"a.patch": step(1), "sub/a.patch": step(2)})

    result = patchkit.apply(folder, folder / "sub", target=tree, verify="static")

    assert [patch.name for patch in result.patches] == ["a", "sub-a"]
    assert (tree / "pkg/other.py").read_text() == "VALUE = 3\n"


def test_a_link_to_a_missing_diff_is_refused(tree, tmp_path):
    (write(tmp_path / "set", {"a.patch": step(1)}) / "b.patch").symlink_to("gone")

    assert "b.patch is a broken link" in refused(applied, tmp_path / "set", tree)


def test_a_diff_of_a_file_that_an_earlier_one_adds_is_not_skipped(tree, tmp_path):
    first = step(1).replace("pkg/", "") + unified_diff("new.py", None, b"A = 1\n").decode()
    second = unified_diff("new.py", b"A = 1\n", b"A = 2\n").decode()

    applied(write(tmp_path / "set", {"1.patch": first, "2.patch": second}), tree)

    assert (tree / "pkg/new.py").read_text() == "A = 2\n"


def test_subfolders_are_applied_in_the_order_of_their_paths(tree, tmp_path):
    files = {"1-core/a.patch": step(1), "2.patch": step(2), "10-net/deep/b.diff": step(3)}
    files |= {"1-core/helper.py": "1 / 0", "disabled/c.patch": step(4)}

    names, skipped = applied(write(tmp_path / "set", files), tree)

    assert names == ["a", "2", "b"]
    assert "c.patch: it is in a folder named disabled" in skipped


@pytest.mark.parametrize(
    "text",
    ["*** a\n--- b\n***************\n*** 1 ****\n", "1c1\n< a\n", "Subject: [PATCH] Fix\n\nYWJj\n"],
)
def test_a_diff_in_any_format_is_noticed_under_any_name(tree, tmp_path, text):
    folder = write(tmp_path / "set", {"a.patch": step(1), "b.txt": text})

    assert "b.txt" in refused(applied, folder, tree)


def test_a_cover_letter_is_skipped_when_the_shell_names_it(tree, tmp_path):
    cover = f"Subject: [PATCH v2 0/1] Fix\n\nInterdiff against v1:\n{step(7)}"
    folder = write(tmp_path / "set", {"0-intro.patch": cover, "1.patch": step(1)})

    result = patchkit.apply(*sorted(folder.iterdir()), target=tree, verify="static")

    assert [patch.name for patch in result.patches] == ["1"]
