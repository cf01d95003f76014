"""From a diff to a patch, and a diff used as one."""

import io
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import patchkit
from patchkit.authoring.changes import FileChange
from patchkit.authoring.convert import edits_for
from patchkit.host.folders import user_cache
from patchkit.host.tree.tree import Tree
from patchkit.linediff import unified_diff
from patchkit.plan.planner import plan
from patchkit.workspace import Workspace
from support import FILE, cli, commit_all, contents, git, refused, shape, write
from support.hand_edits import install
from support.index_server import MODULE, make_wheel

FIELD = ("    second: int = 2\n", "    second: int = 2\n    # Why not.\n    third: int = 3\n")


def diff_file(file, old, new, path=FILE):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(unified_diff(path, old and old.encode(), new.encode()))
    return file


@pytest.fixture
def module(tree):
    return (tree / FILE).read_text()


@pytest.fixture
def fix(module, tmp_path):
    return diff_file(tmp_path / "diffs/1-fix.patch", module, module.replace(*FIELD))


def test_a_commit_becomes_a_patch_that_makes_the_same_tree(tree, module, tmp_path):
    files = {"pkg/gone.py": "", "pkg/a.json": "[\n1\n]\n", "README": "a\n", "run.sh": "true\n"}
    work = shutil.copytree(commit_all(write(tree, files)), tmp_path / "work")
    git(work, "mv", FILE, "pkg/args.py")
    git(work, "rm", "pkg/gone.py")
    (work / "run.sh").chmod(0o755)
    write(work, {"pkg/args.py": module.replace(*FIELD), "pkg/a.json": "[\n2\n]\n", "README": "b"})
    write(work, {"pkg/deep/__init__.py": "A = 1\n", "pkg/deep/b.txt": "b\n"})
    git(work, "add", "-A")
    git(work, "commit", "-qm", 'Add a "third" field, naïvely, ' + "and so on " * 9 + "etc")
    mail, before = git(work, "format-patch", "-1", "--stdout").encode(), contents(tree)

    result = patchkit.import_diff(io.BytesIO(mail), out=tmp_path / "third", target=tree)

    assert contents(tree) == before
    assert result.patch.name == "third"
    assert result.patch.summary == git(work, "log", "-1", "--format=%s").strip()
    assert result.files["pkg/args.py"] == "moved"
    assert not result.notes
    assert "AddField(" in result.written[0].read_text()
    patchkit.apply(tmp_path / "third", target=tree, verify="static")
    assert contents(tree) == contents(work)


def test_the_command_reads_standard_input(tree, fix, tmp_path):
    command = [sys.executable, "-m", "patchkit", "import", "-", "--out", "a b.py", "--json"]
    done = subprocess.run(
        [*command, "--target", tree], input=fix.read_bytes(), capture_output=True, cwd=tmp_path
    )

    report = json.loads(done.stdout)
    assert (report["name"], report["written"]) == ("a-b", ["a b.py"])
    assert report["files"] == {FILE: "changed"}
    again = cli("import", fix, "--out", tmp_path / "a b.py", "--target", tree, expect=1)
    assert "already exists" in again.stderr


def test_a_refused_diff_leaves_nothing(tree, fix, tmp_path):
    options = {"out": tmp_path / "out/x.py", "target": write(tree, {FILE: "x = 1\n"})}

    assert "does not apply" in refused(patchkit.import_diff, fix, **options)
    assert "does not exist" in refused(patchkit.import_diff, tmp_path / "no.diff", **options)
    assert not (tmp_path / "out").exists()


def test_files_that_the_base_cannot_show_are_named_and_kept(tree, module, fix, tmp_path):
    outside = unified_diff("csrc/a.cu", b"a\nb\n", b"a\nc\n")
    assert "csrc/a.cu" in refused(
        patchkit.import_diff, io.BytesIO(outside), out=tmp_path / "x.py", target=tree / "pkg"
    )

    diff = io.BytesIO(fix.read_bytes() + outside)
    result = patchkit.import_diff(diff, out=tmp_path / "x.py", target=tree)

    assert "unchecked and left out on this tree: csrc/a.cu" in result.notes[0]
    assert result.files == {FILE: "changed", "csrc/a.cu": "unchecked"}
    write(tree, {"csrc/a.cu": "a\nb\n", "setup.py": ""})
    patchkit.apply(tmp_path / "x.py", target=tree, verify="static")
    assert (tree / "csrc/a.cu").read_text() == "a\nc\n"


