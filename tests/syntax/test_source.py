"""A version of a file that is parsed with the help of another gets the tree of a full parse."""

import ast
import random

import pytest

from patchkit.syntax.address import definitions_in
from patchkit.syntax.source import Source

MODULE = '''\
import os
@decorator(
    1
)
class First(Base):
    """Text."""
    size = 1; other = 2
    def one(self): return "é"
    @property
    # a comment
    def two(self):
        text = """
    def three(self):
        """
        return text

    class Inner:
        def four(self):
            pass
    last = 3
def function():
    return 1
if os.name:
    def hidden(): pass
class Second: pass
async def final(
    value,
):
    pass
'''
NEW_LINES = ["x = 1\n", "    x = 1\n", "        x = 1\n", "\n", '"""\n', "else: pass\n", "@more\n"]


def outcome(text, like=None):
    try:
        return ast.dump(Source(text.encode(), like).tree, include_attributes=True)
    except SyntaxError as error:
        return error.msg, error.lineno


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_change_gives_the_tree_or_the_error_of_a_full_parse(newline):
    original = MODULE.replace("\n", newline)
    old, rng = Source(original.encode()), random.Random(0)
    for _ in range(200):
        lines = MODULE.splitlines(keepends=True)
        start = rng.randrange(len(lines) + 1)
        added = rng.sample([*NEW_LINES, *lines], rng.randrange(3))
        lines[start : start + rng.randrange(3)] = added
        text = "".join(lines).replace("\n", newline)
        assert outcome(text, old) == outcome(text), text
    assert ast.dump(old.tree, include_attributes=True) == outcome(original)


def test_members_above_the_change_are_shared_and_new_ones_are_found():
    old = Source(MODULE.encode())
    [before] = definitions_in(old.tree)["First"]
    [one] = definitions_in(before)["one"]
    new = Source(MODULE.replace("last = 3", "def added(self): pass").encode(), old)
    members = definitions_in(definitions_in(new.tree)["First"][0])
    assert members["one"][0] is one
    assert "added" in members
