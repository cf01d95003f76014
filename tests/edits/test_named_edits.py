"""Fields, flags, imports, methods, parameters and keywords, as before and after."""

import argparse

import pytest

from patchkit import AddArgument, AddField, AddImport, AddKeyword, AddMethod, AddParameter
from support import assert_edit, edited, refused

A, F = "pkg.mod:A", "pkg.mod:f"


@pytest.mark.parametrize(
    ("place", "before", "after"),
    [
        ({"after": "a"}, "    a: int  # x\n    b: int\n", "    a: int  # x\n    n: int = 0\n    b: int\n"),
        ({"before": "b"}, "    a: int\n    # B\n    b: int\n", "    a: int\n    n: int = 0\n    # B\n    b: int\n"),
        ({"after": "a"}, '    a: int\n    """Doc."""\n', '    a: int\n    """Doc."""\n    n: int = 0\n'),
        ({}, "    a: int\n\n    def f(self): ...\n", "    a: int\n\n    n: int = 0\n\n    def f(self): ...\n"),
        ({}, "    def f(self): ...\n", "    n: int = 0\n\n    def f(self): ...\n"),
    ],
)  # fmt: skip
def test_add_field(place, before, after):
    assert_edit(AddField(A, "n: int = 0", **place), f"class A:\n{before}", f"class A:\n{after}")


def test_add_method():
    assert_edit(
        AddMethod(
            A,
            '''
            @property
            def n(self):
                """One.

                Two.
                """
                return 1
            ''',
            before="b",
        ),
        """
        class A:
            def a(self): ...

            @cache
            def b(self): ...
        """,
        '''
        class A:
            def a(self): ...

            @property
            def n(self):
                """One.

                Two.
                """
                return 1

            @cache
            def b(self): ...
        ''',
    )


def test_add_argument_copies_its_neighbours_layout():
    assert_edit(
        AddArgument(F, "--new", type="int", default="A.n", help="New.", after="--old"),
        """
        def f(parser):
          # parser.add_argument("--old")
          group.add_argument(
            '-o',
            '--old',
            help='Not --new.',
            type=str,
          )
          parser.add_argument("--old-too")
        """,
        """
        def f(parser):
          # parser.add_argument("--old")
          group.add_argument(
            '-o',
            '--old',
            help='Not --new.',
            type=str,
          )
          group.add_argument(
            '--new',
            help='New.',
            type=int,
            default=A.n,
          )
          parser.add_argument("--old-too")
        """,
        repeatable=False,
    )


def test_add_argument_goes_last_by_default():
    assert_edit(
        AddArgument(F, "--new", choices=["a", "b"]),
        'def f(p):\n    p.add_argument("--old")\n    return p\n',
        'def f(p):\n    p.add_argument("--old")\n'
        '    p.add_argument("--new", choices=["a", "b"])\n    return p\n',
    )


def flags(*calls):
    return "def f(p, q):\n" + "".join(f"    {call}\n" for call in calls)


A_FLAG, NEW_FLAG, B_FLAG = (f'p.add_argument("--{name}")' for name in ("a", "new", "b"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([A_FLAG, B_FLAG], [A_FLAG, NEW_FLAG, B_FLAG]),
        ([A_FLAG], [A_FLAG, NEW_FLAG]),
        ([B_FLAG], [NEW_FLAG, B_FLAG]),
    ],
)
def test_add_argument_needs_only_one_of_two_neighbours(before, after):
    edit = AddArgument(F, "--new", after="--a", before="--b", parser="p")

    assert_edit(edit, flags(*before), flags(*after))


