"""Edits of whole files and of text: through apply, status, diff, revert and the matrix."""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import patchkit
from patchkit import (
    AddField,
    AddFile,
    AddModule,
    Insert,
    MoveFile,
    Patch,
    RemoveFile,
    Replace,
    ReplaceText,
)
from patchkit.syntax.mismatch import Mismatch
from support import CHECKOUT, commit_all, contents, git, refused, write
from support.index_server import MODULE

BINARY = bytes(range(256)) * 3
TABLE = '{\n  "a": 1,\n  "b": 2\n}\n'


def removal(path, text):
    return RemoveFile(path, sha256=hashlib.sha256(text.encode()).hexdigest())


EVERY_KIND = [
    AddFile("pkg/data/deep/E=8,N=[1].bin", BINARY),
    AddFile('docs/a "new" päge.md', "  indented\nno final newline"),
    AddModule("pkg.sub.__init__", ""),
    AddModule("pkg.sub.new", "from pkg.sub import moved"),
    AddModule("pkg.space.new", "import pkg.sub.new"),
    MoveFile("pkg/other.py", "pkg/sub/moved.py"),
    Replace("pkg.sub.moved", "1", "2"),
    MoveFile("run.sh", "bin/run.sh"),
    removal("pkg/tool.py", "TOOL = 1\n"),
    ReplaceText("pkg/table.json", '"b": 2\n', '"b": 2,\n  "c": 3\n'),
]


def apply(tree, *edits, name="p", **options):
    return patchkit.apply(
        Patch(name, edits=edits, package="pkg"), target=tree, **{"verify": "static", **options}
    )


def install(tree):
    rows = "".join(f"pkg/{file.name},sha256=x,1\r\n" for file in (tree / "pkg").iterdir())
    return write(tree, {"pkg-1.0.dist-info/RECORD": rows}) / "pkg-1.0.dist-info" / "RECORD"


@pytest.fixture
def tree(tree):
    return write(tree, {"pkg/table.json": TABLE, "pkg/tool.py": "TOOL = 1\n"})


@pytest.fixture
def repository(tree, tmp_path):
    root = write(tmp_path / "repository", {"run.sh": "true\n"})
    shutil.copytree(tree, root / "python")
    for file in ("run.sh", "python/pkg/tool.py"):
        (root / file).chmod(0o755)
    return commit_all(root)


def test_every_kind_of_file_edit_goes_in_and_out(repository, tmp_path):
    pristine, package = contents(repository), repository / "python" / "pkg"
    by_git = shutil.copytree(repository, tmp_path / "by-git")
    preview = patchkit.diff(Patch("p", edits=EVERY_KIND), target=repository).unified()

    result = apply(repository, *EVERY_KIND, verify="import", python=sys.executable)

    assert set(result.verification.levels) == {
        "pkg.sub",
        "pkg.sub.new",
        "pkg.sub.moved",
        "pkg.space.new",
    }
    assert (package / "data/deep/E=8,N=[1].bin").read_bytes() == BINARY
    assert (package / "sub/moved.py").read_text() == "VALUE = 2\n"
    assert (repository / "bin/run.sh").stat().st_mode & 0o777 == 0o755
    assert result.files["python/pkg/tool.py"] == "removed"
    assert apply(repository, *EVERY_KIND).patches[0].outcome == "already applied"
    assert patchkit.status().ok
    assert patchkit.diff().unified() == preview
    git(by_git, "apply", "-", input=preview)
    assert contents(by_git) == contents(repository)
    assert apply(by_git, *EVERY_KIND).patches[0].outcome == "already there"

    subprocess.run([sys.executable, "-c", "import pkg.space.new"], cwd=package.parent, check=True)
    shutil.rmtree(package / "__pycache__")
    patchkit.revert()
    assert contents(repository) == pristine


def test_an_install_lists_added_files_and_says_what_it_leaves_out(tree):
    record = install(tree)
    pristine = contents(tree)

    result = apply(tree, *EVERY_KIND)

    assert [note.split(": ")[2] for note in result.notes] == [
        'add docs/a "new" päge.md',
        "move run.sh to bin/run.sh",
    ]
    assert '"pkg/data/deep/E=8,N=[1].bin",,\n' in record.read_text()
    assert not (tree / "docs").exists()
    patchkit.revert()
    assert contents(tree) == pristine
    assert "only files that this tree does not hold" in refused(apply, tree, AddFile("x.md", ""))


