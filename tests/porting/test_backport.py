"""Backporting from a local repository, named as a folder and as a URL."""

import os
from pathlib import Path

import pytest

import patchkit
from support import cli, cli_json, contents, git, refused, write
from support.porting import commit, edit, git_am

CORE = "pkg/core.py"
SIZE = (CORE, "max(count, 1)", "max(count, 2)")
LABEL = (CORE, "name.strip()", "name.strip().title()")
AUTHOR = "Zoë Fixer <zoe@example.invalid>"


@pytest.fixture(params=["folder", "url"])
def repo(request, project):
    git(project.new, "config", "uploadpack.allowFilter", "true")
    return project.new if request.param == "folder" else project.new.as_uri()


@pytest.fixture
def site(project):
    return project.install(project.old)


def fix(project, *edits, message="Fix it"):
    for change in edits:
        edit(project.new, *change)
    return commit(project.new, message, AUTHOR)


def patched(patch, site):
    patchkit.apply(patch, target=site, verify="static")
    return (site / CORE).read_text()


@pytest.mark.parametrize("name", ["fix.patch", "fix.py", "fix"])
def test_a_commit_becomes_a_patch_for_the_installed_release(project, repo, site, tmp_path, name):
    project.upstream(CORE, "    return total", "    return int(total)")
    wanted = fix(project, SIZE, ("csrc/kernel.cu", "a = 1", "a = 10"))
    project.upstream(*LABEL)
    original, before = (site / CORE).read_text(), contents(site)

    result = cli_json(
        "backport", wanted[:8], "--repo", repo, "--target", site, "--out", tmp_path / name
    )

    assert contents(site) == before
    assert "left out csrc/kernel.cu" in "".join(result["notes"])
    assert patched(tmp_path / name, site) == original.replace(*SIZE[1:])


def test_a_range_keeps_each_commits_author_and_message(project, repo, tmp_path):
    start = fix(project, (CORE, "return None", "return path"))
    fix(project, SIZE, message="Raise the size\n\nTwo is the least.")
    git(project.new, "tag", "v2", last := fix(project, LABEL, message="Use titles"))
    out = tmp_path / "fixes.patch"

    patchkit.backport(f"{start}..v2", repo=repo, target=project.old, out=out)

    log = git(git_am(project.old, out), "log", "-2", "--format=%an: %B")
    assert f"Zoë Fixer: Use titles\n\n(cherry picked from commit {last})" in log
    assert "Zoë Fixer: Raise the size\n\nTwo is the least.\n\n(cherry" in log
    assert "return None" in (project.old / CORE).read_text()


@pytest.mark.parametrize("state", ["open", "merged", "for another branch"])
def test_a_pull_request_brings_its_own_changes_only(project, repo, site, tmp_path, state):
    upstream, original = project.new, (site / CORE).read_text()
    git(upstream, "branch", "-M", "main")
    if state == "for another branch":
        git(upstream, "checkout", "-qb", "stable")
        project.upstream(CORE, "import os", "import os\nimport sys")
    branch = git(upstream, "branch", "--show-current").strip()
    git(upstream, "checkout", "-qb", "topic")
    fix(project, SIZE)
    git(upstream, "checkout", "-q", branch)
    for number in range(3):
        write(upstream, {"pkg/other.py": f"NUMBER = {number}\n"})
        commit(upstream)
    git(upstream, "checkout", "-q", "topic")
    git(upstream, "merge", "-q", "--no-edit", branch)
    git(upstream, "update-ref", "refs/pull/7/head", fix(project, LABEL))
    git(upstream, "checkout", "-q", *([branch] if state == "merged" else ["--detach", branch]))
    if state != "open":
        git(upstream, "merge", "-q", "--no-ff", "--no-edit", "topic")
    if state == "for another branch":
        git(upstream, "update-ref", "refs/pull/7/merge", "HEAD")
    git(upstream, "checkout", "-q", "main")
    git(upstream, "branch", "-D", "topic")

    patchkit.backport("pull/7", repo=repo, target=site, out=tmp_path / "pr.patch")

    assert patched(tmp_path / "pr.patch", site) == original.replace(*SIZE[1:]).replace(*LABEL[1:])
    assert not (site / "pkg/other.py").exists()


def test_only_the_needed_commits_and_files_are_fetched(project, site, tmp_path):
    git(project.new, "config", "uploadpack.allowFilter", "true")
    for number in range(4):
        write(project.new, {"pkg/weights.txt": f"{number}\n"})
        commit(project.new)
    wanted = fix(project, SIZE, ("csrc/kernel.cu", "a = 1", "a = 10"))

    patchkit.backport(wanted, repo=project.new.as_uri(), target=site, out=tmp_path / "fix.py")

    [clone] = Path(os.environ["XDG_CACHE_HOME"], "patchkit/upstream").iterdir()
    kinds = git(clone, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split()
    assert (kinds.count("commit"), kinds.count("blob")) == (2, 2)
    assert str(project.new) not in (clone / "config").read_text()


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (
            ("pkg/util.py", "def helper", "def clamp(value):\n    return value\n\n\ndef helper"),
            (CORE, "import os", "import os\n\nfrom pkg.util import clamp"),
        ),
        (
            (CORE, "import os", "import os\n\nLEAST = 1"),
            (CORE, "max(count, 1)", "max(count, LEAST)"),
        ),
        (
            (CORE, "    return total", "    total = round(total, 3)\n    return total"),
            (CORE, "round(total, 3)", "round(total, 4)"),
        ),
    ],
)
def test_the_commit_that_added_what_is_missing_is_named(project, repo, site, earlier, later):
    project.upstream(CORE, "return None", "return path")
    needed = fix(project, earlier, message="Prepare")
    project.upstream(*LABEL)

    result = patchkit.backport(fix(project, later), repo=repo, target=site, dry_run=True)

    [conflict] = result.conflicts
    assert f"in {needed[:10]} (Prepare)" in conflict.details[-1]


