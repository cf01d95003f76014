"""`wheel`: the result installs with the real pip and uv, and its RECORD is true."""

import csv
import io
import zipfile

import pytest

import patchkit
from patchkit import AddField, AddFile, Insert, MoveFile, Patch, Variant
from patchkit.host.tree.distribution import record_hash
from support import cli, cli_json, make_venv, refused, write
from support.installers import pip, run, uv_pip, wheel_in

FIELD = Patch("field", edits=[AddField("pkg.mod:Args", "extra: int = 7", after="first")])
KERNEL_DIFF = """\
--- a/pkg/kernel.cu
+++ b/pkg/kernel.cu
@@ -1 +1 @@
-int threads = 128;
+int threads = 256;
"""


@pytest.fixture
def original(tmp_path):
    files = {
        "pkg/kernel.cu": "int threads = 128;\n",
        "pkg/größe.json": "{}\n",
        "pkg/__pycache__/mod.cpython-311.pyc": "stale",
        "pkg-1.0.data/scripts/pkg-tool": "#!python\n",
        "pkg-1.0.dist-info/RECORD.jws": "signature",
    }
    return wheel_in(tmp_path, files)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def assert_record_is_true(path):
    files = members(path)
    [record] = [name for name in files if name.endswith(".dist-info/RECORD")]
    listed = {name: rest for name, *rest in csv.reader(io.StringIO(files[record].decode()))}
    actual = {name: [record_hash(content), str(len(content))] for name, content in files.items()}
    assert listed == actual | {record: ["", ""]}


@pytest.mark.parametrize("installer", [pip, uv_pip])
def test_the_patched_wheel_installs(installer, original, tmp_path):
    result = patchkit.wheel(FIELD, target=original, out=tmp_path / "dist")

    make_venv(venv := tmp_path / "venv")
    installer(venv, "install", "--find-links", tmp_path / "dist", "pkg==1.0")
    script = "import importlib.metadata as m, pkg.mod; print(m.version('pkg'), pkg.mod.Args.extra)"
    assert run(venv / "bin/python", "-c", script).split() == [result.version, "7"]
    assert (venv / "bin/pkg-tool").exists()
    assert result.version.startswith("1.0+patched.")
    assert result.verification.levels == {"pkg.mod": "imported"}
    assert list((tmp_path / "dist").iterdir()) == [result.path]


def test_files_of_every_kind_change_and_the_rest_stay(original, tmp_path):
    (diff := tmp_path / "threads.patch").write_text(KERNEL_DIFF)
    files = [
        AddFile("pkg/start.sh", "#!/bin/sh\n", executable=True),
        MoveFile("pkg/größe.json", to="pkg/size.json"),
    ]

    result = patchkit.wheel(FIELD, diff, Patch("files", edits=files), target=original, out=tmp_path)

    assert_record_is_true(result.path)
    before, after = members(original), members(result.path)
    assert after["pkg/kernel.cu"] == b"int threads = 256;\n"
    assert after["pkg/size.json"] == b"{}\n"
    assert after["pkg/_C.abi3.so"] == before["pkg/_C.abi3.so"]
    assert not [name for name in after if name.endswith((".pyc", ".jws", "größe.json"))]
    with zipfile.ZipFile(result.path) as archive:
        assert archive.getinfo("pkg/start.sh").external_attr >> 16 == 0o100755
        assert archive.getinfo("pkg/mod.py").external_attr >> 16 == 0o100644


def test_the_same_patches_give_the_same_bytes_and_others_another_version(original, tmp_path):
    first, second = (patchkit.wheel(FIELD, target=original, out=tmp_path / name) for name in "ab")
    other = Patch("field", edits=[AddField("pkg.mod:Args", "extra: int = 8", after="first")])

    assert first.path.read_bytes() == second.path.read_bytes()
    assert patchkit.wheel(other, target=original, out=tmp_path).version != first.version


def test_a_local_version_is_extended(tmp_path):
    original = wheel_in(tmp_path, {}, version="1.0+cu129")

    result = patchkit.wheel(FIELD, target=original, out=tmp_path, verify="static")

    assert result.version.startswith("1.0+cu129.patched.")
    assert_record_is_true(result.path)


