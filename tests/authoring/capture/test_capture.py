"""Hand edits become a patch: what is found in a checkout, and what managing them does."""

import os
import pty
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import patchkit
from patchkit import AddField, AddModule, Insert, Patch
from support import cli, cli_json, commit_all, contents, git, refused, write
from support.hand_edits import (
    MODULE,
    RELEASE,
    add_field,
    assert_managed,
    change,
    code_of,
    copy_of,
    files_of,
)

OTHER = Patch(
    "other",
    edits=[
        Insert("pkg.mod:Args.run", "total *= 2", after="total += self.second"),
        AddModule("pkg.helper", "HELP = 1\n"),
    ],
)


def make_checkout(root):
    files = {f"python/{path}": text for path, text in RELEASE.items()}
    files |= {"python/pkg/__init__.py": "", "README.md": "one\n", ".gitignore": "_version.py\n"}
    return commit_all(write(root, files)) / "python" / "pkg"


@pytest.fixture
def package(tmp_path):
    return make_checkout(tmp_path / "repo")


@pytest.fixture
def fresh(tmp_path):
    return make_checkout(tmp_path / "fresh")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "patches" / "mine.py"


def test_every_kind_of_edit_in_a_checkout(package, fresh, out):
    root, pristine = package.parents[1], files_of(package)
    (package / "old.py").chmod(0o755)
    git(root, "commit", "-qam", "executable")
    add_field(package)
    git(root, "add", "-A")
    change(package / "mod.py", "LIMIT = 8", "LIMIT = 16  # measured")
    change(package / "table.json", "16", "32")
    change(root / "README.md", "one", "two")
    (package / "old.py").unlink()
    (package / "spare.py").rename(package / "moved.py")
    change(package / "moved.py", "two = 2", "two = 22")
    write(package, {"new/__init__.py": "", "new/é.py": "NEW = 1\n"})
    before, status = contents(root), git(root, "status", "--porcelain")

    result = patchkit.capture(out=out, target=root)

    assert result.files == {
        "README.md": "changed",
        "pkg/mod.py": "changed",
        "pkg/moved.py": "moved",
        "pkg/new/__init__.py": "added",
        "pkg/new/é.py": "added",
        "pkg/old.py": "removed",
        "pkg/table.json": "changed",
    }
    assert (contents(root), git(root, "status", "--porcelain")) == (before, status)
    assert "AddField(" in out.read_text()
    patchkit.apply(out, target=fresh, verify="static")
    assert code_of(fresh) == code_of(package)
    assert "# measured" in (fresh / "mod.py").read_text()

    result.manage()

    assert_managed(out, package, pristine)
    assert git(root, "diff", "HEAD") == ""
    assert not (package / "new").exists()


def test_what_is_passed_over_is_named_and_left_alone(package, out):
    root = package.parents[1]
    junk = ["mod.py~", ".mod.py.swp", "mod.py.orig", "mod.py.rej", "_version.py", "k.so", "no.py"]
    write(package, dict.fromkeys([*junk, "__pycache__/mod.cpython-311.pyc"], "x = 1\n"))
    write(root, {"logs/run.log": "", "launch.sh": ""})
    (package / "link.py").symlink_to("mod.py")
    (package / "spare.py").chmod(0o755)
    change(package / "old.py", "True", "False")
    git(root, "add", "python/pkg/old.py")
    change(package / "old.py", "False", "True")
    add_field(package)

    result = patchkit.capture(out=out, target=root, exclude=["no.py"], manage=True)
    patchkit.revert(target=root)

    assert list(result.files) == ["pkg/mod.py"]
    inside = [*junk, "link.py", "spare.py", "old.py"]
    assert {*result.passed_over} == {
        *("*.pyc", "logs/", "launch.sh"),
        *(f"python/pkg/{name}" for name in inside),
    }
    assert all((package / name).exists() for name in inside)


