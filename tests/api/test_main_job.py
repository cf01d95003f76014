"""spec-disable on the real sglang 0.5.9, through the command."""

import ast
import shutil
import subprocess
import sys

import black
import pytest

import patchkit
from support import cli, cli_json, contents, git, shape

ARGS = "python/sglang/srt/server_args.py"
ANCHOR = '            "--speculative-accept-threshold-acc",\n'


def test_apply_then_a_bare_revert_gives_back_every_byte(checkout):
    pristine = contents(checkout)

    cli("apply", "spec-disable", "--target", checkout)
    patched = contents(checkout)
    assert patched != pristine
    assert [(patch["name"], patch["state"]) for patch in cli_json("status")["patches"]] == [
        ("spec-disable", "applied")
    ]

    stamps = {path: path.stat().st_mtime_ns for path in checkout.rglob("*")}
    assert "already applied" in cli("apply", "spec-disable", "--target", checkout).stdout
    assert {path: path.stat().st_mtime_ns for path in checkout.rglob("*")} == stamps

    assert "Reverted spec-disable" in cli("revert").stdout
    assert contents(checkout) == pristine
    assert git(checkout, "status", "--porcelain", "--ignored") == ""
    assert not (checkout / ".git" / "patchkit").exists()
    assert "Unchanged" in cli("revert").stdout


def test_the_flag_and_its_field_stand_between_their_neighbours(sglang):
    patchkit.apply("spec-disable", target=sglang)
    nodes = list(ast.walk(ast.parse((sglang / ARGS).read_bytes())))
    fields = [ast.unparse(node.target) for node in nodes if isinstance(node, ast.AnnAssign)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    flags = [
        call.args[0].value for call in calls if ast.unparse(call.func) == "parser.add_argument"
    ]
    names = ["accept-threshold-acc", "disable-batch-threshold", "token-map"]

    assert " ".join(f"--speculative-{name}" for name in names) in " ".join(flags)
    assert " ".join(f"speculative_{name}" for name in names).replace("-", "_") in " ".join(fields)


def test_git_apply_takes_the_diff_before_and_after_applying(checkout):
    planned = cli("diff", "spec-disable", "--target", checkout).stdout
    assert git(checkout, "status", "--porcelain") == ""

    cli("apply", "spec-disable", "--target", checkout)
    patched = contents(checkout)
    assert cli("diff").stdout == cli("diff", "spec-disable").stdout == planned

    cli("revert")
    git(checkout, "apply", input=planned.encode())
    assert contents(checkout) == patched


def test_a_dry_run_verifies_and_leaves_no_trace(sglang):
    pristine = contents(sglang)
    result = cli_json("apply", "spec-disable", "--target", sglang, "--dry-run")

    assert result["verified"]["sglang.srt.server_args"] == "static"
    assert "No module named" in result["not_imported"]["sglang.srt.server_args"]
    assert (result["python"], bool(result["stand_in_python"])) == (None, True)
    assert result["files"][ARGS] == "changed"
    assert result["files"]["python/sglang/srt/speculative/spec_disable_gate.py"] == "added"
    assert contents(sglang) == pristine


def test_missing_dependencies_are_not_the_patchs_fault(sglang):
    arguments = ("apply", "spec-disable", "--target", sglang, "--python", sys.executable)

    assert "cannot run" in cli(*arguments, "--verify", "import", expect=1).stderr
    output = cli(*arguments).stdout
    assert " modules (static only)" in output
    assert "the unpatched tree fails to import too: ModuleNotFoundError" in output
    assert "Skipped check: the flag parses" in output


DECOYS = '''
# parser.add_argument("--speculative-accept-threshold-acc"); self.draft(batch)
DECOY = """
class ServerArgs:
    speculative_accept_threshold_acc: float = 1.0
"""
'''
RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "unparsed": lambda text: ast.unparse(ast.parse(text)),
    "tabs": lambda text: ast.unparse(ast.parse(text)).replace("    ", "\t"),
    "narrow": lambda text: black.format_str(text, mode=black.Mode(line_length=50)),
    "decoys": lambda text: text + DECOYS,
}