def test_a_wheel_that_was_written_to_a_pipe_is_copied_whole(original, tmp_path):
    class Pipe(io.BytesIO):
        def seek(self, *arguments):
            raise OSError("not seekable")

    with zipfile.ZipFile(pipe := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members(original).items():
            archive.writestr(name, content)
    original.write_bytes(pipe.getvalue())

    result = patchkit.wheel(FIELD, target=original, out=tmp_path / "dist", verify="static")

    assert_record_is_true(result.path)
    make_venv(tmp_path / "venv")
    uv_pip(tmp_path / "venv", "install", result.path)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (AddField("pkg.mod:Missing", "extra: int = 7", after="first"), ".whl/pkg/mod.py"),
        (Insert("pkg.mod:Args", "broken = 1 / 0", after="first = 1"), "ZeroDivisionError"),
        (AddFile("pkg/kernel.cu", "int threads = 128;\n"), "already has these changes"),
    ],
)
def test_a_patch_that_fails_writes_nothing(edit, cause, original, tmp_path):
    patch = Patch("bad", edits=[edit])

    assert cause in refused(patchkit.wheel, patch, target=original, out=tmp_path / "dist")
    assert not (tmp_path / "dist").exists()


@pytest.mark.parametrize("damage", ["cut short", "flipped byte", "outside", "renamed", "missing"])
def test_a_bad_wheel_is_refused(damage, original, tmp_path):
    content = original.read_bytes()
    if damage == "cut short":
        original.write_bytes(content[:-40])
    elif damage == "flipped byte":
        original.write_bytes(content.replace(b"pkg/mod.py", b"pkg/mod.pz", 1))
    elif damage == "outside":
        with zipfile.ZipFile(original, "a") as archive:
            archive.writestr("../escaped.py", "")
    elif damage == "renamed":
        original = original.rename(tmp_path / "pkg.whl")
    else:
        original.unlink()

    assert "wheel" in refused(patchkit.wheel, FIELD, target=original, out=tmp_path / "dist")
    assert not (tmp_path / "dist").exists()


def test_the_command_takes_a_diff(original, tmp_path):
    write(tmp_path, {"threads.patch": KERNEL_DIFF + KERNEL_DIFF.replace("kernel.cu", "gone.cu")})
    arguments = ["wheel", "threads.patch", "--target", original, "--out", "dist"]
    arguments += ["--exclude", "pkg/gone.cu"]

    document = cli_json(*arguments, cwd=tmp_path)

    assert document["files"] == {"pkg/kernel.cu": "changed"}
    assert cli(*arguments, cwd=tmp_path).stdout.split()[-2:] == ["Wrote", document["wheel"]]


def test_a_patch_with_no_variant_for_the_release_is_an_error(original, tmp_path):
    variant = Variant("new", [AddFile("pkg/new.txt", "new\n")], when=("pkg.mod:Future",))
    future, out = Patch("future", variants=[variant]), tmp_path / "dist"

    assert "no variant" in refused(patchkit.wheel, FIELD, future, target=original, out=out)
    assert not out.exists()


def test_a_patch_for_another_package_is_skipped(original, tmp_path):
    result = patchkit.wheel(FIELD, "json-args", target=original, out=tmp_path, verify="static")

    assert [patch.outcome for patch in result.patches] == ["applied", "not for this tree"]


@pytest.mark.parametrize("is_one_diff", [True, False])
def test_all_the_packages_of_a_wheel_are_patched(is_one_diff, tmp_path):
    files = {"pkg/kernel.cu": "int threads = 128;\n", "other/__init__.py": "SIZE = 1\n"}
    other = "--- a/other/__init__.py\n+++ b/other/__init__.py\n@@ -1 +1 @@\n-SIZE = 1\n+SIZE = 2\n"
    diffs = {"a.patch": KERNEL_DIFF, "b.patch": other}
    folder = write(tmp_path / "diffs", {"a.patch": KERNEL_DIFF + other} if is_one_diff else diffs)

    result = patchkit.wheel(folder, target=wheel_in(tmp_path, files), out=tmp_path / "dist")

    assert members(result.path)["pkg/kernel.cu"] == b"int threads = 256;\n"
    assert members(result.path)["other/__init__.py"] == b"SIZE = 2\n"
    assert result.verification.levels == {"other": "imported"}
    assert_record_is_true(result.path)
