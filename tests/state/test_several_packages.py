"""One transaction for several packages of an environment."""

import shutil

import pytest

import patchkit
from patchkit import AddModule, Insert, Patch, Remove, Replace
from patchkit.host import files, store_io
from patchkit.host.errors import explaining_os_errors
from patchkit.host.tree.distribution import record_hash
from patchkit.host.tree.tree import Tree
from patchkit.linediff import unified_diff
from support import cli, cli_json, commit_all, contents, make_venv, refused, write
from support.crashing import ENDINGS, picture, restore
from support.faults import FAULTS, Killed, Operations, in_child, killed_at, requests_of

ENGINE = "import kernel\n\nLIMIT = 8\n"
KERNEL = "BLOCK = 1\nOLD = 0\n"
USES_NEW = Patch("uses", edits=[Insert("engine", "from kernel.new import SIZE", at="end")])
ADDS_NEW = Patch("adds", edits=[AddModule("kernel.new", "SIZE = 4\n")])


def install(site, distribution, sources):
    write(site, sources)
    rows = [f"{path},{record_hash(text.encode())},1\n" for path, text in sources.items()]
    write(site, {f"{distribution}.dist-info/RECORD": "".join(rows)})


@pytest.fixture
def venv(tmp_path):
    return tmp_path / "venv"


@pytest.fixture
def site(venv):
    site = make_venv(venv)
    install(site, "engine-1", {"engine/__init__.py": ENGINE, "engine/use.py": "A = 1\n"})
    install(site, "kernel-1", {"kernel/__init__.py": KERNEL})
    return site


@pytest.fixture
def editable(site, tmp_path):
    """Moves `kernel` out of site-packages, so that it has another root and another lock."""
    shutil.rmtree(site / "kernel-1.dist-info")
    root = write(tmp_path / "source", {"pyproject.toml": ""})
    shutil.move(site / "kernel", root)
    write(site, {"kernel.pth": str(root)})
    return root


@pytest.fixture
def diff(tmp_path):
    def make(name, *packages, limit=16):
        old = {"engine": ENGINE, "kernel": KERNEL}
        parts = [
            unified_diff(
                f"{package}/__init__.py",
                old[package].encode(),
                old[package].replace("= 8", f"= {limit}").replace("= 1\n", "= 2\n").encode(),
            )
            for package in packages
        ]
        return write(tmp_path, {name: b"".join(parts).decode()}) / name

    return make


def states(*names, **options):
    return {patch.name: patch.state for patch in patchkit.status(*names, **options).patches}


@pytest.mark.parametrize("option", ["python", "target"])
@pytest.mark.parametrize("kind", ["installed", "editable"])
@pytest.mark.parametrize("form", ["two diffs", "one diff"])
def test_patches_for_two_packages_go_in_and_out_together(
    venv, site, diff, request, option, kind, form
):
    kernel = request.getfixturevalue("editable") if kind == "editable" else site
    if form == "one diff":
        patches = [diff("both.patch", "engine", "kernel")]
    else:
        patches = [diff("a.patch", "engine"), diff("b.patch", "kernel")]
    before = contents(site), contents(kernel)
    names, options = [patch.stem for patch in patches], {option: venv}

    preview = patchkit.diff(*patches, **options)
    result = patchkit.apply(*patches, **options)

    assert [(patch.name, patch.outcome) for patch in result.patches] == [
        (name, "applied") for name in names
    ]
    assert result.verification.levels == {"engine": "imported", "kernel": "imported"}
    assert not result.notes
    assert [file.path for file in preview.files] == list(result.files)
    assert patchkit.diff(**options).files == preview.files
    assert "LIMIT = 16" in (site / "engine/__init__.py").read_text()
    assert "BLOCK = 2" in (kernel / "kernel/__init__.py").read_text()
    assert states(*patches, **options) == dict.fromkeys(names, "applied")
    assert not patchkit.apply(*patches, **options).files
    assert patchkit.revert(*patches, **options).reverted == names
    assert (contents(site), contents(kernel)) == before


def test_the_command_line_shows_each_package(venv, site, diff):
    applied = cli_json("apply", diff("both.patch", "engine", "kernel"), "--python", venv)

    assert [list(package["files"]) for package in applied["packages"]] == [
        ["engine/__init__.py"],
        ["kernel/__init__.py"],
    ]
    assert "absent" in cli("status", "both", "other", expect=1).stdout
    assert cli("revert").stdout.count("Reverted") == 1


