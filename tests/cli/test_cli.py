"""Usage, exit codes, JSON and the catalogue."""

import subprocess
import sys
from importlib.metadata import version

import pytest

import patchkit
from support import cli, cli_json, write

PATCH = """
    from patchkit import AddField, Patch
    PATCH = Patch({name!r}, "A summary", edits=[AddField("pkg.mod:Args", "{name}: int = 0")])
    """


@pytest.mark.parametrize(
    "arguments", [["apply"], ["apply", "x", "--verify", "hard"], ["list", "x"], ["unknown"]]
)
def test_wrong_usage_exits_with_2(arguments):
    assert "usage: patchkit" in cli(*arguments, expect=2).stderr


@pytest.mark.parametrize("command", ["apply", "show", "diff"])
def test_an_unknown_patch_names_the_nearest(command):
    process = cli(command, "spec_disabel", expect=1)

    assert "did you mean spec-disable?" in process.stderr
    assert process.stdout == ""


def test_reverting_an_unknown_patch_fails_and_one_not_applied_does_not():
    assert "unknown patch" in cli("revert", "nonsense", expect=1).stderr
    assert "not applied: spec-disable" in cli("revert", "spec-disable").stdout


def test_a_refusal_is_one_json_object_too():
    [error] = cli_json("apply", "spec-disable", "--target", "/nonexistent", expect=1)["errors"]

    assert error["cause"] == "the path '/nonexistent' does not exist"


def test_list_and_show():
    assert "\nspec-disable  Stop drafting" in cli("list").stdout
    names = [patch["name"] for patch in cli_json("list")["patches"]]
    assert names == ["full-help", "hide-api-key", "json-args", "spec-disable"]
    shown = cli("show", "spec-disable", "--verbose").stdout
    for part in ("add flag --speculative-disable", "Tested on sglang==", "Not tested"):
        assert part in shown
    evidence = cli_json("show", "spec-disable")["evidence"]
    assert any("sglang==0.5.9" in entry["releases"] for entry in evidence)


def test_each_catalogue_patch_is_named_like_its_folder_and_states_its_evidence():
    for patch in patchkit.catalogue():
        assert [loaded.name for loaded in patchkit.load_patches(patch.name)] == [patch.name]
        assert all([patch.summary, patch.description, patch.evidence])
        # The support table credits only a release that is written as the lock writes it.
        proven = {release for evidence in patch.evidence for release in evidence.releases}
        assert proven <= {str(release.pin) for release in patchkit.list_snapshots()}


@pytest.mark.parametrize(
    ("proven", "said"),
    [
        (["pkg==1.0", "other==2.0"], []),
        (["pkg==0.9", "other==1.0"], ["a was tested on pkg 0.9; this tree's version is 1.0"]),
        (
            [f"pkg==0.{minor}" for minor in range(20)],
            ["a was tested on 20 other releases; this tree's version is 1.0"],
        ),
        (["other==1.0"], ["a was tested on no release of pkg; this tree's version is 1.0"]),
    ],
)
def test_apply_says_when_the_evidence_is_for_other_releases(tree, proven, said):
    write(tree, {"pkg/version.py": "__version__ = '1.0'"})
    edits = [patchkit.AddField("pkg.mod:Args", "a = 0")]
    patch = patchkit.Patch("a", edits=edits, evidence=[patchkit.Evidence(proven, "a CPU", [])])

    assert patchkit.apply(patch, target=tree, verify="static").notes == said


def test_a_folder_of_patches_applies_in_order_of_name(tree, tmp_path):
    files = {"2_b/patch.py": PATCH.format(name="b"), "1_a.py": PATCH.format(name="a")}
    folder = write(tmp_path / "my patchés", files | {"README.md": "", "test_a.py": "1 / 0"})

    result = cli_json("apply", folder, "--target", tree)

    assert [patch["name"] for patch in result["patches"]] == ["a", "b"]
    assert cli_json("revert", folder / "1_a.py")["reverted"] == ["a"]
    assert cli_json("revert")["reverted"] == ["b"]
    assert not list(folder.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = (", "p.py:1"),
        ("\nimport nonexistent", "No module named 'nonexistent'"),
        ("import sys; sys.exit()", "does not load: SystemExit"),
        ("x = 1", "defines 0 patches"),
        ("from patchkit import *\nPatch('a', edits=[Remove('a/b.py', 'x')])", "p.py:2"),
        ("from patchkit import *\nPatch('a', edits=['sed'])", "'sed' is not an edit"),
        ("from patchkit import *\nPatch('a')", "has no edits"),
    ],
)
def test_a_faulty_patch_file_is_explained(tmp_path, text, message):
    assert message in cli("show", write(tmp_path, {"p.py": text}) / "p.py", expect=1).stderr


def test_the_shell_completes_patch_names():
    words = {"COMP_WORDS": "patchkit apply sp", "COMP_CWORD": 2}

    assert cli(_PATCHKIT_COMPLETE="complete_bash", **words).stdout.split() == ["spec-disable"]


@pytest.mark.parametrize(
    "command",
    ["status", "status a --target {tree} --json", "diff", "revert a", "list", "--help", "apply -h"],
)
def test_commands_that_plan_nothing_load_no_heavy_library(tree, command):
    patchkit.apply(
        patchkit.Patch("a", edits=[patchkit.AddField("pkg.mod:Args", "a = 0")]), target=tree
    )
    arguments = [sys.executable, "-X", "importtime", "-m", "patchkit"]
    arguments += command.format(tree=tree).split()
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert "typer" in loaded
    assert not loaded & {"libcst", "git", "pyflakes", "pydantic", "httpx2"}


def test_every_public_name_loads():
    assert {"AddField", "apply"} < set(patchkit.__all__)
    assert [getattr(patchkit, name).__name__ for name in patchkit.__all__] == patchkit.__all__


def test_a_change_that_was_made_exits_with_0_even_if_its_report_cannot_be_written(tree, tmp_path):
    patch = write(tmp_path, {"a.py": PATCH.format(name="a")}) / "a.py"
    for arguments, count in ((["apply", patch, "--target", tree], 1), (["revert"], 0)):
        with open("/dev/full", "w") as full:
            subprocess.run([sys.executable, "-m", "patchkit", *arguments], stdout=full, check=True)
        assert len(patchkit.status().patches) == count


def test_a_full_disk_under_the_output_is_an_error_without_a_traceback():
    command = [sys.executable, "-m", "patchkit", "snapshot", "list"]
    with open("/dev/full", "w") as full:
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)

    assert process.returncode == 1
    assert process.stderr == "error: cannot write the output: No space left on device\n"


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    text = PATCH.format(name="a").replace("A summary", "a \\u2192 b")
    patch = write(tmp_path, {"a.py": text}) / "a.py"

    assert "a \\u2192 b" in cli("show", patch, PYTHONIOENCODING="latin-1").stdout


def test_version():
    assert cli("--version").stdout == f"patchkit {version('patchkit-serving')}\n"
