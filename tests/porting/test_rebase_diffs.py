"""Rebasing diffs and series of mails."""

import shutil
import weakref
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import patchkit
from patchkit.porting.diff_step import DiffStep
from patchkit.porting.markers import Markers
from patchkit.syntax.source import Source
from support import cli, cli_json, contents, git, refused, write
from support.porting import FILES, Project, commit, edit, git_am

CORE = "pkg/core.py"
SIZE = (CORE, "max(count, 1)", "max(count, 2)")
LABEL = (CORE, "name.strip()", "name.strip().title()")
UPSTREAM_SIZE = (CORE, "total = max(count, 1)", "total = abs(count) or 7")


def rebase(project, patches, out, **options):
    return patchkit.rebase(patches, **{"base": project.old, "onto": project.new} | options, out=out)


def outcomes(result):
    return [patch.outcome for patch in result.patches]


def take_side(file, side):
    """Resolve every conflict in a file with upstream's side (0) or the patch's (2)."""
    kept, current = [], None
    for line in file.read_text().splitlines(keepends=True):
        if line.startswith(("<<<<<<<", "|||||||", "=======", ">>>>>>>")):
            current = {"<": 0, "|": 1, "=": 2, ">": None}[line[0]]
        elif current in (None, side):
            kept.append(line)
    file.write_text("".join(kept))


def test_a_series_keeps_its_authors_messages_and_names(project, out):
    project.patch("Raise the size\n\nTwo is the least that works.", SIZE)
    project.patch("Use títles", LABEL, ("csrc/kernel.cu", "a = 1", "a = 10"))
    project.upstream(CORE, "    return total", "    return int(total)")  # git would conflict
    project.upstream("csrc/kernel.cu", "c = 3", "c = 30")
    series, before = project.series("--cover-letter"), contents(project.new)

    result = rebase(project, series, out)

    assert contents(project.new) == before
    assert outcomes(result) == ["rebased", "rebased"]
    assert result.patches[0].changed_upstream == ["pkg.core:size"]
    assert sorted(contents(out)) == sorted(contents(series))
    (out / "0000-cover-letter.patch").unlink()
    log = ("log", "-2", "--format=%an %ae %ad %B")
    assert git(git_am(project.new, out), *log) == git(project.mine, *log)
    assert "max(count, 2)\n    return int(total)" in (project.new / CORE).read_text()
    assert "a = 10;\nint b = 2;\nint c = 30;" in (project.new / "csrc/kernel.cu").read_text()


@pytest.mark.parametrize("options", [(), ("--attach",), ("--cover-letter",)])
def test_a_mailbox_stays_one_file_with_a_mail_for_each_patch(project, out, options):
    project.patch("Raise the size\n\nBecause.", SIZE)
    project.patch("Use titles", LABEL)
    project.upstream(CORE, "import os", "import os\nimport sys")

    assert outcomes(rebase(project, project.mailbox(*options), out)) == ["rebased", "rebased"]

    git(project.new, "am", "--empty=drop", out)
    log = ("log", "-2", "--format=%an %ad %B")
    assert git(project.new, *log) == git(project.mine, *log)


def test_a_conflict_stops_with_markers_and_continues_from_the_work_folder(project, out):
    project.patch("First", ("pkg/util.py", "return value", "return value or 0"))
    project.patch("Second", SIZE, LABEL)
    project.patch("Third", (CORE, "return None", "return path"))
    project.upstream(*UPSTREAM_SIZE)
    trees = ("--base", project.old, "--onto", project.new)

    stopped = cli_json("rebase", project.series(), *trees, "--out", out, expect=1)

    [conflict] = stopped["conflicts"]
    file = out.parent / stopped["workdir"] / conflict["path"]
    lines = file.read_text().splitlines()
    assert lines[conflict["line"] - 1 :][:7] == [
        "<<<<<<< upstream pkg",
        "    total = abs(count) or 7",
        "||||||| base",
        "    total = max(count, 1)",
        "=======",
        "    total = max(count, 2)",
        ">>>>>>> 0002-Second",
    ]
    assert "    name = name.strip().title()" in lines
    assert not out.exists()
    assert "not resolved" in cli("rebase", "--continue", expect=1).stdout
    take_side(file, 0)
    edit(file.parent, "core.py", "or 7", "or 2")
    write(file.parent, {"core.py.orig": "junk", "extra.py": "EXTRA = 1\n"})

    assert "added your new file pkg/extra.py" in cli("rebase", "--continue").stderr

    text = (git_am(project.new, out) / CORE).read_text()
    assert all(part in text for part in ("or 2", "title()", "return path"))
    changed = git(project.new, "show", "--name-only", "--format=", "HEAD^").split()
    assert changed == [CORE, "pkg/extra.py"]
    assert not file.exists()
    assert "no rebase is in progress" in cli("rebase", "--continue", expect=1).stderr