def test_commits_are_taken_since_a_ref(package, fresh, out):
    root = package.parents[1]
    git(root, "tag", "upstream")
    add_field(package)
    git(root, "commit", "-qam", "mine")

    assert "--since" in refused(patchkit.capture, out=out, target=root)
    assert "no commit '--all'" in refused(patchkit.capture, out=out, target=root, since="--all")
    change(package / "old.py", "True", "False")
    patchkit.capture(out=out, target=root, since="upstream")

    patchkit.apply(out, target=fresh, verify="static")
    assert files_of(fresh) == files_of(package)


def test_line_endings_that_git_converts_are_no_edit(package, out):
    root = package.parents[1]
    git(root, "config", "core.autocrlf", "true")
    (package / "mod.py").unlink()
    git(root, "checkout", ".")
    pristine = files_of(package)
    change(package / "mod.py", "LIMIT = 8\r\n", "LIMIT = 9\r\n")

    assert not patchkit.capture(out=out, target=root, manage=True).rewritten
    assert_managed(out, package, pristine)


def test_a_file_that_the_patch_lays_out_otherwise_is_saved(package, out):
    pristine = files_of(package)
    add_field(package)
    change(package / "mod.py", "total = self.first", "total   =   self.first")
    change(package / "old.py", "OLD = True", "OLD=True")
    mine = files_of(package)

    result = patchkit.capture(out=out, target=package, manage=True)

    assert_managed(out, package, pristine)
    assert result.rewritten == ["python/pkg/mod.py", "python/pkg/old.py"]
    assert files_of(result.saved / "python/pkg") == {
        name: mine[name] for name in ("mod.py", "old.py")
    }


def test_an_edit_made_while_the_question_waits_is_not_overwritten(package, out):
    add_field(package)
    change(package / "mod.py", "LIMIT = 8", "LIMIT  =  8")
    result = patchkit.capture(out=out, target=package)
    change(package / "mod.py", "return None", "return 1")

    assert "a file changed" in refused(result.manage)
    assert "return 1" in (package / "mod.py").read_text()


@pytest.mark.parametrize("edit_first", [False, True])
def test_an_applied_patch_is_no_hand_edit(package, fresh, out, edit_first):
    pristine = files_of(package)
    steps = [lambda: patchkit.apply(OTHER, target=package), lambda: add_field(package)]
    for step in steps[::-1] if edit_first else steps:
        step()

    result = patchkit.capture(out=out, target=package, manage=True)

    assert [(type(edit), edit.code) for edit in result.patch.edits] == [
        (AddField, "third: int = 3")
    ]
    assert (result.patch.requires, result.passed_over) == ((), {})
    again = patchkit.apply(OTHER, out, target=package)
    assert [patch.outcome for patch in again.patches] == ["already applied"] * 2
    patchkit.revert("other", target=package)
    add_field(fresh)
    assert files_of(package) == files_of(fresh)
    assert_managed(out, package, pristine)


def test_a_committed_patch_is_part_of_the_base(package, out):
    patchkit.apply(OTHER, target=package)
    commit_all(package.parents[1])
    committed = files_of(package)
    add_field(package)

    assert len(patchkit.capture(out=out, target=package, manage=True).patch.edits) == 1
    assert patchkit.status(target=package).ok
    patchkit.revert("mine", target=package)
    assert files_of(package) == committed


@pytest.mark.parametrize(
    ("old", "new"),
    [("total *= 2", "total *= 3"), ("import os\n", "import os\nfrom pkg.helper import HELP\n")],
)
def test_edits_that_stand_on_a_patch_require_it(package, fresh, out, old, new):
    patchkit.apply(OTHER, target=package)
    assert "applied by patchkit: other" in refused(patchkit.capture, out=out, target=package)
    change(package / "mod.py", old, new)

    result = patchkit.capture(out=out, target=package, manage=True)

    assert list(result.patch.requires) == ["other"]
    assert patchkit.status(target=package).ok
    patchkit.apply(OTHER, out, target=fresh)
    assert files_of(fresh) == files_of(package)


def test_a_patch_on_top_of_hand_edits_is_refused(package, out):
    add_field(package)
    on_top = Patch("top", edits=[patchkit.Replace("pkg.mod:Args", "3", "4")])
    patchkit.apply(on_top, target=package)

    assert "patchkit revert top" in refused(patchkit.capture, out=out, target=package)