def test_a_failure_in_one_package_changes_neither(venv, site, diff):
    broken = Patch("broken", edits=[Insert("kernel", "raise OSError('no')", at="end")])
    before = contents(site)

    assert "OSError: no" in refused(patchkit.apply, diff("a.patch", "engine"), broken, python=venv)
    assert contents(site) == before

    patchkit.apply(diff("both.patch", "engine", "kernel"), python=venv)
    write(site, {"kernel/__init__.py": KERNEL.replace("= 1", "= 2 + 1")})
    before = contents(site)
    assert "edited by hand" in refused(patchkit.revert)
    assert contents(site) == before


def test_the_checks_see_all_the_planned_packages(venv, site):
    assert "kernel.new" in refused(patchkit.apply, USES_NEW, python=venv)
    assert patchkit.apply(USES_NEW, ADDS_NEW, python=venv, verify="import").files

    assert "kernel.new.SIZE is imported, and does not exist" in refused(patchkit.revert, "adds")
    assert patchkit.revert().reverted == ["uses", "adds"]


def test_the_static_check_sees_a_name_that_the_other_package_loses(venv, site, diff):
    write(site, {"engine/use.py": "from kernel import OLD\n"})
    patches = diff("a.patch", "engine"), Patch("drop", edits=[Remove("kernel", "OLD = 0")])

    assert "engine/use.py:1" in refused(patchkit.apply, *patches, python=venv, verify="static")


def test_a_patch_may_require_one_for_another_package(venv, site):
    needy = Patch("needy", edits=[Replace("engine", "8", "9")], requires=["adds"])
    patchkit.apply(needy, ADDS_NEW, python=venv, verify="static")

    assert "needy requires adds" in refused(patchkit.revert, "adds")


def test_no_half_of_a_diff_is_applied_reverted_or_replaced(venv, site, diff):
    both = diff("both.patch", "engine", "kernel")
    assert "beside engine" in refused(patchkit.apply, both, target=site / "engine")
    patchkit.apply(both, python=venv)
    before = contents(site)

    assert "also changes kernel" in refused(patchkit.revert, target=site / "engine")
    smaller = diff("both.patch", "engine", limit=32)
    assert "also changes kernel" in refused(patchkit.apply, smaller, python=venv)
    assert contents(site) == before


def test_unrelated_patches_of_one_name_are_told_apart(venv, site, diff):
    one, two = diff("one/fix.patch", "engine"), diff("two/fix.patch", "kernel")
    patchkit.apply(one, two, python=venv)

    assert "different patches named fix" in refused(patchkit.revert, "fix")
    assert list(patchkit.revert(two).files) == ["kernel/__init__.py"]
    patchkit.apply(ADDS_NEW, python=venv)
    assert not patchkit.status(two).ok


def test_a_lost_part_is_put_back_after_each_upgrade(venv, site, diff):
    patchkit.apply(both := diff("both.patch", "engine", "kernel"), python=venv)
    for version in (2, 3):  # each changes the diff's context
        shutil.rmtree(site / f"kernel-{version - 1}.dist-info")
        install(
            site, f"kernel-{version}", {"kernel/__init__.py": f"BLOCK = 1\nNEW = 'v{version}'\n"}
        )
        assert states() == {"both": "lost"}

        assert list(patchkit.apply(lost=True).files) == ["kernel/__init__.py"]
        assert (site / "kernel/__init__.py").read_text() == f"BLOCK = 2\nNEW = 'v{version}'\n"
        assert not patchkit.apply(both, python=venv).files


def test_two_packages_of_one_wheel_share_its_record(venv, site):
    shutil.rmtree(site / "kernel-1.dist-info")
    install(site, "engine-1", {"engine/__init__.py": ENGINE, "kernel/__init__.py": KERNEL})
    before = contents(site)

    patchkit.apply(Patch("more", edits=[AddModule("engine.more", "")]), ADDS_NEW, python=venv)

    rows = (site / "engine-1.dist-info/RECORD").read_text().splitlines()
    assert {"engine/more.py,,", "kernel/new.py,,"} <= set(rows)
    patchkit.revert()
    assert contents(site) == before


def test_over_ssh(venv, site, diff, machines):
    before, options = contents(site), {"python": str(venv), "host": "box"}

    assert len(patchkit.apply(diff("both.patch", "engine", "kernel"), **options).files) == 2
    assert patchkit.revert(**options).reverted == ["both"]
    assert contents(site) == before