@pytest.mark.parametrize("kind", ["checkout", "installed"])
def test_a_diff_that_was_applied_by_hand_is_told_from_a_reversed_one(tmp_path, kind):
    root, new = tmp_path / "root", MODULE.replace("= 1\n", "= 1\n    second = 2\n")
    zipfile.ZipFile(io.BytesIO(make_wheel("1.0"))).extractall(root)
    if kind == "checkout":
        commit_all(root)
    options = {"out": tmp_path / "x.py", "target": root}

    backwards = diff_file(tmp_path / "back.diff", new, MODULE)
    assert "the diff is reversed" in refused(patchkit.import_diff, backwards, **options)

    write(root, {FILE: new})
    result = patchkit.import_diff(diff_file(tmp_path / "x.diff", MODULE, new), **options)
    assert "already applied" in result.notes[0]
    assert [edit.code for edit in result.patch.edits] == ["second = 2"]


def test_a_folder_of_diffs_applies_twice_and_reverts(tree, module, fix):
    first, before = module.replace(*FIELD), contents(tree)
    second = first.replace("int = 3", "int = 4")
    diff_file(fix.parent / "2-more.diff", first, second)

    for outcome in ("applied", "already applied"):
        result = patchkit.apply(fix.parent, target=tree, verify="static")
        assert [(patch.name, patch.outcome) for patch in result.patches] == [
            ("1-fix", outcome),
            ("2-more", outcome),
        ]
    assert (tree / FILE).read_text() == second
    assert patchkit.load_patches(fix.parent / "2-more.diff", base=tree)[0].requires == ["1-fix"]
    assert patchkit.revert(fix.parent, target=tree).reverted == ["1-fix", "2-more"]
    assert contents(tree) == before


def test_a_diff_goes_from_its_base_onto_another_tree(tree, module, fix, tmp_path):
    later = module.replace("    first: int = 1\n", "    first: float = 1\n    zeroth = 0\n")
    other = write(tmp_path / "other", {"pkg/__init__.py": "", FILE: later})

    assert "give --base the tree" in refused(patchkit.apply, fix, target=other)
    patchkit.apply(fix, base=tree, target=other, verify="static")
    assert (other / FILE).read_text() == later.replace(*FIELD)


def test_a_folder_passes_over_a_diff_that_was_imported(tree, fix):
    patchkit.import_diff(fix, out=fix.with_suffix(".py"), target=tree)

    assert [patch.name for patch in patchkit.load_patches(fix.parent, needs_base=True)] == ["1-fix"]
    assert "its base was not named" in refused(patchkit.load_patches, fix, needs_base=True)


def test_a_diff_for_another_release_names_it(index, tmp_path):
    sources = {version: MODULE.replace("1", version) for version in ("1.0", "2.0", "3.0")}
    for version, source in sources.items():
        index.publish(version, {FILE: source})
    patchkit.add_snapshots("pkg")
    diff = diff_file(tmp_path / "x.diff", sources["3.0"], sources["3.0"].replace("3.0", "0"))

    def report():
        return refused(patchkit.import_diff, diff, out=tmp_path / "x.py", target="pkg==1.0")

    index.requests.clear()
    assert "the diff is for another release" in report()
    assert "use --target pkg==3.0" in report()
    assert not index.requests
    shutil.rmtree(user_cache() / "snapshots")
    assert "it applies to: pkg==3.0" in report()
    index.wheels.clear()
    assert "3 that are pinned could not be tried" in report()


def test_a_distribution_may_have_another_name_than_its_package(index, tmp_path):
    index.wheels["pypkg-1.0-py3-none-any.whl"] = make_wheel("1.0")
    index.wheels["fork-1.0-py3-none-any.whl"] = make_wheel("1.0")
    diff = diff_file(tmp_path / "x.diff", MODULE, MODULE.replace("1", "2"))

    (added,) = patchkit.add_snapshots("PyPkg")
    shutil.rmtree(user_cache() / "snapshots")

    assert (str(added.pin), added.pin.distribution) == ("pkg==1.0", "pypkg")
    for name in ("pkg", "PyPkg"):
        assert patchkit.load_patches(diff, base=f"{name}==1.0")[0].packages == ["pkg"]
    assert "pinned as part of pypkg" in refused(patchkit.add_snapshots, "fork")


def converted(tree, *changes):
    """Each path's bytes after the edits for the changes, and the notes."""
    notes, workspace = [], Workspace(Tree(tree / "pkg"))
    edits = edits_for(changes, workspace.tree, notes.append)
    for change in changes:
        workspace[change.path] = change.old
    plan(patchkit.Patch("test", edits=edits, package="pkg"), workspace)
    return [workspace[change.path] for change in changes], notes


def test_a_module_that_does_not_parse_is_changed_as_text(tree):
    result, (note,) = converted(tree, FileChange(FILE, b"print 1\n", b"print 2\n"))

    assert result == [b"print 2\n"]
    assert "as exact text, since it is not valid Python before the change (line 1" in note


