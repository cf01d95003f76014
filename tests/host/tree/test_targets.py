"""Every form of --target and --python, and neither."""

import shutil
import sys

import pytest

import patchkit
from patchkit import AddField, AddModule, Patch
from patchkit.host.folders import user_state
from support import commit_all, contents, git, make_venv, refused, write

PATCH = Patch("a", edits=[AddField("pkg.mod:Args", "a = 0"), AddModule("pkg.new", "X = 1\n")])


@pytest.fixture
def venv(tree, tmp_path):
    """An environment with `pkg` installed as a wheel would leave it."""
    site = make_venv(tmp_path / "my vénv")
    shutil.copytree(tree / "pkg", site / "pkg")
    files = [f"pkg/{file.name}" for file in (site / "pkg").iterdir()]
    files += ["pkg-1.0.dist-info/METADATA", "pkg-1.0.dist-info/RECORD"]
    metadata = {
        "METADATA": "Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\n",
        "RECORD": "\r\n".join(f"{file},," for file in files),
    }
    write(site / "pkg-1.0.dist-info", metadata)
    return tmp_path / "my vénv"


def site_of(venv):
    return next(venv.glob("lib/python*/site-packages"))


@pytest.mark.parametrize(
    "form",
    [
        lambda venv: {"target": venv},
        lambda venv: {"target": site_of(venv)},
        lambda venv: {"target": f"{site_of(venv)}/pkg/"},
        lambda venv: {"python": venv / "bin" / "python"},
        lambda venv: {"python": venv},
        lambda venv: {"target": venv, "python": venv / "bin" / "python"},
    ],
    ids=["venv", "site-packages", "package", "python", "python's venv", "both"],
)
def test_each_form_finds_the_same_tree_and_its_own_interpreter(venv, form):
    before = contents(site_of(venv))

    result = patchkit.apply(PATCH, **form(venv))

    assert (result.tree.root, result.tree.kind) == (site_of(venv), "installed")
    assert result.tree.version == "1.0"
    assert result.python.startswith(f"{venv}/bin/")
    assert set(result.verification.levels.values()) == {"imported"}
    assert patchkit.revert(**form(venv)).reverted == ["a"]
    assert contents(site_of(venv)) == before


@pytest.mark.parametrize("part", ["", "python", "python/pkg"])
def test_a_repository_has_one_state_however_it_is_named(tree, tmp_path, part):
    root = tmp_path / "repository"
    shutil.copytree(tree, root / "python")
    git(commit_all(root), "tag", "v2.5")

    found = patchkit.apply(PATCH, target=root / part).tree

    assert (found.root, found.kind, found.version) == (root, "checkout", "2.5")
    assert found.store.folder == root / ".git" / "patchkit" / "pkg"


def test_a_worktree_keeps_its_own_state(tree, tmp_path):
    git(commit_all(tree), "worktree", "add", tmp_path / "second")

    patchkit.apply(PATCH, target=tmp_path / "second")

    assert not patchkit.apply(PATCH, target=tree, dry_run=True).tree.has_patches
    assert patchkit.revert().tree.root == tmp_path / "second"


def test_a_checkout_works_without_git(tree, monkeypatch):
    before = contents(commit_all(tree))
    monkeypatch.setenv("PATH", "/nonexistent")

    assert patchkit.apply(PATCH, target=tree).tree.version is None
    patchkit.revert()
    assert contents(tree) == before


def test_a_tree_inside_another_checkout_leaves_no_state_in_its_status(tree):
    outer = commit_all(tree.parent)

    patchkit.apply(PATCH, target=tree)

    assert ".patchkit" not in git(outer, "status", "--porcelain")


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "PATH"])
def test_with_no_target_apply_takes_the_active_environment(venv, tree, monkeypatch, variable):
    monkeypatch.setenv(variable, str(venv / "bin" if variable == "PATH" else venv))
    monkeypatch.chdir(tree)  # whose own `pkg` must not shadow the installed one

    assert patchkit.apply(PATCH).tree.root == site_of(venv)


