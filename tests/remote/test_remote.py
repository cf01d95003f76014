"""`--host`, against a real sshd."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import patchkit
from patchkit import AddField, AddImport, AddModule, Check, Patch, Replace
from patchkit.host.rpc import boot
from patchkit.host.rpc.wire import Wire
from patchkit.remote import ssh
from patchkit.remote.connection import Connection
from patchkit.remote.ssh import Ssh
from support import cli, cli_json, commit_all, contents, make_venv, refused, write

PATCH = Patch("a", edits=[AddField("pkg.mod:Args", "a = 0"), AddModule("pkg.sub.new", "X = 1\n")])


@pytest.fixture
def there(machines, tree):
    return shutil.copytree(tree, machines.home("box") / "tree")


def test_the_main_job_gives_the_same_bytes_as_a_local_run(machines, sglang):
    remote = commit_all(shutil.copytree(sglang, machines.home("box") / "sglang"))
    before, logins = contents(remote), machines.logins
    patchkit.apply("spec-disable", target=sglang)

    applied = cli("apply", "spec-disable", "--host", "box", "--target", "~/sglang")

    assert machines.logins == logins + 1
    assert f"Tree box:{remote} (sglang " in applied.stdout
    assert "Welcome" not in applied.stdout + applied.stderr
    assert contents(remote / "python") == contents(sglang / "python")
    assert patchkit.diff(host="box").unified() == patchkit.diff(target=sglang).unified()
    status = cli_json("status", "--host", "box")
    assert (status["tree"]["host"], status["patches"][0]["state"]) == ("box", "applied")
    cli("revert", "--host", "box")
    assert contents(remote) == before
    assert patchkit.status().patches  # the local tree is another matter


@pytest.mark.parametrize("host", ["box", "two", "jumped"])
def test_any_path_arrives_as_it_is_and_the_host_needs_only_its_python(machines, tree, host):
    home = machines.home("box" if host == "jumped" else host)
    venv = home / """it's a "venv" $HOME `touch x` é;*!\\"""
    site = make_venv(home / "venv").relative_to(home / "venv")
    package = shutil.copytree(tree / "pkg", (home / "venv").rename(venv) / site / "pkg")
    check = Check(
        "no patchkit", "pkg", "import importlib.util as u; assert not u.find_spec('patchkit')"
    )
    patch = Patch("a", edits=PATCH.edits, checks=[check])

    result = patchkit.apply(patch, host=host, python=venv / "bin" / "python", verify="import")

    assert result.verification.levels == {"pkg.mod": "imported", "pkg.sub.new": "imported"}
    assert patchkit.revert(host=host, target=venv).reverted == ["a"]
    assert contents(package) == contents(tree / "pkg")
    assert not (home / "x").exists()


def test_round_trips_do_not_grow_with_the_files_and_no_other_file_is_sent(there):
    def costs(count):
        write(
            there, {f"pkg/{letter}{n}.py": "VALUE = 1\n" for letter in "ab" for n in range(count)}
        )
        (there / "pkg" / "unrelated.py").write_text(f"# {os.urandom(1 << 20).hex()}\n")
        patches = [
            Patch(
                f"p{n}",
                edits=[
                    Replace(f"pkg.a{n}", "1", "OTHER"),
                    AddImport(f"pkg.a{n}", f"from pkg.b{n} import VALUE as OTHER"),
                    AddModule(f"pkg.new{n}.module", "X = 1\n"),
                    patchkit.AddFile(f"pkg/data{n}/table.json", "{}"),
                ],
            )
            for n in range(count)
        ]
        results = [patchkit.apply(*patches, host="box", target=there), patchkit.revert(host="box")]
        assert all(result.tree.host.bytes_moved < 100_000 for result in results)
        return [result.tree.host.round_trips for result in results]

    few = costs(1)
    assert costs(20) == few
    assert max(few) <= 22


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": "stranger"}, "Host key verification failed"),
        ({"host": "down"}, "ssh cannot connect to down"),
        ({"host": "-oProxyCommand=true"}, "is not a valid host"),
        ({"host": ""}, "is not a valid host"),
        ({"host": "box", "target": "nowhere"}, "'nowhere' does not exist"),
        ({"host": "box", "python": "nowhere"}, "no Python interpreter at nowhere"),
        ({"host": "box", "target": "sglang==0.5.9"}, "cannot be made on a remote host"),
    ],
)
def test_refusals(machines, options, message):
    assert message in refused(patchkit.apply, PATCH, **options)


