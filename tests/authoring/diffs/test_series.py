"""Several diffs together, and diffs that the tree already has wholly or partly."""

import random
import shutil

import pytest

import patchkit
from patchkit.linediff import unified_diff
from support import FILE, cli, commit_all, contents, git, refused, write
from support.hand_edits import install

OTHER = "pkg/other.py"


def save(file, *changes):
    """Write a diff of `(path, old text, new text)` triples."""
    file.parent.mkdir(exist_ok=True)
    parts = [
        unified_diff(path, old and old.encode(), new and new.encode()) for path, old, new in changes
    ]
    file.write_bytes(b"".join(parts))
    return file


def value(old, new):
    return OTHER, f"VALUE = {old}\n", f"VALUE = {new}\n"


def apply(*patches, **options):
    result = patchkit.apply(*patches, verify="static", **options)
    return [patch.outcome for patch in result.patches]


def functions(changes):
    """A module of six functions, with `changes[n]` in place of a line of function n."""
    return "".join(
        f"def f{n}():\n    a{n} = 1\n    b{n} = 1\n    c{n} = 1\n"
        + changes.get(n, f"    print({n})\n")
        + f"    d{n} = 1\n    e{n} = 1\n    return a{n}, b{n}, c{n}, d{n}, e{n}\n\n\n"
        for n in range(6)
    )


@pytest.mark.parametrize("seed", range(12))
def test_only_the_hunks_that_the_tree_lacks_are_applied(tree, tmp_path, seed):
    chance = random.Random(seed)
    changes = {
        n: chance.choice(["", f"    repr({n})\n", f"    print({n})\n    repr({n})\n"])
        for n in chance.sample(range(6), 3)
    }
    present = dict(chance.sample(sorted(changes.items()), seed % 4))
    diff = save(tmp_path / "fix.diff", (FILE, functions({}), functions(changes)))
    write(tree, {FILE: functions(present)})

    assert apply(diff, target=tree) == ["already there" if present == changes else "applied"]
    assert (tree / FILE).read_text() == functions(changes)
    assert apply(diff, target=tree)[0].startswith("already")
    patchkit.revert(target=tree)
    assert (tree / FILE).read_text() == functions(present)


def test_added_and_removed_files_may_be_done_already(tree, tmp_path):
    done = [("pkg/new.py", None, "NEW = 1\n"), ("pkg/gone.py", "GONE = 1\n", None)]
    diff = save(tmp_path / "fix.diff", *done, value(1, 2))

    write(tree, {"pkg/new.py": "NEW = 2\n"})
    assert "pkg/new.py already exists" in refused(apply, diff, target=tree)
    write(tree, {"pkg/new.py": "NEW = 1\n"})
    assert list(patchkit.apply(diff, target=tree).files) == [OTHER]


def test_a_last_line_that_upstream_changed_does_not_count_as_removed(tree, tmp_path):
    diff = save(tmp_path / "fix.diff", (OTHER, "A = 1\nB = 2\n", "A = 1\n"))

    assert "does not apply" in refused(apply, diff, target=write(tree, {OTHER: "A = 1\nB = 3\n"}))


def test_an_applied_hunk_does_not_move_to_similar_code(tree, tmp_path):
    block = "print(1)\nprint(2)\nprint(3)\nprint({})\nprint(5)\nprint(6)\nprint(7)\n"
    old, new = block.format(4) * 2, block.format(40) + block.format(4)
    diff = save(tmp_path / "fix.diff", (OTHER, old, new))

    assert apply(diff, target=write(tree, {OTHER: new})) == ["already there"]


def test_a_diff_whose_names_show_that_it_is_reversed_is_refused(tree, tmp_path):
    write(commit_all(tree), {OTHER: "VALUE = 2\n"})
    (tmp_path / "fix.diff").write_text(git(tree, "diff", "-R"))
    git(tree, "checkout", ".")

    assert "the diff is reversed" in refused(apply, tmp_path / "fix.diff", target=tree)


@pytest.mark.parametrize("present", range(4))
def test_a_series_continues_where_upstream_stopped(tree, tmp_path, present):
    for number in (1, 2, 3):
        save(tmp_path / f"set/{number}.patch", value(number, number + 1))
    write(tree, {OTHER: f"VALUE = {1 + present}\n"})

    outcomes = apply(tmp_path / "set", target=tree)

    assert outcomes == ["already there"] * present + ["applied"] * (3 - present)
    assert (tree / OTHER).read_text() == "VALUE = 4\n"


def test_an_imported_patch_keeps_the_hunks_that_its_base_has(tree, module, tmp_path):
    diff = save(tmp_path / "fix.diff", value(0, 1), (FILE, module, module + "MORE = 1\n"))

    patchkit.import_diff(diff, out=tmp_path / "fix.py", target=tree)
    apply(tmp_path / "fix.py", target=write(tree, {OTHER: "VALUE = 0\n"}))

    assert (tree / OTHER).read_text() == "VALUE = 1\n"


