"""Patches under the real pip, uv and git: what is lost, what is put back, and what is left."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import patchkit
from patchkit.host.folders import user_state
from patchkit.state.transaction import Transaction
from support import cli, cli_json, commit_all, contents, git, make_venv, refused, write
from support.installers import pip, run, uv_pip, wheel_in

MOD = """
RELEASE = {}


class Args:
    first = 1

    def run(self):
        total = self.first
        total += 1
        return total
"""
HOOKED = """
from pathlib import Path

from patchkit import AddImport, AddModule, Patch, Replace

from .names import RUN

PATCH = Patch("hooked", edits=[
    AddModule("pkg.extra", Path(__file__).with_name("extra.py")),
    AddImport("pkg.mod", "from pkg.extra import STEP"),
    Replace(RUN, "total += 1", "total += STEP"),
])
"""
FIELD = """
from patchkit import AddField, Patch

PATCH = Patch("field", edits=[AddField("pkg.mod:Args", "second = 2")])
"""
BOTH = ("hooked", "field")


@pytest.fixture
def mine(tmp_path):
    """The files of a user's two patches."""
    files = {"hooked/patch.py": HOOKED, "hooked/extra.py": "STEP = 10\n", "field.py": FIELD}
    folder = write(tmp_path / "mine", files | {"hooked/names.py": 'RUN = "pkg.mod:Args.run"\n'})
    return folder / "hooked", folder / "field.py"


@pytest.fixture
def upstream(tmp_path):
    files = {"pkg/__init__.py": "", "pkg/mod.py": MOD.format(1)}
    return commit_all(write(tmp_path / "upstream", files))


@pytest.fixture
def clone(upstream, tmp_path, mine):
    git(tmp_path, "clone", upstream, "clone")
    apply(*mine, target=tmp_path / "clone")
    return tmp_path / "clone"


def apply(*patches, **options):
    return patchkit.apply(*patches, verify="static", **options)


def states(**options):
    return [patch.state for patch in patchkit.status(**options).patches]


def served(folder):
    """The release, and what its code gives: 2 unpatched, and 11 patched."""
    code = "import pkg.mod as m; print(m.RELEASE, m.Args().run())"
    return tuple(map(int, run(sys.executable, "-SBc", code, PYTHONPATH=folder).split()))


def publish(upstream, files):
    git(write(upstream, files), "add", "-A")
    git(upstream, "commit", "-m", "next")