def test_a_host_without_python_is_told_so(machines):
    (machines.home("box") / "sh").symlink_to("/bin/sh")
    (machines.home("box") / ".bashrc").write_text("PATH=$HOME\n")
    python = os.path.realpath(sys.executable)

    if not os.path.exists("/bin/python"):
        assert "no Python 3.10 or later" in refused(patchkit.status, host="box")
    assert patchkit.status(host="box", python=python).ok


def test_a_failing_import_there_changes_nothing(there):
    before = contents(there)
    patch = Patch("a", edits=[Replace("pkg.other", "1", "1 / 0")])

    error = refused(patchkit.apply, patch, host="box", target=there, python="python3")

    assert "ZeroDivisionError" in error
    assert contents(there) == before


def test_a_connection_that_drops_at_any_message_leaves_the_tree_whole(there, monkeypatch):
    old, exchange, dropped = contents(there), Ssh.exchange, 0

    def dropping(self, data):
        nonlocal left
        if (left := left - 1) == 0:
            self._send(data)
            self._process.kill()
            data = b""
        return exchange(self, data)

    monkeypatch.setattr(Ssh, "exchange", dropping)
    while True:
        left = dropped + 2
        try:
            patchkit.apply(PATCH, host="box", target=there, verify="static")
            break
        except patchkit.PatchkitError as error:
            assert f"patchkit status --host box --target {there}" in str(error)  # noqa: PT017
        dropped += 1
        assert patchkit.status(target=there).ok
        patchkit.revert(target=there)
        assert contents(there) == old
    assert dropped > 5


def test_a_dropped_connection_ends_the_import_check(there, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    hang = f"import time; held = open({str(fifo)!r}, 'w'); time.sleep(200)"
    write(
        tmp_path,
        {"p.py": f"from patchkit import *\nP = Patch('a', edits=[AddModule('pkg.new', {hang!r})])"},
    )
    command = [
        "apply",
        tmp_path / "p.py",
        "--host",
        "box",
        "--target",
        there,
        "--python",
        "python3",
    ]

    with (
        subprocess.Popen([sys.executable, "-m", "patchkit", *command]) as process,
        fifo.open() as held,
    ):
        process.kill()
        assert held.read() == ""  # which returns when the import's process is gone


def test_a_host_that_hears_nothing_more_undoes_its_change_and_lets_go(there, monkeypatch):
    sources, before = ssh.host_sources(), contents(there)
    sources["patchkit.host.rpc.channel"] += "SECONDS_OF_SILENCE = 5\n"
    monkeypatch.setattr(ssh, "host_sources", lambda: sources)

    def fall_silent(self, stage):
        if stage == "written":
            assert contents(there) != before
            self._ssh._process.wait()

    monkeypatch.setattr(Connection, "reach", fall_silent)

    assert "was lost" in refused(patchkit.on_hosts, ["box"], patchkit.apply, PATCH, target=there)
    assert contents(there) == before


def test_a_start_up_file_that_starts_another_shell_runs_none_of_the_users_words(machines):
    (machines.home("box") / ".bashrc").write_text("exec sh\n")

    assert "Python did not start" in refused(patchkit.status, host="box", target="touch x")
    assert not (machines.home("box") / "x").exists()


def test_a_result_does_not_pass_for_a_local_tree(there):
    tree = patchkit.apply(PATCH, host="box", target=there).tree

    assert "connection to box is closed" in refused(patchkit.revert, target=tree)


@pytest.mark.parametrize(
    "answer",
    [
        ["function", "patchkit.host.files:write"],
        ["record", "os:system", ["dict"], ["dict"]],
        ["record", "patchkit.host.files:os.system", ["dict"], ["dict"]],
        ["record", "patchkit.host.files:read", ["dict", "path", ["path", "/"]], ["dict"]],
    ],
)
def test_a_hosts_answer_runs_nothing_here(answer):
    with pytest.raises((ValueError, LookupError, TypeError)):
        Wire(object(), print).decode(answer)


def test_the_bundle_needs_only_the_standard_library():
    script = (
        "import importlib, json, runpy, sys; sources = json.load(sys.stdin); "
        f"sys.meta_path.insert(0, runpy.run_path({boot.__file__!r})['Bundle'](sources)); "
        "[importlib.import_module(name) for name in sources]"
    )
    sources = json.dumps(ssh.host_sources()).encode()
    subprocess.run([sys.executable, "-IS", "-c", script], input=sources, check=True)