def test_a_patch_that_upstream_has_is_reported_once_as_dropped(project, out):
    project.patch("Size", SIZE)
    project.patch("Label", LABEL, util := ("pkg/util.py", "return value", "return 0"))
    project.upstream(*SIZE)
    project.upstream(*util)
    trees = ("--base", project.old, "--onto", project.new)

    run = cli("rebase", project.series(), *trees, "--out", out)

    [line] = (line for line in (run.stdout + run.stderr).splitlines() if "0001-Size" in line)
    assert line.endswith("has nothing left to change, and is dropped")
    assert "0002-Label: upstream has the change to pkg/util.py already" in run.stderr


def test_resolving_one_of_two_conflicts_is_not_enough(project, out):
    project.patch("Both", SIZE, (CORE, "return name + os.sep", "return name + os.pathsep"))
    project.upstream(*UPSTREAM_SIZE)
    project.upstream(CORE, "return name + os.sep", "return os.path.join(name, '')")
    stopped = rebase(project, project.series(), out)
    file = stopped.workdir / CORE
    text = file.read_text()
    start, stop = text.index("<<<<<<<"), text.index("\n", text.index(">>>>>>>"))
    file.write_text(text[:start] + "    total = 2" + text[stop:])

    assert (len(stopped.conflicts), len(patchkit.continue_rebase().conflicts)) == (2, 1)
    assert not out.exists()


def test_taking_upstreams_side_is_reported(project, out):
    project.patch("Size", SIZE, LABEL)
    project.upstream(*UPSTREAM_SIZE)
    take_side(rebase(project, project.series(), out).workdir / CORE, 0)

    assert "leaves out the conflicting change" in "".join(patchkit.continue_rebase().notes)


def test_skip_leaves_out_the_whole_patch_and_abort_writes_nothing(project, out):
    project.patch("Size", SIZE, ("pkg/util.py", "return value", "return 0"))
    project.patch("Label", LABEL)
    project.upstream(*UPSTREAM_SIZE)
    series = project.series()
    (series / "series").write_text("# mine\n0001-Size.patch\n0002-Label.patch -p1\n")
    workdir = rebase(project, series, out).workdir
    assert "already in progress" in refused(rebase, project, series, out)
    assert patchkit.abort_rebase() == workdir
    assert not (workdir.exists())
    assert not (out.exists())
    rebase(project, series, out)

    assert outcomes(patchkit.continue_rebase(skip=True)) == ["skipped", "rebased"]

    assert (out / "series").read_text() == "# mine\n0002-Label.patch\n"
    assert "return value" in (git_am(project.new, out) / "pkg/util.py").read_text()


def test_an_edit_under_a_replaced_guard_conflicts_although_git_merges_it(project, out):
    project.patch("For AMD", (CORE, "second.strip()", "second.strip('x')"))
    project.upstream(CORE, "on_amd):\n    if on_amd:", "on_intel):\n    if on_intel:")
    series = project.series()

    result = rebase(project, series, out)

    [conflict] = result.conflicts
    assert "on_amd" in f"{conflict.cause} {conflict.details}"
    assert "<<<<<<<" in (result.workdir / CORE).read_text()
    git_am(project.new, series)