def swap(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("installer", [pip, uv_pip])
def test_an_installer_loses_the_patches_and_one_command_puts_them_back(tmp_path, mine, installer):
    venv = tmp_path / "venv"
    site = make_venv(venv)

    def install(number, *options):
        wheel = wheel_in(tmp_path, {"pkg/mod.py": MOD.format(number)}, f"{number}.0")
        installer(venv, "install", *options, wheel)

    install(1)
    swap(shutil.copy(site / "pkg/mod.py", tmp_path / "edited").absolute(), "total = ", "total =  ")
    os.replace(tmp_path / "edited", site / "pkg/mod.py")  # so the backup is not what was released
    apply(*mine, target=venv)
    for number, options in ((1, ["--force-reinstall"]), (2, [])):
        install(number, *options)
        assert (states(), served(site)) == (["lost", "lost"], (number, 2))
        assert not (site / "pkg/extra.py").exists()
        assert patchkit.revert(dry_run=True, force=True).files == {}

        assert [patch.name for patch in apply(lost=True).patches] == list(BOTH)
        assert (states(), served(site)) == (["applied", "applied"], (number, 11))

    installer(venv, "uninstall", "pkg")
    assert (states(), (site / "pkg").exists()) == (["lost", "lost"], False)
    assert "pkg is not installed" in refused(apply, lost=True)
    patchkit.revert()
    assert not [*site.glob("pkg*"), *site.glob(".patchkit")]


@pytest.mark.parametrize(
    ("command", "after"),
    [
        ("checkout .", ["lost", "lost"]),
        ("reset --hard", ["lost", "lost"]),
        ("clean -fd", ["lost", "applied"]),
        ("stash", ["lost", "lost"]),
        ("stash -u", ["lost", "lost"]),
    ],
)
def test_what_git_takes_is_put_back(clone, command, after):
    patched = contents(clone)
    git(clone, *command.split())
    assert states() == after

    apply(lost=True)

    assert (states(), contents(clone)) == (["applied", "applied"], patched)


@pytest.mark.parametrize("command", ["checkout .", "clean -fd", "add -A", "switch -c other"])
def test_what_git_leaves_is_cleaned_up(clone, upstream, command):
    git(clone, *command.split())

    patchkit.revert()

    assert contents(clone) == contents(upstream)


@pytest.mark.parametrize("command", ["stash", "stash -u"])
def test_a_stash_of_the_patched_files_blocks_a_revert(clone, command):
    git(clone, *command.split())
    assert "stash@{0} holds lines of hooked" in refused(patchkit.revert)

    git(clone, "stash", "pop")
    assert (states(), served(clone)) == (["applied", "applied"], (1, 11))
    patchkit.revert()
    assert git(clone, "status", "--porcelain") == ""


def test_a_stash_blocks_a_revert_after_reapplying_and_without_git(clone, monkeypatch):
    git(clone, "stash")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nonexistent")
        assert "git failed to list" in refused(patchkit.revert)
    apply(lost=True)

    assert "git stash drop stash@{0}" in refused(patchkit.revert)
    git(clone, "stash", "drop")
    assert patchkit.revert().reverted == list(BOTH)


@pytest.mark.parametrize(
    ("old", "new"), [("RELEASE = 1", "RELEASE = 7"), ("first = 1\n", "first = 1\n    own = None\n")]
)
def test_a_stash_of_other_work_blocks_nothing(clone, mine, old, new):
    patchkit.revert()
    swap(clone / "pkg/mod.py", old, new)
    git(clone, "stash")
    apply(*mine, target=clone)

    assert patchkit.revert().reverted == list(BOTH)


def test_patches_carried_over_a_pull_are_reverted_from_the_new_code(clone, upstream):
    publish(upstream, {"pkg/mod.py": MOD.format(1) + "\n\nRELEASE = 2\n"})
    git(clone, "pull", "--autostash", "--rebase")
    assert (states(), served(clone)) == (["edited", "edited"], (2, 11))

    patchkit.revert()

    assert contents(clone) == contents(upstream)


@pytest.mark.parametrize("line", ["second = 2", "second = 22", "seconds = 2"])
def test_lines_that_a_pull_brought_are_upstreams(clone, upstream, line):
    patchkit.revert("hooked")
    swap(upstream / "pkg/mod.py", "first = 1\n", f"first = 1\n    {line}\n")
    publish(upstream, {})
    git(clone, "checkout", ".")
    git(clone, "pull")

    assert states() == ["lost"]
    assert patchkit.revert(force=True).files == {}


def test_force_does_not_settle_a_conflict_with_old_code(clone, upstream):
    publish(upstream, {"pkg/mod.py": MOD.format(1).replace("+= 1", "*= 5")})
    git(clone, "pull", "--autostash", "--rebase")
    conflicted = contents(clone)
    assert b"<<<<<<<" in conflicted["pkg/mod.py"][1]

    assert "would undo commits that were pulled" in refused(patchkit.revert, force=True)
    assert contents(clone) == conflicted

    git(clone, "checkout", "HEAD", "--", "pkg/mod.py")
    git(clone, "stash", "drop")
    patchkit.revert()
    assert contents(clone) == contents(upstream)


def test_committed_patches_stay_the_users_through_switches_and_a_rebase(clone, upstream):
    branch = git(clone, "branch", "--show-current").strip()
    git(clone, "switch", "-c", "hotfix")
    git(clone, "add", "-A")
    git(clone, "commit", "-m", "patched")
    assert states() == ["applied", "applied"]
    git(clone, "switch", branch)
    assert states() == ["lost", "lost"]
    publish(upstream, {"pkg/mod.py": MOD.format(1) + "\n\nRELEASE = 2\n"})
    git(clone, "pull")
    git(clone, "rebase", branch, "hotfix")
    assert states() == ["edited", "edited"]

    result = patchkit.revert()

    assert contents(clone) == contents(upstream)
    assert "git has hooked staged or committed, so `git add` the revert too" in result.notes
    assert (result.saved / "pkg/extra.py").is_file()


@pytest.mark.parametrize(
    ("before", "back", "holder"),
    [
        (["add -u"], "checkout .", "the index"),
        (["commit -am hooks"], "reset --hard", "the index"),
        (["switch -c fix", "commit -am hooks", "switch -"], "switch fix", "branch fix"),
    ],
)
def test_a_module_stays_while_git_has_its_hooks_without_it(clone, before, back, holder):
    for command in before:
        git(clone, *command.split())

    notes = patchkit.revert().notes

    assert (states(target=clone), served(clone)) == ([], (1, 2))
    assert notes[0].startswith(f"{holder} has lines of hooked")
    assert notes[0].endswith("the revert: pkg/extra.py")
    git(clone, *back.split())
    assert served(clone) == (1, 11)


def test_a_needed_module_stays_without_git_unless_forced(clone, monkeypatch):
    git(clone, "add", "-u")
    monkeypatch.setenv("PATH", "/nonexistent")

    assert patchkit.revert(dry_run=True).files == {"pkg/mod.py": "changed"}
    assert (patchkit.revert(force=True).saved / "pkg/extra.py").is_file()
    assert not (clone / "pkg/extra.py").exists()


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_a_copy_leaves_its_originals_state_alone(upstream, mine, tmp_path, kind):
    if kind == "worktree":
        git(upstream, "worktree", "add", tmp_path / "work")
    else:
        git(tmp_path, "init")
        git(tmp_path, "-c", "protocol.file.allow=always", "submodule", "add", upstream, "work")
    apply(*mine, target=tmp_path / "work")

    patchkit.revert(target=shutil.copytree(tmp_path / "work", tmp_path / "copy"))

    assert states(target=tmp_path / "work") == ["applied", "applied"]
    patchkit.revert(target=(tmp_path / "work").rename(tmp_path / "moved"))
    assert served(tmp_path / "moved") == (1, 2)


def test_status_needs_no_git_if_head_has_not_moved(clone, monkeypatch):
    write(clone, {"pkg/version.py": '__version__ = "1"\n'})
    git(clone, "pack-refs", "--all")
    started, original = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **k: started.append(command) or original(command, **k)
    )

    assert patchkit.status(target=clone).ok
    assert started == []


