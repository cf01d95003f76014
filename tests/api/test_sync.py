"""`sync` and the manifest."""

import hashlib
import random
import shutil
from unittest import mock

import pytest

import patchkit
from patchkit.linediff import unified_diff
from patchkit.plan import apply as planning
from support import cli, cli_json, commit_all, contents, git, make_venv, refused, write
from support.installers import uv_pip, wheel_in
from support.porting import commit, edit

CORE = "LIMIT = 8\n\n\ndef size(count):\n    total = max(count, 1)\n    return total\n"
KERNEL = "int threads = 128;\n"
FILES = {"pkg/core.py": CORE, "pkg/kernel.cu": KERNEL}
FIELD = """
    from patchkit import AddField, Patch

    PATCH = Patch("field", edits=[AddField("pkg.mod:Args", "extra = 7", after="first")])
    """


class Project:
    """An environment with `pkg` 1.0, and a folder with patches and a manifest."""

    def __init__(self, folder):
        self.folder, self.venv = folder, folder / "venv"
        self.site, self.manifest = make_venv(self.venv), folder / "patchkit.toml"
        self.install(FILES)
        self.pristine = contents(self.site)
        write(folder, {"field.py": FIELD})
        self.diff("limit.patch", CORE.replace("8", "16"))

    def install(self, files, version="1.0"):
        uv_pip(self.venv, "install", "--link-mode=copy", wheel_in(self.folder, files, version))

    def diff(self, name, new, old=CORE, path="pkg/core.py"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(unified_diff(path, old and old.encode(), new.encode()))

    def declare(self, *entries):
        tables = [entry if "=" in entry else f'use = "{entry}"' for entry in entries]
        text = "".join(f"[[patch]]\n{table}\n" for table in tables)
        self.manifest.write_text(text or "patch = []\n")

    def sync(self, *entries, **options):
        self.declare(*entries)
        return patchkit.sync(self.manifest, target=self.venv, verify="static", **options)

    def is_in_sync(self):
        return patchkit.sync(self.manifest, target=self.venv, check=True).was_in_sync

    def read(self, path="pkg/core.py"):
        return (self.site / path).read_text()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_it_applies_updates_and_reverts(project):
    both = ["field.py", "limit.patch"]
    assert project.sync(*both).actions == {"field": "applied", "limit": "applied"}
    assert project.sync(*both).actions == {"field": "unchanged", "limit": "unchanged"}

    project.diff("limit.patch", CORE.replace("8", "32"))
    assert not project.is_in_sync()
    assert project.sync("limit.patch").actions == {"field": "reverted", "limit": "updated"}
    assert "LIMIT = 32" in project.read()
    assert "extra" not in project.read("pkg/mod.py")
    assert project.is_in_sync()

    assert project.sync().actions == {"limit": "reverted"}
    assert contents(project.site) == project.pristine
    assert project.is_in_sync()


def test_a_patch_that_fails_also_stops_the_revert(project):
    project.sync("field.py")
    before = contents(project.site)
    project.diff("broken.patch", CORE.replace("8", "missing_name"))

    assert "missing_name" in refused(project.sync, "broken.patch")
    assert contents(project.site) == before


def test_it_restores_patches_after_an_upgrade(project):
    project.sync("field.py", "limit.patch")
    for version in ("2.0", "3.0"):
        newer = f"NEW = {version}\n" + CORE.replace("\n\n\ndef", f"\nOTHER = {version}\n\n\ndef")
        project.install(FILES | {"pkg/core.py": newer}, version)
        assert not project.is_in_sync()

        assert set(project.sync("field.py", "limit.patch").actions.values()) == {"restored"}
        assert project.read() == newer.replace("8", "16")


def test_a_changed_diff_from_another_checkout_replaces_the_applied_one(project):
    project.sync("limit.patch")
    project.diff("other/limit.patch", "int threads = 256;\n", KERNEL, "pkg/kernel.cu")

    assert project.sync("other/limit.patch").actions == {"limit": "updated"}
    assert (project.read(), project.read("pkg/kernel.cu")) == (CORE, "int threads = 256;\n")


def test_a_patch_that_others_build_on_can_be_updated_but_not_dropped(project):
    project.diff("helper.patch", "SIZE = 1\n", None, "pkg/helper.py")
    project.diff("user.patch", f"from pkg.helper import SIZE\n{CORE.replace('8', 'SIZE')}")
    project.sync("helper.patch", "user.patch")

    project.diff("helper.patch", "SIZE = 2\n", None, "pkg/helper.py")
    actions = project.sync("helper.patch", "user.patch").actions

    assert actions == {"helper": "updated", "user": "unchanged"}
    assert "pkg.helper" in refused(project.sync, "user.patch")
    assert project.read("pkg/helper.py") == "SIZE = 2\n"


def test_each_diff_has_its_own_base_and_exclusions(project):
    old = CORE.replace("LIMIT = 8", "LIMIT = 8\nGONE = 1")
    write(project.folder / "old", {"pkg/__init__.py": "", "pkg/core.py": old, "pkg/gone.py": "A\n"})
    parts = [
        unified_diff("pkg/core.py", old.encode(), old.replace("count, 1", "count, 2").encode()),
        unified_diff("pkg/gone.py", b"A\n", b"B\n"),
    ]
    (project.folder / "old.patch").write_bytes(b"".join(parts))
    entry = 'use = "old.patch"\nbase = "old"\nexclude = ["pkg/gone.py"]'

    project.sync(entry, "limit.patch")

    assert project.read() == CORE.replace("count, 1", "count, 2").replace("8", "16")
    assert project.is_in_sync()
    assert patchkit.status(project.manifest, target=project.venv).ok
    project.declare(entry.replace("gone", "core"), "limit.patch")
    refused(project.is_in_sync)


def test_a_package_that_leaves_the_manifest_is_reverted(project):
    write(project.site, {"other/__init__.py": "A = 1\n"})
    project.diff("other.patch", "A = 2\n", "A = 1\n", "other/__init__.py")
    project.sync("limit.patch", "other.patch")
    assert project.read("other/__init__.py") == "A = 2\n"

    assert project.sync("limit.patch").actions == {"other": "reverted", "limit": "unchanged"}
    assert project.read("other/__init__.py") == "A = 1\n"


def test_with_no_target_other_installs_are_left_alone(project, tree):
    patchkit.apply(project.folder / "field.py", target=tree, verify="static")
    project.declare()

    cli("sync", cwd=project.folder, PATH=str(project.venv / "bin"), VIRTUAL_ENV=str(project.venv))

    assert patchkit.status("field", target=tree).ok


@pytest.mark.parametrize("entry", ["json-args", "docs.patch"])
def test_a_patch_for_something_else_is_an_error(entry, project):
    project.diff("docs.patch", "new\n", "old\n", "docs/index.md")

    refused(project.sync, "limit.patch", entry)
    assert contents(project.site) == project.pristine


def test_upstream_commits_are_fetched_once_and_fit_another_release(project):
    newer = f"import os\n{CORE}SEPARATOR = os.sep\n"
    files = {"python/pkg/__init__.py": "", "python/pkg/core.py": newer, "tests/test_a.py": "A\n"}
    upstream = commit_all(write(project.folder / "upstream", files))
    git(upstream, "config", "uploadpack.allowFilter", "true")
    edit(upstream, "python/pkg/core.py", "count, 1", "count, 2")
    write(upstream, {"tests/test_a.py": "B\n", "python/pkg/new.py": "NEW = 1\n"})
    fix = commit(upstream)
    entry = f'repo = "file://{upstream}"\ncommits = "{fix}"'

    assert project.sync(entry).actions == {fix[:10]: "applied"}

    assert project.read() == CORE.replace("count, 1", "count, 2")
    assert project.read("pkg/new.py") == "NEW = 1\n"
    shutil.rmtree(upstream)
    project.install(FILES, "2.0")
    assert project.sync(entry).actions == {fix[:10]: "restored"}


def test_a_commit_that_does_not_fit_is_sent_to_backport(project):
    newer = CORE.replace("max(count, 1)", "abs(count) or 1")
    files = {"pkg/__init__.py": "", "pkg/core.py": newer}
    upstream = commit_all(write(project.folder / "upstream", files))
    edit(upstream, "pkg/core.py", "abs(count)", "abs(count + 1)")

    message = refused(project.sync, f'repo = "upstream"\ncommits = "{commit(upstream)}"')

    assert "`patchkit backport COMMITS --repo" in message
    assert "rebase" not in message


def test_a_commit_that_adds_a_link_is_refused(project):
    upstream = commit_all(write(project.folder / "upstream", {"pkg/__init__.py": "", **FILES}))
    edit(upstream, "pkg/core.py", "count, 1", "count, 2")
    (upstream / "pkg/alias.py").symlink_to("core.py")

    entry = f'repo = "upstream"\ncommits = "{commit(upstream)}"'

    assert "pkg/alias.py" in refused(project.sync, entry)


def test_a_pinned_url_is_a_patch(project, index):
    index.wheels["fix.diff"] = content = (project.folder / "limit.patch").read_bytes()
    url = f"{index.url}/files/fix.diff#sha256={hashlib.sha256(content).hexdigest()}"

    assert project.sync(f'use = "{url}"').actions == {"fix": "applied"}
    assert project.is_in_sync()


def test_any_sequence_of_manifests_ends_like_a_fresh_sync(project):
    chance = random.Random(1)
    for _ in range(8):
        project.diff("limit.patch", CORE.replace("8", str(chance.choice([16, 32]))))
        project.diff("floor.patch", CORE.replace("count, 1", f"count, {chance.choice([2, 3])}"))
        entries = chance.sample(["field.py", "limit.patch", "floor.patch"], chance.randint(0, 3))
        project.declare(*entries)
        predicted, before = project.is_in_sync(), contents(project.site / "pkg")

        project.sync(*entries)

        after = contents(project.site / "pkg")
        assert predicted == (after == before)
        patchkit.revert(target=project.venv)
        assert contents(project.site) == project.pristine
        project.sync(*entries)
        assert contents(project.site / "pkg") == after


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "declares no patches"),
        ("[[patches]]\nuse = 'field.py'", "unknown key, patches"),
        ("[patch]\nuse = 'field.py'", "not a list of tables"),
        ("[[patch]]\nuse = field.py", "line 2"),
        ("[[patch]]\r\nuse\xa0= 'field.py'\r\n", "use\\xa0= 'field.py'"),
        ("[[patch]]\nuses = 'field.py'", "did you mean use?"),
        ("[[patch]]\nuse = 'spec-disabel'", "did you mean spec-disable?"),
        ("[[patch]]\nuse = 'limit.patch'\nexclude = 'tests'", "a list of strings"),
        ("[[patch]]\nuse = 'field.py'\nbase = 'pkg==1.0'", "is not a diff"),
        ("[[patch]]\nuse = 'patchkit.toml'", "another manifest"),
        ("[[patch]]\nuse = 'https://example.invalid/1.diff'", "not pinned"),
        ("[[patch]]\nrepo = 'upstream'\ncommits = 'pull/12'", "not a commit hash"),
        ("[[patch]]\nrepo = 'upstream'", "no single source"),
    ],
)
def test_a_bad_manifest_is_refused(text, cause, tmp_path, tree):
    write(tmp_path, {"patchkit.toml": text, "field.py": FIELD, "limit.patch": ""})

    assert cause in refused(patchkit.sync, tmp_path / "patchkit.toml", target=tree)


