"""Diffs as people have them come to the same files, or are refused by line."""

import difflib
import random
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchkit.authoring.changes import FileChange
from patchkit.authoring.diffs.decoding import MAX_BYTES
from patchkit.authoring.diffs.reading import read_changes
from patchkit.host.errors import PatchkitError
from patchkit.host.tree.tree import Tree
from support import commit_all, git, refused, write

OLD = b"".join(b"\n" if n % 4 == 0 else b"line_%d = %d\n" % (n, n) for n in range(1, 31))
NEW = OLD.replace(b"= 6\n", b"= 60\nmore = 1\n").replace(b"line_22 = 22\n", b"")
PATH = "pkg/sub/mod.py"
CHANGE = FileChange(PATH, OLD, NEW)


def unified(old=OLD, new=NEW, a=f"a/{PATH}", b=f"b/{PATH}", context=3):
    sides = (re.findall(rb"[^\n]*\n|[^\n]+", text) for text in (old, new))
    lines = difflib.diff_bytes(difflib.unified_diff, *sides, a.encode(), b.encode(), n=context)
    return b"".join(
        line if line[-1:] == b"\n" else line + b"\n\\ No newline at end\n" for line in lines
    )


def adding(path):
    return unified(b"", b"x = 1\n", "/dev/null", path)


DIFF = unified()
FIRST, SECOND = re.findall(rb"@@.*@@", DIFF)
OTHER = unified(b"a\n", b"b\n", "a/pkg/data.txt", "b/pkg/data.txt")


@pytest.fixture
def root(tmp_path):
    files = {"pkg/__init__.py": "", PATH: OLD.decode(), "pkg/data.txt": "a\n"}
    return write(tmp_path / "root", files)


@pytest.fixture
def read(root):
    return lambda diff, **options: read_changes(diff, Tree(root / "pkg"), **options)


