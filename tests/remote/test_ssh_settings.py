"""`--host` with the settings, keys, start-up files and accidents that users have."""

import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

import patchkit
from patchkit import AddField, AddModule, Patch
from patchkit.cli.output import showing_progress
from patchkit.host.progress import Step
from patchkit.remote import ssh
from patchkit.remote.connection import Connection
from support import contents, refused, write

PATCH = Patch("a", edits=[AddField("pkg.mod:Args", "a = 0"), AddModule("pkg.sub.new", "X = 1\n")])


@pytest.fixture
def there(machines, tree):
    return shutil.copytree(tree, machines.home("box") / "tree")


@pytest.fixture
def configure(machines, tmp_path, monkeypatch):
    """Return a function that puts lines before the usual ssh config, and returns the client."""

    def configure(*lines, key=None):
        usual = (machines.folder / "config").read_text()
        if key:
            usual = usual.replace(f"IdentityFile {machines.folder}/box", f"IdentityFile {key}")
        write(tmp_path, {"ssh_config": "\n".join([*lines, usual])})
        client = ["ssh", "-F", str(tmp_path / "ssh_config")]
        monkeypatch.setenv("PATCHKIT_SSH", shlex.join(client))
        return client

    return configure


@contextmanager
def on_a_terminal(*arguments):
    """Yield the process, and a function that types input and reads until a text appears."""
    terminal, inside = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-m", "patchkit", *map(str, arguments)]

    def answer(typed, awaited):
        os.write(terminal, typed)
        shown = b""
        while awaited not in shown:
            shown += os.read(terminal, 1)
        return shown

    with subprocess.Popen(command, stdin=inside, stdout=inside, stderr=inside) as process:
        os.close(inside)
        try:
            yield process, answer
        finally:
            process.kill()
            os.close(terminal)


def test_settings_for_logins_and_tunnels_do_not_count(configure, there):
    configure(
        *("SessionType none", "StdinNull yes", "ForkAfterAuthentication yes", "LogLevel QUIET"),
        *("PermitLocalCommand yes", "LocalCommand head -c 100", "IgnoreUnknown Use*", "UseKey yes"),
    )

    assert patchkit.status(host="box", target=there).ok
    assert "Host key verification failed" in refused(patchkit.status, host="stranger")


def test_an_open_master_is_used_and_none_is_started(machines, configure, there):
    socket = machines.folder / "m"
    client = configure("ControlMaster auto", f"ControlPath {socket}", "ControlPersist 60")
    assert patchkit.status(host="box", target=there).ok
    assert not socket.exists()

    subprocess.run([*client, "box", "true"], check=True, capture_output=True)
    try:
        logins = machines.logins
        assert patchkit.apply(PATCH, host="box", target=there).patches[0].outcome == "applied"
        assert machines.logins == logins
    finally:
        subprocess.run([*client, "-Oexit", "box"], check=True, capture_output=True)


def test_a_job_of_the_login_shell_neither_garbles_nor_holds_the_connection(machines, there):
    job = "(while kill -0 $$; do printf 'job output'; done; read -t 200 <> idle) 2>/dev/null &"
    os.mkfifo(idle := machines.home("box") / "idle")
    (machines.home("box") / ".bashrc").write_text(job)
    (there / "pkg/mod.py").write_text(f"class Args: ...\n# {os.urandom(1 << 19).hex()}\n")
    try:
        tree = patchkit.apply(PATCH, host="box", target=there, verify="static").tree
        assert tree.host._ssh._status == 0  # and so it did not wait for the job
    finally:
        with suppress(OSError):
            os.write(os.open(idle, os.O_WRONLY | os.O_NONBLOCK), b"\n")


def test_a_host_with_plain_sh_and_no_locale_takes_accented_paths(machines, tree):
    there = shutil.copytree(tree, machines.home("box") / "modèle")
    start_up = 'unset BASH_ENV; LC_ALL=C exec sh -c "$SSH_ORIGINAL_COMMAND"'
    (machines.home("box") / ".bashrc").write_text(start_up)

    result = patchkit.apply(PATCH, host="box", target="modèle", python="python3", verify="import")

    assert result.tree.root == there