@pytest.mark.parametrize("package", ["engine", "kernel"])
def test_a_kill_between_the_packages_is_undone_by_a_command_on_either(venv, site, package):
    before = contents(site)
    killed_at(lambda: patchkit.apply(USES_NEW, ADDS_NEW, python=venv, verify="static"), "new.py")
    assert "SIZE" in (site / "engine/__init__.py").read_text()

    assert "were undone" in patchkit.status(target=site / package).notes[0]
    assert contents(site) == before


def test_a_copy_of_the_environment_recovers_without_touching_the_original(venv, site, tmp_path):
    before = contents(site)
    killed_at(lambda: patchkit.apply(USES_NEW, ADDS_NEW, python=venv, verify="static"), "new.py")
    interrupted, copy = contents(site), shutil.copytree(site, tmp_path / "copy")

    patchkit.status(target=copy / "kernel")

    assert (contents(copy), contents(site)) == (before, interrupted)


@pytest.mark.parametrize("command", ["apply", "revert"])
def test_after_any_fault_both_packages_are_old_or_both_are_new(
    venv, site, editable, tmp_path, command
):
    folders = [site / "engine", editable / "kernel"]

    def apply():
        patchkit.apply(USES_NEW, ADDS_NEW, python=venv, verify="static")

    def snapshot():
        return picture(site), picture(editable)

    def go_back_to(pictures):
        restore(site, pictures[0]), restore(editable, pictures[1])

    def code():
        """The packages' files, without those that are only staged."""
        found = picture(folders[0]) | picture(folders[1])
        return {
            path: entry for path, entry in found.items() if not path.endswith(files.STAGED_SUFFIX)
        }

    def attempt():
        if command == "revert":
            apply()
        requests = requests_of(
            apply if command == "apply" else lambda: patchkit.revert(python=venv)
        )
        commit = explaining_os_errors()(lambda: store_io.write(*requests))
        operations, old, old_code = Operations(tmp_path), snapshot(), code()
        assert operations.run(commit) is None
        steps, new, new_code, outcomes = operations.seen, snapshot(), code(), set()
        for number, step in enumerate(steps):
            for fault in ("kill", FAULTS[1 + number % 4]):
                for first, second in (folders, folders[::-1]):
                    go_back_to(old)
                    raised = operations.run(commit, fault, number)
                    assert isinstance(raised, ENDINGS), raised
                    if not isinstance(raised, Killed | KeyboardInterrupt):
                        assert code() == (old_code if raised else new_code), (fault, step)
                    store_io.read_state(Tree(first))
                    assert code() in (old_code, new_code), (fault, step)
                    store_io.read_state(Tree(second))
                    assert snapshot() in (old, new), (fault, step)
                    outcomes.add(snapshot() == new)
        assert outcomes == {False, True}

        # A second kill, in the recovery from one just before or just after the commit point.
        point = next(n for n, step in enumerate(steps) if step[-1].endswith("journal.done"))
        for crash, expected in ((point, old_code), (point + 1, new_code)):
            go_back_to(old)
            operations.run(commit, "kill", crash)
            crashed = snapshot()
            operations.run(lambda: store_io.read_state(Tree(folders[0])))
            for number in range(len(operations.seen)):
                for folder in folders:
                    go_back_to(crashed)
                    operations.run(lambda: store_io.read_state(Tree(folders[0])), "kill", number)
                    store_io.read_state(Tree(folder))
                    assert code() == expected, (crash, number)

    in_child(attempt)


def test_a_diff_with_its_own_prefix_adds_a_file_to_the_second_package(venv, site, tmp_path):
    text = unified_diff("engine/use.py", b"A = 1\n", b"from kernel.new import A\n")
    text += unified_diff("kernel/new.py", None, b"A = 2\n")
    lines = [line for line in text.decode().splitlines(True) if line[0] in "+-@"]
    file = tmp_path / "both.patch"
    file.write_text("".join(lines).replace("--- a/", "--- old/").replace("+++ b/", "+++ new/"))

    assert list(patchkit.apply(file, python=venv).files) == ["engine/use.py", "kernel/new.py"]


def test_a_repositorys_folder_of_scripts_is_no_second_package(tree, tmp_path):
    commit_all(write(tree, {"vllm/__init__.py": "", "helpers/run.py": "A = 1\n"}))
    (one := tmp_path / "1.patch").write_bytes(unified_diff("vllm/new.py", None, b"B = 1\n"))
    two = tmp_path / "2.patch"
    two.write_bytes(unified_diff("helpers/run.py", b"A = 1\n", b"A = 2\n"))

    result = patchkit.apply(one, two, target=tree, verify="static")

    assert (result.tree.package, result.packages, len(result.files)) == ("vllm", (), 2)
