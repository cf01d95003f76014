"""A dry run of `rebase` over a manifest."""

import patchkit
from patchkit.linediff import unified_diff
from support import refused, write
from support.porting import commit, edit

CORE = "pkg/core.py"


def diff(tree, path, old, new):
    content = (tree / path).read_text()
    return unified_diff(path, content.encode(), content.replace(old, new).encode()).decode()


def manifest(folder, *entries, **diffs):
    files = {f"{name}.patch": text for name, text in diffs.items()}
    text = "".join(f"[[patch]]\n{entry}\n" for entry in entries)
    return write(folder, {"patchkit.toml": text, **files}) / "patchkit.toml"


def outcomes(project, file):
    result = patchkit.rebase(file, base=project.old, onto=project.new, dry_run=True)
    return [(patch.name, patch.outcome) for patch in result.patches]


def test_each_diff_is_read_with_its_own_options(project, tmp_path):
    other = project.install(project.old)
    edit(other, CORE, "name.strip()", "name.lstrip()")
    edit(other, "pkg/util.py", "return value", "return +value")
    project.upstream(CORE, "total = max(count, 1)", "total = abs(count) or 7")
    file = manifest(
        tmp_path / "set",
        "use = 'size.patch'",
        f"use = 'other.patch'\nbase = '{other}'",
        "use = 'part.patch'\nexclude = ['pkg/util.py']",
        size=diff(project.old, CORE, "max(count, 1)", "max(count, 2)"),
        other=diff(other, CORE, "name.lstrip()", "name.strip()"),
        part=diff(project.old, CORE, "return None", "return path")
        + diff(other, "pkg/util.py", "+value", "-value"),
    )

    expected = [("size", "conflict"), ("other", "already there"), ("part", "rebased")]
    assert outcomes(project, file) == expected


def test_a_commit_that_needs_a_missing_module_is_a_conflict(project, tmp_path):
    write(project.mine, {"pkg/extra.py": "EXTRA = 1\n"})
    commit(project.mine, "Add a module")
    edit(project.mine, CORE, "import os", "import os\nfrom pkg.extra import EXTRA")
    needy = commit(project.mine, "Use it")
    edit(project.mine, "pkg/util.py", "return value", "return +value")
    plain = commit(project.mine, "Add a sign")
    entries = (f"repo = '{project.mine}'\ncommits = '{name}'" for name in (needy, plain))

    found = outcomes(project, manifest(tmp_path / "set", *entries))

    assert found == [(needy[:10], "conflict"), (plain[:10], "rebased")]


def test_a_manifest_is_not_written(project, tmp_path, out):
    file = manifest(tmp_path / "set", "use = 'spec-disable'")

    assert "--dry-run" in refused(patchkit.rebase, file, onto=project.new, out=out)