def test_a_change_of_layout_alone_is_named_or_kept(tree):
    layout = FileChange(FILE, b"x = [1,2]\n", b"x = [1, 2]\n")
    result, notes = converted(tree, layout, FileChange("pkg/other.py", b"y = 1\n", b"y = 2\n"))

    assert list(map(shape, result)) == [shape(layout.new), shape("y = 2")]
    assert notes == [f"{FILE} is left out, since only its layout changes"]
    assert converted(tree, layout) == ([layout.new], [])


def test_an_edit_stays_where_another_module_has_its_class_too(tree, module):
    change = FileChange(FILE, module.encode(), module.replace(*FIELD).encode())

    assert not edits_for([change], Tree(tree / "pkg"))[0].stay
    write(tree, {"pkg/other.py": "class Args: ...\n"})
    assert edits_for([change], Tree(tree / "pkg"))[0].stay


PIECES = [b"a\n", b"a\n", b"b\n", b"\n", b"a\r\n", b"a", b"\r", b"\xff\n", b"\0"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)


@settings(max_examples=200)
@given(TEXTS, TEXTS)
def test_any_other_file_gets_its_very_bytes(old, new):
    with tempfile.TemporaryDirectory() as folder:
        change = FileChange("pkg/data", old, new + b"!")

        assert converted(Path(folder), change)[0] == [change.new]


@pytest.fixture
def site(tmp_path):
    """Two installed packages, and what a careless third one left beside them."""
    install(tmp_path / "site", package="kernels", files={"kernels/tile.py": "TILE = 4\n"})
    install(tmp_path / "site")
    return write(tmp_path / "site", {"solo.py": "a\n", "tests/test_x.py": "a\n", "README": "a\n"})


def with_the_package(site, *paths):
    module = (site / FILE).read_bytes()
    others = (unified_diff(path, b"a\n", b"b\n") for path in paths)
    file = site.with_name("fix.diff")
    file.write_bytes(b"".join([unified_diff(FILE, module, module + b"MORE = 1\n"), *others]))
    return file


@pytest.mark.parametrize(
    "path",
    ["kernels/tile.py", "gpu/python/kernels/tile.py", "solo.py", "pkg-0.9.dist-info/METADATA"],
)
def test_a_file_that_the_target_has_is_never_left_out(site, tree, tmp_path, path):
    before, fix = contents(site), with_the_package(site, path)
    assert f"beside pkg: {path}" in refused(patchkit.apply, fix, target=site / "pkg")

    edits = [patchkit.AddModule("pkg.new", ""), patchkit.ReplaceText(path, "a", "b")]
    message = refused(patchkit.apply, patchkit.Patch("mine", edits=edits), target=site)

    assert f"beside pkg: {path}" in message
    assert contents(site) == before


def test_a_stray_file_in_site_packages_is_not_the_repositorys(site):
    result = patchkit.apply(with_the_package(site, "tests/test_x.py", "README"), target=site)

    assert list(result.files) == [FILE]


def test_a_diffs_change_of_layout_is_applied(tree, fix):
    fix.write_bytes(fix.read_bytes() + unified_diff("pkg/other.py", b"VALUE = 1\n", b"VALUE=1\n"))

    patchkit.apply(fix, target=tree)

    assert (tree / "pkg/other.py").read_text() == "VALUE=1\n"


@pytest.mark.parametrize("imported", [True, False])
def test_modes_are_changed_exported_lost_and_reverted(tree, tmp_path, imported):
    names = ["up.sh", "down.sh", "both.sh"]
    write(tree, {f"pkg/{name}": f"#!/bin/sh\necho {name}\n" for name in names})
    (tree / "pkg/down.sh").chmod(0o755)
    before = contents(commit_all(tree))
    write(tree, {"pkg/both.sh": "#!/bin/sh\n", "pkg/new.py": "#!/bin/sh\n"})
    for name in (*names, "new.py"):
        (tree / "pkg" / name).chmod(0o644 if name == "down.sh" else 0o755)
    after, fix = contents(tree), tmp_path / "fix.diff"
    git(tree, "add", "-A")
    fix.write_text(git(tree, "diff", "--cached"))
    git(tree, "reset", "--hard")
    if imported:
        fix = patchkit.import_diff(fix, out=tmp_path / "fix.py", target=tree).written[0]

    for outcome in ("applied", "already applied"):
        assert patchkit.apply(fix, target=tree, verify="static").patches[0].outcome == outcome
        assert contents(tree) == after
    exported = patchkit.diff(target=tree).unified()
    (tree / "pkg/up.sh").chmod(0o644)
    assert patchkit.status(target=tree).patches[0].state == "lost"
    patchkit.apply(lost=True, target=tree, verify="static")
    assert contents(tree) == after
    patchkit.revert(target=tree)
    assert contents(tree) == before
    git(tree, "apply", input=exported)
    assert contents(tree) == after