def test_what_is_left_out_is_said_even_if_the_rest_is_there(tree):
    result = apply(tree, AddFile("pkg/table.json", TABLE), AddFile("x.md", ""))

    assert result.patches[0].outcome == "already there"
    assert "left out: add x.md" in result.notes[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (AddFile("pkg/table.json", "{}"), "already there, with other content"),
        (AddFile("pkg/table.json/x", ""), "is a file, where a folder is needed"),
        (AddFile("python", ""), "the path is a folder"),
        (AddFile("pkg/linked/x", ""), "is a link"),
        (AddFile("link", "mine\n"), "is a link"),
        (MoveFile("link", "copy"), "is a link"),
        (MoveFile("run.sh", "pkg/linked/x"), "is a link"),
        (MoveFile("absent", "x"), "the file is not in this tree"),
        (MoveFile("run.sh", "pkg/table.json"), "is already there"),
        (removal("pkg/tool.py", "TOOL = 2\n"), "not the one that the patch removes"),
        (ReplaceText("absent", "a", "b"), "the file is not in this tree"),
        (ReplaceText("pkg/table.json", '  "b": 3\n', "x"), 'nearest: "b": 2 (line 3)'),
        (ReplaceText("pkg/table.json", '": ', "x"), "found: lines 2, 3"),
        (ReplaceText("pkg/other.py", "= 1", "= missing"), "the name missing is undefined"),
        (AddFile("pkg/new.py", "def f(:"), "pkg/new.py:1"),
    ],
)
def test_a_file_edit_that_does_not_fit_changes_nothing(repository, tmp_path, edit, message):
    outside = write(tmp_path / "outside", {"file": "mine\n"})
    (repository / "python/pkg/linked").symlink_to(outside)
    (repository / "link").symlink_to(outside / "file")
    before = contents(repository), contents(outside)

    assert message in refused(apply, repository, AddFile("new/file", ""), edit)
    assert (contents(repository), contents(outside)) == before


def test_a_link_to_nothing_is_not_overwritten(tree):
    install(tree)
    (tree / "pkg" / "link").symlink_to("absent")

    assert "is a link" in refused(apply, tree, AddFile("pkg/link", ""))


@pytest.mark.parametrize(
    "path",
    [
        "/x",
        "../x",
        "pkg/../../x",
        "",
        "pkg//x",
        "a\nb",
        ".git/config",
        "a/.patchkit/x",
        "x" * 250,
        Path("x"),
    ],
)
def test_a_path_must_stay_in_the_tree(path):
    assert refused(AddFile, path, "")
    assert refused(MoveFile, "pkg/x", path)


def test_paths_alone_tell_the_package_only_if_they_agree():
    assert Patch("p", edits=[AddFile("pkg/x", "")]).packages == ["pkg"]
    assert Patch("p", edits=[AddFile("docs/x", ""), AddModule("pkg.x", "")]).packages == ["pkg"]
    assert 'package="vllm"' in refused(
        Patch, "p", edits=[AddFile("pkg/x", ""), AddFile("docs/x", "")]
    )


def test_only_the_packages_modules_are_checked(repository):
    result = apply(
        repository, AddFile("tests/bad.py", "def f(:"), AddFile("pkg/bad.txt", "def f(:")
    )

    assert (len(result.files), result.verification.levels) == (2, {})


@pytest.mark.parametrize(
    ("user", "edit"),
    [
        ("from pkg.tool import TOOL", removal("pkg/tool.py", "TOOL = 1\n")),
        ("def f():\n    from . import tool", MoveFile("pkg/tool.py", "pkg/renamed.py")),
        ("import pkg.inner", removal("pkg/inner/__init__.py", "")),
    ],
)
def test_a_removed_module_that_is_still_imported_is_caught(tree, user, edit):
    write(tree, {"pkg/user.py": user, "pkg/inner/__init__.py": ""})

    assert "is imported, and does not exist" in refused(apply, tree, edit)


