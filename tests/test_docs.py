"""The docs' examples run, and their tables are complete."""

import re
import shutil
from pathlib import Path

import patchkit
from patchkit.cli import app
from patchkit.folders import user_cache

DOCS = Path(__file__).parents[1] / "docs"


def example(page):
    return re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1]


def test_the_example_patch_applies_to_the_real_release(sglang, tmp_path):
    (tmp_path / "banner.py").write_text(example("writing-a-patch.md"))

    assert list(patchkit.apply(tmp_path / "banner.py", target=sglang).files.values()) == ["changed"]


def test_the_library_example_runs(sglang, capsys):
    exec(example("commands.md").replace("/root/sglang", str(sglang)))

    assert "'sglang.srt.server_args': 'static'" in capsys.readouterr().out


def test_the_matrix_example_runs(sglang_wheel, capsys):
    shutil.copytree(sglang_wheel.parent, user_cache() / "snapshots")

    exec(example("releases.md"))

    assert "1 of 1 passed" in capsys.readouterr().out


def test_every_edit_and_command_has_a_row():
    classes = [it for it in map(patchkit.__getattr__, patchkit.__all__) if isinstance(it, type)]
    edits = {it.__name__ for it in classes if issubclass(it, patchkit.Edit)} - {"Edit"}
    commands = {command.name for command in (*app.registered_commands, *app.registered_groups)}

    def rows(page):
        return set(re.findall(r"^\| `(\w+)", (DOCS / page).read_text(), re.M))

    assert edits <= rows("writing-a-patch.md")
    assert commands <= rows("commands.md")


def test_no_page_installs_the_unrelated_project_of_that_name():
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        assert not re.search(r"""install (-\S+ )*["']?patchkit(?![-\w])""", page.read_text()), page