def test_a_fault_on_the_host_is_no_lost_connection(there, monkeypatch):
    sources = ssh.host_sources()
    sources["patchkit.host.store.commit"] += "def require_writable(*_): return {}['absent']\n"
    monkeypatch.setattr(ssh, "host_sources", lambda: sources)

    error = refused(patchkit.apply, PATCH, host="box", target=there)

    assert "failed on the host, with KeyError: 'absent'\n  at: patchkit.host.store.commit:" in error


def test_sshd_dies_in_the_middle_of_a_commit(machines, there, monkeypatch):
    (machines.home("box") / ".bashrc").write_text("echo $PPID > sshd.pid")
    before = contents(there)

    def end_the_session(self, stage):
        if stage == "written":
            assert contents(there) != before
            os.kill(int((machines.home("box") / "sshd.pid").read_text()), signal.SIGKILL)

    monkeypatch.setattr(Connection, "reach", end_the_session)

    assert "was lost" in refused(patchkit.on_hosts, ["box"], patchkit.apply, PATCH, target=there)
    assert patchkit.status(target=there).ok
    assert contents(there) == before


def test_one_host_under_two_names_is_written_once(there):
    results = patchkit.on_hosts(["box", "jumped"], patchkit.apply, PATCH, target=there)

    assert (there / "pkg/mod.py").read_text().count("a = 0") == 1
    assert "is closed" in refused(patchkit.revert, target=results["box"].tree)


def test_hosts_ask_for_a_passphrase_one_at_a_time(machines, configure, there, tmp_path):
    key = shutil.copy(machines.folder / "box", tmp_path / "key")
    subprocess.run(["ssh-keygen", "-qpa1", "-N", "sesame", "-f", key], check=True)
    configure("BatchMode no", key=key)

    with on_a_terminal("status", "--host", "box", "--host", "jumped", "--target", there) as run:
        process, answer = run
        shown = answer(b"", b"key': ") + answer(b"sesame\n", b"key': ")
        shown += answer(b"sesame\n", b"have the same")

        assert process.wait() == 0
    assert shown.count(b"key': \r\n") == 2  # no echo, other question or progress follows one


def test_a_jump_host_does_not_prompt_during_the_parallel_logins(
    machines, configure, there, tmp_path
):
    key = shutil.copy(machines.folder / "two", tmp_path / "key")
    subprocess.run(["ssh-keygen", "-qpa1", "-N", "sesame", "-f", key], check=True)
    configure("BatchMode no", "Host jumped2", "ProxyJump two", "IdentityFile BOX", "Host *")
    config = tmp_path / "ssh_config"
    text = config.read_text().replace(f"IdentityFile {machines.folder}/two", f"IdentityFile {key}")
    config.write_text(text.replace("IdentityFile BOX", f"IdentityFile {machines.folder}/box"))

    with on_a_terminal("status", "--host=jumped", "--host=jumped2", "--target", there) as run:
        process, answer = run
        answer(b"", b"key': ")
        logins = machines.logins
        answer(b"sesame\n", b"key': ")
        assert machines.logins == logins + 2  # the first host is in before the second one asks
        answer(b"sesame\n", b"have the same")

        assert process.wait() == 0


@pytest.mark.parametrize("hosts", [["box"], ["box", "two"]], ids=len)
def test_ctrl_c_ends_the_work_on_every_host(there, tmp_path, hosts):
    os.mkfifo(fifo := tmp_path / "fifo")
    hang = f"import time; held = open({str(fifo)!r}, 'w'); time.sleep(200)"
    patch = f"from patchkit import *\nP = Patch('a', edits=[AddModule('pkg.new', {hang!r})])"
    options = [*(f"--host={host}" for host in hosts), "--target", there, "--python", "python3"]
    before, file = contents(there), write(tmp_path, {"p.py": patch}) / "p.py"

    with on_a_terminal("apply", file, *options) as (process, answer), fifo.open() as held:
        answer(b"\x03", b"")

        assert held.read() == ""  # which returns when the imports' processes are gone
        assert process.wait() == 130
    assert contents(there) == before


def test_a_spinner_that_has_begun_makes_way_for_a_question(monkeypatch):
    begun, stopped = threading.Event(), threading.Event()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("rich.live.Live.start", lambda *_, **__: begun.set())
    monkeypatch.setattr("rich.live.Live.stop", lambda _: stopped.set())

    with showing_progress() as progress:
        begun.wait()
        progress(Step("connecting to box", may_prompt=True))

        assert stopped.wait(60)