def test_with_nothing_to_go_on_the_options_are_named():
    assert "--target, or the serving interpreter with --python" in refused(patchkit.apply, PATCH)
    assert patchkit.status().tree is None


def test_several_patched_trees_are_listed_and_left_alone(venv, tree):
    patchkit.apply(PATCH, target=venv)
    patchkit.apply(PATCH, target=tree)

    message = refused(patchkit.revert)

    assert f"--target {tree}/pkg" in message
    assert f"--target '{site_of(venv)}/pkg'" in message
    assert patchkit.status(target=tree).patches[0].state == "applied"


def test_an_interpreter_that_imports_another_copy_is_refused(venv, tree):
    message = refused(patchkit.apply, PATCH, target=tree, python=venv / "bin" / "python")

    assert f"target: {tree}/pkg" in message
    assert f"imports: {site_of(venv)}/pkg" in message


def test_wrong_targets(tree):
    (tree / "pkg" / "inner").mkdir()
    (tree.parent / "empty").mkdir()
    for options, message in [
        ({"target": tree / "absent"}, "does not exist"),
        ({"target": ""}, "does not exist"),
        ({"target": tree / "pkg" / "mod.py"}, "is not a folder"),
        ({"target": tree.parent / "empty"}, "there is no pkg in"),
        ({"target": tree / "pkg" / "inner"}, f"did you mean --target {tree}/pkg?"),
        ({"target": "sglang==0.0.1"}, "pinned: sglang 0.5.5 to "),
        ({"python": tree / "absent"}, "there is no Python interpreter at"),
        ({"python": shutil.which("false")}, "is not a working Python"),
        ({"python": sys.executable}, "cannot find pkg"),
    ]:
        assert message in refused(patchkit.apply, PATCH, **options)


def test_an_install_folder_named_python_is_the_root(venv, tmp_path):
    folder = shutil.copytree(site_of(venv), tmp_path / "opt" / "python")

    assert patchkit.apply(PATCH, target=folder).tree.store.folder == folder / ".patchkit" / "pkg"


def test_an_unreadable_entry_in_the_list_of_trees_blocks_nothing(tree):
    patchkit.apply(PATCH, target=tree)
    (user_state() / "trees" / "stray").mkdir()

    assert patchkit.revert().reverted == ["a"]


def test_after_an_upgrade_revert_leaves_the_new_release_alone(venv):
    patchkit.apply(PATCH, target=venv)
    site = site_of(venv)
    (site / "pkg-1.0.dist-info").rename(site / "pkg-2.0.dist-info")
    (site / "pkg" / "new.py").unlink()
    write(site, {"pkg/mod.py": "class Args:\n    a = 0\n"})  # upstream has the same line now

    assert patchkit.status().patches[0].state == "lost"
    assert patchkit.revert(force=True).files == {}
    assert (site / "pkg" / "mod.py").read_text() == "class Args:\n    a = 0\n"


@pytest.mark.parametrize(
    "command",
    [patchkit.revert, patchkit.status, patchkit.diff, lambda: patchkit.apply(lost=True)],
    ids=["revert", "status", "diff", "apply --lost"],
)
def test_a_bare_command_leaves_another_install_alone(venv, tree, monkeypatch, command):
    patchkit.apply(PATCH, target=tree)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))

    message = refused(command)

    assert f"patched: --target {tree}/pkg" in message
    assert f"active, with no patches: --target '{site_of(venv)}/pkg'" in message
    assert patchkit.status("a", target=tree).ok


def test_a_bare_diff_of_a_patch_shows_it_on_the_active_install(venv, tree, monkeypatch):
    patchkit.apply(PATCH, target=tree)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))

    assert patchkit.diff(PATCH).tree.root == site_of(venv)
    assert "not the install that the active environment uses" in refused(patchkit.diff, "a")


def test_an_active_install_that_another_user_patched_counts(venv, tree, tmp_path, monkeypatch):
    patchkit.apply(PATCH, target=venv)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    patchkit.apply(PATCH, target=tree)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))

    assert "found 2 matching installs" in refused(patchkit.revert)