@pytest.mark.parametrize("form", RESAVED)
def test_the_same_code_results_however_the_files_were_saved(sglang, form):
    resave = RESAVED[form]
    files = [file for file in patchkit.diff("spec-disable", target=sglang).files if file.old]
    for file in files:
        (sglang / file.path).write_bytes(resave(file.old.decode()).encode())
    before = contents(sglang)

    patchkit.apply("spec-disable", target=sglang)
    for file in files:
        result = (sglang / file.path).read_bytes()
        assert shape(result) == shape(resave(file.new.decode()).encode())
        assert form != "crlf" or result.count(b"\n") == result.count(b"\r\n")
    patchkit.revert()
    assert contents(sglang) == before


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        pytest.param(
            ANCHOR,
            ANCHOR + '        parser.add_argument(\n            "--mine",\n        )\n',
            ["already broken", f"{ARGS}:", "next: fix it or restore it"],
            id="a call cut in half",
        ),
        pytest.param(
            ANCHOR,
            ANCHOR + "            type=int,\n",
            ["already broken", "keyword argument repeated", f"{ARGS}:3980"],
            id="what only the compiler refuses",
        ),
        pytest.param(
            "--speculative-accept-threshold-acc",
            "--speculative-accept-threshold-accum",
            [
                "spec-disable: anchor not found",
                f"{ARGS}:3977",
                "sought: --speculative-accept-threshold-acc\n",
                "nearest: --speculative-accept-threshold-accum",
            ],
            id="a renamed anchor",
        ),
        pytest.param(
            '"--speculative-token-map"',
            '"--speculative-accept-threshold-acc"',
            ["spec-disable: anchor matches 2 places", "(line 3977)", "(line 3983)"],
            id="a doubled anchor",
        ),
    ],
)
def test_a_tree_that_does_not_fit_is_left_alone(sglang, old, new, parts):
    file = sglang / ARGS
    file.write_text(file.read_text().replace(old, new))
    before = contents(sglang)

    message = cli("apply", "spec-disable", "--target", sglang, expect=1).stderr

    assert [part for part in parts if part not in message] == []
    assert message.count("error: ") == 1
    assert contents(sglang) == before


def test_a_tree_that_lacks_a_name_of_the_new_code_is_left_alone(sglang):
    file = sglang / "python/sglang/srt/model_executor/model_runner.py"
    file.write_text(file.read_text().replace("init_device_graphs", "init_graphs"))
    before = contents(sglang)

    message = cli("apply", "spec-disable", "--target", sglang, expect=1).stderr

    assert "relies on: sglang.srt.model_executor.model_runner:ModelRunner.init_device" in message
    assert "nearest: init_graphs" in message
    assert contents(sglang) == before


def test_a_read_only_tree_is_refused(sglang):
    subprocess.run(["chmod", "-R", "a-w", sglang], check=True)
    before = contents(sglang)

    message = cli("apply", "spec-disable", "--target", sglang, expect=1).stderr

    assert "the tree is read-only" in message
    assert "read-only" in cli("apply", "spec-disable", "--target", sglang, "--dry-run").stderr
    assert "next: run as the tree's owner" in message
    assert contents(sglang) == before


def test_a_copy_without_its_state_says_that_it_cannot_revert(sglang):
    patchkit.apply("spec-disable", target=sglang)
    shutil.rmtree(sglang / ".patchkit")
    before = contents(sglang)

    assert "will leave them" in cli("apply", "spec-disable", "--target", sglang).stderr
    assert "no record" in cli("status", "--target", sglang).stderr
    assert "no record" in cli("revert", "--target", sglang, expect=1).stderr
    assert "no record" in cli("revert", "spec-disable", "--target", sglang, expect=1).stderr
    assert contents(sglang) == before


def test_stash_revert_pop_never_leaves_hooks_without_their_module(checkout):
    patchkit.apply("spec-disable", target=checkout)
    git(checkout, "stash")

    assert cli_json("status", expect=1)["patches"][0]["state"] == "lost"
    assert "stash@{0}" in cli("revert", expect=1).stderr
    git(checkout, "stash", "pop")
    cli("revert")
    assert git(checkout, "status", "--porcelain") == ""