@pytest.fixture
def module(tree):
    return (tree / FILE).read_text()


def test_all_of_a_sets_failures_are_reported(tree, tmp_path):
    save(tmp_path / "set/1.patch", value(7, 8))
    save(tmp_path / "set/2.patch", value(8, 9))
    edit = "Remove('pkg.mod', 'absent = 1')"
    patch = f"from patchkit import *\nPATCH = Patch('four', edits=[{edit}])\n"
    write(tmp_path / "set", {"3.patch": "Words.\n", "4.py": patch})

    error = refused(apply, tmp_path / "set", target=tree)

    for text in ("1.patch", "2.patch", "it may depend on 1.patch", "3.patch", "four: "):
        assert text in error


@pytest.mark.parametrize("in_one_run", [True, False])
def test_a_clash_names_the_other_patch(tree, tmp_path, in_one_run):
    first = [
        save(tmp_path / "one.diff", value(1, 2)),
        save(tmp_path / "harmless.diff", (OTHER, "VALUE = 2\n", "VALUE = 2\nMORE = 1\n")),
    ]
    clashing = save(tmp_path / "two.diff", value(1, 3))
    if not in_one_run:
        apply(*first, target=tree)

    error = refused(apply, *(first if in_one_run else []), clashing, target=tree)

    assert "two conflicts with one" in error
    assert "upstream" not in error


def test_a_folder_is_imported_and_exported_as_a_series(tree, tmp_path):
    diffs = [
        save(tmp_path / "set/p2.patch", value(1, 2)),
        save(tmp_path / "set/p10.patch", value(2, 3), ("pkg/new.txt", None, "new\n")),
    ]

    cli("import", tmp_path / "set", "--out", tmp_path / "out", "--target", tree)

    assert apply(tmp_path / "out", target=tree) == ["applied", "applied"]
    assert (tree / OTHER).read_text() == "VALUE = 3\n"
    assert patchkit.diff("p2", target=tree).unified() == diffs[0].read_bytes()
    assert "a new folder" in refused(patchkit.import_diff, tmp_path / "set", out=tmp_path / "x.py")


def test_import_refuses_what_apply_refuses(tree, tmp_path):
    before = "VALUE = 1\n"
    diff = save(tmp_path / "set/1.patch", (OTHER, before, before + "from pkg.extra import X\n"))
    options = {"out": tmp_path / "out", "target": tree}

    assert refused(patchkit.import_diff, diff, **options) == refused(apply, diff, target=tree)
    assert not (tmp_path / "out").exists()
    save(tmp_path / "set/2.patch", ("pkg/extra.py", None, "X = 1\n"))
    assert len(patchkit.import_diff(tmp_path / "set", **options).patches) == 2


def test_a_lost_diff_is_read_against_the_files_that_it_was_applied_to(tmp_path):
    site, old = tmp_path / "site", "def size(n):\n    n = max(n, 1)\n    return n\n"
    install(site, files={OTHER: old})
    apply(save(tmp_path / "fix.diff", (OTHER, old, old.replace("1", "2"))), target=site)
    upgraded = old.replace("(n):", "(n: int):")
    shutil.rmtree(site / "pkg-1.0.dist-info")
    install(site, version="2.0", files={OTHER: upgraded})

    apply(lost=True, target=site)

    assert (site / OTHER).read_text() == upgraded.replace("1", "2")


def test_exclude_takes_out_what_could_not_be_applied(tree, tmp_path):
    diff = save(tmp_path / "fix.diff", value(1, 2), ("pkg/sub/absent.py", "a\n", "b\n"))
    link = "diff --git a/pkg/link b/pkg/link\nold mode 100644\nnew mode 120000\n"
    diff.write_text(diff.read_text() + link + "Only in b/pkg: notes.txt\n")
    globs, before = ["pkg/sub/", "*/link", "pkg/notes.txt"], contents(tree)

    for kept in globs:
        refused(apply, diff, target=tree, exclude=[glob for glob in globs if glob != kept])
    assert "changes no file" in refused(apply, diff, target=tree, exclude=["*"])
    assert contents(tree) == before
    assert list(patchkit.apply(diff, target=tree, exclude=globs).files) == [OTHER]


def test_a_lost_patch_is_not_blamed_for_upstreams_code(tmp_path):
    site = tmp_path / "site"
    install(site, files={OTHER: "VALUE = 1\n"})
    apply(save(tmp_path / "one.diff", value(1, 2)), target=site)
    shutil.rmtree(site / "pkg-1.0.dist-info")
    install(site, version="2.0", files={OTHER: "VALUE = 2\n"})
    two = patchkit.Patch("two", edits=[patchkit.Replace("pkg.other", "VALUE = 1", "VALUE = 3")])

    assert "conflicts with" not in refused(apply, two, target=site)


def test_the_error_for_a_missing_base_names_that_option(tree, tmp_path):
    diff = save(tmp_path / "value.diff", value(1, 2))

    assert "give --base " in refused(apply, diff, target=tree, base=tmp_path / "missing")