def test_a_manifest_from_windows_is_read(project):
    manifest = project.folder / "PATCHKIT.TOML"
    manifest.write_bytes(b'\xef\xbb\xbf[[patch]]\r\nuse = "limit.patch"')

    assert patchkit.diff(manifest, target=project.venv).files[0].path == "pkg/core.py"
    assert patchkit.sync(manifest, target=project.venv).actions == {"limit": "applied"}


def test_the_command_and_its_check(project):
    project.declare("limit.patch")
    arguments, folder = ["sync", "--target", project.venv], project.folder

    assert "applied: limit" in cli(*arguments, "--check", cwd=folder, expect=1).stdout
    assert contents(project.site) == project.pristine
    assert cli(*arguments, cwd=folder).stdout.split()[-2:] == ["Applied", "limit"]
    document = cli_json(*arguments, "--check", cwd=folder)
    assert document["ok"]
    assert document["patches"] == [{"name": "limit", "action": "unchanged"}]


def test_hosts_in_different_states_end_alike(project, machines):
    for host in ("box", "two"):
        write(machines.home(host) / "site", {"pkg/__init__.py": "", "pkg/core.py": CORE})
    project.declare("limit.patch")
    patchkit.sync(project.manifest, host="box", target="site")
    arguments = ["sync", project.manifest, "--host", "box", "--host", "two", "--target", "site"]

    assert "failed on two" in cli(*arguments, "--check", expect=1).stdout
    cli(*arguments)

    cli(*arguments, "--check")
    assert "16" in (machines.home("two") / "site/pkg/core.py").read_text()


