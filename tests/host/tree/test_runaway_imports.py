"""An import check leaves no process behind, says how it ended, and gives no variable away."""

import os
import select
import signal
import socket
import sys
from types import SimpleNamespace

import pytest

import patchkit
from patchkit import Check, Insert, Patch
from patchkit.host.errors import Problem
from patchkit.host.redaction import without_values
from patchkit.host.tree import import_checker
from support import cli, code, contents, refused, write
from support.faults import in_child

FAMILY = """
    import os, socket, time
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.setsid()
            (link := socket.socket(socket.AF_UNIX)).connect("socket")
            os.write(tell, b".")
        time.sleep(60)
        os._exit(0)
    os.read(ready, 1)
    """


def at_end(text, module="pkg.mod"):
    return Insert(module, code(text), at="end")


def apply(tree, *edits, checks=(), **options):
    patch = Patch("p", edits=edits, checks=checks)
    return patchkit.apply(
        patch, target=tree, python=options.pop("python", sys.executable), **options
    )


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("os.kill(os.getpid(), 11)", "the interpreter crashed: Segmentation fault"),
        ("time.sleep(60)", "the interpreter hung, and was stopped after 300 s"),
        ("os.kill({patchkit}, 9); time.sleep(60)", None),
    ],
)
def test_no_descendant_outlives_the_check(tree, tmp_path, monkeypatch, ending, message):
    """The farthest has a socket, which closes when it is gone."""

    def attempt():
        text = code(FAMILY) + ending.format(patchkit=os.getpid())
        return refused(apply, tree, at_end(text))

    def until_connected(streams, *_):
        """The time is up as soon as the family is whole, and only once."""
        ready = select.select([*streams, server], [], [])[0]
        if server in ready:
            import_checker.select = select
        return [stream for stream in ready if stream is not server], [], []

    if message and "hung" in message:
        monkeypatch.setattr(import_checker, "select", SimpleNamespace(select=until_connected))
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        server.settimeout(30)
        outcome = in_child(attempt)
        with server.accept()[0] as link:
            link.settimeout(0 if message else 30)
            assert link.recv(1) == b""
    assert message in outcome if message else outcome == -signal.SIGKILL


def test_a_crash_that_is_not_the_patchs_is_said_and_so_is_what_was_not_tried(tree):
    write(tree, {"pkg/mod.py": "import os\nos.kill(os.getpid(), 9)\n"})
    edits, checks = [at_end("A = 1"), at_end("B = 1", "pkg.other")], [Check("c", "pkg.other", "0")]

    assert "crashed: Killed" in refused(apply, tree, *edits, verify="import")
    verification = apply(tree, *edits, checks=checks).verification

    untried = "not tried: at pkg.mod, the interpreter crashed: Killed"
    assert verification.checks == {"c": untried}
    assert verification.modules == {
        "pkg.mod": "the import does not finish, with or without the patch: "
        "the interpreter crashed: Killed",
        "pkg.other": untried,
    }


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_variable_reaches_the_output_or_the_state(tree, tmp_path, options):
    variables = {"HF_TOKEN": "hf_abc", "DSN": "plain\\value", "INDEX": "https://me:p%40ssword@x/"}
    names = [*variables, "WRAPPED"]
    leak = f"import os\nif os: raise ValueError([*map(os.getenv, {names})], 'p' + '@ssword')\n"
    write(tree, {"pkg/other.py": leak})
    patch = "from patchkit import *\npatch = Patch('p', edits=[Insert({!r}, {!r}, at='end')])\n"
    wrapper = f'#!/bin/sh\nWRAPPED=from-a-wrapper exec {sys.executable} "$@"\n'
    write(tmp_path, {"p.py": patch.format("pkg.other", "A = 1"), "python": wrapper})
    (tmp_path / "python").chmod(0o755)

    arguments = (tmp_path / "p.py", "--target", tree, "--python", tmp_path / "python", *options)
    process = cli("apply", *arguments, **variables)

    assert "(['$HF_TOKEN', '$DSN', '$INDEX', '$WRAPPED'], '$INDEX')" in process.stdout
    everything = f"{process.stdout}{process.stderr}{contents(tree)}"
    assert not [
        secret for secret in ("hf_abc", "plain", "40ssword", "from-a-w") if secret in everything
    ]


def test_nor_does_a_patch_file_that_fails_give_one_away(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("DSN", "no number")
    write(tmp_path, {"p.py": "import os\nint(os.environ['DSN'])\n"})

    assert "base 10: '$DSN'" in refused(patchkit.apply, tmp_path / "p.py", target=tree)


def test_any_message_loses_secrets_and_logins_but_not_plain_words(monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_API_KEY", "sk-12345")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "disabled")

    problem = Problem("sk-12345 is disabled", "retry", details=("at https://me:a@b@host/simple",))

    assert str(problem) == "$VLLM_API_KEY is disabled\n  at https://***@host/simple\n  next: retry"
    assert without_values(f"1 {tmp_path}/a", {"A": "1", "B": str(tmp_path)}) == f"1 {tmp_path}/a"