FORMS = {
    "plain": DIFF,
    "crlf": DIFF.replace(b"\n", b"\r\n"),
    "cr": DIFF.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + DIFF,
    "powershell": DIFF.decode().replace("\n", "\r\n").encode("utf-16"),
    "stripped": re.sub(rb" +\n", b"\n", DIFF),
    "spaces at line ends": re.sub(rb"(?m)^([- @].*)$", rb"\1  ", DIFF),
    "no final newline": DIFF.rstrip(b"\n"),
    "text around": b"A fix.\n- one\n+ two\n--- notes\n\n```diff\n" + DIFF + b"```\n- thanks\n",
    "blank lines below": DIFF + b"\n\n",
    "signature": DIFF + b"-- \n2.34.1\n\n",
    "stripped signature": DIFF + b"--\nAnn\n",
    "no context": unified(context=0),
    "offset": DIFF.replace(FIRST, b"@@ -13,7 +13,8 @@"),
    "padded header": DIFF.replace(FIRST, b"@@  -3, 7  +3, 8  @@  ").replace(SECOND, b" " + SECOND),
    "tight header": DIFF.replace(FIRST, b"@@-3,7 +3,8@@"),
    "no line numbers": DIFF.replace(FIRST, b"@@").replace(SECOND, b"@@ ... @@"),
    "counts too low": DIFF.replace(FIRST, b"@@ -3,2 +3,2 @@").replace(SECOND, b"@@ -19 +20 @@"),
    "indented": re.sub(rb"(?m)^(?=.)", b"    ", DIFF),
    "subversion": b"Index: %b\n%b\n%b" % (PATH.encode(), b"=" * 67, DIFF),
    "hunks out of order": b"".join(re.split(rb"(?m)^(?=@@)", DIFF)[n] for n in (0, 2, 1)),
    "bytecode": b"Only in b/pkg: __pycache__\nBinary files a/x.pyc and b/x.pyc differ\n" + DIFF,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_the_diff(read, form):
    assert read(FORMS[form]) == [CHANGE]


def test_counts_do_not_swallow_the_next_file(read):
    diff = DIFF.replace(SECOND, b"@@ -19,8 +20,7 @@") + OTHER

    assert [change.path for change in read(diff, recount=True)] == [PATH, "pkg/data.txt"]
    assert read(diff, only=PATH, recount=True) == [CHANGE]


SHORT = {
    "before another hunk": (DIFF.replace(FIRST, b"@@ -3,9 +3,12 @@"), 3),
    "on one side": (DIFF.replace(FIRST, b"@@ -3,6 +3,9 @@"), 3),
    "at the end": (DIFF.replace(SECOND, b"@@ -19,8 +20,7 @@"), 13),
    "before a signature": (DIFF.replace(SECOND, b"@@ -19,8 +20,6 @@") + b"-- \n2.34.1\n", 13),
}


@pytest.mark.parametrize("where", SHORT)
def test_a_hunk_with_fewer_lines_than_it_counts_needs_recount(read, where):
    diff, line = SHORT[where]

    assert f"line {line} of the diff: this hunk has fewer lines" in refused(read, diff)
    assert read(diff, recount=True) == [CHANGE]


def test_a_short_hunk_of_a_file_that_the_base_cannot_show_is_refused(read):
    outside = unified(a="a/csrc/k.cu", b="b/csrc/k.cu")

    assert "fewer lines" in refused(read, DIFF + outside[: outside.index(b" line_25")])


def test_counts_past_the_end_of_the_file_lack_nothing(read):
    assert read(OTHER.replace(b"-1 +1", b"-1,3 +1,3"))[0].new == b"b\n"
    assert "fewer lines" in refused(read, OTHER.replace(b"-1 +1", b"-1 +1,3"))


@pytest.mark.parametrize("seed", range(5))
def test_a_git_diff_that_is_cut_at_any_byte_never_gives_a_part_of_a_hunk(root, read, seed):
    lines, chance = OLD.splitlines(True), random.Random(seed)
    for index in chance.sample([index for index, line in enumerate(lines) if line.strip()], 4):
        lines[index] = chance.choice([b"", b"changed = 100\n", lines[index] + b"added = 100\n"])
    commit_all(root)
    (root / PATH).write_bytes(b"".join(lines) + b"last = 100\n")
    diff = git(root, "diff").encode()
    git(root, "checkout", ".")
    ends = [found.start() + 1 for found in re.finditer(b"\n@@", diff)][1:]
    whole = {read(diff[:end])[0].new for end in [*ends, len(diff)]}

    for end in range(len(diff)):
        with suppress(PatchkitError):
            assert read(diff[:end])[0].new in whole


def test_a_last_blank_line_may_be_trimmed(read):
    new = OLD.replace(b"= 5\n", b"= 50\n")

    diff, changes = unified(new=new), [FileChange(PATH, OLD, new)]
    cut = diff.removesuffix(b" \n")

    assert read(diff.rstrip()) == changes
    assert read(cut.replace(b"\n \n", b"\n\n")) == changes
    assert read(cut + OTHER)[:1] == changes
    assert "fewer lines" in refused(read, cut)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("pkg/", "pkg/"),
        ("a/python/pkg/", "b/python/pkg/"),
        ("i/src/pkg/", "w/src/pkg/"),
        ("/usr/lib/python3/dist-packages/pkg/",) * 2,
        ("a/root/pkg/python/pkg/", "b/root/pkg/python/pkg/"),
        ("pkg.orig/", "pkg/"),
        ("pkg-1.0/pkg/", "pkg-mine/pkg/"),
        ("a/", "b/"),
        ("./", "../../mine/"),
        ("old\\pkg\\", "C:\\work\\pkg\\"),
    ],
)
def test_any_prefix_serves_changed_and_added_files(read, a, b):
    diff = unified(a=f"{a}sub/mod.py", b=f"{b}sub/mod.py") + adding(f"{b}fresh/new.py")

    assert read(diff) == [CHANGE, FileChange("pkg/fresh/new.py", None, b"x = 1\n")]


@pytest.mark.parametrize(
    ("a", "b"),
    [(f"{PATH}.orig", PATH), (PATH, "/tmp/mine.py"), ("mod.py.bak", "mod.py"), ("mod.py",) * 2],
)
def test_a_diff_of_two_files(read, a, b):
    assert read(unified(a=a, b=b)) == [CHANGE]