def test_the_matrix_tests_what_is_applied_with_its_kernels(project, index):
    index.publish("2.0", FILES)
    index.publish("3.0", FILES | {"pkg/kernel.cu": "int blocks = 4;\n"})
    patchkit.add_snapshots("pkg")
    project.diff("threads.patch", "int threads = 256;\n", KERNEL, "pkg/kernel.cu")
    project.sync("field.py", "limit.patch", "threads.patch")

    for patches in ([], [project.manifest]):
        cells = patchkit.matrix(*patches, target=project.venv, releases="pkg").cells

        assert [cell.verdict.outcome for cell in cells] == ["applies", "breaks"]
        assert not cells[0].verdict.notes
        assert "kernel.cu" in str(cells[1].verdict.problems[0])


def test_the_matrix_names_the_patches_and_those_that_upstream_has(project, index):
    index.publish("2.0", FILES | {"pkg/core.py": CORE.replace("8", "16")})
    patchkit.add_snapshots("pkg==2.0")
    project.sync("field.py", "limit.patch")

    result = patchkit.matrix(project.manifest, target=project.venv, releases="pkg")

    assert result.ok
    assert result.notes == ["applied together: field, limit", "limit is already there"]


@pytest.mark.parametrize("options", [["--check"], ["--check", "--json"], ["--json"], []])
def test_a_note_is_printed_once(project, options):
    project.diff("fixes/limit.patch", CORE.replace("count, 1", "count, 2"))
    project.declare("limit.patch", "fixes/limit.patch")

    code = 1 if "--check" in options else 0
    result = cli("sync", project.manifest, "--target", project.venv, *options, expect=code)

    assert result.stderr.count("is named fixes-limit") == 1


