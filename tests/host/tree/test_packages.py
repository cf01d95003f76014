"""Any package can be the target, whatever its distribution is called."""

import shutil

import pytest

import patchkit
from patchkit import AddModule, Patch, Replace
from patchkit.host.dispatch import TargetSpec
from patchkit.host.folders import user_state
from patchkit.host.progress import silent
from patchkit.host.tree.find import any_tree
from patchkit.linediff import unified_diff
from patchkit.snapshots.scratch import unpacker
from support import cli, commit_all, contents, make_venv, refused, write

DISTRIBUTIONS = {
    "flashinfer_cubin-9.0": ["flashinfer_cubin/__init__.py"],
    "flashinfer_python-0.2": ["flashinfer/__init__.py", "flashinfer/part/mod.py"],
    "flashinfer_addon-8.0": ["flashinfer/addon.py"],
    "PyYAML-6.0": ["yaml/__init__.py", "yaml/part/mod.py"],
    "pillow-11.0": ["PIL/__init__.py", "PIL/part/mod.py"],
    "lone_space-3.0": ["lone/part/mod.py"],
    "shared_other-5.0": ["shared/other/__init__.py"],
    "shared_part-4.0": ["shared/part/__init__.py", "shared/part/mod.py"],
    "six-1.0": ["six.py"],
}


def patch_of(package):
    edits = [
        Replace(f"{package}.part.mod", "1", "2"),
        AddModule(f"{package}.part.new", "from . import mod"),
    ]
    return Patch(package, edits=edits)


@pytest.fixture
def site(tmp_path):
    site = make_venv(tmp_path / "venv")
    for name, files in DISTRIBUTIONS.items():
        write(site, dict.fromkeys(files, "VALUE = 1\n"))
        write(site, {f"{name}.dist-info/RECORD": "".join(f"{file},sha256=x,1\n" for file in files)})
    return site


@pytest.mark.parametrize(
    ("package", "distribution", "version"),
    [
        ("flashinfer", "flashinfer_python-0.2", "0.2"),
        ("yaml", "PyYAML-6.0", "6.0"),
        ("PIL", "pillow-11.0", "11.0"),
        ("lone", "lone_space-3.0", "3.0"),
        ("shared", "shared_part-4.0", None),
    ],
)
def test_a_package_is_found_with_its_version_and_record(
    site, package, distribution, version, monkeypatch
):
    venv, before = site.parents[2], contents(site)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))  # the system's Python may have a yaml too

    result = patchkit.apply(patch_of(package), target=venv, verify="import")

    assert (result.tree.kind, result.tree.version) == ("installed", version)
    assert f"{package}/part/new.py,,\n" in (site / f"{distribution}.dist-info/RECORD").read_text()
    for options in (
        {},
        {"target": venv},
        {"target": site},
        {"target": site / package},
        {"python": venv},
    ):
        assert [patch.state for patch in patchkit.status(**options).patches] == ["applied"]
    assert len(patchkit.diff().files) == 2
    assert patchkit.revert().reverted == [package]
    assert contents(site) == before
    assert patchkit.status(target=site / package).tree == result.tree


def test_a_package_that_another_user_patched_is_found(site, monkeypatch):
    venv = site.parents[2]
    patchkit.apply(patch_of("yaml"), python=venv)
    shutil.rmtree(user_state())
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))

    assert patchkit.status(python=venv).tree.package == "yaml"
    assert patchkit.revert().reverted == ["yaml"]
    assert "has patches" in cli("revert", "--target", venv).stdout


def test_in_a_shared_namespace_only_the_owners_upgrade_counts(site):
    patchkit.apply(patch_of("shared"), target=site, verify="static")
    write(site, {"shared/part/mod.py": "VALUE = 2\nMINE = 1\n"})

    for old, state in (("shared_other-5.0", "edited"), ("shared_part-4.0", "lost")):
        (site / f"{old}.dist-info").rename(site / f"{old}.1.dist-info")
        assert patchkit.status().patches[0].state == state


@pytest.mark.parametrize("option", ["target", "python"])
def test_a_single_file_is_patched_like_a_package(site, option, tmp_path):
    where, before = {option: site.parents[2]}, contents(site)
    diff = tmp_path / "fix.diff"
    diff.write_bytes(unified_diff("six.py", b"VALUE = 1\n", b"VALUE = 2\n"))
    command = [site.parents[2] / "bin/python", "-Bc", "import six; exit(six.VALUE)"]

    for patch in (Patch("p", edits=[Replace("six", "1", "2")]), diff):
        assert patchkit.run(patch, command=command, **where).returncode == 2
        result = patchkit.apply(patch, **where)
        assert (result.tree.version, result.verification.levels) == ("1.0", {"six": "imported"})
        assert (site / "six.py").read_text() == "VALUE = 2\n"
        assert patchkit.status(**where).patches[0].state == "applied"
        patchkit.revert(**where)
        assert contents(site) == before


def test_a_packages_folder_as_the_target_takes_only_its_own_patches(site):
    patches = patch_of("yaml"), patch_of("PIL")

    result = patchkit.apply(*patches, target=site / "PIL", verify="static")
    assert [patch.outcome for patch in result.patches] == ["not for this tree", "applied"]


@pytest.mark.parametrize("marker", ["src/lib/__init__.py", "src/lib/x.py"])
def test_a_repository_is_not_taken_for_the_package_of_its_name(tmp_path, marker):
    files = [marker, "src/lib/part/mod.py", "tests/__init__.py", "utils/check.py"]
    root = commit_all(write(tmp_path / "lib", dict.fromkeys(files, "VALUE = 1\n")))

    for target in (root, root / "src", root / "src/lib"):
        assert any_tree(TargetSpec(target), unpacker(silent)).folder == root / "src/lib"
    assert patchkit.apply(patch_of("lib"), target=root, verify="static").tree.root == root
    assert patchkit.revert(target=root / "src").reverted == ["lib"]


def test_with_no_patch_to_go_on_the_package_is_chosen_or_asked_for(site):
    def found(target, *likely):
        return any_tree(TargetSpec(target), unpacker(silent), likely).package

    assert found(site.parents[2], "json", "absent", "yaml", "PIL") == "yaml"
    assert found(site / "shared") == "shared"
    assert f"--target {site}/yaml" in refused(found, site)
    assert f"did you mean --target {site}/yaml?" in refused(found, site / "yaml" / "part")
    write(site, {"vllm/__init__.py": ""})
    assert found(site) == "vllm"


def test_a_diff_finds_a_single_file_that_no_record_lists(site, tmp_path):
    write(site, {"loose.py": "A = 1\n"})
    (tmp_path / "fix.diff").write_bytes(unified_diff("loose.py", b"A = 1\n", b"A = 2\n"))

    assert list(patchkit.apply(tmp_path / "fix.diff", target=site).files) == ["loose.py"]
