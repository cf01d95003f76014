"""Reading a launch command."""

import shlex
import sys

import pytest

from patchkit import PatchkitError
from patchkit.host.dispatch import TargetSpec
from patchkit.host.launch.command import read_launch


@pytest.fixture
def bin_folder(tmp_path):
    folder = tmp_path / "my env" / "bin"
    folder.mkdir(parents=True)
    (folder / "python").symlink_to(sys.executable)
    return folder


def read(line, **where):
    return read_launch(TargetSpec(**where), shlex.split(line))


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("python -m sglang.launch_server --tp 2", []),
        ("python3 -u -m sglang.launch_server --tp 2", ["-u"]),
        ("python -um sglang.launch_server --tp 2", ["-u"]),
        ("python -X dev -Wignore -msglang.launch_server --tp 2", ["-X", "dev", "-W", "ignore"]),
    ],
)
def test_a_module(line, options, bin_folder):
    launch = read(line, python=bin_folder / "python")
    assert (launch.python, launch.python_options) == (str(bin_folder / "python"), options)
    assert (launch.framework, launch.module) == ("sglang", "sglang.launch_server")
    assert launch.arguments == ["--tp", "2"]


@pytest.mark.parametrize(
    "head",
    [
        "#!/usr/bin/env python\n",
        """#!/bin/sh\n'''exec' "{bin}/python" "$0" "$@"\n' '''\n""",
        """#!/bin/sh\n'''exec' '{bin}/python' "$0" "$@"\n' '''\n""",
        """#!/bin/sh\n'''exec' "$(dirname -- "$(realpath -- "$0")")"/'python' "$0" "$@"\n' '''\n""",
    ],
)
def test_a_console_script(head, bin_folder):
    script = bin_folder / "vllm"
    script.write_text(head.format(bin=bin_folder))
    script.chmod(0o755)
    for launch in (
        read("vllm serve A=1", target=bin_folder.parent),
        read(f"PATH='{bin_folder}' '{script}' serve A=1"),
    ):
        assert (launch.python, launch.script) == (str(bin_folder / "python"), str(script))
        assert (launch.framework, launch.arguments) == ("vllm", ["serve", "A=1"])


def test_variables(monkeypatch):
    monkeypatch.setenv("GONE", "1")
    launch = read("A=1 /usr/bin/env -u GONE B='x = y' /no/such/vllm serve")
    assert launch.variables == {"A": "1", "GONE": None, "B": "x = y"}
    assert "GONE" not in launch.environment()
    assert (launch.program, launch.python, launch.framework) == (None, None, "vllm")
    assert read("env -i A=1 sh").environment() == {"A": "1"}


@pytest.mark.parametrize("line", ["sh -c true", "python -c pass", "python vllm.py", "python"])
def test_other_programs(line, bin_folder):
    assert read(line, python=bin_folder / "python").framework is None


@pytest.mark.parametrize("line", ["", "A=1", "env -C /tmp vllm serve", "env -u"])
def test_refusals(line):
    with pytest.raises(PatchkitError):
        read(line)
