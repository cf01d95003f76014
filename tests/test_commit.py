"""A write is all or nothing, whatever stops it."""

import errno
import itertools
import os
import shutil

import pytest

import patchkit
from patchkit import AddField, AddModule, MoveFile, Patch, Replace
from patchkit.api.transaction import Transaction
from support import contents, refused, write

PATCH = Patch(
    "a",
    edits=[
        AddField("pkg.mod:Args", "a = 0"),
        Replace("pkg.other", "1", "2"),
        AddModule("pkg.new", "X = 1\n"),
        MoveFile("pkg/data", "pkg/made/data"),
    ],
)


@pytest.fixture
def tree(tree):
    return write(tree, {"pkg/data": "1\n"})


def apply(tree):
    return patchkit.apply(PATCH, target=tree, verify="static")


def fail_at(number, failure):
    """Make the given one of the coming file operations fail."""
    counter = itertools.count()

    def faulty(operation):
        def call(*arguments, **options):
            if next(counter) == number:
                failure()
            return operation(*arguments, **options)

        return call

    for name in ("replace", "fsync", "chmod"):
        setattr(os, name, faulty(getattr(os, name)))


def kill():
    os._exit(9)


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def interrupt():
    raise KeyboardInterrupt


def exit_code_of(action):
    if (child := os.fork()) == 0:
        try:
            action()
            os._exit(0)
        except (patchkit.PatchkitError, KeyboardInterrupt):
            os._exit(1)
        finally:
            os._exit(70)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("failure", [kill, disk_full, interrupt])
@pytest.mark.parametrize("command", ["apply", "revert"])
def test_a_failure_at_any_operation_leaves_the_tree_wholly_old_or_wholly_new(
    tree, tmp_path, command, failure
):
    pristine = contents(tree / "pkg")
    apply(shutil.copytree(tree, tmp_path / "patched"))
    patched = contents(tmp_path / "patched" / "pkg")
    start, old, new = tree, pristine, patched
    if command == "revert":
        start, old, new = tmp_path / "patched", patched, pristine

    for number in itertools.count():
        copy = shutil.copytree(start, tmp_path / str(number))

        def attempt(number=number, copy=copy):
            fail_at(number, failure)
            apply(copy) if command == "apply" else patchkit.revert(target=copy)

        exit_code = exit_code_of(attempt)
        if failure is disk_full:
            assert (exit_code, contents(copy / "pkg")) in ((1, old), (0, new))
        status = patchkit.status(target=copy)
        assert exit_code in (0, 1, 9)
        assert (contents(copy / "pkg"), len(status.patches)) in ((pristine, 0), (patched, 1))
        assert status.ok
        if exit_code == 0:
            break
    assert number > 15


def test_the_next_command_says_that_it_recovered(tree):
    def attempt():
        replace = os.replace
        os.replace = lambda old, new: kill() if new.name == "other.py" else replace(old, new)
        apply(tree)

    before = contents(tree)
    assert exit_code_of(attempt) == 9
    assert "a = 0" in (tree / "pkg" / "mod.py").read_text()

    assert "interrupted" in patchkit.status().notes[0]
    assert contents(tree) == before


def test_a_file_that_changes_during_verification_stops_the_write(tree, monkeypatch):
    other = tree / "pkg" / "other.py"
    monkeypatch.setattr(Transaction, "require_writable", lambda *_: other.write_text("MINE = 1\n"))

    assert "changed while patchkit was working" in refused(apply, tree)
    assert other.read_text() == "MINE = 1\n"
    assert not (tree / "pkg" / "new.py").exists()


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_linked_file_is_replaced_and_its_cache_left_clean(tree, tmp_path, link):
    cached = (tree / "pkg" / "other.py").rename(tmp_path / "cached.py")
    link(cached, tree / "pkg" / "other.py")

    apply(tree)

    assert cached.read_text() == "VALUE = 1\n"
    assert (tree / "pkg" / "other.py").read_text() == "VALUE = 2\n"


def test_modes_are_kept_and_a_new_module_is_readable_whatever_the_umask(tree):
    (tree / "pkg").chmod(0o755)
    (tree / "pkg" / "mod.py").chmod(0o440)
    umask = os.umask(0o077)
    try:
        store = apply(tree).tree.store
    finally:
        os.umask(umask)

    assert (tree / "pkg" / "mod.py").stat().st_mode & 0o777 == 0o440
    assert (tree / "pkg" / "new.py").stat().st_mode & 0o777 == 0o644
    backups = [it for it in store.backups.iterdir() if b"class Args" in it.read_bytes()]
    assert [it.stat().st_mode & 0o777 for it in backups] == [0o440, 0o440]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_everything_to_the_trees_owner(tree):
    for path in (tree, *tree.rglob("*")):
        os.chown(path, 1234, 5678)

    apply(tree)

    assert {(it.stat().st_uid, it.stat().st_gid) for it in tree.rglob("*")} == {(1234, 5678)}


def test_a_linked_folder_that_leaves_the_tree_is_refused(tree, tmp_path):
    (tmp_path / "outside").mkdir()
    (tree / "pkg" / "sub").symlink_to(tmp_path / "outside")
    patch = Patch("a", edits=[AddModule("pkg.sub.new", "X = 1\n")])

    assert "leads out of the tree" in refused(patchkit.apply, patch, target=tree)
    assert not list((tmp_path / "outside").iterdir())
