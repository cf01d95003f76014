"""Rebasing Python patches."""

import shutil

import patchkit
from support import git, refused, write
from support.porting import commit, edit

CORE = "pkg/core.py"
UPSTREAM_SIZE = (CORE, "total = max(count, 1)", "total = abs(count) or 7")
PATCH = """
    # My own comment.
    from pathlib import Path

    from patchkit import AddModule, Patch, Replace, ReplaceText

    from .names import SIZE

    mine = Patch("mine", edits=[
        ReplaceText("csrc/kernel.cu", "a = 1", "a = 10"),
        Replace(SIZE, "max(count, 1)", "max(count, 2)"),
        AddModule("pkg.extra", Path(__file__).parent / "data/extra.py"),
    ])
    """


def my_patch(tmp_path):
    files = {"mine.py": PATCH, "names.py": "SIZE = 'pkg.core:size'\n", "data/extra.py": "X = 1\n"}
    return write(tmp_path / "patches", files) / "mine.py"


def applied(patch, tree, path=CORE):
    patchkit.apply(patch, target=tree, verify="static")
    return (tree / path).read_text()


def test_a_patch_gains_only_the_edits_that_differ(project, tmp_path):
    project.upstream(*UPSTREAM_SIZE)
    patch, out = my_patch(tmp_path), tmp_path / "new-patches/ported.py"
    old, new = project.install(project.old), project.install(project.new)

    stopped = patchkit.rebase(patch, base=old, onto=new, out=out)
    assert "    total = max(count, 2)\n>>>>>>>" in (stopped.workdir / CORE).read_text()
    (stopped.workdir / CORE).write_text((new / CORE).read_text().replace("or 7", "or 2"))
    assert patchkit.continue_rebase().ok

    original = patch.read_text()
    shutil.rmtree(patch.parent)
    kept, _, added = out.read_text().partition("\nmine = mine.with_variant(")
    assert kept.replace("from patchkit import ReplaceItem, Variant\n", "") == original
    assert "kernel" not in added
    assert "extra" not in added
    assert "max(count, 2)" in applied(out, project.old)
    assert "or 2" in applied(out, project.new)
    assert "a = 10" in (project.new / "csrc/kernel.cu").read_text()


def test_without_a_base_each_failed_edit_is_marked(project, tmp_path, out):
    project.upstream(*UPSTREAM_SIZE)
    project.upstream("csrc/kernel.cu", "a = 1", "z = 5")

    stopped = patchkit.rebase(my_patch(tmp_path), onto=project.new, out=out)

    assert [conflict.path for conflict in stopped.conflicts] == ["csrc/kernel.cu", CORE]
    assert "max(count, 2)" in (stopped.workdir / CORE).read_text()
    assert len(patchkit.continue_rebase().conflicts) == 2


def test_a_patch_that_fits_is_copied_as_it_is(project, tmp_path, out):
    project.upstream(CORE, "    return total", "    return int(total)")
    patch = my_patch(tmp_path)

    [result] = patchkit.rebase(patch, base=project.old, onto=project.new, out=out).patches

    assert (result.outcome, result.changed_upstream) == ("unchanged", ["pkg.core:size"])
    assert (out / "patch.py").read_text() == patch.read_text()


def test_a_moved_module_is_followed_in_place(project, tmp_path):
    git(project.new, "mv", CORE, "pkg/engine.py")
    commit(project.new)
    patch = my_patch(tmp_path)

    assert patchkit.rebase(patch, base=project.old, onto=project.new, out=patch).written == [patch]

    assert "max(count, 2)" in applied(patch, project.new, "pkg/engine.py")
    edit(patch.parent, "mine.py", '    ReplaceText("csrc/kernel.cu", "a = 1", "a = 10"),\n', "")
    assert "no longer the one of pkg.core:size" in refused(patchkit.load_patches, patch)


def test_each_patch_of_a_set_gets_its_own_resolution(project, tmp_path, out):
    template = "from patchkit import *\nPATCH = Patch({!r}, edits=[Replace({!r}, {!r}, {!r})])\n"
    files = {
        "a.py": template.format("a", "pkg.core:size", "max(count, 1)", "max(count, 2)"),
        "b.py": template.format("b", "pkg.util:helper", "return value", "return [value]"),
    }
    project.upstream(*UPSTREAM_SIZE)
    project.upstream("pkg/util.py", "return value", "yield from sorted(value)")
    trees = {"base": project.old, "onto": project.new}

    workdir = patchkit.rebase(write(tmp_path / "set", files), **trees, out=out).workdir
    (workdir / CORE).write_text((project.new / CORE).read_text().replace("or 7", "or 2"))
    assert [conflict.patch for conflict in patchkit.continue_rebase().conflicts] == ["b"]
    (workdir / "pkg/util.py").write_text("def helper(value):\n    yield [value]\n")
    assert patchkit.continue_rebase().ok

    assert "pkg.util" not in (out / "a.py").read_text()
    assert "pkg.core" not in (out / "b.py").read_text()
    assert "yield [value]" in applied(out, project.new, "pkg/util.py")


def test_a_call_that_no_longer_fits_its_function_gets_a_variant(project, tmp_path, out):
    text = """
        from patchkit import *
        PATCH = Patch("p", edits=[
            AddImport("pkg.core", "from pkg.util import helper"),
            Replace("pkg.core:size", "return total", "return helper(total)"),
        ])
        """
    project.upstream("pkg/util.py", "helper(value)", "helper(value, scale)")
    patch = write(tmp_path, {"p.py": text}) / "p.py"

    stopped = patchkit.rebase(patch, base=project.old, onto=project.new, out=out)
    assert "scale" in stopped.conflicts[0].cause
    edit(stopped.workdir, CORE, "helper(total)", "helper(total, 1)")
    assert patchkit.continue_rebase().ok

    assert "helper(total, 1)" in applied(out, project.new)
    assert "helper(total)" in applied(out, project.old)