def write_insert(project, name, comment=""):
    edit = f'Insert("pkg.core:size", "total += len({name!r})", after="total = max(count, 1)")'
    text = f"from patchkit import Insert, Patch\n\nPATCH = Patch({name!r}, edits=[{edit}])\n"
    (project.folder / f"{name}.py").write_text(text + comment)


@pytest.mark.parametrize("seed", range(3))
def test_the_result_does_not_depend_on_earlier_manifests(project, tmp_path, seed):
    generator = random.Random(seed)
    for name in "abc":
        write_insert(project, name)
    for step in range(5):
        names = [f"{name}.py" for name in generator.sample("abc", generator.choice((2, 3)))]
        write_insert(project, generator.choice("abc"), f"# version {step}\n")
        project.sync(*names)

        fresh = write(tmp_path / f"fresh{step}", {"pkg/__init__.py": "", "pkg/core.py": CORE})
        patchkit.sync(project.manifest, target=fresh, verify="static")
        assert project.read() == (fresh / "pkg/core.py").read_text()
        assert project.is_in_sync()


def test_patches_that_are_in_order_are_planned_once(project):
    for name in "abc":
        write_insert(project, name)
    project.sync("a.py", "b.py")

    with mock.patch.object(planning, "plan", wraps=planning.plan) as plan:
        project.sync("a.py", "b.py", "c.py")

    assert [call.args[0].name for call in plan.call_args_list] == ["a", "b", "c"]


def test_another_order_is_a_difference(project):
    for name in "ab":
        write_insert(project, name)
    project.sync("a.py", "b.py")
    before = project.read()

    write_insert(project, "a", "# a new comment\n")
    assert project.sync("a.py", "b.py").actions == {"a": "unchanged", "b": "unchanged"}
    assert project.read() == before

    project.declare("b.py", "a.py")
    assert not project.is_in_sync()
    write_insert(project, "c")
    result = project.sync("b.py", "a.py", "c.py")
    assert [note for note in result.applied.notes if "order" in note] == [
        "a is applied again, to keep the manifest's order"
    ]


def test_a_diff_that_is_applied_again_keeps_its_base(project):
    project.sync("limit.patch")
    newer = "NEW = 2\n" + CORE.replace("\n\n\ndef", "\nOTHER = 2\n\n\ndef")
    project.install(FILES | {"pkg/core.py": newer}, "2.0")
    project.sync("limit.patch")
    write_insert(project, "a")

    assert project.sync("a.py", "limit.patch").actions == {"a": "applied", "limit": "unchanged"}

    project.install(FILES | {"pkg/core.py": newer}, "3.0")
    assert set(project.sync("a.py", "limit.patch").actions.values()) == {"restored"}


def test_with_no_target_the_error_names_the_patched_install(project):
    project.sync("field.py")

    error = refused(patchkit.sync, project.manifest, check=True)

    assert f"patched: --target {project.site / 'pkg'}" in error
