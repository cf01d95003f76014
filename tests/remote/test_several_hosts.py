"""All hosts change, or none does."""

import shutil

import pytest

import patchkit
from patchkit import AddField, AddModule, MoveFile, Patch
from patchkit.remote.connection import Connection
from support import cli, cli_json, contents, refused, write

HOSTS = ["box", "two", "three"]
OPTIONS = [*(word for name in HOSTS for word in ("--host", name)), "--target", "tree"]
PATCH = Patch(
    "a",
    edits=[
        AddField("pkg.mod:Args", "a = 0"),
        AddModule("pkg.sub.new", "X = 1\n"),
        MoveFile("pkg/data", "pkg/moved"),
    ],
)


@pytest.fixture
def trees(machines, tree):
    (write(tree, {"pkg/data": "1\n"}) / "pkg/data").chmod(0o750)
    return {name: shutil.copytree(tree, machines.home(name) / "tree") for name in HOSTS}


def apply(hosts=HOSTS, patch=PATCH):
    return patchkit.on_hosts(hosts, patchkit.apply, patch, target="tree")


def test_a_rollout_and_its_way_back(trees, tree):
    apply(["two"])

    outcomes = [result.patches[0].outcome for result in apply().values()]

    assert outcomes == ["applied", "already applied", "applied"]
    assert "all 3 hosts have the same" in cli("status", *OPTIONS).stdout
    assert list(cli_json("revert", *OPTIONS)["hosts"]) == HOSTS
    assert all(contents(root) == contents(tree) for root in trees.values())


def test_every_host_verifies_before_any_writes(trees):
    write(trees["three"], {"pkg/mod.py": "class Other: ...\n"})
    before = [
        (root / "pkg").stat().st_mtime_ns + root.stat().st_mtime_ns for root in trees.values()
    ]

    error = refused(apply)

    assert "host: three" in error
    assert "another host failed, so this one was left unchanged\n  host: box, two" in error
    assert [
        (root / "pkg").stat().st_mtime_ns + root.stat().st_mtime_ns for root in trees.values()
    ] == before


def test_a_host_that_is_down_stops_them_all(trees, tree):
    assert "ssh cannot connect to down" in refused(apply, ["box", "down"])
    assert contents(trees["box"]) == contents(tree)


@pytest.mark.parametrize("command", ["apply", "revert"])
@pytest.mark.parametrize("stage", ["verified", "staged", "written"])
def test_a_lost_host_undoes_the_others_and_is_named(trees, monkeypatch, command, stage):
    hosts, reach = HOSTS[:2], Connection.reach
    if command == "revert":
        apply(hosts)
    before = contents(trees["box"])

    def lose_one(self, reached):
        reach(self, reached)
        if (self.name, reached) == ("two", stage):
            self._ssh._process.kill()
            self._ssh._process.wait()

    monkeypatch.setattr(Connection, "reach", lose_one)
    action = {"apply": (patchkit.apply, PATCH), "revert": (patchkit.revert,)}[command]
    error = refused(patchkit.on_hosts, hosts, *action, target="tree")

    assert "the connection to two was lost" in error
    assert "`patchkit status --host two --target tree`" in error
    assert contents(trees["box"]) == before
    assert patchkit.status(host="two", target="tree").ok
    assert contents(trees["two"]) == before


def test_hosts_that_mount_the_same_tree_write_it_once(trees, tree):
    shutil.rmtree(trees["two"])
    trees["two"].symlink_to(trees["box"])

    notes = [note for result in apply().values() for note in result.notes]

    assert sum("has written it" in note for note in notes) == 1
    assert contents(trees["box"]) == contents(trees["three"]) != contents(tree)


def test_status_shows_where_hosts_differ(trees):
    apply(["box"])
    apply(["two"], Patch("a", edits=[AddField("pkg.mod:Args", "a = 1")]))

    lines = cli("status", *OPTIONS, "--host", "down", expect=1).stdout.splitlines()

    rows = [line.split() for line in lines]
    assert [row[4] for row in rows[1:4]] == ["applied", "applied", "absent"]
    assert rows[1][5] != rows[2][5]
    assert lines[-2:] == ["   Differ the hosts differ in a", "  Unknown no status from down"]
    document = cli_json("status", *OPTIONS[:4], "--target", "tree", expect=1)
    assert (document["agree"], document["patches"]) == (False, [{"name": "a", "state": "applied"}])