def test_more_edits_go_into_a_managed_patch_once_its_file_is_moved_away(package, out):
    pristine = files_of(package)
    add_field(package)
    patchkit.capture(out=out, target=package, manage=True)
    change(package / "mod.py", "third: int = 3", "third: int = 4")
    text = out.read_text()

    assert "already exists" in refused(patchkit.capture, out=out, target=package, manage=True)
    assert out.read_text() == text
    out.unlink()
    patchkit.capture(out=out, target=package, manage=True)

    assert out.read_text() == text.replace("= 3", "= 4")
    assert_managed(out, package, pristine)


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ("return (", {}, "mod.py:16"),
        ("return missing", {}, "missing is undefined"),
        ("return 1", {"name": "a b"}, "is not a valid patch name"),
        ("return 1", {"base": "nowhere"}, "neither a path nor a release"),
        ("return 1", {"base": __file__}, "not a wheel"),
        ("return 1", {"base": __file__, "since": "HEAD"}, "--since"),
    ],
)
def test_a_refusal_changes_nothing(package, out, tmp_path, new, options, message):
    change(package / "mod.py", "return None", new)
    before = contents(tmp_path)

    assert message in refused(patchkit.capture, out=out, target=package, manage=True, **options)
    assert contents(tmp_path) == before


def test_a_read_only_tree_is_refused_before_the_patch_is_written(package, out):
    add_field(package)
    (package.parents[1] / ".git").chmod(0o555)

    assert "read-only" in refused(patchkit.capture, out=out, target=package, manage=True)
    assert not out.exists()


def test_a_pipe_is_not_asked_and_a_second_run_manages(package, out):
    add_field(package)
    reading, writing = os.pipe()  # it stays open, and a question would wait for ever
    command = [sys.executable, "-m", "patchkit", "capture", "--out", out, "--target", package]
    first = subprocess.run(command, stdin=reading, capture_output=True, text=True, timeout=60)
    os.close(reading)
    os.close(writing)

    assert (first.returncode, "--manage" in first.stdout) == (0, True)
    assert not patchkit.status(target=package).patches
    second = cli_json("capture", "--out", out, "--target", package, "--manage")
    assert (second["managed"], second["written"]) == (True, [str(out)])
    assert "Reverted mine" in cli("revert").stdout


@pytest.mark.parametrize(("answer", "count"), [(b"y\n", 1), (b"\n", 0), (b"\x04", 0)])
def test_a_terminal_is_asked(package, out, answer, count):
    add_field(package)
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "patchkit", "capture", "--out", out, "--target", package]
    subprocess.run(command, stdin=theirs, stdout=theirs, check=True, timeout=60)
    os.close(ours)
    os.close(theirs)

    assert out.exists()
    assert len(patchkit.status(target=package).patches) == count


_LINES = MODULE.splitlines(keepends=True)
_TYPED = ["x = 1", "x=[ 1,2 ]", "# why", "", "y = 'a'  # note", "if LIMIT:  z = (1,\n 2)"]


@settings(max_examples=15)
@given(st.dictionaries(st.sampled_from([10, 11, 12, 15]), st.sampled_from(_TYPED), min_size=1))
def test_managing_loses_no_byte(tmp_path_factory, typed):
    folder = tmp_path_factory.mktemp("any")
    base = write(folder / "base", {**RELEASE, "pkg/__init__.py": ""}) / "pkg"
    package = copy_of(base, folder / "tree")
    lines = (f"        {typed[n]}\n{line}" if n in typed else line for n, line in enumerate(_LINES))
    (package / "mod.py").write_text("".join(lines))
    mine, code = (package / "mod.py").read_bytes(), code_of(package)

    result = patchkit.capture(out=folder / "mine", target=package, base=base, manage=True)

    assert ((result.saved or package.parent) / "pkg/mod.py").read_bytes() == mine
    assert code_of(package) == code
    assert_managed(folder / "mine", package, files_of(base))