def test_a_failed_commit_puts_a_mode_back(tree):
    def fail(*arguments):
        monkeypatch.undo()
        raise OSError("no sync")

    before = contents(tree)
    patch = patchkit.Patch("mode", edits=[patchkit.SetExecutable(FILE)])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("patchkit.host.store.journal.Journal.sync", fail)
        assert "no sync" in refused(patchkit.apply, patch, target=tree, verify="static")

    assert contents(tree) == before


def test_every_command_that_reads_a_diff_has_recount(tree, fix, tmp_path):
    fix.write_bytes(re.sub(rb"@@ .* @@", b"@@ -3,20 +3,30 @@", fix.read_bytes()))
    for command, *rest in (
        ("show", "--base", tree),
        ("diff", "--target", tree),
        ("import", "--target", tree, "--out", tmp_path / "out.py"),
        ("run", "--target", tree, "--", sys.executable, "-c", "import pkg.mod"),
        ("apply", "--target", tree),
    ):
        assert "--recount" in cli(command, fix, *rest, expect=1).stderr
        cli(command, fix, "--recount", *rest)
    assert "--recount" in refused(patchkit.matrix, fix, base=tree)
    assert patchkit.status(fix).ok

    fix.write_bytes(b"A comment.\n" + fix.read_bytes())
    cli("status", fix, expect=1)
    cli("status", fix, "--recount")


def test_a_set_does_not_skip_a_diff_of_the_metadata(site, tmp_path):
    (tmp_path / "set").mkdir()
    with_the_package(site).rename(tmp_path / "set/a.diff")
    (tmp_path / "set/b.diff").write_bytes(
        unified_diff("pkg-1.0.dist-info/METADATA", b"a\n", b"b\n")
    )

    assert "beside pkg: pkg-1.0" in refused(patchkit.apply, tmp_path / "set", target=site / "pkg")


@pytest.mark.parametrize(
    "paths", [("tests/util.py", "pkg/util.py"), ("pkg/old.py", "tests/old.py")]
)
def test_a_move_into_or_out_of_an_installed_package_is_not_left_out(site, paths):
    fix = with_the_package(site)
    move = "diff --git a/{0} b/{1}\nrename from {0}\nrename to {1}\n".format(*paths)
    fix.write_text(fix.read_text() + move)

    assert "git diff --no-renames" in refused(patchkit.apply, fix, target=site)


@pytest.mark.parametrize("glob", ["pkg/other.py", "*/oth*", "./pkg/o*"])
def test_an_excluded_path_stays_out_also_when_the_patch_is_put_back(tree, module, fix, glob):
    fix.write_bytes(fix.read_bytes() + unified_diff("pkg/other.py", b"VALUE = 1\n", b"VALUE = 2\n"))

    assert "excluded: pkg/other.py" in cli("apply", fix, "--target", tree, "--exclude", glob).stderr
    write(tree, {FILE: module})
    assert list(patchkit.apply(lost=True, target=tree).files) == [FILE]
    assert (tree / "pkg/other.py").read_text() == "VALUE = 1\n"


def test_exclude_is_refused_where_it_would_do_nothing():
    assert "none of these" in refused(patchkit.load_patches, "spec-disable", exclude=["tests"])


@pytest.mark.parametrize(("path", "folder"), [("setup.py", ""), ("other.py", "pkg")])
def test_a_top_level_file_is_not_taken_for_a_package(tree, tmp_path, path, folder):
    write(tree, {"setup.py": "VALUE = 1\n"})
    diff = diff_file(tmp_path / "fix.diff", "VALUE = 1\n", "VALUE = 2\n", path)

    assert patchkit.apply(diff, target=tree / folder, verify="static").tree.package == "pkg"
    assert (tree / folder / path).read_text() == "VALUE = 2\n"


def test_a_large_patch_gets_a_file_for_each_module(tree, tmp_path):
    old, new = "A = 1\n", "A = 1\n\n\ndef added():\n" + "    print(1)\n" * 120
    paths = ["pkg/a/utils.py", "pkg/b/utils.py", "pkg/is.py"]
    later = shutil.copytree(write(tree, dict.fromkeys(paths, old)), tmp_path / "later")
    parts = [unified_diff(path, old.encode(), new.encode()) for path in paths]
    diff = io.BytesIO(b"".join([*parts, unified_diff("pkg/new.py", None, b"B = 1\n")]))

    result = patchkit.import_diff(diff, out=tmp_path / "big", target=tree)

    assert {file.name for file in tmp_path.glob("big/edits/*")} == {
        "utils.py",
        "b_utils.py",
        "pkg_is.py",
    }
    assert len(result.written[0].read_text().splitlines()) < 30
    patchkit.rebase(tmp_path / "big", onto=later, out=tmp_path / "ported")
    patchkit.apply(tmp_path / "ported", target=later)
    assert [(later / path).read_text() for path in paths] == [new] * 3