def test_without_its_base_a_diff_does_not_get_past_a_replaced_guard(project, out):
    project.patch("For AMD", (CORE, "third.lower()", "third.upper()"))
    project.upstream(CORE, "on_amd):\n    if on_amd:", "on_intel):\n    if on_intel:")
    series, installed = project.series(), project.install(project.new)

    assert "give --base" in refused(rebase, project, series, out, base=None, onto=installed)
    assert not rebase(project, series, out, base=None).ok


def test_what_upstream_has_taken_is_dropped_and_reported(project, out):
    project.patch("Size", SIZE)
    project.patch("Label", LABEL)
    project.upstream(*SIZE)
    project.upstream(CORE, "import os", "import os\nimport sys")

    assert outcomes(rebase(project, project.series(), out)) == ["already there", "rebased"]
    assert list(contents(out)) == ["0002-Label.patch"]


def test_a_moved_module_and_a_moved_function_are_followed(project, out):
    project.patch("Size", SIZE, (CORE, "import os", "import os\n\nLIMIT = 3"))
    project.patch("Helper", ("pkg/util.py", "    return", "    assert value\n    return"))
    git(project.new, "mv", CORE, "pkg/engine.py")
    moved = FILES["pkg/util.py"]
    write(project.new, {"pkg/util.py": "from pkg.tools import helper\n", "pkg/tools.py": moved})
    commit(project.new)

    assert rebase(project, project.series(), out).ok

    engine = (git_am(project.new, out) / "pkg/engine.py").read_text()
    assert "max(count, 2)" in engine
    assert "LIMIT = 3" in engine
    assert "assert value" in (project.new / "pkg/tools.py").read_text()


@pytest.mark.parametrize(
    ("renames", "is_followed"),
    [
        ({"Runner": "DecodeRunner"}, True),
        ({"Runner": "DecodeRunner", "step": "advance"}, True),
        ({"Runner": "RocmRunner"}, False),
        ({"step": "step_on_xpu"}, False),
    ],
)
def test_a_renamed_definition_is_followed_unless_it_is_for_other_hardware(
    tmp_path, out, renames, is_followed
):
    methods = "".join(f"\n    def {name}(self):\n        pass\n" for name in ("start", "stop"))
    text = f"class Runner:\n    def step(self):\n        done = 1\n        return done\n{methods}"
    project = Project(tmp_path, FILES | {"pkg/run.py": text})
    project.patch("Count two", ("pkg/run.py", "done = 1", "done = 2"))
    for old, new in renames.items():
        project.upstream("pkg/run.py", old, new)

    assert rebase(project, project.series(), out).ok == is_followed
    if is_followed:
        assert "done = 2" in (git_am(project.new, out) / "pkg/run.py").read_text()


def test_a_docstring_that_both_sides_changed_is_a_conflict(tmp_path, out):
    project = Project(tmp_path, FILES | {"pkg/doc.py": 'def run():\n    """Run it."""\n'})
    project.patch("Explain", ("pkg/doc.py", "Run it.", "Run it twice."))
    project.upstream("pkg/doc.py", "Run it.", "Start the engine.")

    stopped = rebase(project, project.series(), out)

    assert "Run it twice." in (stopped.workdir / "pkg/doc.py").read_text()


def test_a_failed_static_check_is_a_conflict_until_it_is_fixed(project, out):
    uses = ("import os", "import os\n\nfrom pkg.util import helper")
    project.patch("Use the helper", (CORE, *uses), (CORE, "return total", "return helper(total)"))
    project.upstream("pkg/util.py", "def helper(value):\n    return value", "OTHER = 1")

    stopped = rebase(project, project.series(), out)

    assert ["helper" in conflict.cause for conflict in stopped.conflicts] == [True]
    assert len(patchkit.continue_rebase().conflicts) == 1
    edit(stopped.workdir, CORE, "from pkg.util import helper", "helper = int")
    assert patchkit.continue_rebase().ok