PRIVATE = {
    "pkg/.env": ("A=1\n", 0o644),
    "pkg/deep/prod.env": ("A=1\n", 0o644),
    "pkg/.aws/config": ("a\n", 0o644),
    "pkg/credentials.json": ("{}\n", 0o644),
    "pkg/notes.txt": ("mine\n", 0o600),
    "pkg/local.py": ("A = 1\n", 0o640),
    "pkg/settings.yaml": ("login: hf_" + "a" * 30, 0o644),
    "pkg/server.pem": ("-----BEGIN " + "PRIVATE KEY-----\nMIIE\n", 0o644),
}


@pytest.mark.parametrize("staged", [False, True])
def test_private_files_stay_out_of_a_patch(tree, tmp_path, staged):
    commit_all(write(tree, {"pkg/tracked.env": "A=\n"}))
    public = {"pkg/.env.example": "A=\n", "pkg/tokens.json": "{}\n", "pkg/secrets.py": "A = 1\n"}
    write(tree, public | {"pkg/tracked.env": "A=1\n"})
    for path, (text, mode) in PRIVATE.items():
        (write(tree, {path: text}) / path).chmod(mode)
    if staged:
        git(tree, "add", "-A")

    result = patchkit.capture(out=tmp_path / "out/mine.py", target=tree)

    assert result.files.keys() == public.keys()
    assert result.passed_over.keys() == {*PRIVATE, "pkg/tracked.env"}
    assert all(reason.startswith("private") for reason in result.passed_over.values())


def test_a_strict_umask_makes_no_file_private(tree, tmp_path):
    commit_all(tree)
    usual = os.umask(0o077)
    try:
        write(tree, {"pkg/new.py": "A = 1\n"})
        result = patchkit.capture(out=tmp_path / "mine.py", target=tree)
    finally:
        os.umask(usual)

    assert result.files == {"pkg/new.py": "added"}


KEY = "Zx81kQp0vT"


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("launch.sh", f"export SGLANG_API_KEY={KEY}"),
        ("local.json", f'{{"token": "{KEY}"}}'),
        ("serve.yaml", f"  api-key: {KEY}  # production"),
        ("db.ini", "password = correcthorse"),
        ("pip.conf", f"url = https://me:{KEY}@example.invalid/simple"),
        ("nohup.out", f"ServerArgs(api_key='{KEY}')"),
    ],
)
def test_a_file_in_which_a_secret_was_entered_is_skipped(tree, tmp_path, name, line, tracked):
    commit_all(write(tree, {f"pkg/{name}": "first\n"} if tracked else {}))
    write(tree, {f"pkg/{name}": f"first\n{line}\n", "pkg/other.py": "VALUE = 2\n"})

    result = patchkit.capture(out=tmp_path / "out/mine.py", target=tree)

    assert result.files == {"pkg/other.py": "changed"}
    assert result.passed_over[f"pkg/{name}"].startswith("private: line 2")


def test_a_secret_among_a_modules_edits_is_refused_unless_upstream_has_it(tree, tmp_path):
    commit_all(write(tree, {"pkg/other.py": "API_KEY = 'sk-123456'\n"}))
    write(tree, {"pkg/other.py": f"API_KEY = 'sk-123456'\nHF_TOKEN: str = '{KEY}'\n"})

    error = refused(patchkit.capture, out=tmp_path / "mine.py", target=tree)

    assert "other.py:2" in error
    assert KEY not in error
    write(tree, {"pkg/other.py": "A = 1\nAPI_KEY = 'sk-123456'\n"})
    assert patchkit.capture(out=tmp_path / "mine.py", target=tree).files


def test_names_that_only_resemble_secrets_are_captured(tree, tmp_path):
    commit_all(tree)
    files = {
        "pkg/chat.jinja": "{{ hf_chat_template_kwargs }}\n",
        "pkg/config.json": '{"mask_token": "[MASK]", "key": "model.layers.0.weight"}\n',
        "pkg/serve.yaml": "api-key: ${API_KEY}\nmax_tokens: 1048576\n",
        "pkg/kernel.py": "def f(x, key):\n    return dict(NUM_TOKENS=x.shape[1], api_key=key)\n",
    }

    result = patchkit.capture(out=tmp_path / "mine.py", target=write(tree, files))

    assert result.files.keys() == files.keys()
