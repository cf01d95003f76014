"""Input past a stated limit is refused, in a process with little memory and time."""

import os
import re
import zipfile

import libcst
import pytest

import patchkit
from patchkit import (
    AddImport,
    AddKeyword,
    AddModule,
    AddParameter,
    Insert,
    Replace,
    ReplaceText,
    Transform,
    Wrap,
)
from patchkit.authoring.diffs.decoding import MAX_LINES
from patchkit.authoring.diffs.reading import DiffFile
from patchkit.snapshots import wheel
from patchkit.syntax.source import MAX_BYTES, MAX_DEPTH
from support import FILE, contents, write
from support.limits import MIB, MORE_MEMORY, apply, capped, module, refusal_text


class Renaming(libcst.CSTTransformer):
    def leave_Name(self, original_node, updated_node):
        return updated_node.with_changes(value="b" if updated_node.value == "a" else "print")


SHAPES = {
    "operators": lambda n: " + ".join(["a"] * n),
    "conditions": lambda n: " or ".join(["a"] * n),
    "calls": lambda n: "a" + ".b()" * (n // 2),
    "choices": lambda n: "a if b else " * n + "a",
    "signs": lambda n: "-" * n + "a",
    "strings": lambda n: "'a' " * n,
}
WRAP_STATEMENT = Wrap("pkg.mod:f", "print(...)", "with b: ...")  # libcst must read all of it
EDITS = [
    AddKeyword("pkg.mod:f", "print(...)", "end=b"),
    WRAP_STATEMENT,
    Wrap("pkg.mod:f", "print(...)", "str(...)"),
    Insert("pkg.mod:f", "b += 1", at="start"),
    Replace("pkg.mod:f", "print(nothing_like_it)", "b"),
    AddParameter("pkg.mod:f", "c=0"),
    Transform("pkg.mod:f", Renaming()),
    ReplaceText(FILE, "print(", "print(b, "),
]


def each_edit(root, must_refuse):
    for edit in EDITS:
        said = refusal_text(apply, root, edit)
        is_refused = said is not None and "not found" not in said
        assert not is_refused or re.search("nested too deeply|libcst cannot read", said), said
        if must_refuse is not None and edit is WRAP_STATEMENT:
            assert is_refused == must_refuse, said


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("length", [MAX_DEPTH - 10, 900, 20_000])
def test_a_long_chain_is_edited_or_refused(tmp_path, shape, length):
    root = module(tmp_path, SHAPES[shape](length))

    assert capped(each_edit, root, length > MAX_DEPTH) is None


@pytest.mark.parametrize(("depth", "must_refuse"), [(60, False), (190, None)])
@pytest.mark.parametrize("brackets", ["[]", ("a(", ")"), ("a[", "]")])
def test_deep_brackets_are_edited_or_refused(tmp_path, brackets, depth, must_refuse):
    root = module(tmp_path, brackets[0] * depth + "a" + brackets[1] * depth)

    assert capped(each_edit, root, must_refuse) is None


@pytest.mark.parametrize("length", [400, 1500, 50_000])
def test_a_long_chain_of_elifs_is_refused(tmp_path, length):
    text = "a = 1\nif a: pass\n" + "elif a: pass\n" * length
    root = write(tmp_path, {"pkg/__init__.py": "", FILE: text})

    assert "nested too deeply" in capped(apply, root, AddImport("pkg.mod", "import os"))


def new_code(root, shape, length):
    code = SHAPES[shape](length)
    for make in (
        lambda: Insert("pkg.mod:f", f"b = {code}", at="start"),
        lambda: Insert("pkg.mod:f", f"b = {code}", after="nothing_like_it"),
        lambda: Replace("pkg.mod:f", "print(a)", code),
        lambda: AddKeyword("pkg.mod:f", "print(...)", f"end={code}"),
        lambda: AddParameter("pkg.mod:f", f"c={code}"),
    ):
        assert refusal_text(lambda make=make: apply(root, make()))


@pytest.mark.parametrize("shape", ["operators", "conditions"])
@pytest.mark.parametrize("length", [900, 10_000])
def test_new_code_has_the_same_limit(tmp_path, shape, length):
    assert capped(new_code, module(tmp_path, "a"), shape, length) is None


def test_deep_code_does_not_stop_an_edit_of_another_function(tmp_path):
    text = f"def f(a):\n    return {SHAPES['operators'](900)}\n\n\nb = 1\n\n\ndef g():\n    pass\n"
    root = write(tmp_path, {"pkg/__init__.py": "", FILE: text})

    assert capped(apply, root, AddParameter("pkg.mod:g", "c=0")) is None


@pytest.mark.parametrize(
    "edit", [AddImport("pkg.mod", "import os"), ReplaceText(FILE, "first", "second")]
)
def test_a_module_past_the_size_is_refused(tmp_path, edit):
    text = "first = 1\n" + "a,a,a,a\n" * (MAX_BYTES // 8)
    before = contents(root := write(tmp_path, {"pkg/__init__.py": "", FILE: text}))

    said = capped(apply, root, edit)

    assert "larger than 5 MiB" in said
    assert FILE in said
    assert contents(root) == before


def test_a_module_larger_than_memory_is_not_read(tree):
    os.truncate(tree / FILE, 10 * MORE_MEMORY)

    assert "larger than 64 MiB" in capped(apply, tree, AddImport("pkg.mod", "import re"))


def test_a_chain_that_would_crash_python_3_10_is_refused(tmp_path):
    root = module(tmp_path, SHAPES["operators"](200_000))

    assert "nested too deeply" in capped(apply, root, AddImport("pkg.mod", "import re"))


def test_a_module_cannot_be_added_or_grown_past_the_size(tree):
    filler = "#" * MAX_BYTES + "\n"

    assert "larger than 5 MiB" in capped(apply, tree, AddModule("pkg.new", filler))
    assert "larger than 5 MiB" in capped(
        apply, tree, ReplaceText(FILE, "import os\n", f"import os\n{filler}")
    )


def test_a_module_of_just_that_size_is_edited(tmp_path):
    text = "first = 1\n".ljust(MAX_BYTES, "#")
    root = write(tmp_path, {"pkg/__init__.py": "", FILE: text})

    assert capped(apply, root, Replace("pkg.mod", "1", "2")) is None


LONG_LINES = {
    "only in": b"Only in " + b"/" * MIB,
    "only in, in a mail": b"Subject: x\nOnly in " + b"/" * MIB,
    "file kinds": b"File " + b" is a " * MIB,
    "subject": b"Subject: " + b"=?a?q?[ " * MIB,
    "quoted name": b'diff --git "' + b"\\a" * 4 * MIB,
    "date": b"--- a\t" + b"Jan  1 " * MIB + b"\n+++ b\n",
    "hunk header": b"--- a\n+++ b\n@@" + b" " * MIB + b"x",
    "empty lines": b"\n" * (MAX_LINES + 1),
}


@pytest.mark.parametrize("name", LONG_LINES)
def test_a_diff_of_long_or_many_lines_is_refused(name):
    assert "a.diff" in capped(DiffFile.read, LONG_LINES[name], "a.diff")


def local_wheel(tmp_path, monkeypatch, sizes, method=zipfile.ZIP_DEFLATED):
    """Each member is a few bytes, and claims its size."""
    with zipfile.ZipFile(tmp_path / "pkg-1.0-py3-none-any.whl", "w") as archive:
        names = [f"pkg/m{number}.py" for number in range(len(sizes))]
        archive.writestr("pkg-1.0.dist-info/RECORD", "".join(f"{name},x,1\n" for name in names))
        for name, size in zip(names, sizes, strict=True):
            archive.writestr(name, "a = 1\n", method)
            archive.getinfo(name).file_size = size
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


@pytest.mark.parametrize(
    ("sizes", "method", "said"),
    [
        ([wheel.MAX_MEMBER_BYTES + 1], zipfile.ZIP_DEFLATED, "more than 64 MiB"),
        ([60 * MIB] * 18, zipfile.ZIP_DEFLATED, "more than 1024 MiB"),
        ([6], zipfile.ZIP_BZIP2, "other than deflate"),
    ],
)
def test_a_wheel_past_the_size_is_refused(index, tmp_path, monkeypatch, sizes, method, said):
    local_wheel(tmp_path, monkeypatch, sizes, method)

    assert said in capped(patchkit.add_snapshots, "pkg==1.0")


def test_a_member_is_not_unpacked_past_the_size_that_it_claims(tmp_path):
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("a.py", "w") as member:
            for _ in range(MORE_MEMORY // MIB // 2 + 20):  # zlib holds its output twice
                member.write(bytes(MIB))
        archive.getinfo("a.py").file_size = 10

    with pytest.raises(zipfile.BadZipFile):
        capped(read_member, tmp_path / "zip")


def read_member(file):
    with zipfile.ZipFile(file) as archive:
        wheel._read_member(archive, "a.py")