CHECKOUTS = {
    "reftable": ["--ref-format=reftable"],
    "no reflog": ["-c", "core.logAllRefUpdates=false"],
    "autocrlf": ["-c", "core.autocrlf=true"],
    "filter": [
        "-c",
        "filter.x.smudge=sed s/first/primary/",
        "-c",
        "filter.x.clean=sed s/primary/first/",
    ],
}


@pytest.fixture(params=CHECKOUTS)
def unusual(request, upstream, mine, tmp_path, monkeypatch):
    """A patched clone whose refs or files are not stored in the usual way."""
    if request.param == "reftable":
        request.getfixturevalue("recent_git")
    publish(upstream, {".gitattributes": "*.py filter=x\n"})
    git(tmp_path, "clone", *CHECKOUTS[request.param], upstream, "unusual")
    apply(mine[1], target=tmp_path / "unusual")
    return tmp_path / "unusual"


def take_the_field(upstream, clone):
    swap(upstream / "pkg/mod.py", "first = 1\n", "first = 1\n    second = 2\n")
    publish(upstream, {})
    git(clone, "checkout", ".")
    git(clone, "pull")


def test_a_pulled_change_is_upstreams_in_any_checkout(unusual, upstream):
    take_the_field(upstream, unusual)

    assert states() == ["lost"]
    assert patchkit.revert().files == {}
    assert git(unusual, "status", "--porcelain") == ""


def test_a_committed_patch_is_the_users_in_any_checkout(unusual):
    git(unusual, "commit", "-am", "patched")

    assert states() == ["applied"]
    assert "git has field staged or committed" in patchkit.revert().notes[0]
    assert git(unusual, "diff", "HEAD^") == ""


def test_revert_does_not_guess_what_a_pull_brought_where_git_is_missing(
    clone, upstream, monkeypatch
):
    patchkit.revert("hooked")
    take_the_field(upstream, clone)
    pulled = (clone / "pkg/mod.py").read_bytes()
    monkeypatch.setenv("PATH", "/nonexistent")

    assert "cannot tell which lines" in refused(patchkit.revert)
    assert (patchkit.revert(force=True).saved / "pkg/mod.py").read_bytes() == pulled


