"""Hand edits in an installed tree or a scratch copy, and where their originals come from."""

import pytest

import patchkit
from patchkit import Insert, Patch
from support import refused, write
from support.hand_edits import (
    MODULE,
    RELEASE,
    add_field,
    assert_managed,
    change,
    copy_of,
    files_of,
    install,
)
from support.index_server import make_wheel


@pytest.fixture
def package(tmp_path):
    return install(tmp_path / "site")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "mine.py"


@pytest.fixture
def offline(index, monkeypatch):
    return lambda: monkeypatch.setenv("PIP_NO_INDEX", "1")


@pytest.mark.parametrize("is_pinned", [True, False])
def test_record_tells_what_was_changed_added_and_removed(index, package, out, is_pinned):
    index.publish("1.0", RELEASE)
    if is_pinned:
        patchkit.add_snapshots("pkg")
    record = package.parent / "pkg-1.0.dist-info/RECORD"
    pristine, rows = files_of(package), record.read_text()
    add_field(package)
    change(package / "table.json", "16", "32")
    (package / "old.py").unlink()
    write(package, {"tuned/h100.json": "{}\n"})
    mine = files_of(package)

    result = patchkit.capture(out=out, target=package, manage=True)

    assert result.files == {
        "pkg/mod.py": "changed",
        "pkg/old.py": "removed",
        "pkg/table.json": "changed",
        "pkg/tuned/h100.json": "added",
    }
    assert (files_of(package), result.saved) == (mine, None)
    assert "pkg/tuned/h100.json" in record.read_text()
    assert_managed(out, package, pristine)
    assert record.read_text() == rows


def test_other_peoples_files_and_libraries_are_passed_over(offline, package, out):
    offline()
    plugin = {"pkg/plugin.py": "", "plugin-2.dist-info/RECORD": "pkg/plugin.py,sha256=x,0\n"}
    write(package.parent, plugin)
    write(package, {"_C.abi3.so": "rebuilt", "mod.py.bak": "", "new.py": "", "a.pyc": ""})

    result = patchkit.capture(out=out, target=package)

    assert list(result.files) == ["pkg/new.py"]
    assert result.passed_over == {
        "*.pyc": "bytecode",
        "pkg/_C.abi3.so": "compiled",
        "pkg/mod.py.bak": "an editor's backup",
        "pkg/plugin.py": "installed by plugin",
    }


def test_files_that_an_installer_linked_are_no_edits(index, package, out, tmp_path):
    index.publish("1.0", RELEASE)
    (package / "old.py").symlink_to((package / "old.py").rename(tmp_path / "cached"))
    add_field(package)

    result = patchkit.capture(out=out, target=package)

    assert (list(result.files), result.passed_over) == (["pkg/mod.py"], {})


def test_a_scratch_copy_needs_no_index_and_lacks_no_file(index, offline, out):
    index.publish("1.0", RELEASE)
    patchkit.add_snapshots("pkg")
    offline()
    package = patchkit.status(target="pkg==1.0").tree.folder
    pristine = files_of(package)
    add_field(package)

    assert list(patchkit.capture(out=out, target="pkg==1.0", manage=True).files) == ["pkg/mod.py"]
    assert_managed(out, package, pristine)


def test_a_patch_s_backups_serve_as_originals(offline, package, out):
    offline()
    patchkit.apply(Patch("other", edits=[Insert("pkg.mod", "X = 1", at="end")]), target=package)
    add_field(package)

    assert len(patchkit.capture(out=out, target=package).patch.edits) == 1


@pytest.mark.parametrize("kind", ["wheel", "tree"])
def test_offline_the_error_leads_to_a_base(offline, package, out, tmp_path, kind):
    offline()
    (tmp_path / "wheel").write_bytes(make_wheel("1.0", RELEASE))
    pristine = files_of(copy_of(package, tmp_path / "tree"))
    add_field(package)

    error = refused(patchkit.capture, out=out, target=package)
    patchkit.capture(out=out, target=package, base=tmp_path / kind, manage=True)

    assert "the original of pkg/mod.py" in error
    assert "--base" in error
    assert_managed(out, package, pristine)


def test_a_local_build_takes_only_originals_that_have_its_hashes(index, tmp_path, out):
    index.publish("1.0", RELEASE)
    package = install(tmp_path / "site", "1.0+cu128", {**RELEASE, "pkg/old.py": "OLD = 128\n"})
    add_field(package)
    change(package / "old.py", "128", "129")

    error = refused(patchkit.capture, out=out, target=package)
    result = patchkit.capture(out=out, target=package, exclude=["pkg/old.py"])

    assert ("pkg/old.py" in error, "pkg/mod.py" in error, "--base" in error) == (True, False, True)
    assert (list(result.files), result.passed_over) == (["pkg/mod.py"], {"pkg/old.py": "excluded"})


def test_a_version_that_no_index_has_is_refused(index, tmp_path, out):
    index.publish("1.0", RELEASE)
    patchkit.add_snapshots("pkg")
    add_field(package := install(tmp_path / "site", "1.1.dev3"))

    assert "--base" in refused(patchkit.capture, out=out, target=package)
    assert patchkit.capture(out=out, target=package, base="pkg==1.0").base == "pkg==1.0"


def test_a_base_that_is_not_pristine_is_refused(package, out, tmp_path):
    base = install(tmp_path / "base", files={**RELEASE, "pkg/mod.py": f"{MODULE}X = 1\n"})
    add_field(package)

    assert "not as RECORD has it" in refused(patchkit.capture, out=out, target=package, base=base)


def test_the_index_is_asked_for_the_distribution_s_name(index, package, out):
    index.wheels["pkgpy-1.0-py3-none-any.whl"] = make_wheel("1.0", RELEASE)
    (package.parent / "pkg-1.0.dist-info").rename(package.parent / "pkgpy-1.0.dist-info")
    add_field(package)

    assert list(patchkit.capture(out=out, target=package).files) == ["pkg/mod.py"]


def test_a_plain_tree_needs_a_base(tree, out):
    add_field(tree / "pkg")

    assert "neither git nor a RECORD" in refused(patchkit.capture, out=out, target=tree / "pkg")


def test_a_new_script_stays_executable(index, package, out):
    index.publish("1.0", RELEASE)
    write(package, {"run.sh": "true\n", "plain.sh": "false\n"})
    (package / "run.sh").chmod(0o755)

    edits = patchkit.capture(out=out, target=package).patch.edits

    assert {edit.path: edit.executable for edit in edits} == {
        "pkg/run.sh": True,
        "pkg/plain.sh": False,
    }


def test_finding_no_edits_points_to_the_other_packages(index, package, out):
    index.publish("1.0", RELEASE)

    assert "that package's folder" in refused(patchkit.capture, out=out, target=package)
