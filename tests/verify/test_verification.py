"""The static checks and the import, both before anything is written."""

import os
import sys

import pytest

import patchkit
from patchkit import AddField, AddImport, AddModule, Check, Insert, Patch, Replace, Variant
from support import contents, refused, write

MOD, RUN = "pkg.mod", "pkg.mod:Args.run"
FIELD = AddField("pkg.mod:Args", "new: int = 7")


def apply(tree, *edits, checks=(), **options):
    patch = Patch("p", edits=edits, checks=checks)
    return patchkit.apply(patch, target=tree, **{"python": sys.executable} | options)


def assert_refused(tree, message, *edits, **options):
    before = contents(tree)
    assert message in refused(apply, tree, *edits, **options)
    assert contents(tree) == before


def at_end(text):
    return Insert(MOD, text, at="end")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (at_end("return 1"), "'return' outside function"),
        (Insert(RUN, "typo()", at="start"), "the name typo is undefined"),
        (patchkit.Remove(MOD, "import os"), "the name os is undefined"),
        (Insert(MOD, "class Args: ...", at="start"), "the definition of Args has no effect"),
        (
            Insert("pkg.mod:Args", "first: int = 5", at="start"),
            "the definition of first has no effect",
        ),
        (at_end("os.add_argument('-a')\nos.add_argument('-a')"), "the flag -a is added twice"),
        (AddImport(MOD, "from pkg.other import GONE"), "pkg.other.GONE is imported, and does not"),
        (AddImport(RUN, "from .gone import x"), "pkg.gone.x is imported, and does not"),
        (AddImport(MOD, "from .. import x"), "is imported, and does not"),
        (AddImport("pkg", "from . import gone"), "pkg.gone is imported, and does not"),
        (Insert(RUN, "print(os)\nimport os", at="start"), "os is used above the import"),
        (
            at_end("g = os.add_argument_group()\nos.add_argument('-a')\ng.add_argument('-a')"),
            "the flag -a is added twice",
        ),
        (AddModule("pkg.new", "import pkg.gone"), "pkg.gone is imported, and does not"),
        (AddModule("pkg.new", "def f(:"), "pkg/new.py:1"),
        (AddModule("pkg.other.new", "X = 1"), "pkg.other is a module in this tree"),
        (AddModule("pkg.other", "X = 1"), "already there, with other content"),
    ],
)
def test_static_checks(tree, edit, message):
    assert_refused(tree, message, edit, verify="static")


@pytest.mark.parametrize(
    ("source", "old", "added"),
    [
        ("def f():\n    return 1\n", "def f():\n    return 1\n", "def f():\n    return 2\n"),
        ("class A:\n    size = 1\n", "    size = 1\n", "    size = 2\n"),
        ("SIZES = {\n    'a': 1,\n}\n", "    'a': 1,\n", "    'a': 2,\n"),
    ],
)
def test_a_repeat_is_refused_only_if_the_old_definition_wins(tree, source, old, added):
    write(tree, {"pkg/mod.py": source})
    above, below = (
        patchkit.ReplaceText("pkg/mod.py", old, new) for new in (added + old, old + added)
    )

    assert_refused(tree, "has no effect, since a later one overrides it", above, verify="static")
    assert apply(tree, below, verify="static").files


def test_an_exact_copy_of_a_definition_is_no_finding(tree):
    function = "def f():\n    return 1\n"
    write(tree, {"pkg/mod.py": f"{function}LAST = 1\n"})

    edit = patchkit.ReplaceText("pkg/mod.py", "LAST = 1\n", f"LAST = 1\n{function}")

    assert apply(tree, edit, verify="static").files


def test_a_module_with_getattr_may_export_names_that_it_does_not_define(tree):
    export = Insert("pkg", "__all__ = ['Lazy']", at="end")

    assert_refused(tree, "the name Lazy is undefined", export, verify="static")
    write(tree, {"pkg/__init__.py": "def __getattr__(name): ...\n"})
    assert apply(tree, export, verify="static").files


def test_faults_that_were_there_before_do_not_count(tree):
    write(tree, {"pkg/mod.py": "from pkg import gone\nclass Args:\n    a = typo\n    a = 2\n"})

    assert apply(tree, FIELD, verify="static").verification.levels == {MOD: "static"}


