"""`import`, `capture` and diffs with `--host`. The host's files cannot be seen from here."""

import io
import os
import pty
import subprocess
import sys
from contextlib import contextmanager

import pytest

import patchkit
from support import cli, cli_json, commit_all, contents, git, refused, write
from support.hand_edits import RELEASE, add_field, change, files_of, install
from support.index_server import make_wheel


@contextmanager
def out_of_sight(folder):
    """The test's hosts share this disk, where reading the wrong machine would go unnoticed."""

    def guarded(function):
        def call(*arguments, **options):
            named = [
                value
                for value in (*arguments[:1], options.get("cwd"))
                if not isinstance(value, list)
            ]
            assert not any(str(path).startswith(str(folder)) for path in named), "a local read"
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "lstat", "access", "scandir", "listdir", "open"):
            patch.setattr(os, name, guarded(getattr(os, name)))
        patch.setattr(io, "open", guarded(io.open))
        patch.setattr(subprocess, "run", guarded(subprocess.run))
        yield


@pytest.fixture
def root(machines):
    return machines.home("box") / "tree"


@pytest.fixture
def package(root):
    return commit_all(write(root, {**RELEASE, "pkg/__init__.py": ""})) / "pkg"


def edit_in_every_way(package):
    add_field(package)
    change(package / "table.json", "16", "32")
    (package / "spare.py").rename(package / "moved.py")
    (package / "old.py").unlink()
    write(package, {"new/run.sh": "true\n", "mod.py.orig": ""})
    (package / "new" / "run.sh").chmod(0o755)
    (package / "link.py").symlink_to("mod.py")


def assert_same(there, here):
    assert [file.read_bytes() for file in there.written] == [
        file.read_bytes() for file in here.written
    ]
    assert (there.files, there.notes) == (here.files, here.notes)


@pytest.mark.parametrize("kind", ["checkout", "index", "base"])
def test_capture_gives_what_it_gives_here(root, tmp_path, index, kind):
    package, options = install(root), {}
    if kind == "checkout":
        commit_all(root)
    elif kind == "index":
        index.publish("1.0", RELEASE)
    else:
        options["base"] = tmp_path / "pkg-1.0-py3-none-any.whl"
        options["base"].write_bytes(make_wheel("1.0", RELEASE))
    pristine = files_of(package)
    edit_in_every_way(package)
    here = patchkit.capture(out=tmp_path / "here" / "mine.py", target=root, **options)

    with out_of_sight(root):
        there = patchkit.capture(out=tmp_path / "mine.py", host="box", target="tree", **options)
        assert there.manage().managed  # although the connection of `capture` is closed

    assert_same(there, here)
    assert there.passed_over == here.passed_over
    assert sorted(there.files.values()) == ["added", "changed", "changed", "moved", "removed"]
    assert patchkit.revert(host="box").reverted == ["mine"]
    assert files_of(package).items() >= pristine.items()


def test_the_terminals_answer_takes_the_same_connection(machines, package, tmp_path):
    add_field(package)
    logins, (ours, theirs) = machines.logins, pty.openpty()
    os.write(ours, b"y\n")
    arguments = ["capture", "--out", tmp_path / "mine.py", "--host", "box", "--target", "tree"]
    command = [sys.executable, "-m", "patchkit", *arguments]
    subprocess.run(command, stdin=theirs, stdout=theirs, check=True, timeout=120)
    os.close(ours)
    os.close(theirs)

    assert machines.logins == logins + 1
    assert [patch.state for patch in patchkit.status(target=package).patches] == ["applied"]


@pytest.mark.parametrize("form", ["plain", "from a folder", "applied by hand"])
def test_a_diff_is_read_against_the_hosts_tree(root, package, tmp_path, form):
    # A duplicate of the function that is changed, so that the edit must not follow moves.
    write(package, {"deep/own.py": "def spare():\n    return 1\n"})
    commit_all(root)
    change(package / "deep" / "own.py", "1", "2")
    diff = tmp_path / "fix.patch"
    options = ["--relative=pkg/deep"] if form == "from a folder" else []
    diff.write_text(git(root, "diff", *options))
    if form != "applied by hand":
        git(root, "checkout", ".")
    here = patchkit.import_diff(diff, out=tmp_path / "here" / "fix.py", target=root)

    with out_of_sight(root):
        there = patchkit.import_diff(diff, out=tmp_path / "fix.py", host="box", target="tree")
        if form != "applied by hand":
            assert b"+    return 2\n" in patchkit.diff(diff, host="box", target="tree").unified()
            patchkit.apply(diff, host="box", target="tree")

    assert_same(there, here)
    assert "stay=True" in there.written[0].read_text()
    assert (package / "deep" / "own.py").read_text() == "def spare():\n    return 2\n"


def test_round_trips_do_not_grow_with_the_files(root, package, tmp_path):
    def costs(count):
        names = [f"pkg/part{count}_{n}/{{}}.py" for n in range(count)]
        body = "def f():\n    return {}\n".format
        write(root, {template.format("old"): body(1) for template in names})
        (package / "unrelated.bin").write_bytes(os.urandom(1 << 20))
        commit_all(root)
        write(
            root, {template.format(name): body(2) for template in names for name in ("old", "new")}
        )
        git(root, "add", "-A")
        (diff := tmp_path / f"d{count}.patch").write_text(git(root, "diff", "HEAD"))
        there = {"host": "box", "target": "tree"}
        results = [patchkit.capture(out=tmp_path / f"c{count}.py", manage=True, **there)]
        patchkit.revert(target=root)
        results.append(patchkit.import_diff(diff, out=tmp_path / f"i{count}.py", **there))
        results.append(patchkit.apply(diff, **there))
        patchkit.revert(target=root)
        assert all(result.tree.host.bytes_moved < 100_000 for result in results)
        return [result.tree.host.round_trips for result in results]

    assert costs(12) == costs(1)


def test_the_commands_take_one_host(root, package, tmp_path):
    add_field(package)
    (diff := tmp_path / "fix.patch").write_text(git(root, "diff"))
    git(root, "checkout", ".")
    before, there = contents(root), ["--host", "box", "--target", "tree", "--out", "fix.py"]

    cli("capture", *there, "--host", "two", expect=2)
    assert "no hand edits" in cli("capture", *there, expect=1, cwd=tmp_path).stderr
    assert cli_json("import", diff, *there, cwd=tmp_path)["tree"]["host"] == "box"
    assert (tmp_path / "fix.py").exists()
    assert contents(root) == before


def test_gits_refusal_comes_from_the_host(package, tmp_path):
    options = {"out": tmp_path / "mine.py", "host": "box", "target": "tree", "since": "absent"}

    assert "git finds no commit 'absent'" in refused(patchkit.capture, **options)
