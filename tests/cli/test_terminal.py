"""Help, wrong usage, narrow terminals and closed pipes, for every command."""

import json
import os
import signal
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

import patchkit
from patchkit.cli import build_app, output
from support import cli, write

PATCHKIT = [sys.executable, "-m", "patchkit"]
PATCH = patchkit.Patch("a", edits=[patchkit.AddField("pkg.mod:Args", "a = 0")])
GROUP = typer.main.get_command(build_app())
COMMANDS = [*GROUP.commands, *(f"snapshot {name}" for name in GROUP.commands["snapshot"].commands)]


def invoke(line):
    return CliRunner(env={"COLUMNS": "80"}).invoke(
        build_app(), line.split(), catch_exceptions=False
    )


def test_help_has_every_command_whole_and_the_main_ones_first():
    shown = invoke("--help").stdout

    assert shown.split("\n\n")[2].startswith("Patch a server:\n  apply ")
    for name, command in GROUP.commands.items():
        assert f"\n  {name:9}  {command.help.splitlines()[0]}\n" in shown


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_fits_80_columns(command):
    lines = invoke(f"{command} -h").stdout.splitlines()

    assert lines[0].startswith(f"Usage: patchkit {command}")
    assert "{" not in lines[0]
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("command", sorted({*COMMANDS} - {"probe"}))  # which looks a flag up
def test_wrong_usage_reads_like_any_other_error(command):
    result = invoke(f"{command} --json --nonsense")

    assert result.exit_code == 2
    assert result.stderr.startswith("error: ")
    assert json.loads(result.stdout)["errors"][0]["next_step"] == f"see `patchkit {command} --help`"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_command_prints_the_same_as_the_help_option(command):
    assert invoke(f"help {command}").stdout == invoke(f"{command} --help").stdout


@pytest.mark.parametrize("command", ["nonsense", "apply nonsense", "snapshot nonsense"])
def test_help_for_an_unknown_command_is_a_usage_error(command):
    result = invoke(f"help {command}")

    assert result.exit_code == 2
    assert "no such command 'nonsense'" in result.stderr


@pytest.mark.parametrize("patch", patchkit.catalogue(), ids=lambda patch: patch.name)
def test_show_fits_one_screen_and_omits_nothing_that_is_untested(patch):
    shown = cli("show", patch.name, COLUMNS=100).stdout

    assert len(shown.splitlines()) <= 45
    assert f"patchkit apply {patch.name}" in shown
    for evidence in patch.evidence:
        for text in evidence.not_proven:
            assert text in " ".join(shown.split())


def test_run_without_its_dashes_is_told_so():
    assert "put -- and a command" in invoke("run spec-disable python -m server").stderr


def test_a_description_is_wrapped_for_a_pager_too():
    description = invoke("show spec-disable").stdout.partition("Usage")[0]

    assert 60 < max(map(len, description.splitlines())) <= 80


def test_a_command_to_copy_is_not_wrapped(capsys, monkeypatch):
    command = "`patchkit apply --lost --host box --target /opt/serve`"
    monkeypatch.setenv("COLUMNS", "40")

    output.labelled("next: ", f"run {command} now", prose=True)

    assert capsys.readouterr().out == f"next: run\n      {command}\n      now\n"


@pytest.mark.parametrize(("arguments", "code"), [("status", 0), ("status b", 1), ("diff", 0)])
def test_a_closed_pipe_leaves_the_exit_code_alone(tree, arguments, code):
    patchkit.apply(PATCH, target=tree, verify="static")
    unread, pipe = os.pipe()
    os.close(unread)

    process = subprocess.run([*PATCHKIT, *arguments.split()], stdout=pipe, stderr=pipe)

    os.close(pipe)
    assert process.returncode == code


def test_closed_streams_are_no_error():
    subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *PATCHKIT, "list"], check=True)


def test_ctrl_c_is_quiet(tmp_path):
    write(tmp_path, {"a.py": f"import signal\nsignal.raise_signal({signal.SIGINT.value})"})

    assert cli("show", tmp_path / "a.py", expect=130).stdout == ""


def test_status_ends_with_one_next_step_for_all_lost_patches(tree):
    other = patchkit.Patch("b", edits=[patchkit.AddField("pkg.mod:Args", "b = 0")])
    before = (tree / "pkg/mod.py").read_bytes()
    patchkit.apply(PATCH, other, target=tree, verify="static")
    (tree / "pkg/mod.py").write_bytes(before)

    shown = invoke(f"status --target {tree}").stdout

    assert shown.endswith(
        f"Next `patchkit apply --lost --target {tree}` restores the lost patches; "
        f"with a manifest, run `patchkit sync --target {tree}` instead\n"
    )
    assert shown.count("--lost") == 1
    assert "pkg/mod.py" not in shown


def test_apply_names_only_the_modules_that_it_could_not_import(tree, tmp_path):
    patch = """
        from patchkit import AddDefinition, Patch
        PATCH = Patch("p", edits=[AddDefinition(name, "X = 1") for name in ("pkg.mod", "pkg.gpu")])
        """
    write(tree, {"pkg/gpu.py": "import torch_like\n"})
    write(tmp_path, {"p.py": patch})

    shown = cli("apply", tmp_path / "p.py", "--target", tree, "--python", sys.executable).stdout

    assert "Checked 1 module (static, import)\n  Checked pkg.gpu (static only)\n" in shown