def test_another_active_framework_matters_only_for_its_own_patches(sglang, tmp_path, monkeypatch):
    write(make_venv(tmp_path / "venv"), {"vllm/__init__.py": ""})
    patchkit.apply("spec-disable", "hide-api-key", target=sglang, verify="static")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))

    assert "active, with no patches" in refused(patchkit.status, "spec-disable")
    assert patchkit.status("hide-api-key").ok
    assert patchkit.revert().reverted == ["spec-disable", "hide-api-key"]


@pytest.mark.parametrize("linked", ["pkg", ".", ".."])
@pytest.mark.parametrize("form", ["venv", "site-packages", "package", "python", "active"])
def test_a_link_into_a_shared_store_is_not_written_through(
    venv, tmp_path, monkeypatch, linked, form
):
    site = site_of(venv)
    link = (site / linked).resolve()
    link.symlink_to(link.rename(write(tmp_path / "store", {"note": ""}) / link.name))
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    targets = {"venv": venv, "site-packages": site, "package": site / "pkg"}
    options = {"target": targets.get(form), "python": venv if form == "python" else None}
    before, real = contents(tmp_path / "store"), (site / "pkg").resolve()

    message = refused(patchkit.apply, PATCH, **options)

    assert f"{link.name} is a link" in message
    assert f"--target {real}" in message
    assert "a real run would be refused" in patchkit.apply(PATCH, dry_run=True, **options).notes[0]
    assert contents(tmp_path / "store") == before
    patchkit.apply(PATCH, target=real)
    assert "is a link" in refused(patchkit.revert, target=venv)
    assert patchkit.revert().reverted == ["a"]


def test_a_link_to_an_environment_or_to_a_checkout_is_followed(venv, tree, tmp_path):
    (tmp_path / "current").symlink_to(venv)
    assert patchkit.apply(PATCH, target=tmp_path / "current").tree.root == site_of(venv)

    (make_venv(tmp_path / "editable") / "pkg").symlink_to(commit_all(tree) / "pkg")
    assert patchkit.apply(PATCH, target=tmp_path / "editable").tree.root == tree


def test_a_link_to_a_folder_of_another_name_is_refused(venv, tmp_path):
    link = site_of(venv) / "pkg"
    link.symlink_to(link.rename(tmp_path / "pkg-1.0"))

    for options in ({"target": venv}, {"python": venv}):
        assert "is a link to a folder of another name" in refused(patchkit.apply, PATCH, **options)


@pytest.mark.parametrize("line", ["{}", "import site; site.addsitedir('{}')"])
@pytest.mark.parametrize("option", ["target", "python", "active"])
def test_an_install_of_another_environment_is_not_patched(
    venv, tmp_path, monkeypatch, line, option
):
    borrower = tmp_path / "borrower"
    write(make_venv(borrower), {"shared.pth": line.format(site_of(venv))})
    monkeypatch.setenv("VIRTUAL_ENV", str(borrower))
    before = contents(venv)

    message = refused(patchkit.apply, PATCH, **({} if option == "active" else {option: borrower}))

    assert "other environments may share" in message
    assert contents(venv) == before
    assert patchkit.apply(PATCH, target=site_of(venv) / "pkg").files


@pytest.mark.parametrize("venv_has_package", [True, False])
def test_the_active_install_is_found_among_two_activated_environments(
    venv, tree, tmp_path, monkeypatch, venv_has_package
):
    """The fixture's environment stands for conda's. Either one was activated last."""
    other = tmp_path / "other"
    site = make_venv(other)
    if venv_has_package:
        shutil.copytree(tree / "pkg", site / "pkg")
    patchkit.apply(PATCH, target=other if venv_has_package else tree)
    monkeypatch.setenv("VIRTUAL_ENV", str(other))
    monkeypatch.setenv("CONDA_PREFIX", str(venv))
    path = f"{venv}/bin:{other}/bin" if venv_has_package else f"{other}/bin:{venv}/bin"
    monkeypatch.setenv("PATH", path, prepend=":")

    assert "not the install that the active environment uses" in refused(patchkit.revert)