def test_text_in_an_annotations_metadata_is_not_a_name(tree):
    alias = AddImport(MOD, "from pkg.other import A")
    write(tree, {"pkg/other.py": "from typing import Annotated as A\n"})
    field = AddField("pkg.mod:Args", 'new: A[int, "Some help.", str("spec")] = 0')

    assert_refused(tree, "the name typo is", alias, AddField("pkg.mod:Args", "n: A[int, typo()]"))
    assert apply(tree, alias, field, verify="import").files


def test_what_only_looks_like_a_fault_passes(tree):
    write(tree, {"pkg/lazy.py": "def __getattr__(name): ...\n", "pkg/fast.abi3.so": ""})
    write(tree, {"pkg/odd.py": "for i in (): ...\nwith x as y: ...\ndef f():\n    global z\n"})
    text = """
        from pkg import fast, new, other
        from pkg.lazy import anything
        from pkg.odd import __file__, i, y, z
        try:
            from pkg.optional import extra
        except ImportError:
            pass
        for name in "ab":
            parser = os.add_parser("a")
            parser.add_argument("-a")
            parser = os.add_parser("b")
            parser.add_argument("-a")
        if other:
            def f(): ...
        else:
            def f(): ...
        class B:
            a = 1
            a = a + 1
            @property
            def x(self): ...
            @x.setter
            def x(self, value): ...
        """

    assert apply(tree, AddModule("pkg.new", ""), at_end(text), verify="static").files


def test_the_serving_pythons_compiler_decides(tree, tmp_path):
    """A wrapper stands in for another version, so that this runs where only one is installed."""
    write(tmp_path, {"site/sitecustomize.py": "import sys; sys.version_info = (3, 99, 0)"})
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path}/site exec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)

    assert_refused(tree, "(Python 3.99)", at_end("return 1"), python=wrapper, verify="static")


def test_checks_see_the_planned_source_while_the_tree_is_untouched(tree):
    check = f"""
        import inspect, pathlib, pkg.mod, pkg.new
        assert pkg.mod.Args.new == pkg.new.X == 7
        assert "new: int = 7" in inspect.getsource(pkg.mod.Args)
        assert inspect.getsource(pkg.new) == "X = 7\\n"
        assert pkg.mod.__file__ == {str(tree / "pkg" / "mod.py")!r}
        assert "new" not in pathlib.Path(pkg.mod.__file__).read_text()
        print("noise")
        """
    before = contents(tree)

    result = apply(
        tree, FIELD, AddModule("pkg.new", "X = 7\n"), checks=[Check("c", MOD, check)], dry_run=True
    )

    assert result.verification.levels == {MOD: "imported", "pkg.new": "imported"}
    assert result.verification.checks == {"c": None}
    assert contents(tree) == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (at_end("1 / 0"), "pkg.mod would not import: ZeroDivisionError"),
        (at_end("raise SystemExit(0)"), "would not import: SystemExit"),
        (at_end("os._exit(0)"), "the interpreter exited with status 0"),
        (at_end("os.kill(os.getpid(), 9)"), "the interpreter crashed"),
        (AddModule("pkg.new", "import absent_dependency"), "No module named 'absent_dependency'"),
    ],
)
def test_a_failing_import_stops_the_patch(tree, edit, message):
    assert_refused(tree, message, edit)


def test_a_failing_check_stops_the_patch(tree):
    check = Check("new is 8", MOD, "import pkg.mod; assert pkg.mod.Args.new == 8")

    assert_refused(tree, 'the check "new is 8" fails: AssertionError', FIELD, checks=[check])


def test_each_module_says_which_checks_it_had(tree):
    write(tree, {"pkg/gpu.py": "import libcuda\n"})
    edits = [FIELD, Insert("pkg.gpu", "X = 1", at="end"), AddModule("pkg.new", "import pkg.gpu")]
    checks = [Check("runs", MOD, "pass"), Check("cannot", "pkg.gpu", "1 / 0")]

    assert_refused(tree, "No module named 'libcuda'", *edits, verify="import")
    verification = apply(tree, *edits, checks=checks).verification

    assert verification.levels == {MOD: "imported", "pkg.gpu": "static", "pkg.new": "static"}
    assert verification.checks["runs"] is None
    assert "No module named 'libcuda'" in verification.checks["cannot"]


