"""A version of a file that is parsed with the help of another gets the tree of a full parse."""

import ast
import random
from types import SimpleNamespace

import pytest

from patchkit.syntax.address import definitions_in
from patchkit.syntax.source import Source, split_lines
from patchkit.syntax.versions import Versions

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
    with a as b:
        for c in b:
            d = f"""{c}
            {b!r:>{a}}"""; \\
            e = 1;
        if c:
            one()
        elif d:
            two()
\f
def tabs():
\ttry:
\t\tpass
\tfinally:
\t\tpass
class Second: pass
async def final(
    value,
):
    pass
'''
ROUNDS = 30
CODE = ["x = 1", "x;", "x; \\", "\\", "", "# note", '"""', "else: pass", "@more", "if x:", "\fx"]
NEW_LINES = [f"{indent}{code}\n" for code in CODE for indent in ("", " " * 4, " " * 8, "\t")]


def dump(tree):
    return ast.dump(tree, include_attributes=True)


def outcome(parse, lines, newline):
    try:
        return dump(parse("".join(lines).replace("\n", newline).encode()).tree)
    except SyntaxError as error:
        return error.msg, error.lineno


def changed(lines, rng):
    lines = list(lines)
    for _ in range(rng.choice([1, 1, 2, 3])):
        start = rng.randrange(len(lines) + 1)
        choices = rng.choice([NEW_LINES, lines, lines[max(start - 1, 0) : start + 1]])
        lines[start : start + rng.randrange(3)] = rng.choices(choices, k=rng.randrange(3))
    return lines


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_changes_give_the_tree_or_the_error_of_a_full_parse(newline):
    rng = random.Random(newline)
    for _ in range(ROUNDS):
        versions, lines, kept = Versions(), split_lines(MODULE), []
        for _ in range(25):
            new = changed(lines, rng)
            expected = outcome(Source, new, newline)
            is_valid = isinstance(expected, str)
            if is_valid or rng.random() < 0.1:
                assert outcome(versions.borrow, new, newline) == expected, "".join(new)
            if is_valid:
                lines, data = new, "".join(new).replace("\n", newline).encode()
                if rng.random() < 0.1:
                    kept.append((versions.borrow(data), expected))
                elif rng.random() < 0.1:
                    kept.append((SimpleNamespace(tree=versions.parse(data).tree), expected))
        for source, expected in kept:
            assert dump(source.tree) == expected


def method(source, name):
    [owner] = definitions_in(source.tree)["First"]
    return definitions_in(owner)[name][0]


def test_members_above_the_change_are_shared_and_new_ones_are_found():
    versions = Versions()
    old = versions.parse(MODULE.encode())
    one = method(old, "one")
    new = versions.parse(MODULE.replace("last = 3", "def added(self): pass").encode())
    assert method(new, "one") is one
    assert method(new, "added")


def test_code_below_a_change_is_not_parsed_again_once_the_old_version_is_dropped():
    versions = Versions()
    texts = ["import sys\n" * count + MODULE for count in (1, 2, 3)]
    *_, two = [method(versions.borrow(text.encode()), "two") for text in texts[:2]]
    line = two.lineno
    assert method(versions.borrow(texts[2].encode()), "two") is two
    assert two.lineno == line + 1
