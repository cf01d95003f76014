"""A write is all or nothing, whatever stops it."""

import errno
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import ANY

import pytest

import patchkit
from patchkit import AddField, AddModule, MoveFile, Patch, Replace
from patchkit.host import files, store_io
from patchkit.state.transaction import Transaction
from support import contents, refused, write
from support.faults import in_child, killed_at, mount, requests_of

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


def test_the_next_command_says_that_it_recovered(tree):
    before = contents(tree)
    killed_at(lambda: apply(tree), "other.py")
    assert "a = 0" in (tree / "pkg" / "mod.py").read_text()

    assert "interrupted" in patchkit.status().notes[0]
    assert contents(tree) == before


def saved(tree):
    return [file.read_text() for file in (tree / ".patchkit/pkg/saved").rglob("*.py")]


def test_an_edit_after_a_crash_is_saved_where_it_stands_on_the_change(tree):
    mod, before = tree / "pkg/mod.py", contents(tree / "pkg")
    killed_at(lambda: apply(tree), "other.py")
    mod.write_text(mine := mod.read_text() + "MINE = 1\n")

    notes = patchkit.status().notes

    assert contents(tree / "pkg") == before
    assert saved(tree) == [mine]
    assert "pkg/mod.py had that run's change and a later edit" in notes[1]
    assert str(tree / ".patchkit/pkg/saved") in notes[2]


@pytest.mark.parametrize(
    ("path", "text"),
    [("other.py", "VALUE = 2\nMINE = 1\n"), ("mod.py", "UPGRADED = 1\n"), ("new.py", "MINE = 1\n")],
)
def test_any_other_edit_after_a_crash_stays_in_its_file(tree, path, text):
    before = contents(tree / "pkg")
    killed_at(lambda: apply(tree), "other.py")
    (tree / "pkg" / path).write_text(text)

    assert not patchkit.status().patches
    assert contents(tree / "pkg") == before | {path: (ANY, text.encode())}


def test_an_upgrade_after_an_interrupted_revert_gets_no_old_code(tree):
    apply(tree)
    mod = tree / "pkg/mod.py"
    mod.write_text(mine := mod.read_text() + "MINE = 1\n")
    killed_at(patchkit.revert, "other.py")
    mod.write_text(upgraded := mod.read_text().replace("MINE", "THEIRS"))

    assert not patchkit.status().ok
    assert mod.read_text() == upgraded
    assert saved(tree) == [mine]


def test_a_file_that_changes_while_other_hosts_catch_up_is_not_overwritten(tree):
    def edit(stage):
        (tree / "pkg/other.py").write_text("MINE = 1\n")

    before, requests = contents(tree), requests_of(lambda: apply(tree))

    assert "a file changed" in refused(store_io.write, *requests, rollout="rollout", reached=edit)
    assert contents(tree) == before | {"pkg/other.py": (ANY, b"MINE = 1\n")}


def test_a_plan_made_during_anothers_commit_is_not_written(tree):
    before, requests = contents(tree), requests_of(lambda: apply(tree))
    killed_at(lambda: apply(tree), "new.py")

    assert "another run was interrupted" in refused(store_io.write, *requests)
    patchkit.status()
    assert contents(tree) == before
    apply(tree)
    assert "another run applied a while" in refused(store_io.write, *requests)


def test_a_plan_that_stands_on_a_commit_that_is_undone_is_not_written(tree):
    user = Patch("b", edits=[AddModule("pkg.user", "from pkg.new import X\n")])
    write(tree, {"pkg/new.py": "X = 1\n"})
    requests = requests_of(lambda: patchkit.apply(user, target=tree, verify="static"))
    (tree / "pkg/new.py").unlink()

    assert "a file changed" in refused(store_io.write, *requests)


def test_the_second_of_two_is_told_who_is_first_and_a_kill_frees_the_lock(tree, monkeypatch):
    hold = (
        "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX); "
        "print(flush=True); input()"
    )
    command = [sys.executable, "-c", hold, tree, "--api-key=hunter22"]
    monkeypatch.setattr(files, "WAIT_SECONDS", 0.05)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        steps = []
        error = refused(patchkit.status, target=tree, progress=steps.append)
        first.kill()

    assert steps[-1].text.startswith(f"waiting for process {first.pid} (python")
    assert f"process {first.pid} (python" in error
    assert "hunter22" not in error
    assert apply(tree).files