def test_a_name_that_fits_in_two_folders_is_refused(root, read):
    write(root, {"pkg/twin/mod.py": OLD.decode()})

    assert "applies in: pkg/twin" in refused(read, unified(a="mod.py", b="mod.py"))


def test_a_test_is_not_taken_for_a_module_of_its_name(read):
    outside = unified(b"a\n", b"b\n", "a/tests/data.txt", "b/tests/data.txt")

    assert read(DIFF + outside + adding("b/tests/sub/new.py"))[1:] == [
        FileChange("tests/sub/new.py", None, b"x = 1\n")
    ]


def changing(path, prefixes=("a/", "b/"), old=b""):
    return unified(old, old + b"x = 1\n", prefixes[0] + path, prefixes[1] + path)


@pytest.mark.parametrize("prefixes", [("a/", "b/"), ("old/", "new/"), ("", "")])
@pytest.mark.parametrize("kind", ["installed", "checkout"])
@pytest.mark.parametrize("with_the_package", [True, False])
@pytest.mark.parametrize("folder", ["tests/sub", "tests/pkg/sub", "kernels/src/sub"])
def test_a_repositorys_other_folders_are_never_the_packages(
    root, read, prefixes, kind, with_the_package, folder
):
    write(root, {"pkg/sub/__init__.py": ""})
    if kind == "checkout":
        write(root, {"setup.py": "", f"{folder}/__init__.py": ""})
    old, new = prefixes
    diff = unified(a=old + PATH, b=new + PATH) if with_the_package else b""
    diff += changing(f"{folder}/__init__.py", prefixes)
    diff += b"".join(adding(f"{new}{folder}/test_{name}.py") for name in "abcd")

    paths = [change.path for change in read(diff)]

    assert [path for path in paths if path.startswith("pkg/")] == [PATH] * with_the_package
    assert f"{folder}/test_a.py" in paths


def test_a_repository_may_have_the_packages_name(read):
    diff = b"".join(
        changing(path, ("pkg.orig/", "pkg/"), b"a\n") for path in ("pkg/data.txt", "README")
    )

    assert [change.path for change in read(diff)] == ["pkg/data.txt"]


def test_a_vendored_copy_is_not_the_package(root, read):
    write(root, {"setup.py": "", f"vendor/{PATH}": OLD.decode()})

    assert read(unified(a=f"a/vendor/{PATH}", b=f"b/vendor/{PATH}"))[0].path == f"vendor/{PATH}"


@pytest.mark.parametrize("other", ["data.txt", "work/pkg/data.txt"])
def test_two_prefixes_in_one_diff_are_refused(read, other):
    diff = DIFF + unified(b"a\n", b"b\n", f"a/{other}", f"b/{other}")

    assert "could also mean pkg/data.txt" in refused(read, diff)


def test_a_picture_that_the_tree_has_no_place_for_stops_nothing(read):
    picture = b"diff --git a/docs/x.png b/docs/x.png\nindex 1..2\nBinary files a and b differ\n"

    assert read(picture + DIFF) == [CHANGE]


@pytest.mark.parametrize(
    "path", ["b/../out.py", "b/pkg/../../out.py", "/etc/cron.d/job", "../../out.py", "C:\\out.py"]
)
def test_no_path_leaves_the_target(read, path):
    assert "does not lead to a place inside the target" in refused(read, DIFF + adding(path))


