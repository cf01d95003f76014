"""New code is indented as the file would write it, and means what it meant."""

import subprocess
import sys

import pytest

from patchkit.syntax.render import parenthesized, render
from patchkit.syntax.source import Source

TABS = Source(b"if a:\r\n\tb\r\n")


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("if a:\n  f(\n    1,\n  )", "\tif a:\n\t\tf(\n\t\t\t1,\n\t\t)"),
        ("if a:\n  # x\n  b\n  # y\n# z\nc", "\tif a:\n\t\t# x\n\t\tb\n\t\t# y\n\t# z\n\tc"),
        ("a\n  \nb", "\ta\n\n\tb"),
        ("a = '''x\n  \n  y'''", "\ta = '''x\n  \n  y'''"),
        ("a = f'''{x}\n  y'''", "\ta = f'''{x}\n  y'''"),
        ("def f():\n  '''x\n\n  y'''", "\tdef f():\n\t\t'''x\n\n\t\ty'''"),
        ("a = 1 + \\\n  2", "\ta = 1 + \\\n  2"),
    ],
)
def test_code_takes_the_files_indentation_and_line_endings(typed, written):
    assert render(typed, TABS, 2, "\t") == f"{written}\n".replace("\n", "\r\n")


@pytest.mark.parametrize("code", ["(a)", "(a, b)", "()", "(a  # )\n)", "((a) + ')')"])
def test_parentheses_are_not_doubled(code):
    assert parenthesized(code) == code


@pytest.mark.parametrize("code", ["a", "a, b", "(a) + (b)", "(a)(b)", "[a]", "'(' + ')'"])
def test_parentheses_go_around_the_whole(code):
    assert parenthesized(code) == f"({code})"


def test_adding_statements_does_not_load_libcst(tree):
    (tree / "pkg" / "mod.py").write_text("class Args:\n    b = 1\n")
    script = (
        "import sys; from patchkit import AddField, Patch, apply; "
        "patch = Patch('a', edits=[AddField('pkg.mod:Args', 'a = 0')]); "
        "assert apply(patch, target=sys.argv[1], verify='static').files; "
        "assert 'libcst' not in sys.modules"
    )

    subprocess.run([sys.executable, "-c", script, tree], check=True)