@pytest.mark.parametrize("options", [{}, {"base": None}])
def test_a_fault_that_a_later_patch_fixes_is_no_conflict(project, out, options):
    project.patch("Use it", (CORE, "return total", "return total + LIMIT"))
    project.patch("Define it", (CORE, "import os", "import os\n\nLIMIT = 3"))
    project.upstream(*LABEL)

    assert outcomes(rebase(project, project.series(), out, **options)) == ["rebased", "rebased"]


def test_a_patch_is_carried_once_however_many_need_it(project, out):
    project.patch("Use it", (CORE, "return total", "return total + LIMIT"))
    project.patch("Use it again", (CORE, "return None", "return LIMIT"))
    project.patch("Define it", (CORE, "import os", "import os\n\nLIMIT = 3"))
    project.upstream(*LABEL)

    with mock.patch.object(DiffStep, "carry", autospec=True, side_effect=DiffStep.carry) as carry:
        result = rebase(project, project.series(), out, base=None)

    assert outcomes(result) == ["rebased"] * 3
    assert carry.call_count == 3


def test_the_syntax_trees_of_many_files_are_not_kept_together(tmp_path, out, monkeypatch):
    paths = [f"pkg/core{number}.py" for number in range(12)]
    project = Project(tmp_path, FILES | dict.fromkeys(paths, FILES[CORE]))
    project.patch("Size", *((path, *SIZE[1:]) for path in paths))
    for path in paths:
        edit(project.new, path, *LABEL[1:])
    alive, counts, parse = weakref.WeakSet(), [], Source.__init__

    def counting(source, *arguments):
        parse(source, *arguments)
        alive.add(source)
        counts.append(len(alive))

    monkeypatch.setattr(Source, "__init__", counting)
    assert rebase(project, project.series(), out).ok

    assert max(counts) < len(paths) / 2


@pytest.mark.parametrize(
    ("new", "changed"), [("return  total  # why", []), ("return -total", ["pkg.core:size"])]
)
def test_only_other_code_counts_as_a_change_of_a_patched_function(project, out, new, changed):
    project.patch("Size", SIZE)
    project.upstream(CORE, "return total", new)

    assert rebase(project, project.series(), out).patches[0].changed_upstream == changed


def test_skipping_a_patch_that_another_needs_is_reported(project, out):
    project.patch("Use it", (CORE, "return name + os.sep", "return name + SUFFIX"))
    project.patch("Define it", (CORE, "import os", "import os\n\nSUFFIX = ''"), SIZE)
    project.upstream(*UPSTREAM_SIZE)
    rebase(project, project.series(), out)

    assert "SUFFIX is undefined" in patchkit.continue_rebase(skip=True).notes[-1]


def test_a_dry_run_lists_the_conflicts_of_every_patch_and_writes_nothing(project, tmp_path):
    project.patch("Size", SIZE)
    project.patch("Kernel", ("csrc/kernel.cu", "b = 2", "b = 4"))
    project.upstream(*UPSTREAM_SIZE)
    project.upstream("csrc/kernel.cu", "b = 2", "b = 20")
    series = project.series()
    before = contents(tmp_path)

    result = rebase(project, series, None, dry_run=True)

    assert [conflict.path for conflict in result.conflicts] == [CORE, "csrc/kernel.cu"]
    assert (result.workdir, contents(tmp_path)) == (None, before)
    assert "no rebase" in refused(patchkit.continue_rebase)


def test_files_that_a_release_lacks_are_kept_as_they_are(tmp_path, out):
    files = {path.replace("pkg/", "python/pkg/"): text for path, text in FILES.items()}
    project = Project(tmp_path, files)
    project.patch("Both", ("csrc/kernel.cu", "a = 1", "a = 10"), (f"python/{CORE}", *SIZE[1:]))
    project.upstream(f"python/{CORE}", "    return total", "    return int(total)")
    old, new = (shutil.copytree(t / "python", f"{t}-site") for t in (project.old, project.new))

    result = rebase(project, project.series(), out, base=old, onto=new)

    assert "csrc/kernel.cu is copied unchecked" in "".join(result.notes)
    assert "a = 10" in (git_am(project.new, out) / "csrc/kernel.cu").read_text()
    assert "max(count, 2)" in (project.new / "python" / CORE).read_text()


