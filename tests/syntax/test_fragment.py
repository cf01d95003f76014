"""Every edit of Python syntax is a libcst transformer that `Fragment` runs."""

import ast
import subprocess
import sys
from pathlib import Path

import libcst as cst
import pytest

import patchkit
from patchkit import (
    AddArgument,
    AddBranch,
    AddDefinition,
    AddField,
    AddImport,
    AddItem,
    AddKeyword,
    AddMethod,
    AddParameter,
    Insert,
    NeedImports,
    Remove,
    RemoveImport,
    RemoveItem,
    Replace,
    ReplaceItem,
    Reword,
    Split,
    Transform,
    Wrap,
)
from patchkit.edits.base import SyntaxEdit
from patchkit.syntax.fragment import Fragment
from patchkit.syntax.mismatch import Mismatch
from patchkit.syntax.source import Source
from support import assert_edit, code, edited, refused

M, A, F = "pkg.mod", "pkg.mod:A", "pkg.mod:f"

MODULE = code("""
    import os
    from a import b, c

    class A:
        size: int = 0

    @cache
    def f(parser):
        parser.add_argument("--old")
        if b and c:
            run(b, fast=True)
        return [b, c]
    """)


class Rename(cst.CSTTransformer):
    def leave_Name(self, original_node, updated_node):
        return updated_node.with_changes(value=updated_node.value.replace("run", "walk"))


EDITS = [
    AddArgument(F, "--new"),
    AddBranch(F, "elif c: stop()", before="if b and c: ..."),
    AddBranch(F, "else: stop()", after="if b and c: ..."),
    AddDefinition(M, "LIMIT = 1"),
    AddField(A, "limit: int = 0"),
    AddImport(M, "import re"),
    AddImport(M, "from a import d", join=True),
    AddItem(F, "[b, ...]", "os"),
    AddItem(F, "b and ...", "os"),
    AddKeyword(F, "run(...)", "safe=True"),
    AddMethod(A, "def grow(self): pass"),
    AddParameter(F, "limit=0"),
    Insert(F, "check()", before="return ..."),
    NeedImports(M, "import re"),
    Remove(F, "return ..."),
    Remove(F, "run(...)"),
    RemoveImport(M, "import os"),
    RemoveImport(M, "from a import c"),
    RemoveItem(F, "run(...)", "fast=True"),
    Replace(F, "True", "False"),
    Replace(F, "return ...", "return None"),
    Replace(F, "if b and c: ...", "if b: ..."),
    Replace(F, "@cache\ndef f(): ...", "@trace\ndef f(): ..."),
    ReplaceItem(F, "run(...)", "b", "c"),
    Split(F, "return ...", ending="return g()", into="def g(): ..."),
    Transform(F, Rename()),
    Wrap(F, "run(...)", "with lock: ..."),
    Wrap(F, "run(...)", "log(...)"),
]


def spliced(edit):
    source = Source(MODULE.encode())
    try:
        return source.spliced([edit.splice(edit.search(source))]).decode()
    except Mismatch:
        return MODULE


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.describe())
def test_an_edit_changes_nothing_without_its_transformer(edit, monkeypatch):
    assert spliced(edit) != MODULE

    monkeypatch.setattr(Fragment, "_visit", lambda self, module, transformer: module)

    assert spliced(edit) == MODULE


def test_every_kind_of_syntax_edit_is_tried_above():
    public = [getattr(patchkit, name) for name in patchkit.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, SyntaxEdit)}

    assert kinds - {type(edit) for edit in EDITS} <= {SyntaxEdit, Reword}  # Reword changes no code


def test_no_other_code_of_an_edit_builds_a_splice():
    package = Path(patchkit.__path__[0])
    builders = set()
    for file in [*package.glob("edits/*.py"), *package.glob("syntax/*.py")]:
        calls = [node for node in ast.walk(ast.parse(file.read_text())) if type(node) is ast.Call]
        if any(ast.unparse(call.func).endswith("Splice") for call in calls):
            builders.add(file.name)

    assert builders == {"fragment.py", "reword.py"}


