"""Seeded property tests of editing, merging and diffs."""

import ast
import random
import subprocess
import zipfile
from collections import Counter
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from patchkit import Patch, Replace, ReplaceText, Wrap, apply
from patchkit.host.store.ledger import Change
from patchkit.linediff import unified_diff
from patchkit.state.merge import undo_change
from patchkit.syntax import source
from support import FILE, edited, own_bytes, refused, shape

TEMPLATES = [
    "{} + {}",
    "{} * {}",
    "{} ** {}",
    "-{}",
    "not {}",
    "{} or {}",
    "{} < {}",
    "{}.x",
    "{}[{}]",
    "{}({})",
    "{} if {} else {}",
    "lambda: {}",
    "{}, {}",
    "[*{}]",
    "[i for i in {} if {}]",
    "{{**{}}}",
    "g(k={})",
]


def filled(template, first):
    return template.format(first, "p", "q")


@given(st.sampled_from(TEMPLATES), st.sampled_from(TEMPLATES), st.integers(0, 2))
@settings(max_examples=400)
def test_a_replaced_or_wrapped_expression_binds_as_one(outer, inner, slot):
    def statement(expression):
        operands = ["a", "b", "c"]
        operands[slot % outer.count("{}")] = expression
        return f"y = {outer.format(*operands)}\n"

    assume(outer != inner)  # else the edit is already there
    new = filled(inner, "old")
    expected = shape(statement(f"({new})"))

    assert shape(edited(statement("old"), Replace("pkg.mod", "old", new))) == expected
    assert (
        shape(edited(statement("old"), Wrap("pkg.mod", "old", filled(inner, "(...)")))) == expected
    )


def test_edits_of_real_modules_change_their_own_bytes_only(sglang_wheel):
    """A sample. tests/long has every module of two releases."""
    made = Counter()
    with zipfile.ZipFile(sglang_wheel) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".py"))
        for name in random.Random(1).sample(names, 100):
            data = archive.read(name)
            saved = [data, data.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + data.rstrip()]
            made += own_bytes.check(name, random.Random(name).choice(saved))

    assert len(made) == 10
    assert made.total() > 300


PIECES = ["def f(): pass", "@a", "class A:\n  é = 1", "x = '''", "'''", "y = (", ")", "#\f", ""]


@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["\n\n", "\r\n\r\n", "\r\n\n", "\r\r"]))
@settings(max_examples=300)
def test_parsing_in_pieces_gives_what_parsing_at_once_gives(pieces, gap):
    def outcome(parse):
        try:
            return ast.dump(parse(gap.join(pieces)), include_attributes=True)
        except SyntaxError as error:
            return error.lineno

    with mock.patch.object(source, "_PIECE", 1):
        assert outcome(source.parse) == outcome(ast.parse)


def test_an_import_that_is_put_in_quotes_is_missed(tree):
    edit = ReplaceText(FILE, "import os\n", "'''\nimport os\n'''\n")

    assert "os is undefined" in refused(apply, Patch("quotes", edits=[edit]), target=tree)


def calls(names):
    return b"".join(b"add(\n    '--%s',\n    type=int,\n)\n" % name.encode() for name in names)


@given(st.data())
@settings(max_examples=300)
def test_one_block_comes_out_from_among_lookalikes_added_later(data):
    def add(names, name):
        index = data.draw(st.integers(0, len(names)))
        return [*names[:index], name, *names[index:]]

    upstream = [f"up{number}" for number in range(data.draw(st.integers(1, 5)))]
    patched = later = add(upstream, "ours")
    for number in range(data.draw(st.integers(0, 3))):
        later = add(later, f"theirs{number}")

    result = undo_change(Change(calls(upstream), calls(patched)), calls(later))

    assert result == calls(name for name in later if name != "ours")


TEXT = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c\r\n", b"\xe9", b"\r"]), max_size=30)


@given(before=st.none() | TEXT.map(b"".join), after=TEXT.map(b"".join))
def test_git_applies_any_diff(tmp_path_factory, before, after):
    if before != after:
        file = tmp_path_factory.mktemp("diff") / "f.py"
        if before is not None:
            file.write_bytes(before)
        diff = unified_diff("f.py", before, after)
        subprocess.run(
            ["git", "apply"], input=diff, cwd=file.parent, check=True, capture_output=True
        )

        assert file.read_bytes() == after