def test_a_file_that_only_the_new_tree_has_must_fit_exactly(project, out):
    project.patch("Kernel", ("csrc/kernel.cu", "b = 2", "b = 4"), SIZE)
    project.upstream("csrc/kernel.cu", "b = 2", "b = 20")

    result = rebase(project, project.series(), out, base=project.install(project.old))

    assert "int b = 4;\n" in (result.workdir / "csrc/kernel.cu").read_text()
    assert [conflict.path for conflict in result.conflicts] == ["csrc/kernel.cu"]


def test_added_moved_removed_and_executable_files(project, out):
    git(project.mine, "mv", CORE, "pkg/main.py")
    git(project.mine, "rm", "-q", "pkg/util.py")
    write(project.mine, {"tools/run.sh": "#!/bin/sh\n"})
    (project.mine / "tools/run.sh").chmod(0o755)
    project.patch("Reshape", ("pkg/main.py", *SIZE[1:]))
    project.upstream(*LABEL)

    assert rebase(project, project.series(), out).ok

    edit(project.mine, "pkg/main.py", *LABEL[1:])
    commit(project.mine)
    tree = ("rev-parse", "HEAD^{tree}")
    assert git(git_am(project.new, out), *tree) == git(project.mine, *tree)


@pytest.mark.parametrize("who_removes", ["upstream", "patch"])
def test_a_file_that_one_side_removes_and_the_other_changes(project, out, who_removes):
    remover, changer = project.new, project.mine
    if who_removes == "patch":
        remover, changer = changer, remover
    (remover / "pkg/util.py").unlink()
    edit(changer, "pkg/util.py", "return value", "return 0")
    project.patch("Util", LABEL)
    commit(project.new)

    stopped = rebase(project, project.series(), out)

    assert [conflict.path for conflict in stopped.conflicts] == ["pkg/util.py"]
    assert not patchkit.continue_rebase().ok
    (stopped.workdir / "pkg/util.py").unlink()
    assert patchkit.continue_rebase().ok
    assert not (git_am(project.new, out) / "pkg/util.py").exists()


def test_the_authors_layout_and_comments_survive(project, out):
    new = "total = max(  # at least two\n        count,\n        2,\n    )\n"
    project.patch("Size", (CORE, "total = max(count, 1)", new))
    project.upstream(*LABEL)

    rebase(project, project.series(), out)

    assert new in (git_am(project.new, out) / CORE).read_text()


def test_a_checkout_with_the_history_needs_no_base(project, out):
    project.patch("Size", SIZE)
    project.patch("Size again", (CORE, "max(count, 2)", "max(count, 3)"))
    project.upstream(CORE, "    return total", "    return int(total)")

    assert rebase(project, project.series(), out, base=None).ok
    assert "max(count, 3)" in (git_am(project.new, out) / CORE).read_text()


def test_applied_patches_count_for_neither_tree(project, out):
    project.patch("Size", SIZE)
    project.upstream(*LABEL)
    series = project.series()
    for tree in (project.old, project.new):
        patchkit.apply(series, target=tree, base=project.old, verify="static")

    assert outcomes(rebase(project, series, out)) == ["rebased"]


def test_a_tree_that_changed_since_the_stop_is_refused(project, out):
    project.patch("Size", SIZE)
    project.upstream(*UPSTREAM_SIZE)
    take_side(rebase(project, project.series(), out).workdir / CORE, 2)
    project.upstream(*LABEL)

    assert "have changed since" in refused(patchkit.continue_rebase)


def test_out_tells_two_rebases_apart(project, tmp_path):
    project.patch("Size", SIZE)
    project.upstream(*UPSTREAM_SIZE)
    series = project.series()
    first, second = (rebase(project, series, tmp_path / name).workdir for name in "ab")

    assert "2 rebases are in progress" in refused(patchkit.abort_rebase)
    cli("rebase", "--abort", cwd=second)
    assert (first.exists(), second.exists()) == (True, False)


