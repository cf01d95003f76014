"""Ten times the input takes at most twelve times the work. Work is counted, and not timed."""

import cProfile
import pstats
from pathlib import Path
from unittest import mock

import pytest

import patchkit
from patchkit.authoring.changes import text_edits
from patchkit.plan.planner import plan
from patchkit.syntax import snippet, source
from patchkit.workspace import Workspace
from support import FILE, write
from support.deriving import derived_edits

SMALL, LARGE = 4, 40


def methods(count, is_new):
    method = "    def m{0:02}(self):\n        value = f{0:02}({1})\n"
    return "class A:\n" + "".join(method.format(n, is_new) for n in range(count))


def statements(count, is_new):
    pair = "    v{0:02} = f{0:02}({1})\n    g{0:02}()\n"
    return "def f():\n" + "".join(pair.format(n, is_new) for n in range(count))


def stacked_flags(count, is_new):
    flags = range(count + 1 if is_new else 1)
    return "def f(parser):\n" + "".join(f"    parser.add_argument('--f{n:02}')\n" for n in flags)


def kernels(count, is_new):
    rows = "".join(f"  row_{{0}}_{n}({is_new and n == 5});\n" for n in range(10))
    return "".join(("void f{0}() {{\n" + rows + "}}\n").format(n) for n in range(count))


def import_and_apply(shape, count):
    old, new = (shape(count, is_new).encode() for is_new in (False, True))
    if shape is kernels:
        path, edits = "pkg/a.cu", text_edits("pkg/a.cu", old, new)
    else:
        path, edits = FILE, derived_edits(old, new)
    workspace = Workspace(patchkit.Tree(Path("/nonexistent/pkg")), {path: old})
    plan(patchkit.Patch("p", edits=edits), workspace)
    assert len(edits) == count
    assert workspace[path] == new


def calls(shape, count):
    with cProfile.Profile() as profile:
        import_and_apply(shape, count)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", [methods, kernels])
def test_calls_grow_with_the_edits_of_a_file(shape):
    import_and_apply(shape, 1)  # loads the modules
    assert calls(shape, LARGE) <= 12 * calls(shape, SMALL)


def test_stacked_edits_do_not_describe_errors_that_are_never_shown():
    def stack(count):
        edits = [patchkit.Insert("pkg.mod:f", f"g{n + 1}()", after=f"g{n}()") for n in range(count)]
        workspace = Workspace(patchkit.Tree(Path("/nonexistent/pkg")), {FILE: b"def f():\n g0()\n"})
        with cProfile.Profile() as profile:
            plan(patchkit.Patch("p", edits=edits), workspace)
        assert workspace[FILE].count(b" g") == count + 1
        return pstats.Stats(profile).total_calls

    stack(1)
    assert stack(100) <= 12 * stack(10)


@pytest.mark.parametrize("shape", [methods, statements, stacked_flags])
def test_an_edit_does_not_parse_the_code_around_it_again(shape, monkeypatch):
    # The cache of patterns would hold all of the smaller input's, and make it look cheaper.
    monkeypatch.setattr(snippet, "_statements", snippet._statements.__wrapped__)
    parsed, parse = [], source._parse_in_pieces
    monkeypatch.setattr(
        source, "_parse_in_pieces", lambda code: parsed.append(code.strip()) or parse(code)
    )

    def characters(count):
        parsed.clear()
        import_and_apply(shape, count)
        return sum(map(len, parsed))

    assert characters(LARGE) <= 12 * characters(SMALL)


def test_edits_in_one_function_skip_its_unrelated_statements():
    """Each still checks the exits above it, so this is not quite linear."""
    import_and_apply(statements, 1)
    assert calls(statements, LARGE) <= 13 * calls(statements, SMALL)


def test_the_package_is_searched_once_for_all_moved_functions(tmp_path):
    names = ("load", "load_all", "größe")
    moved = {f"pkg/new{n}.py": f"def {name}():\n    run()\n" for n, name in enumerate(names)}
    write(tmp_path, {"pkg/__init__.py": "", **moved})
    edits = [patchkit.Insert(f"pkg.old:{name}", "warm_up()", before="run()") for name in names]
    workspace, scan = Workspace(patchkit.Tree(tmp_path / "pkg")), patchkit.Tree.scan_modules

    with mock.patch.object(patchkit.Tree, "scan_modules", autospec=True, side_effect=scan) as scans:
        plan(patchkit.Patch("p", edits=edits, follow_moves=True), workspace)

    assert workspace.changed() == [*moved]
    assert scans.call_count == 1