def test_a_patch_on_what_is_left_of_a_lost_one_goes_back_in_too(clone, tmp_path):
    text = FIELD.replace("AddField", "Replace").replace('"field"', '"top"')
    text = text.replace('"pkg.mod:Args", "second = 2"', '"pkg.extra", "10", "20"')
    apply(write(tmp_path, {"top.py": text}) / "top.py", target=clone)
    git(clone, "checkout", ".")
    assert states() == ["lost", "lost", "applied"]

    apply(lost=True)

    assert (states(), served(clone)) == (["applied"] * 3, (1, 21))


@pytest.mark.parametrize("file", ["patch.py", "names.py", "extra.py", "names/__init__.py"])
def test_a_patch_that_has_changed_runs_only_when_it_is_named(clone, mine, tmp_path, file):
    git(clone, "checkout", ".")
    before, path = contents(clone), mine[0] / file
    old = (path if path.exists() else mine[0] / "names.py").read_text()
    write(mine[0], {file: f"{old}open({str(tmp_path / 'ran')!r}, 'w').close()\n"})

    message = refused(apply, lost=True)

    assert "hooked is lost, and it has changed" in message
    assert str(path) in message
    assert (contents(clone), (tmp_path / "ran").exists()) == (before, False)
    apply(mine[0], lost=True)
    assert states() == ["applied", "applied"]


def test_a_patch_whose_file_is_gone_is_named_or_given_up(clone, mine):
    git(clone, "checkout", ".")
    mine[1].unlink()

    message = refused(apply, lost=True, target=clone)

    assert "field is lost, and its file is gone" in message
    assert f"`patchkit revert field --target {clone}`" in message
    patchkit.revert("field")
    assert [patch.name for patch in apply(lost=True).patches] == ["hooked"]


def test_a_trees_state_cannot_choose_what_is_run(clone, mine, tmp_path, monkeypatch):
    git(clone, "checkout", ".")
    planted = write(tmp_path, {"planted.py": "open('ran', 'w').close()\n"}) / "planted.py"
    monkeypatch.chdir(tmp_path)
    file = clone / ".git/patchkit/pkg/state.json"
    assert str(mine[1].parent) not in file.read_text()
    forging = Transaction(patchkit.status().tree)
    named = zip(forging.ledger.records, (str(planted), "planted.py"), strict=True)
    records = tuple(replace(record, name=name, own=False) for record, name in named)
    forging.ledger = replace(forging.ledger, records=records)
    forging.commit()

    assert refused(apply, lost=True).count("has not applied it from a file") == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_another_users_list_of_files_is_not_believed(clone, mine):
    git(clone, "checkout", ".")
    for entry in user_state().glob("patches/*/*"):
        os.chown(entry, 12345, 12345)

    assert "this user has not applied it from a file" in refused(apply, lost=True)
    apply(mine[0].parent, lost=True)
    assert [patch.name for patch in patchkit.status().patches] == list(BOTH)


def test_a_lost_patch_that_no_longer_fits_stops_them_all(clone, upstream):
    publish(upstream, {"pkg/mod.py": "class Args:\n    first = 1\n"})
    git(clone, "checkout", ".")
    git(clone, "pull")
    before = contents(clone)

    assert "hooked: " in refused(apply, lost=True)
    assert contents(clone) == before


def test_a_diff_and_a_captured_patch_are_found_again(clone, tmp_path):
    (tmp_path / "fix.diff").write_bytes(patchkit.diff("hooked").unified())
    patchkit.revert("hooked")
    apply(tmp_path / "fix.diff", target=clone)
    swap(clone / "pkg/mod.py", "RELEASE = 1", "RELEASE = 5")
    patchkit.capture(out=tmp_path / "kept.py", target=clone, manage=True)
    git(clone, "checkout", ".")

    apply(lost=True)

    assert (states(), served(clone)) == (["applied"] * 3, (5, 11))