def test_the_trees_may_be_on_another_host(project, out, machines):
    project.patch("Size", SIZE, LABEL)
    project.upstream(*UPSTREAM_SIZE)

    stopped = rebase(project, project.series(), out, base=None, target=project.old, host="box")
    take_side(stopped.workdir / CORE, 2)

    assert patchkit.continue_rebase().tree.host.name == "box"
    assert "max(count, 2)" in (git_am(project.new, out) / CORE).read_text()


def test_bad_arguments_change_nothing(project, out):
    project.patch("Size", SIZE)
    project.upstream(*UPSTREAM_SIZE)
    series = project.series()

    assert "already exists" in refused(rebase, project, series, series)
    assert "keeps each patch's format" in refused(rebase, project, series, out.with_suffix(".py"))
    assert "--base" in refused(rebase, project, series, out, base=project.install(project.new))
    assert "--out" in cli("rebase", series, "--onto", project.new, expect=2).stderr
    assert not out.exists()


texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n"]), max_size=8).map(b"".join)


@settings(max_examples=40)
@given(texts, texts, texts)
def test_no_change_that_is_to_be_marked_goes_in_unmarked(ours, base, theirs):
    markers = Markers("upstream", "patch")

    marked = markers.merge(ours, base, theirs)

    blocks = markers.find(marked)
    assert bool(blocks) == (base != theirs)
    for block in blocks:
        marked = marked.replace(markers.block(block.ours, block.base, block.theirs), block.ours, 1)
    assert marked == ours


def test_the_work_folder_has_the_files_modes_and_gives_them_back(project, out):
    (project.mine / "pkg/util.py").chmod(0o755)
    (project.mine / "csrc/kernel.cu").chmod(0o755)
    project.patch("Raise the size", SIZE)
    project.upstream(*UPSTREAM_SIZE)
    workdir = rebase(project, project.series(), out).workdir
    assert (workdir / "pkg/util.py").stat().st_mode & 0o100

    take_side(workdir / CORE, 2)
    (workdir / "pkg/util.py").chmod(0o644)
    write(workdir, {"pkg/start.sh": "#!/bin/sh\n"})
    (workdir / "pkg/start.sh").chmod(0o755)
    assert patchkit.continue_rebase().ok

    rows = git(git_am(project.new, out), "ls-files", "--stage").splitlines()
    scripts = [row.split()[-1] for row in rows if row.startswith("100755")]
    assert scripts == ["csrc/kernel.cu", "pkg/start.sh"]


def test_a_link_is_copied_unchecked(project, out):
    (project.mine / "pkg/link.py").symlink_to("core.py")
    project.patch("Add a link", SIZE)

    result = rebase(project, project.series(), out)

    assert "pkg/link.py is copied unchecked" in "".join(result.notes)
    assert (git_am(project.new, out) / "pkg/link.py").is_symlink()
    assert "max(count, 2)" in (project.new / CORE).read_text()


def test_unchecked_files_get_the_same_prefix_as_the_others(project, tmp_path):
    project.patch("Both", SIZE, ("csrc/kernel.cu", "a = 1", "a = 10"))
    (diff := tmp_path / "both.patch").write_text(git(project.mine, "diff", "--no-prefix", "HEAD~"))

    rebase(project, diff, out := tmp_path / "new.patch", onto=project.install(project.new))

    git(project.new, "apply", out)
    assert git(project.new, "diff", "--name-only").split() == ["csrc/kernel.cu", CORE]


def test_an_out_that_ends_in_a_slash_is_a_folder(project, tmp_path):
    project.patch("Raise the size", SIZE)
    project.upstream(*UPSTREAM_SIZE)
    workdir = rebase(project, project.mailbox(), f"{tmp_path}/ported/").workdir

    take_side(workdir / CORE, 2)

    assert patchkit.continue_rebase().written == [tmp_path / "ported/all.patch"]


