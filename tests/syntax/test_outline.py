"""An outline reads as a full parse does, although its functions are parsed late."""

import ast
import random
import zipfile

from hypothesis import given, settings
from hypothesis import strategies as st

from patchkit.syntax.outline import Outline


def nodes(tree):
    """Each node with its place, but for `end_col_offset`, which a function does not keep."""
    places = ("lineno", "col_offset", "end_lineno")
    return ast.dump(tree), [[getattr(node, at, 0) for at in places] for node in ast.walk(tree)]


def test_real_modules(sglang_wheel):
    with zipfile.ZipFile(sglang_wheel) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".py"))
        for name in random.Random(1).sample(names, 25):
            data = archive.read(name)
            assert nodes(Outline.parse(data).tree) == nodes(ast.parse(data)), name


PIECES = [
    "def f():\n  a",
    "def f(): a",
    "async def f(\n  a=lambda:\n  1,\n):  # ':\n  a",
    "@a\ndef f(a='''\n''') -> b:\n\n# c\n  a",
    "class A:\n  def f():\n   a",
    "if a:\n\tdef f():\n\t\ta",
    "  def g():\n    b",
    "  b = [\n1,\n  ]",
    "  b = [1,\n]",
    "  b = '''\ndef g():\n  c\n'''",
    "  b = 'c\\\ndef g():' \\\n'\\''",
    '  b = "\'\'\'"  # """',
    "  b; c;",
    "'''",
    "# \\",
    "é",
    "",
]


@given(st.lists(st.sampled_from(PIECES), max_size=5))
@settings(max_examples=500)
def test_odd_layouts(pieces):
    data = "\n".join(pieces).encode()
    outline = Outline.parse(data)
    read = outline and nodes(outline.tree)
    try:
        whole = nodes(ast.parse(data))
    except SyntaxError:
        assert not (outline and outline.is_exact)
    else:
        assert read in (whole, None)


def test_a_broken_function_is_noticed_only_when_it_is_read():
    outline = Outline.parse(b"def good():\n    return 1\ndef bad():\n    return 1 1\n")
    good, bad = outline.tree.body

    assert (ast.unparse(good.body), outline.is_exact) == ("return 1", True)
    assert (ast.unparse(bad.body), outline.is_exact) == ("pass", False)


def test_a_short_function_far_down_keeps_its_lines():
    data = b"\n" * 1000 + b"def f():\n    return 1\n"

    assert nodes(Outline.parse(data).tree) == nodes(ast.parse(data))