def test_a_moved_module_answers_for_its_new_faults_only(tree):
    write(tree, {"pkg/old.py": "from . import other\ndef f():\n    return undefined\n"})
    before = contents(tree)

    assert "pkg.sub.other is imported" in refused(
        apply, tree, MoveFile("pkg/old.py", "pkg/sub/new.py")
    )
    apply(tree, MoveFile("pkg/old.py", "pkg/new.py"), name="a")
    apply(tree, AddField("pkg.mod:Args", "b = 0"), name="b")
    patchkit.revert("a")
    patchkit.revert("b")
    assert contents(tree) == before


def test_a_module_can_become_a_package(tree):
    edits = [
        MoveFile("pkg/other.py", "pkg/other/__init__.py"),
        AddModule("pkg.other.x", "from . import VALUE"),
    ]

    assert apply(tree, *edits, verify="import", python=sys.executable).verification.levels == {
        "pkg.other": "imported",
        "pkg.other.x": "imported",
    }


def test_a_module_that_reads_an_added_file_is_not_blamed(tree):
    reader = AddModule("pkg.new", "open(__file__.replace('new.py', 'new.json'))")
    options = {"verify": "auto", "python": sys.executable}

    assert "would not import" in refused(apply, tree, reader, **options)
    result = apply(tree, reader, AddFile("pkg/new.json", "{}"), **options)
    assert "not written yet" in result.verification.modules["pkg.new"]


def test_a_removed_modules_bytecode_goes_with_it(tree):
    subprocess.run([sys.executable, "-c", "import pkg.tool"], cwd=tree, check=True)

    apply(tree, removal("pkg/tool.py", "TOOL = 1\n"))

    assert not list(tree.rglob("tool.*"))


def test_a_made_folder_goes_with_its_last_patch_unless_the_user_has_a_file_there(tree):
    (tree / "pkg" / "empty").mkdir()
    before = contents(tree)
    for name in "ab":
        apply(
            tree,
            *(AddFile(f"pkg/{folder}/{name}", "") for folder in ("new", "empty", "used")),
            name=name,
        )
    write(tree, {"pkg/used/mine": ""})

    patchkit.revert("a")
    patchkit.revert("b")

    assert contents(tree).keys() - before.keys() == {"pkg/used", "pkg/used/mine"}
    assert (tree / "pkg" / "empty").is_dir()


def test_a_patch_that_removes_anothers_file_stands_on_it(tree):
    install(tree)
    before = contents(tree)
    apply(tree, AddModule("pkg.new", "X = 1\n"), Insert("pkg.tool", "Y = 1", at="end"), name="a")
    with_a = contents(tree / "pkg"), contents(tree / "pkg-1.0.dist-info")
    apply(tree, removal("pkg/new.py", "X = 1\n"), MoveFile("pkg/tool.py", "pkg/moved.py"), name="b")

    assert patchkit.status().ok
    assert "b depends on lines that a changed" in refused(patchkit.revert, "a")
    patchkit.revert("b")
    assert (contents(tree / "pkg"), contents(tree / "pkg-1.0.dist-info")) == with_a
    patchkit.revert("a")
    assert contents(tree) == before


def test_a_file_that_came_back_is_never_overwritten(tree):
    apply(tree, removal("pkg/tool.py", "TOOL = 1\n"))
    write(tree, {"pkg/tool.py": "MINE = 1\n"})

    assert patchkit.status().patches[0].state == "lost"
    assert patchkit.revert(force=True).files == {}


def test_revert_leaves_alone_an_upgrade_that_made_the_same_move(tree):
    move = MoveFile("pkg/tool.py", "pkg/moved.py")
    install(tree)
    apply(tree, move)
    shutil.rmtree(tree / "pkg-1.0.dist-info")
    row = "pkg/moved.py,sha256=" + record_hash(b"TOOL = 1\n") + ",9\n"
    write(tree, {"pkg-2.0.dist-info/RECORD": f"pkg/__init__.py,,\n{row}"})

    assert patchkit.status().patches[0].files == {"pkg/moved.py": "lost", "pkg/tool.py": "lost"}
    assert patchkit.revert(dry_run=True).files == {}
    assert apply(tree, move).patches[0].outcome == "already there"
    assert row in (tree / "pkg-2.0.dist-info/RECORD").read_text()