@pytest.mark.parametrize(
    ("calls", "options"),
    [
        (['q.add_argument("--a")'], {"parser": "p"}),
        ([A_FLAG, 'q.add_argument("--new")'], {"parser": "p"}),
        ([f"if rocm: {A_FLAG}"], {"under": []}),
        ([A_FLAG], {"before": "--b", "strict": True}),
        ([A_FLAG, "p = q.add_parser('x')", B_FLAG], {"before": "--b"}),
    ],
)
def test_add_argument_does_not_follow_its_neighbour_to_another_parser_or_branch(calls, options):
    assert "next: " in refused(
        edited, flags(*calls), AddArgument(F, "--new", after="--a", **options)
    )


@pytest.mark.parametrize("text", ['say "hi"', "it's", "a\\b", "'\"); import os #", "50% off", "é"])
def test_help_stays_text(text):
    namespace, parser = {}, argparse.ArgumentParser()
    exec(
        edited('def f(p):\n    p.add_argument("-o")\n', AddArgument(F, "-n", help=text)), namespace
    )
    namespace["f"](parser)

    assert text in parser.format_help()


@pytest.mark.parametrize(
    ("statement", "before", "after"),
    [
        ("from p.b import y", "import os\n\nfrom p.a import x\nfrom p.c import z\n",
         "import os\n\nfrom p.a import x\nfrom p.b import y\nfrom p.c import z\n"),
        ("import re", "import os\nimport sys\n\nX = 1\nimport late\n",
         "import os\nimport re\nimport sys\n\nX = 1\nimport late\n"),
        ("import re", '"""Doc."""\nfrom __future__ import annotations\n',
         '"""Doc."""\nfrom __future__ import annotations\nimport re\n'),
        ("from __future__ import annotations", "#!/bin/python\nimport os\n",
         "#!/bin/python\nfrom __future__ import annotations\nimport os\n"),
        ("from p import x, y", "from p import x\n", "from p import x\nfrom p import y\n"),
        ("import os.path", "import os\n", "import os\nimport os.path\n"),
        ("from p import x", "if TYPE_CHECKING:\n    from p import x\n",
         "from p import x\nif TYPE_CHECKING:\n    from p import x\n"),
    ],
)  # fmt: skip
def test_add_import(statement, before, after):
    assert_edit(AddImport("pkg.mod", statement), before, after)


@pytest.mark.parametrize(
    ("after", "before", "expected"),
    [
        (None, "()", "(n=0)"),
        (None, "(a)", "(a, n=0)"),
        (None, "(a, **k)", "(a, n=0, **k)"),
        (None, "(**k)", "(n=0, **k)"),
        (None, "(*a)", "(*a, n=0)"),
        ("a", "(a=1, b=2)", "(a=1, n=0, b=2)"),
        (None, "(\n    a, b\n)", "(\n    a, b, n=0\n)"),
        (None, "(\n    a,  # A\n)", "(\n    a,  # A\n    n=0,\n)"),
        (None, "(a,\n      b)", "(a,\n      b,\n      n=0)"),
        (None, "(\n    a,\n    b  # B\n)", "(\n    a,\n    b,  # B\n    n=0\n)"),
        ("a", "(\n    a=1,  # A\n    # B\n    b=2,\n)", "(\n    a=1,  # A\n    n=0,\n    # B\n    b=2,\n)"),
    ],
)  # fmt: skip
def test_parameters_and_keywords_are_laid_out_like_the_others(after, before, expected):
    assert_edit(
        AddParameter(F, "n=0", after=after),
        f"def f{before}:\n    pass\n",
        f"def f{expected}:\n    pass\n",
    )
    assert_edit(
        AddKeyword("pkg.mod", "g(...)", "n=0", after=after),
        f"x = g{before}  # g()\n",
        f"x = g{expected}  # g()\n",
    )


