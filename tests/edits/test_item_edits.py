"""The edits of items, branches, headers, imports and comments."""

import pytest

from patchkit import (
    AddBranch,
    AddDefinition,
    AddField,
    AddImport,
    AddItem,
    AddKeyword,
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
)
from support import assert_edit, edited, refused

M, F = "pkg.mod", "pkg.mod:f"


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (AddItem(M, "f(...)", "b", after="a"), "f(a, c, k=1)", "f(a, b, c, k=1)"),
        (AddItem(M, "f(...)", "b"), "f(a, k=1)", "f(a, b, k=1)"),
        (AddItem(M, "f(...)", "x=1, y=2", after="k=..."), "f(k=1)", "f(k=1, x=1, y=2)"),
        (AddItem(M, "N = ...", "'a'", before="'b'"), "N = [\n    'b',  # why\n]", "N = [\n    'a',\n    'b',  # why\n]"),
        (AddItem(M, "N = ...", "'b': 2", after="'a': ..."), "N = {'a': 1, **rest}", "N = {'a': 1, 'b': 2, **rest}"),
        (AddItem(M, "N = ...", "3", after="gone", or_last=True), "N = {1, 2}", "N = {1, 2, 3}"),
        (AddItem(M, "(..., 1, ...)", "2"), "y = x in (1,)", "y = x in (1, 2,)"),
        (AddItem(M, "... and b and ...", "c or d", after="b"), "y = (a or z) and (b)", "y = (a or z) and (b) and (c or d)"),
        (AddItem(M, "... or b or ...", "a", before="b"), "y = (\n    b  # why\n    or c\n)", "y = (\n    a\n    or b  # why\n    or c\n)"),
        (AddItem(M, "Literal[...]", "'b'", after="'a'"), "K = Literal[\n    'a',\n    'c',\n]", "K = Literal[\n    'a',\n    'b',\n    'c',\n]"),
        (AddItem(M, "K = ...", "'b'"), "K = Literal['a']", "K = Literal['a', 'b']"),
        (AddItem(M, "K = ...", "'b'", after="'a'"), "K = Literal[('a', 'c')]", "K = Literal[('a', 'b', 'c')]"),
        (RemoveItem(M, "K = ...", "'b'"), "K = Literal['a', 'b']", "K = Literal['a']"),
        (ReplaceItem(M, "f(...)", "x=False", "x=True"), "f(x=False, y=False)", "f(x=True, y=False)"),
        (ReplaceItem(M, "f(...)", "x=1", "x=2"), "f(y=1)\nf(x=1)", "f(y=1)\nf(x=2)"),
        (ReplaceItem(M, "f(...)", "a", "z, a"), "f(a)", "f(z, a)"),
        (RemoveItem(M, "f(...)", "b"), "f(\n    a,\n    b,\n)", "f(\n    a,\n)"),
        (RemoveItem(M, "N = ...", "2"), "N = (1, 2)", "N = (1,)"),
        (RemoveItem(M, "y = ...", "a"), "y = a and b and c", "y = b and c"),
        (AddKeyword(M, "f(...)", "x=1", after="gone", or_last=True), "f(a, b=2, **k)", "f(a, b=2, x=1, **k)"),
        (AddParameter(F, "x=1", after="*"), "def f(a, *, b): pass", "def f(a, *, x=1, b): pass"),
        (AddBranch(M, "elif b:\n    two()", after="if a: ..."), "if a:\n    one()\nelse:\n    rest()", "if a:\n    one()\nelif b:\n    two()\nelse:\n    rest()"),
        (AddBranch(M, "elif b:\n    two()", after="if gone: ...", before="if a: ..."), "if a:\n    one()", "if b:\n    two()\nelif a:\n    one()"),
        (AddBranch(M, "else:\n    rest()", after="if b: ..."), "if a:\n    one()\nelif b:\n    two()", "if a:\n    one()\nelif b:\n    two()\nelse:\n    rest()"),
        (Replace(M, "if b: ...", "if b and c: ..."), "if a:\n    one()\nelif b:  # why\n    two()", "if a:\n    one()\nelif b and c:  # why\n    two()"),
        (Replace(F, "def f(a: int): ...", "async def f(a: str): ..."), "@keep\ndef f(a: int):\n    pass", "@keep\nasync def f(a: str):\n    pass"),
        (Replace(F, "@old\ndef f(): ...", "@new\n@more\ndef f(): ..."), "@old\ndef f(a, b):\n    pass", "@new\n@more\ndef f(a, b):\n    pass"),
        (Replace(M, "x = 1", "x = 2", within="if a: ...\nelse: ..."), "if a:\n    x = 1\nelse:\n    x = 1", "if a:\n    x = 1\nelse:\n    x = 2"),
        (Replace(M, "n", "m", within=["for i in r: ...", "y = ..."]), "y = n\nfor i in r:\n    x = n\n    y = n", "y = n\nfor i in r:\n    x = n\n    y = m"),
        (Insert(M, "last()", at="end", within="with a: ..."), "with a:\n    b()\nc()", "with a:\n    b()\n    last()\nc()"),
        (Split(F, "b(...)", ending="return g(x)", into="def g(x): ..."), "def f(x):\n    a()\n    b(x)", "def f(x):\n    a()\n    return g(x)\n\n\ndef g(x):\n    b(x)"),
        (AddImport(M, "from a import c", after="b", join=True), "from a import b, d", "from a import b, c, d"),
        (AddImport(M, "from a import c", after="b", join=True), "import z", "import z\nfrom a import c"),
        (AddImport(M, "import z\nimport y", before="a"), "import a", "import z\nimport y\nimport a"),
        (NeedImports(M, "from a import b, c"), "from z import b", "from z import b\nfrom a import c"),
        (RemoveImport(M, "from a import b, d"), "from a import (\n    b,\n    c,\n    d,\n)", "from a import (\n    c,\n)"),
        (RemoveImport(M, "import b"), "import a\nimport b", "import a"),
        (AddDefinition(M, "def g():\n    pass"), "x = 1\nif __name__ == '__main__':\n    g()", "x = 1\n\n\ndef g():\n    pass\n\n\nif __name__ == '__main__':\n    g()"),
        (AddField("pkg.mod:A", "b = 2\nc = 3", after="gone", before="z"), "class A:\n    b = 2\n    z = 9", "class A:\n    b = 2\n    c = 3\n    z = 9"),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_edit(edit, before, after):
    assert_edit(edit, before + "\n", after + "\n")