def record_hash(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("a\nb\n", "a\nx\nb\n", b"a\r\nb\r\n", b"a\r\nx\r\nb\r\n"),
        ("a\nb\nc\n", "a\nx\nc\n", b"a\nb\nc\r\n", b"a\nx\nc\r\n"),
        ("\nb", "\nb\nc", b"a\r\nb", b"a\r\nb\r\nc"),
        ("a\n", "a\nb\n", b"a\n", b"a\nb\n"),
        ("a\nb\n", "a\n", b"a\nb\n", b"a\n"),
        ("a\r\n", "a\n", b"a\r\n", b"a\n"),
        ("", "a\n", b"", b"a\n"),
        ("(.*)", "\\1", b"\xff(.*)", b"\xff\\1"),
    ],
)
def test_text_is_replaced_once_and_then_found_done(old, new, before, after):
    edit = ReplaceText("x", old, new)

    assert edit.replaced(before) == after
    assert edit.replaced(after) is None


@pytest.mark.parametrize(
    ("old", "new", "content"),
    [
        ("aa", "b", b"aaa"),
        ("a\nb\n", "a\n", b"a\nB\n"),
        ("a\n", "", b"b\n"),
        ("a\n", "a\nb\n", b"a\nb\na\n"),
        ("\n\n", "b", b"a\r\n\n\r\n"),
        ("a\n", "b", b"a\r\r\n"),
        ("", "b", b"a\r\n"),
    ],
)
def test_text_that_is_in_doubt_is_refused(old, new, content):
    with pytest.raises(Mismatch):
        ReplaceText("x", old, new).replaced(content)


def test_removing_text_reads_the_headings_of_its_matches_only(monkeypatch):
    starts, headings_at = [], ReplaceText.headings_at
    monkeypatch.setattr(
        ReplaceText,
        "headings_at",
        lambda edit, lines, start: starts.append(start) or headings_at(edit, lines, start),
    )
    edit = ReplaceText("x", "  b\n", "", under=["g"])

    assert edit.replaced(b"f:\n  b\ng:\n  a\n  b\n") == b"f:\n  b\ng:\n  a\n"
    assert starts == [1, 4]


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", " a\n"]), max_size=4).map("".join)


@given(LINES, LINES, LINES, LINES, st.sampled_from(["\n", "\r\n"]))
def test_replaced_text_is_what_str_replace_gives(head, old, new, tail, ending):
    old, new = f"<{old}>", f"<{new}>!"
    before, after = (f"{head}{text}{tail}\n".replace("\n", ending).encode() for text in (old, new))

    assert ReplaceText("x", old, new).replaced(before) == after


def test_the_matrix_tries_file_edits_and_says_what_it_could_not(index):
    index.publish(
        "1.0", {"pkg/other.py": "VALUE = 1\n", "pkg/tool.py": "TOOL = 1\n", "pkg/table.json": TABLE}
    )
    patchkit.add_snapshots("pkg==1.0")
    data_only = Patch("data", edits=EVERY_KIND[-1:])

    result = patchkit.matrix(Patch("p", edits=EVERY_KIND), data_only, jobs=1)

    assert [cell.verdict.outcome for cell in result.cells] == ["applies", "applies"]
    assert 'docs/a "new" päge.md' in result.notes[0]
    assert not [note for note in result.notes if "table.json" in note]
    assert "this release has that file" in refused(apply, "pkg==1.0", AddFile("pkg/table.json", ""))


@pytest.mark.parametrize("moment", ["patched", "interrupted"])
def test_state_of_format_1_opens_whole(tmp_path, moment):
    """The data is what the last patchkit that knew only that format left on disk."""
    trees = json.loads((CHECKOUT / "tests" / "data" / "state_format_1.json").read_text())
    for name in ("pristine", moment):
        for path, text in trees[name].items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(text.encode())
    root = tmp_path / moment

    assert [(patch.name, patch.state) for patch in patchkit.status(target=root).patches] == [
        ("a", "applied"),
        ("b", "applied"),
    ]
    apply(root, MoveFile("pkg/new.py", "pkg/sub/new.py"), name="c")
    assert json.loads((root / ".patchkit/pkg/state.json").read_text())["format"] == 2
    patchkit.revert("c")
    assert json.loads((root / ".patchkit/pkg/state.json").read_text())["format"] == 2
    patchkit.revert("a")
    assert (root / "pkg/mod.py").read_text() == MODULE.replace("self.first", "self.first + 1")
    patchkit.revert()
    assert contents(root) == contents(tmp_path / "pristine")