def test_without_its_base_a_diff_follows_a_file_through_the_history(project, out):
    project.patch("Size", SIZE)
    git(project.new, "mv", CORE, "pkg/engine.py")
    commit(project.new)
    git(project.new, "mv", "pkg/engine.py", "pkg/runner.py")
    project.upstream("pkg/runner.py", *LABEL[1:])

    assert rebase(project, project.series(), out, base=None).ok

    assert "max(count, 2)" in (git_am(project.new, out) / "pkg/runner.py").read_text()


def test_without_its_base_a_diff_does_not_follow_a_file_to_an_older_copy(tmp_path, out):
    project = Project(tmp_path, FILES | {"pkg/copy.py": FILES[CORE]})
    project.patch("Size", SIZE)
    git(project.new, "rm", CORE)
    commit(project.new)

    [conflict] = rebase(project, project.series(), out, base=None).conflicts

    assert (conflict.path, conflict.cause) == (CORE, "upstream removed this file, or split it up")


@pytest.mark.parametrize("path", ["pkg/util.py", "csrc/kernel.cu"])
def test_the_removal_of_a_file_that_the_base_lacks_follows_its_move(project, out, path):
    git(project.mine, "rm", path)
    project.patch("Remove")
    git(project.new, "mv", path, moved := path.replace("/", "/new_"))
    commit(project.new)
    base = None if path.startswith("pkg") else project.install(project.old)

    assert outcomes(rebase(project, project.series(), out, base=base)) == ["rebased"]

    assert not (git_am(project.new, out) / moved).exists()


def test_with_no_base_or_history_a_removal_is_upstream_only_if_no_file_is_alike(project):
    git(project.mine, "rm", "pkg/util.py")
    project.patch("Remove")
    series, site = project.series(), project.install(project.new)
    (site / "pkg/util.py").rename(site / "pkg/tools.py")

    [conflict] = rebase(project, series, None, base=None, onto=site, dry_run=True).conflicts
    assert "moved it to pkg/tools.py" in conflict.cause

    (site / "pkg/tools.py").unlink()
    result = rebase(project, series, None, base=None, onto=site, dry_run=True)
    assert outcomes(result) == ["already there"]


@pytest.mark.parametrize("option", ["onto", "base"])
@pytest.mark.parametrize("folder", ["missing", "series"])
def test_the_error_for_a_wrong_tree_names_its_option(project, out, option, folder):
    project.patch("Size", SIZE)

    message = refused(rebase, project, project.series(), out, **{option: project.folder / folder})

    assert f"give --{option} " in message
    assert "target" not in message


@pytest.mark.parametrize("options", [(), ("--always",)])
@pytest.mark.parametrize("form", ["folder", "series file", "each file"])
def test_an_empty_commit_does_not_block_its_series(project, out, options, form):
    project.patch("Size", SIZE)
    git(project.mine, "commit", "--allow-empty", "-m", "Run CI again")
    project.patch("Label", LABEL)
    folder = project.series(*options)
    files = sorted(folder.iterdir())
    if form == "series file":
        (folder / "series").write_text("".join(f"{file.name}\n" for file in files))
    named = files if form == "each file" else [folder]

    rebased = patchkit.rebase(*named, base=project.old, onto=project.new, out=out)
    applied = patchkit.apply(*named, target=project.old, verify="static")

    assert outcomes(rebased) == ["rebased", "rebased"]
    for result in (rebased, applied):
        assert f"skipped {files[1]}: it is an empty commit" in result.notes
    patchkit.apply(out, target=project.new, verify="static")
    assert (project.new / CORE).read_text() == (project.mine / CORE).read_text()
    assert (project.old / CORE).read_text() == (project.mine / CORE).read_text()


def test_other_files_without_a_diff_are_still_errors(project, out):
    project.patch("Size", SIZE)
    folder = project.series()
    mail = (folder / "0001-Size.patch").read_text()
    (alone := project.folder / "0001-alone.patch").touch()
    assert "this file is empty" in refused(rebase, project, alone, out)

    for name, text in {"download.patch": "", "0002-cut.patch": mail.partition("---")[0]}.items():
        (folder / name).write_text(text)
        assert name in refused(rebase, project, folder, out)
        (folder / name).unlink()