def test_loading_a_patch_does_not_load_libcst():
    script = (
        "import sys, patchkit; from patchkit.patch.load import catalogue; "
        "assert catalogue(print); assert 'libcst' not in sys.modules"
    )

    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("if a:\n  f(\n    1,\n  )", "\tif a:\n\t\tf(\n\t\t\t1,\n\t\t)"),
        ("if a:\n  # x\n  b\n  # y\n# z\nc", "\tif a:\n\t\t# x\n\t\tb\n\t\t# y\n\t# z\n\tc"),
        ("# x\na\n# y", "\t# x\n\ta\n\t# y"),
        ("a\n  \nb", "\ta\n\n\tb"),
        ("a = '''x\n  \n  y'''", "\ta = '''x\n  \n  y'''"),
        ("a = f'''{x}\n  y'''", "\ta = f'''{x}\n  y'''"),
        ("class B:\n  '''x\n\n  y'''", "\n\tclass B:\n\t\t'''x\n\n\t\ty'''"),
        ("match a:\n  case 1:\n    b", "\tmatch a:\n\t\tcase 1:\n\t\t\tb"),
        ("a = 1 + \\\n  2", "\ta = 1 + \\\n  2"),
    ],
)
def test_new_code_takes_the_files_indentation_and_line_endings(typed, written):
    before = "def f():\n\tfirst()\n"

    after = edited(before.replace("\n", "\r\n"), Insert(F, typed, at="end"))

    assert after == f"{before}{written}\n".replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("new", "written"),
    [
        ("(b, c)", "(b, c)"),
        ("b, c", "(b, c)"),
        ("(b) + (c)", "((b) + (c))"),
        ("(b + c)", "(b + c)"),
    ],
)
def test_parentheses_go_around_the_whole_and_are_not_doubled(new, written):
    assert edited("y = a * 2\n", Replace(M, "a", new)) == f"y = {written} * 2\n"


# Valid Python that some version of libcst rejects.
HARD = ["[] if k else(lambda:[])", "[n for n in k if(lambda:n)]"]


@pytest.mark.parametrize("hard", HARD)
@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (Insert(M, "new()", after="x = ..."), "x = HARD", "x = HARD\nnew()"),
        (Insert(M, "new()", after="x = ..."), "x = HARD; y = 1", "x = HARD\nnew()\ny = 1"),
        (Replace(M, "x = ...", "x = 1"), "x = HARD  # why", "x = 1  # why"),
        (Remove(M, "x = ..."), "x = HARD\ny = 1", "y = 1"),
        (Wrap(M, "g(...)", "h(...)"), "x = g(HARD)", "x = h(g(HARD))"),
        (AddKeyword(M, "g(...)", "n=1"), "g(a=HARD)", "g(a=HARD, n=1)"),
        (AddParameter(F, "n=1"), "def f(a=HARD): pass", "def f(a=HARD, n=1): pass"),
        (AddBranch(M, "else: b()", after="if a: ..."), "if a: HARD", "if a: HARD\nelse: b()"),
    ],
)
def test_code_that_libcst_cannot_read_is_no_obstacle_beside_an_edit(hard, edit, before, after):
    before, after = (text.replace("HARD", hard) + "\n" for text in (before, after))

    assert edited(before, edit) == after


@pytest.mark.parametrize("error", [TypeError, type("PanicException", (BaseException,), {})])
def test_any_failure_of_libcst_is_a_refusal(error, monkeypatch):
    def fail(text):
        raise error("out of luck")

    monkeypatch.setattr(cst, "parse_module", fail)

    message = refused(edited, "a()\n", Wrap(M, "a()", "with lock: ..."))
    assert "libcst cannot read the code: out of luck" in message


def test_code_that_libcst_misreads_is_refused(monkeypatch):
    parse = cst.parse_module
    monkeypatch.setattr(cst, "parse_module", lambda text: parse(text.replace("1", "2")))

    assert "change what the code means" in refused(edited, "a(1)\n", Wrap(M, "a(1)", "if b: ..."))


def test_libcst_does_not_parse_a_long_neighbour(monkeypatch):
    parse, parsed = cst.parse_module, []
    monkeypatch.setattr(cst, "parse_module", lambda text: parsed.append(text) or parse(text))
    before = "class A:\n    def long(self):\n" + "        work()\n" * 500

    after = edited(before, AddMethod(A, "def short(self): pass"))

    assert after == f"{before}\n    def short(self): pass\n"
    assert 0 < sum(text.count("\n") for text in parsed) < 10


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (Wrap(M, "a()", "if b: ...", through="c()"), "a()\n\nc()", "if b:\n    a()\n\n    c()"),
        (Wrap(M, "a()", "if b: x(); ..."), "a()", "if b:\n    x()\n    a()"),
        (Insert(M, "n()", after="a()"), "a(); \\\n  b()", "a()\nn()\nb()"),
        (Replace(M, "*a", "*b"), "g(*a)", "g(*b)"),
        (Replace(M, "if a: ...", "if b:  # why\n    ..."), "if a: g()", "if b: g()"),
        (
            AddBranch(M, "# why\nelif c: g()", before="if b: ..."),
            "if a: 1\nelif b: 2",
            "if a: 1\n# why\nelif c: g()\nelif b: 2",
        ),
    ],
)
def test_unusual_layouts(edit, before, after):
    assert_edit(edit, before + "\n", after + "\n", repeatable=False)


def test_the_operand_that_becomes_the_last_keeps_its_comment():
    after = edited("y = (a\n  or b  # why\n  or c)\n", RemoveItem(M, "y = ...", "c"))

    assert after == "y = (a\n  or b  # why\n  )\n"
