"""A patch is written as a person would, and loads back as it was."""

import ast
import subprocess
import sys
import tempfile
from pathlib import Path

import libcst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import patchkit
from patchkit import AddField, AddFile, AddImport, AddModule, Insert, Patch, ReplaceText
from patchkit.authoring.write import write_patch
from support import code, contents, edited, refused

PATCH = Patch(
    "tidy",
    'Say it\'s "done"',
    follow_moves=True,
    edits=[
        AddModule("pkg.new", b"\n  \r\nx = 1"),
        AddImport("pkg.mod", "import re"),
        AddField("pkg.mod:ServerArgs", "limit: int = 0", after="first"),
        Insert("pkg.mod:ServerArgs.run", 'if x:\n\n    re.match(r"\\d", x)', at="start"),
        Insert("pkg.mod:main", "pass", at="end"),
        AddImport("pkg.other", "import os"),
        ReplaceText("pkg/a.txt", f"{'a' * 50}\n  {'b' * 50}\n", "c\n"),
    ],
)
TEXT = r'''
    from pathlib import Path

    from patchkit import AddField, AddImport, AddModule, Insert, Patch, ReplaceText

    FILES = Path(__file__).parent / "tidy_files"
    MOD = "pkg.mod"
    SERVER_ARGS = "pkg.mod:ServerArgs"

    PATCH = Patch(
        "tidy",
        'Say it\'s "done"',
        follow_moves=True,
        edits=[
            AddModule("pkg.new", FILES / "pkg/new.py"),
            AddImport(MOD, "import re"),
            AddField(SERVER_ARGS, "limit: int = 0", after="first"),
            Insert(
                f"{SERVER_ARGS}.run",
                r"""
                if x:

                    re.match(r"\d", x)
                """,
                at="start",
            ),
            Insert(f"{MOD}:main", "pass", at="end"),
            AddImport("pkg.other", "import os"),
            ReplaceText(
                "pkg/a.txt",
                "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n"
                "  bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb\n",
                "c\n",
            ),
        ],
    )
    '''


def test_a_file_has_its_added_files_beside_it(tmp_path):
    file, module = write_patch(PATCH, tmp_path / "tidy.py")

    assert file.read_text() == code(TEXT)
    assert module == tmp_path / "tidy_files/pkg/new.py"
    assert module.read_bytes() == b"\n  \r\nx = 1"


def test_a_folder_holds_all_of_a_patch(tmp_path):
    written = write_patch(PATCH, tmp_path / "a/tidy")

    assert written == [tmp_path / "a/tidy/patch.py", tmp_path / "a/tidy/files/pkg/new.py"]


def test_ruff_has_nothing_to_change(tmp_path):
    deep = f"pkg/{'folder/' * 9}a.json"
    edits = [*PATCH.edits, AddFile(deep, "{}"), ReplaceText(deep, "{", "漢" * 30 + "\n" * 9)]
    write_patch(Patch("long", edits=edits, requires=["tidy"]), tmp_path / "long.py")
    write_patch(patchkit.load_patches("spec-disable")[0], tmp_path / "shipped.py")

    for check in (["format", "--diff"], ["check", "--select=F,I"]):
        command = [sys.executable, "-m", "ruff", *check, "--isolated", "--no-cache"]
        subprocess.run([*command, "long.py", "shipped.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("taken", "out"),
    [("x.py", "x.py"), ("x/other.py", "x"), ("x", "x"), ("x_files/pkg/new.py", "x.py")],
)
def test_nothing_is_overwritten_or_left_half_written(tmp_path, taken, out):
    (tmp_path / taken).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / taken).write_text("mine")
    before = contents(tmp_path)

    assert "already exists" in refused(write_patch, PATCH, tmp_path / out)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("new", ["x = 1\n  \ny = 2", 'x = """\n  \n"""'])
def test_a_blank_line_keeps_its_spaces_where_they_count(tmp_path, new):
    patch = Patch("p", edits=[Insert("pkg.mod", new, at="end")])

    (loaded,) = patchkit.load_patches(write_patch(patch, tmp_path / "p.py")[0])

    assert ast.dump(ast.parse(edited("", *loaded.edits))) == ast.dump(ast.parse(new))


def test_a_constant_says_no_word_twice(tmp_path):
    module = "pkg.spec.graph_runner"
    places = [module, module, f"{module}:GraphRunner.a", f"{module}:GraphRunner.b"]
    patch = Patch("p", edits=[Insert(place, "x = 1", at="end") for place in places])

    text = write_patch(patch, tmp_path / "p.py")[0].read_text()

    assert f'\nSPEC_GRAPH_RUNNER = "{module}"\nGRAPH_RUNNER = "{module}:GraphRunner"\n' in text


def test_a_transformer_cannot_be_written(tmp_path):
    patch = Patch("t", edits=[patchkit.Transform("pkg.mod", libcst.CSTTransformer())])

    assert "cannot be written as source" in refused(write_patch, patch, tmp_path / "t.py")


PIECES = [
    '"',
    "'",
    '"""',
    "'''",
    "\\",
    "\n",
    "\r\n",
    " ",
    "\t",
    "\f",
    "{x}",
    "é",
    "\u2028",
    "w" * 40,
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=80)
@given(TEXTS, TEXTS)
def test_any_text_stays_exact(text, comment):
    comment = comment.replace("\r", "").replace("\n", "\n# ")
    insert = Insert("pkg.mod:f", f"# {comment}\nif x:\n    y = {text!r}", at="start")
    patch = Patch("p", text, edits=[insert, ReplaceText("pkg/a", text, f"{text}\udcff\0")])

    with tempfile.TemporaryDirectory() as folder:
        (loaded,) = patchkit.load_patches(write_patch(patch, Path(folder, "p.py"))[0])

    assert (loaded.summary, loaded.edits[1]) == (text, patch.edits[1])
    result = edited("def f():\n    pass\n", loaded.edits[0])
    assert result == edited("def f():\n    pass\n", insert)
    assert ast.parse(result).body[0].body[0].body[0].value.value == text