@pytest.mark.parametrize(
    ("edit", "source", "message"),
    [
        (AddItem(M, "N = ...", "'a': 2"), "N = {'a': 1}", "'a' is already there, with other content"),
        (AddItem(M, "N = ...", "1"), "N = 5", "is not a call or a collection"),
        (AddItem(M, "N = ...", "x=1"), "N = [1]", "cannot hold"),
        (AddItem(M, "f(...)", "b", after="gone"), "f(a)", "sought: gone"),
        (ReplaceItem(M, "f(...)", "x=1", "x=2"), "f(x=3)", "nearest: x=3"),
        (RemoveItem(M, "f(...)", "a"), "f(a, a)", "matches 2 places"),
        (AddBranch(M, "elif b: two()", after="if a: ..."), "if a: 1\nelif b: 3", "with other content"),
        (AddBranch(M, "else: two()", after="if a: ..."), "if a: 1\nelse: 3", "with other content"),
        (Replace(F, "def f(a): ...", "def f(a, b): ..."), "def f(a) -> int: pass", "not found"),
        (Remove(M, "b()", within="if gone: ..."), "b()", "sought: if gone: ..."),
        (Insert(M, "x()", at="end", within="if a: ..."), "if a: b\nif a: c", "names 2 blocks"),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_refusal(edit, source, message):
    assert message in refused(edited, source + "\n", edit)


def test_remove_is_done_where_its_neighbours_meet():
    edit = Remove(M, "b(1)", leaves="a(...)\nc(...)")

    assert edited("a()\nc()\n", edit) == "a()\nc()\n"
    assert "nearest: b(2)" in refused(edited, "a()\nc()\nb(2)\n", edit)


def test_reword_changes_comments_and_docstrings_at_any_indentation():
    source = 'class A:\n\tdef f():\n\t\t"""Old."""\n\t\tx = 1\n'
    edits = Reword("pkg.mod:A.f", '"""Old."""', '"""New."""'), Reword(M, "x = 1", "# why\nx = 1")
    result = edited(source, *edits)

    assert result == 'class A:\n\tdef f():\n\t\t"""New."""\n\t\t# why\n\t\tx = 1\n'
    assert edited(result, *edits) == result


@pytest.mark.parametrize(
    ("source", "new"),
    [("x = 1\n", "x = 2"), ('y = """\nx = 1\n"""\n', "# why\nx = 1"), ("z = 0\n", "# why\nx = 1")],
)
def test_reword_is_left_out_where_it_would_change_code_or_has_no_place(source, new):
    edits = Reword(M, "x = 1", new), Insert(M, "mark()", at="end")

    assert edited(source, *edits) == source + "mark()\n"


def test_reword_finds_lines_that_an_earlier_edit_brought_together():
    edits = Remove(M, "gone()"), Reword(M, "# one\n# two", "# both")

    assert edited("# one\ngone()\n# two\nkept()\n", *edits) == "# both\nkept()\n"