LINK = b"diff --git a/pkg/l b/pkg/l\nnew file mode 120000\n" + adding("b/pkg/l")
REFUSED = {
    "": "this file is empty",
    "Just some words.\n": "no diff was found",
    DIFF.replace(SECOND, b"@@ -x +y @@"): "line 13 of the diff: `@@ -x +y @@` is not a hunk h",
    DIFF[: DIFF.index(b" line_23")]: "line 13 of the diff: this hunk has fewer lines",
    DIFF[: DIFF.index(b"-line_22")]: "line 13 of the diff: the hunk changes nothing",
    DIFF[: DIFF.index(b"@@")]: "line 1 of the diff: no hunk follows",
    DIFF.replace(b"+more = 1", b"wrapped\n+more = 1"): "line 9 of the diff: `wrapped` is inside",
    DIFF.replace(SECOND, b"words\n" + SECOND): "line 14 of the diff: this hunk follows neither",
    DIFF + b"\n+ a point\n": "line 13 of the diff: cannot tell whether the lines",
    DIFF + DIFF[DIFF.index(SECOND) :]: "overlaps the one of line 13",
    adding("b/pkg/new.py").replace(b"+1 @@", b"+1,5 @@"): "line 3 of the diff: this hunk has",
    DIFF + b"Only in b/pkg: new.py\n": "`Only in b/pkg: new.py`",
    DIFF + b"Binary files a/pkg/x.so and b/pkg/x.so differ\n": "b/pkg/x.so differ",
    DIFF + b"diff --git a/pkg/x b/pkg/x\nindex 1..2\nGIT binary patch\n": "binary data is cut off",
    b"Index: pkg/empty.py\n====\nIndex: x\n====\n" + DIFF: "no diff follows `Index: pkg/empty.py`",
    DIFF + b"Index: pkg/x.png\n====\nCannot display: binary\n": "does not have its content",
    DIFF + b"diff --gi": "the diff is cut off here",
    DIFF + b"-- \n2.1\nSubject: More\n---\n 1 file changed\n": "diffstat says `1 file changed`",
    DIFF + b"diff -r a/x b/x\n1c1\n< a\n---\n> b\n": "not a unified diff",
    DIFF + b"diff --git a/pkg/n.py b/pkg/n.py\nnew file mode 100644\nindex 0..ab\n": "no hunk",
    LINK: "pkg/l is a link",
    DIFF.replace(b" line_5 = 5", b" line_5 = 0"): "the file has no line `line_5 = 0` (line 3 of",
    DIFF.replace(b"mod.py", b"gone.py"): "pkg/sub/gone.py: the file does not exist",
    unified(NEW, OLD): "the diff is reversed, or is already applied",
    adding("b/pkg/data.txt"): "pkg/data.txt already exists",
    b"\xff\xfe-": "not valid UTF-16",
}


@pytest.mark.parametrize(("diff", "message"), REFUSED.items(), ids=REFUSED.values())
def test_what_has_no_one_reading_is_refused(read, diff, message):
    assert message in refused(read, diff if isinstance(diff, bytes) else diff.encode())


def test_a_diff_past_the_limit_is_refused(read):
    assert "larger than 10 MiB" in refused(read, DIFF.ljust(MAX_BYTES + 1))


def test_a_hunk_is_not_placed_by_a_guess(root, read):
    body = "    a = 1\n    b = 2\n"
    hunk = f"--- a/{PATH}\n+++ b/{PATH}\n@@ -50,2 +50,3 @@ %s\n     a = 1\n+    c = 3\n     b = 2\n"
    write(root, {PATH: f"class A:\n{body}class B:\n{body}class C: ...\n"})

    assert "places, at lines 2, 5" in refused(read, (hunk % "").encode())
    assert "not in `class C:`" in refused(read, (hunk % "class C:").encode())
    assert read((hunk % "class B:").encode())[0].new.splitlines()[5] == b"    c = 3"


def test_lines_are_not_appended_twice(root, read):
    (root / PATH).write_bytes(OLD + b"last = 1\n")

    assert "already applied" in refused(read, unified(new=OLD + b"last = 1\n"))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_new_lines_end_as_the_files_do(root, read, ending):
    old, new = (text.replace(b"\n", b"\r\n") for text in (OLD, NEW))
    (root / PATH).write_bytes(old)

    for diff in (DIFF, unified(old, new)):
        assert read(diff.replace(b"\n", ending)) == [FileChange(PATH, old, new)]