def test_another_failure_than_the_unpatched_one_is_the_patchs(tree):
    write(tree, {"pkg/gpu.py": "import libcuda\n"})

    assert_refused(tree, "ZeroDivisionError", Insert("pkg.gpu", "1 / 0", at="start"))


def test_each_module_of_a_namespace_names_the_missing_dependency(tree):
    files = {f"pkg/space/inner/{name}.py": "A = 1\n" for name in ("early", "one", "two")}
    write(tree, files | {"pkg/__init__.py": "import pkg.space.inner.early\nimport libcuda\n"})
    edits = [Insert(f"pkg.space.inner.{name}", "B = 2", at="end") for name in ("one", "two")]

    reasons = apply(tree, *edits).verification.modules.values()

    assert ["No module named 'libcuda'" in reason for reason in reasons] == [True, True]


def test_verify_import_checks_a_patch_that_went_in_without_it(tree):
    apply(tree, at_end("1 / 0"), verify="static")

    assert_refused(tree, "ZeroDivisionError", at_end("1 / 0"), verify="import")


@pytest.mark.parametrize("prefix", [False, True])
@pytest.mark.parametrize("imported_from", ["tree", "current", "site"])
def test_bytecode_never_outlives_its_source(tree, tmp_path, monkeypatch, prefix, imported_from):
    if prefix:
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
    (tmp_path / "current").symlink_to(tree)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/pkg").symlink_to(tree / "pkg")
    root = tmp_path / imported_from

    def value():
        code = "import pkg.other; print(pkg.other.VALUE)"
        command = f"PYTHONPATH={root} {sys.executable} -c '{code}'"
        compile = f"{sys.executable} -m compileall -qf --invalidation-mode unchecked-hash"
        return os.popen(f"{command} && {compile} {root}/pkg").read()

    assert value() == "1\n"
    apply(tree, Replace("pkg.other", "1", "2"))
    assert value() == "2\n"
    patchkit.revert()
    assert value() == "1\n"


def test_the_variant_is_chosen_by_what_the_tree_has(tree):
    def patch(*names):
        return Patch(
            "p", variants=[Variant(name, [FIELD], when=[f"pkg.mod:{name}"]) for name in names]
        )

    assert "Gone: needs pkg.mod:Gone" in refused(patchkit.apply, patch("Gone"), target=tree)
    assert patchkit.apply(patch("Gone", "Args.run"), target=tree).patches[0].variant == "Args.run"


@pytest.mark.parametrize(
    ("source", "edit", "message"),
    [
        ("A = 1\ndef f():\n    return A\n", Replace(MOD, "A = 1", "B = 1"), "A is undefined"),
        ("A = 1\ndef f():\n    return A\nB = 2\n", at_end("del A"), "A is undefined"),
        (
            "def f():\n    global A\n    A = 1\ndef g():\n    return A\n",
            patchkit.Remove("pkg.mod:f", "global A"),
            "A is undefined",
        ),
        (
            "A = 1\ndef f():\n    print(A)\n",
            Insert("pkg.mod:f", "A = 2", at="end"),
            "A is undefined",
        ),
    ],
)
def test_an_edit_that_breaks_code_it_does_not_touch(tree, source, edit, message):
    assert_refused(write(tree, {"pkg/mod.py": source}), message, edit, verify="static")


def test_a_name_that_an_untouched_function_defines_is_defined(tree):
    write(tree, {"pkg/mod.py": "def f():\n    global A\n    A = 1\n\n\nB = 1\n"})

    assert apply(tree, at_end("def g():\n    return A"), verify="static").files


def test_a_name_that_an_unpatched_module_imports_stays(tree):
    write(tree, {"pkg/user.py": "def f():\n    from .other import VALUE\n"})

    assert_refused(tree, "pkg/user.py:2", patchkit.Remove("pkg.other", "VALUE = ..."))


def test_names_under_type_checking_serve_annotations_only(tree):
    guard = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from decimal import Decimal\n"
    write(tree, {"pkg/other.py": guard})

    assert_refused(
        tree, "only under TYPE_CHECKING", Insert("pkg.other", "def f(): Decimal()", at="end")
    )
    assert_refused(
        tree, "Decimal is imported, and", AddImport(RUN, "from pkg.other import Decimal")
    )
    assert apply(tree, Insert("pkg.other", "def f(x: 'Decimal'): ...", at="end")).files