def test_a_conflict_is_continued_as_in_rebase(project, repo, site, tmp_path):
    project.upstream(CORE, "total = max(count, 1)", "total = abs(count) or 7")
    wanted, out = fix(project, (CORE, "or 7", "or 2"), LABEL), tmp_path / "fix.py"
    original = (site / CORE).read_text()

    stopped = patchkit.backport(wanted, repo=repo, target=site, out=out)
    assert "<<<<<<<" in (stopped.workdir / CORE).read_text()
    resolved = original.replace(*SIZE[1:]).replace(*LABEL[1:])
    (stopped.workdir / CORE).write_text(resolved)
    assert f"Ported {wanted[:10]} (Fix it)" in cli("rebase", "--continue").stdout

    assert patched(out, site) == resolved


def test_a_stopped_backport_is_called_a_backport(project, site, out):
    project.upstream(CORE, "total = max(count, 1)", "total = abs(count) or 7")
    wanted = fix(project, (CORE, "or 7", "or 2"), message="Use twö {0}")
    command = ("backport", wanted, "--repo", project.new, "--target", site, "--out", out)

    stopped = cli(*command, expect=1).stdout

    assert f"Conflict in {wanted[:10]} (Use twö {{0}})" in stopped
    assert "`patchkit backport --continue`" in stopped
    assert "`patchkit backport --continue`" in cli(*command, expect=1).stderr
    [skipped] = cli_json("backport", "--skip")["patches"]
    assert (skipped["subject"], skipped["dropped"]) == ("Use twö {0}", True)


def test_a_commit_that_the_target_has_writes_nothing(project, repo, out):
    wanted = fix(project, SIZE)

    result = patchkit.backport(wanted, repo=repo, target=project.install(project.new), out=out)

    assert ([patch.outcome for patch in result.patches], result.written) == (["already there"], [])


def test_bad_commits_are_refused(project, repo, site, out):
    kernel_only = fix(project, ("csrc/kernel.cu", "a = 1", "a = 10"))
    for commits, message in [
        ("pull/9", "has no refs/pull/9/head"),
        ("abcdef1", "has no commit abcdef1"),
        ("nowhere", "has no commit nowhere"),
        ("--all", "does not name commits"),
        ("HEAD...HEAD^", "does not name commits"),
        (kernel_only, "change no file"),
    ]:
        assert message in refused(patchkit.backport, commits, repo=repo, target=site, out=out)
    assert "not a git repository" in refused(patchkit.backport, "HEAD", repo=site, out=out)


def test_a_diff_in_a_commit_message_is_not_applied(project, site, tmp_path):
    message = (
        "Fix it\n\nTested with:\n---\ndiff --git a/pkg/util.py b/pkg/util.py\n--- a/pkg/util.py\n"
        "+++ b/pkg/util.py\n@@ -1,2 +1,2 @@\n def helper(value):\n"
        "-    return value\n+    return 0\n"
    )
    wanted, out = fix(project, SIZE, message=message), tmp_path / "fix.mbox"

    patchkit.backport(wanted, repo=project.new, target=site, out=out)

    assert list(patchkit.apply(out, target=site, verify="static").files) == [CORE]
    git_am(project.old, out)
    assert git(project.old, "diff", "--name-only", "HEAD~").split() == [CORE]
    assert "return 0" in git(project.old, "log", "-1", "--format=%B")


def test_a_reversed_range_is_called_empty(project, repo, site):
    older, newer = fix(project, SIZE), fix(project, LABEL)

    error = refused(patchkit.backport, f"{newer}..{older}", repo=repo, target=site, dry_run=True)

    assert "give the older commit first" in error


@pytest.mark.parametrize("through", ["backport", "manifest"])
def test_a_range_leaves_out_what_it_merged_from_its_start(project, repo, site, tmp_path, through):
    git(project.new, "branch", "feature")
    start = fix(project, ("pkg/util.py", "return value", "return [value]"))
    git(project.new, "checkout", "feature")
    fix(project, SIZE, message="Raise the size")
    git(project.new, "merge", "--no-edit", start)
    commits = f"{start}..{fix(project, LABEL)}"

    if through == "backport":
        patchkit.backport(commits, repo=repo, target=site, out=(patch := tmp_path / "fix.patch"))
        assert "Subject: [PATCH] Raise the size" in patch.read_text()
    else:
        patch = tmp_path / "patchkit.toml"
        patch.write_text(f'[[patch]]\nrepo = "{repo}"\ncommits = "{commits}"\n')

    assert patched(patch, site) == (project.new / CORE).read_text()
    assert "[value]" not in (site / "pkg/util.py").read_text()


def test_a_manifests_commit_may_change_only_files_outside_the_package(project, site, tmp_path):
    wanted = fix(project, ("csrc/kernel.cu", "a = 1", "a = 10"))
    manifest = tmp_path / "patchkit.toml"
    manifest.write_text(f'[[patch]]\nrepo = "{project.new}"\ncommits = "{wanted}"\n')

    assert "outside the package" in refused(patchkit.sync, manifest, target=site)
    patchkit.sync(manifest, target=project.old)
    assert "a = 10" in (project.old / "csrc/kernel.cu").read_text()