def test_what_git_and_diff_write(root, read, tmp_path):
    odd = 'pkg/naïve "x" y.txt'
    write(root, {"pkg/gone.py": "gone = 1\n", "pkg/two words.txt": "1\n", odd: "-- a\n"})
    work = commit_all(shutil.copytree(root, tmp_path / "work"))
    write(work, {"pkg/two words.txt": "2", odd: "++ b\nc\n", "pkg/new.py": "new = 1\n"})
    (work / "pkg/gone.py").unlink()
    (work / PATH).write_bytes(NEW)
    expected = {
        FileChange("pkg/gone.py", b"gone = 1\n", None),
        FileChange("pkg/new.py", None, b"new = 1\n"),
        FileChange("pkg/two words.txt", b"1\n", b"2"),
        FileChange(odd, b"-- a\n", b"++ b\nc\n"),
    }
    plain = subprocess.run(["diff", "-ruN", root / "pkg", work / "pkg"], capture_output=True)
    assert set(read(plain.stdout)) == {*expected, CHANGE}

    git(work, "add", "-A")
    git(
        work,
        "commit",
        "-qm",
        "First\n\nOnly in tests: a message.\n--- a\n+++ b\ndiff --git is used",
    )
    git(work, "mv", PATH, "pkg/moved.py")
    write(work, {"pkg/moved.py": f"{NEW.decode()}end = 1\n", "pkg/sub/__init__.py": ""})
    git(work, "add", "-A")
    git(work, "commit", "-qm", "Second")
    expected.add(FileChange("pkg/moved.py", OLD, NEW + b"end = 1\n", PATH))
    expected.add(FileChange("pkg/sub/__init__.py", None, b""))
    for command in ("format-patch --stdout HEAD~2", "diff HEAD~2", "diff --no-prefix HEAD~2"):
        assert set(read(git(work, *command.split()).encode())) == expected


def test_a_diff_that_is_cut_anywhere_is_refused_or_has_whole_hunks(read):
    results = set()
    for line_end in re.finditer(b"\n", DIFF):
        with suppress(PatchkitError):
            results.add(read(DIFF[: line_end.end()])[0].new)

    assert results == {NEW, OLD.replace(b"= 6\n", b"= 60\nmore = 1\n")}


def test_damage_never_gives_a_traceback(read):
    rename = b"diff --git a/x b/y\nrename from pkg/__init__.py\nrename to pkg/b.py\n"
    whole = b"Subject: [PATCH] =?UTF-8?q?x?=\n---\n" + DIFF + rename + OTHER + adding("b/pkg/n.py")
    junk = [b"", b"\n", b"\0", b"\xff", b'"', b"/", b"..", b"\\", b" ", b"@@", b"9" * 300, b"\r"]
    chance = random.Random(0)
    for _ in range(500):
        damaged = whole
        for _ in range(3):
            at = chance.randrange(len(damaged))
            damaged = damaged[:at] + chance.choice(junk) + damaged[at + chance.choice([0, 1, 20]) :]
        with suppress(PatchkitError):
            assert all(".." not in change.path.split("/") for change in read(damaged))


LINES = [b"a\n", b"b\n", b"\n", b" \n", b"--\n", b"-- x\n", b"+\n", b"@@\n", b"\\\n", b"\x0c\xff\n"]
TEXTS = st.builds(
    lambda lines, end: b"".join(lines) + end,
    st.lists(st.sampled_from(LINES), min_size=1, max_size=25),
    st.sampled_from([b"", b"z"]),
)


@settings(max_examples=200)
@given(TEXTS, TEXTS, st.integers(1, 3))
def test_a_diff_of_any_two_texts_gives_the_second(old, new, context):
    with tempfile.TemporaryDirectory() as folder:
        file = write(Path(folder), {PATH: ""}) / PATH
        file.write_bytes(b"top\n" + old)
        diff = unified(b"top\n" + old, b"top\n" + new + b".", context=context)

        assert read_changes(diff, Tree(file.parents[1]))[0].new == b"top\n" + new + b"."


@pytest.mark.parametrize("rest", [b" c\n", b"-c\n+d\n", OTHER])
def test_a_removed_dash_past_the_counts_is_no_signature(root, read, rest):
    write(root, {"pkg/list.txt": "a\n-\nc\n"})
    diff = b"--- a/pkg/list.txt\n+++ b/pkg/list.txt\n@@ -1 +1 @@\n-a\n+b\n--\n" + rest

    assert b"-" not in next(change.new for change in read(diff) if change.path == "pkg/list.txt")