@pytest.mark.parametrize(
    ("after", "before", "expected"),
    [
        (None, "(a, *, b)", "(a, *, b, n: int = 0)"),
        (None, "(a, /)", "(a, /, n: int = 0)"),
        ("a", "(a, *, b)", "(a, n: int = 0, *, b)"),
        ("a", "(a, /)", "(a, n: int = 0, /)"),
    ],
)
def test_add_parameter_among_markers(after, before, expected):
    template = "class A:\n    @d\n    async def f{} -> int:\n        # c\n        @e\n        def g(): ...\n"
    edit = AddParameter("pkg.mod:A.f", "n: int = 0", after=after)

    assert_edit(edit, template.format(before), template.format(expected))


def test_add_keyword_beside_a_bare_generator():
    assert_edit(
        AddKeyword("pkg.mod", "max(x for x in y)", "default=0"),
        "max(x for x in y)\n",
        "max((x for x in y), default=0)\n",
    )


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("class A:\n    n: int = 5\n", AddField(A, "n: int = 0")),
        ("class A:\n    def n(self): return 5\n", AddMethod(A, "def n(self): return 0")),
        ("def f(p):\n    p.add_argument('--n', type=str)\n", AddArgument(F, "--n", type="int")),
        ("from q import x\n", AddImport("pkg.mod", "from p import x")),
        ("x = 1\n", AddImport("pkg.mod", "import x")),
        ("def f(n=5): ...\n", AddParameter(F, "n=0")),
        ("g(n=5)\n", AddKeyword("pkg.mod", "g(...)", "n=0")),
    ],
)
def test_a_name_that_upstream_has_with_other_content_is_refused(source, edit):
    assert "is already there, with other content" in refused(edited, source, edit)


@pytest.mark.parametrize(
    ("source", "edit", "expected"),
    [
        ("class A:\n    x: int\n    size: int\n", AddField(A, "n = 0", after="sizes"), "size (line 3)"),
        ("class A:\n    a = 1\n    a = 2\n", AddField(A, "n = 0", after="a"), "matches 2 places"),
        ("class A: ...\nclass A: ...\n", AddField(A, "n = 0"), "matches 2 places"),
        ("def f(): ...\n", AddField(F, "n = 0"), "f is not a class"),
        ("def f(size): ...\n", AddParameter(F, "n", after="sizes"), "nearest: size"),
        ("def f(a=1): ...\n", AddParameter(F, "n"), "libcst cannot make this edit"),
        ("g(size=1)\n", AddKeyword("pkg.mod", "g(...)", "n=0", after="sizes"), "nearest: size"),
    ],
)  # fmt: skip
def test_a_named_edit_that_does_not_fit_says_why(source, edit, expected):
    assert expected in refused(edited, source, edit)


def test_a_keyword_of_several_lines_is_indented():
    assert_edit(
        AddKeyword(F, "g(...)", "c=[\n    1,\n]"),
        "def f():\n    g(\n        a,\n    )\n",
        "def f():\n    g(\n        a,\n        c=[\n            1,\n        ],\n    )\n",
    )


@pytest.mark.parametrize(
    "body",
    [
        "if x:\n        p.add_argument('--a')",
        "p.add_argument('--a')\n    group.add_argument('--b')",
        "return p.add_argument('--a')",
    ],
)
def test_add_argument_does_not_guess_a_place(body):
    assert "next: " in refused(edited, f"def f(p):\n    {body}\n", AddArgument(F, "--new"))


def test_two_imports_of_one_name_collide():
    edits = (AddImport("pkg.mod", f"from {module} import loads") for module in ("a", "z"))

    assert "loads is already there" in refused(edited, "import a\nimport m\nimport z\n", *edits)


def test_an_import_below_other_code_is_not_relied_on():
    source = "X = 1\nfrom a import b\n"

    assert edited(source, AddImport("pkg.mod", "from a import b")) == f"from a import b\n{source}"


def test_adding_part_of_an_import_leaves_the_edit_whole():
    edit = AddImport("pkg.mod", "from os import path, sep")

    assert edited("from os import path\n", edit) == "from os import path\nfrom os import sep\n"
    assert edited("import sys\n", edit) == "import sys\nfrom os import path, sep\n"