def test_the_catalogues_patches_are_put_back_by_anyone(checkout, tmp_path):
    apply("hide-api-key", target=checkout)
    git(checkout, "checkout", ".")
    options = {"XDG_STATE_HOME": tmp_path / "another user"}

    said = cli("status", "hide-api-key", "--target", checkout, expect=1, **options).stdout
    assert f"`patchkit apply --lost --target {checkout}`" in said
    cli("apply", "--lost", "--verify", "static", "--target", checkout, **options)
    assert patchkit.status("hide-api-key").ok
    assert "no patch is lost" in cli("apply", "--lost").stdout


def test_a_namesake_in_the_catalogue_is_not_taken_for_a_users_patch(clone, mine):
    swap(mine[1], '"field"', '"spec-disable"')
    patchkit.revert("field")
    apply(mine[1], target=clone)
    git(clone, "checkout", ".")

    assert [patch.variant for patch in apply(lost=True).patches] == ["default", "default"]


def test_status_as_a_start_up_check(clone, mine, tmp_path):
    assert patchkit.status("hooked", mine[1], mine[0].parent).ok
    patchkit.revert("field")
    assert [patch.state for patch in patchkit.status(mine[1]).patches] == ["applied", "absent"]
    assert "unknown patch" in refused(patchkit.status, "missing.py")

    shutil.rmtree(clone / ".git/patchkit")
    document = cli_json("status", "hooked", "--target", clone, expect=1)
    assert [(patch["name"], patch["state"]) for patch in document["patches"]] == [
        ("hooked", "absent")
    ]
    assert patchkit.status().ok
    cli("status", "hooked", expect=1, XDG_STATE_HOME=tmp_path / "another user")


@pytest.mark.parametrize("kind", ["patch", "diff"])
def test_a_start_up_check_by_path_wants_that_very_version(clone, mine, tmp_path, kind):
    file = mine[1]
    if kind == "diff":
        (file := tmp_path / "field.diff").write_bytes(patchkit.diff("field").unified())
        apply(file, target=clone)
    assert patchkit.status(file).ok

    swap(file, "second = 2", "second = 3")

    assert "outdated field" in cli("status", file, expect=1).stdout
    assert patchkit.status("field").ok
    apply(file, target=clone)
    assert patchkit.status(file).ok


def test_patches_are_put_back_on_other_machines(clone, machines):
    second = shutil.copytree(clone, machines.home("two") / "tree")
    for copy in (shutil.copytree(clone, machines.home("box") / "tree"), second):
        git(copy, "checkout", ".")
    git(second, "commit", "--allow-empty", "-m", "moved on")
    options = ["--host", "box", "--host", "two", "--target", "tree"]

    cli("apply", "--lost", "--verify", "static", *options)

    found = patchkit.compare_hosts(["box", "two"], *BOTH, target="tree")
    assert [status.ok for status in found.statuses.values()] == [True, True]
    assert "absent" in cli("status", "other", *options, expect=1).stdout
    git(second, "stash")
    assert "stash@{0}" in refused(patchkit.revert, host="two", target="tree")


@pytest.mark.parametrize("update", [["rebase", "@{upstream}"], ["reset", "--hard", "@{upstream}"]])
def test_a_commit_that_upstream_superseded_is_no_longer_the_users(upstream, mine, tmp_path, update):
    git(tmp_path, "clone", upstream, clone := tmp_path / "clone")
    apply(mine[1], target=clone)
    git(clone, "commit", "-am", "mine")
    publish(upstream, {"pkg/mod.py": (clone / "pkg/mod.py").read_text()})
    git(clone, "fetch")
    git(clone, *update)

    assert states() == ["lost"]
    patchkit.revert()
    assert not git(clone, "status", "--porcelain")


def test_another_build_of_the_same_version_that_has_the_change_is_left_alone(tmp_path, mine):
    site = make_venv(venv := tmp_path / "venv")
    uv_pip(venv, "install", wheel_in(tmp_path, {"pkg/mod.py": MOD.format(1)}))
    apply(mine[1], target=venv)
    fixed = (site / "pkg/mod.py").read_text()
    uv_pip(venv, "install", "--reinstall", wheel_in(tmp_path, {"pkg/mod.py": fixed}))

    assert states() == ["lost"]
    patchkit.revert()
    assert (site / "pkg/mod.py").read_text() == fixed
