"""Trees as the real pip, uv, conda and git leave them."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import setuptools

import patchkit
from patchkit import AddModule, Check, Insert, Patch, Replace
from support import commit_all, contents, git, make_venv, refused, tools, write
from support.index_server import make_wheel
from support.installers import conda_package, micromamba, pip, run, uv_pip, wheel_in

FILES = {"pkg/__init__.py": "", "pkg/value.py": "VALUE = 1\n"}
# Of the same size, which is all that bytecode from the same second goes by.
PATCH = Patch("a", edits=[Replace("pkg.value", "1", "2"), AddModule("pkg.sub.new", "X = 1\n")])
IMPORTED = {"pkg.value": "imported", "pkg.sub.new": "imported"}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


def value_in(environment, *options):
    code = "import pkg.value; print(pkg.value.VALUE)"
    return int(run(environment / "bin" / "python", *options, "-c", code))


def sources(folder):
    return {path: entry for path, entry in contents(folder).items() if "__pycache__" not in path}


@pytest.fixture
def wheel(tmp_path):
    return wheel_in(tmp_path, FILES)


@pytest.fixture
def venv(tmp_path):
    return tmp_path / "sérving env"


@pytest.fixture
def site(venv):
    return make_venv(venv)


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_uvs_cache_and_a_sibling_environment_stay_clean(venv, site, wheel, tmp_path, mode):
    sibling, cache = tmp_path / "sibling", tmp_path / "uv-cache"
    make_venv(sibling)
    for environment in (venv, sibling):
        uv_pip(environment, "install", "--link-mode", mode, wheel)
    [cached] = cache.glob("archive-*/*/pkg/value.py")
    assert cached.samefile(site / "pkg" / "value.py")
    before = [sources(folder) for folder in (cache, sibling, site)]

    assert patchkit.apply(PATCH, target=venv).verification.levels == IMPORTED

    assert (value_in(venv), value_in(sibling)) == (2, 1)
    assert [sources(folder) for folder in (cache, sibling)] == before[:2]
    assert b"pkg/sub/new.py" in (site / "pkg-1.0.dist-info" / "RECORD").read_bytes()
    assert not patchkit.status(target=sibling).patches
    patchkit.revert()
    assert [sources(folder) for folder in (cache, sibling, site)] == before
    assert value_in(venv) == 1
    patchkit.apply(PATCH, target=venv)
    uv_pip(venv, "install", "--reinstall", "--link-mode", mode, wheel)
    assert value_in(venv) == 1


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_linked_record_is_replaced_too(venv, site, wheel, tmp_path, link):
    """uv gives each environment a RECORD of its own. `cp -al` and conda do not."""
    uv_pip(venv, "install", wheel)
    record = site / "pkg-1.0.dist-info" / "RECORD"
    link(shared := record.rename(tmp_path / "RECORD"), record)
    before = shared.read_bytes()

    patchkit.apply(PATCH, target=venv, verify="static")
    assert record.read_bytes() != before == shared.read_bytes()
    patchkit.revert()
    assert record.read_bytes() == before == shared.read_bytes()


@pytest.mark.parametrize("installer", [pip, uv_pip])
def test_an_uninstall_leaves_nothing_that_imports_or_is_listed(venv, site, wheel, installer):
    installer(venv, "install", wheel)
    patchkit.apply(PATCH, target=venv)
    run(venv / "bin" / "python", "-c", "import pkg.sub.new")

    installer(venv, "uninstall", "pkg")

    left = "import importlib.util as u, importlib.metadata as m; "
    left += "print(u.find_spec('pkg'), *m.distributions())"
    assert run(venv / "bin" / "python", "-c", left) == "None\n"
    assert patchkit.status().tree.kind == "uninstalled"
    assert patchkit.revert(target=venv).reverted == ["a"]
    assert list(site.iterdir()) == []


@pytest.mark.parametrize(
    ("installer", "layout", "kind"),
    [(pip, "src", "*.pth"), (uv_pip, "python", "*.pth"), (uv_pip, ".", "*finder.py")],
)
def test_an_editable_install_is_patched_at_its_source(
    venv, site, tmp_path, installer, layout, kind
):
    project = f"""
        [project]
        name = "pkg"
        version = "1.0"
        [tool.setuptools.packages.find]
        where = ["{layout}"]
        """
    root = write(tmp_path / "my répo", {"pyproject.toml": project})
    write(root / layout, FILES)
    backend = Path(setuptools.__file__).parents[1]
    installer(venv, "install", "--no-build-isolation", "--editable", root, PYTHONPATH=backend)
    assert [path.match(kind) for path in site.glob("__editable__*")].count(True) == 1
    assert any(site.glob("*finder.py")) == (layout == ".")
    commit_all(root)
    before = sources(site)

    result = patchkit.apply(PATCH, target=venv)

    assert (result.tree.root, result.tree.kind) == (root, "checkout")
    assert result.verification.levels == IMPORTED
    assert value_in(venv, "-B") == 2
    assert sources(site) == before
    assert patchkit.revert(python=venv / "bin" / "python").reverted == ["a"]
    assert git(root, "status", "--porcelain") == ""


def test_a_venv_inside_an_unrelated_checkout_is_an_install(venv, site, wheel, tmp_path):
    uv_pip(venv, "install", "--link-mode", "copy", wheel)
    git(commit_all(tmp_path), "tag", "v9.9")

    tree = patchkit.apply(PATCH, target=venv).tree

    assert (tree.kind, tree.version, tree.root) == ("installed", "1.0", site)
    assert ".patchkit" not in git(tmp_path, "status", "--porcelain")
    assert "against pkg 1.0" in refused(patchkit.capture, out=tmp_path / "p.py", target=venv)
    patchkit.revert()
    assert git(tmp_path, "status", "--porcelain") == ""


@as_root
def test_a_checkout_that_git_refuses_for_its_owner(tmp_path):
    root = commit_all(write(tmp_path / "theirs", FILES))
    for path in (root, *root.rglob("*")):
        os.chown(path, 1234, 1234)
    before = contents(root)

    assert patchkit.apply(PATCH, target=root).tree.kind == "checkout"
    assert {path.stat().st_uid for path in root.rglob("*")} == {1234}
    assert "dubious ownership" in refused(patchkit.capture, out=tmp_path / "p.py", target=root)
    patchkit.revert()
    assert contents(root) == before


@as_root
def test_read_only_files_of_another_user_stay_so(venv, site, wheel):
    uv_pip(venv, "install", "--link-mode", "copy", wheel)
    for path in (site, *site.rglob("*")):
        os.chown(path, 1234, 5678)
        path.chmod(0o750 if path.is_dir() else 0o440)
    before = contents(site)

    patchkit.apply(PATCH, target=venv)

    assert {path: contents(site)[path][0] for path in before} == {
        path: entry[0] for path, entry in before.items()
    }
    assert {(path.stat().st_uid, path.stat().st_gid) for path in site.rglob("*")} == {(1234, 5678)}
    patchkit.revert()
    assert contents(site) == before
    assert {(path.stat().st_uid, path.stat().st_gid) for path in site.rglob("*")} == {(1234, 5678)}


@pytest.mark.parametrize("options", [(), ("-O",)])
def test_bytecode_of_the_same_size_and_second_is_not_used(venv, site, wheel, options):
    uv_pip(venv, "install", "--compile-bytecode", wheel)
    source = site / "pkg" / "value.py"
    second = (source.stat().st_mtime,) * 2
    assert value_in(venv, *options) == 1

    patchkit.apply(PATCH, target=venv)
    os.utime(source, second)
    assert value_in(venv, *options) == 2
    patchkit.revert()
    os.utime(source, second)
    assert value_in(venv, *options) == 1


def test_finding_a_tree_imports_none_of_it(venv, site, tmp_path):
    uv_pip(venv, "install", wheel_in(tmp_path, FILES | {"pkg/__init__.py": "raise SystemExit(1)"}))

    assert patchkit.apply(PATCH, python=venv, verify="static").tree.root == site


@pytest.fixture(scope="module")
def clone():
    """Linked file by file, as `conda create --clone` would, so it shares the package cache."""
    original = tools.environment("python3.10")
    with tempfile.TemporaryDirectory(dir=tools.CACHE.resolve()) as folder:
        run("cp", "-al", original, prefix := Path(folder, "env"))
        yield prefix


@pytest.fixture
def conda(clone, tmp_path):
    """With `pkg` in it, from a package cache beside it."""
    in_conda(clone, "install", "--offline", conda_package(tmp_path, "1.0", FILES))
    yield clone
    in_conda(clone, "remove", "--force", "pkg")
    for name in ("pkg", ".patchkit"):
        shutil.rmtree(clone / "lib" / "python3.10" / "site-packages" / name, ignore_errors=True)


def in_conda(prefix, command, *arguments):
    """With a home of its own, since it lists each environment there."""
    micromamba(prefix.parent, command, "--prefix", prefix, *arguments, HOME=prefix.parent)


@pytest.mark.parametrize("host", [None, "box"])
def test_conda_with_python_3_10_and_no_patchkit(conda, request, host):
    if host:  # then patchkit's own part there runs in that Python too
        request.getfixturevalue("machines")
    site = conda / "lib" / "python3.10" / "site-packages"
    unpacked = conda.parent.glob("pkgs/**/pkg-1.0-0/lib/*/*/pkg/value.py")
    [cached] = filter((site / "pkg" / "value.py").samefile, unpacked)
    before = sources(site / "pkg")
    is_bare = "import importlib.util as u, sys; assert sys.version_info[:2] == (3, 10); "
    is_bare += "assert not u.find_spec('patchkit')"
    patch = Patch("a", edits=PATCH.edits, checks=[Check("bare", "pkg", is_bare)])
    newer = Patch(
        "b", edits=[Insert("pkg.value", "try:\n  pass\nexcept* OSError:\n  pass", at="end")]
    )

    result = patchkit.apply(patch, target=conda, host=host, verify="import")

    assert (result.tree.root, result.tree.kind, result.tree.version) == (site, "installed", "1.0")
    assert (value_in(conda), cached.read_text()) == (2, "VALUE = 1\n")
    if sys.version_info >= (3, 11):
        assert "(Python 3.10)" in refused(patchkit.apply, newer, target=conda, host=host)
    assert patchkit.status(host=host).ok
    patchkit.revert(host=host)
    assert (value_in(conda), sources(site / "pkg")) == (1, before)
    assert not (site / ".patchkit").exists()


@pytest.mark.parametrize("package", ["setuptools", "wheel"], ids=["egg-info", "RECORD"])
def test_conda_forges_own_packages(clone, monkeypatch, package):
    monkeypatch.setenv("CONDA_PREFIX", str(clone))
    site = Path("lib", "python3.10", "site-packages")
    kept = list((tools.environment("python3.10") / site).glob(f"{package}*"))
    before = [contents(folder) for folder in kept]
    edits = [Insert(package, "MARK = 1", at="end"), AddModule(f"{package}.new", "X = 1\n")]

    result = patchkit.apply(Patch("a", edits=edits), verify="import")

    assert (result.tree.root, result.tree.kind) == (clone / site, "installed")
    assert [
        contents(folder) for folder in kept
    ] == before  # and these are links into the package cache
    patchkit.revert()
    assert [sources(clone / site / folder.name) for folder in kept] == [
        sources(folder) for folder in kept
    ]


def test_after_conda_upgrades_revert_leaves_the_new_release_alone(conda, tmp_path):
    patchkit.apply(PATCH, target=conda, verify="static")

    in_conda(conda, "remove", "--force", "pkg")
    in_conda(
        conda,
        "install",
        "--offline",
        conda_package(tmp_path, "2.0", FILES | {"pkg/value.py": "VALUE = 2\n"}),
    )

    assert [patch.state for patch in patchkit.status().patches] == ["lost"]
    assert list(patchkit.revert().files.values()) == ["removed"]  # conda left the added module
    assert value_in(conda) == 2


def test_state_that_has_no_release_for_such_an_install_is_not_taken_for_an_upgrade(conda):
    site = conda / "lib" / "python3.10" / "site-packages"
    hidden = (egg_info := site / "pkg-1.0-py3.10.egg-info").rename(site / "hidden")
    patchkit.apply(PATCH, target=conda, verify="static")
    hidden.rename(egg_info)

    assert patchkit.status().ok


def test_capture_on_a_host_with_python_3_10(conda, machines, tmp_path):
    write(conda / "lib" / "python3.10" / "site-packages", {"pkg/mine.py": "MINE = 1\n"})
    (base := tmp_path / "pkg.whl").write_bytes(make_wheel("1.0", FILES))
    options = {"host": "box", "target": conda / "lib/python3.10/site-packages/pkg", "python": conda}

    assert "give --base" in refused(patchkit.capture, out=tmp_path / "p.py", **options)
    result = patchkit.capture(out=tmp_path / "p.py", base=base, exclude=["mod.py"], **options)
    assert result.files == {"pkg/mine.py": "added"}