def test_of_many_at_once_each_is_applied_or_refused(tree):
    def attempt(name):
        with suppress(patchkit.PatchkitError):
            patch = Patch(name, edits=[AddField("pkg.mod:Args", f"{name}_field = 0")])
            patchkit.apply(patch, target=tree, verify="static")
            return name

    before = contents(tree)
    with ThreadPoolExecutor(4) as pool:
        applied = set(filter(None, pool.map(attempt, "abcd")))

    assert applied == {patch.name for patch in patchkit.status().patches} != set()
    assert applied == set(re.findall(r"(\w)_field", (tree / "pkg/mod.py").read_text()))
    patchkit.revert()
    assert contents(tree) == before


def test_a_bind_mounted_file_is_named_and_the_rest_undone(tree, tmp_path):
    def attempt():
        mount("--bind", shutil.copy(tree / "pkg/other.py", tmp_path), tree / "pkg/other.py")
        error = refused(apply, tree)
        assert "is a mount point" in error
        assert f"at: {tree}/pkg/other.py" in error

    before = contents(tree)
    in_child(attempt)
    assert contents(tree) == before


@pytest.mark.parametrize("resource", ["size", "nr_inodes"])
def test_a_disk_that_really_fills_up_at_any_point(tree, tmp_path, resource):
    def attempt():
        disk.mkdir()
        mount("-t", "tmpfs", "-o", "size=160k,nr_inodes=40", "tmpfs", disk)
        root = shutil.copytree(tree, disk / "tree")
        for command in (lambda: apply(root), lambda: patchkit.revert(target=root)):
            before, requests, fillers = contents(root), requests_of(command), []
            with suppress(OSError):
                while True:
                    fillers.append(disk / str(len(fillers)))
                    fillers[-1].write_bytes(b"x" * 8192 if resource == "size" else b"")
            for refusals, filler in enumerate(fillers):  # noqa: B007
                try:
                    store_io.write(*requests)
                    break
                except OSError as error:
                    assert error.errno == errno.ENOSPC  # noqa: PT017
                assert contents(root) == before
                filler.unlink()
            assert refusals > 2
            assert contents(root) != before
            for filler in fillers:
                filler.unlink(missing_ok=True)
        assert contents(root) == contents(tree)

    disk = tmp_path / "disk"
    in_child(attempt)


def test_status_needs_no_right_to_write(tree):
    def attempt():
        mount("--bind", "-o", "ro", tree, tree)
        assert patchkit.status(target=tree).ok

    def after_a_crash():
        mount("--bind", "-o", "ro", tree, tree)
        assert "interrupted, and undoing it failed: Read-only" in refused(patchkit.status)

    apply(tree)
    (tree / ".patchkit/pkg/journal.done").touch()
    in_child(attempt)
    killed_at(patchkit.revert, "other.py")
    in_child(after_a_crash)
    assert patchkit.status().patches[0].state == "applied"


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
    backups = [file for file in store.backups.iterdir() if b"class Args" in file.read_bytes()]
    assert [file.stat().st_mode & 0o777 for file in backups] == [0o440, 0o440]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_leaves_everything_to_the_trees_owner(tree):
    for path in (tree, *tree.rglob("*")):
        os.chown(path, 1234, 5678)

    apply(tree)

    assert {(path.stat().st_uid, path.stat().st_gid) for path in tree.rglob("*")} == {(1234, 5678)}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_member_of_the_trees_group_leaves_the_files_to_that_group(tree):
    def attempt():
        os.chroot(tree.parent)
        os.setgroups([77]), os.setgid(1235), os.setuid(1235)
        patchkit.revert(target="/tree")

    apply(tree), patchkit.revert(dry_run=True)  # load the modules while they can be read
    for path in (tree.parent, *tree.parent.rglob("*")):
        os.chown(path, 1234, 77)
        path.chmod(0o770 if path.is_dir() else 0o660)

    in_child(attempt)

    status = (tree / "pkg/mod.py").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1235, 77, 0o660)


@pytest.mark.parametrize("volume", [".patchkit", ".patchkit/pkg"])
def test_a_volume_for_the_state_is_not_taken_for_patches(tree, volume):
    def attempt():
        (tree / volume).mkdir(parents=True)
        mount("-t", "tmpfs", "tmpfs", tree / volume)
        assert apply(tree).notes == []
        assert not patchkit.revert().tree.has_patches

    in_child(attempt)


def test_a_linked_folder_that_leaves_the_tree_is_refused(tree, tmp_path):
    (tmp_path / "outside").mkdir()
    (tree / "pkg" / "sub").symlink_to(tmp_path / "outside")
    patch = Patch("a", edits=[AddModule("pkg.sub.new", "X = 1\n")])

    assert "leads out of the tree" in refused(patchkit.apply, patch, target=tree)
    assert not list((tmp_path / "outside").iterdir())
