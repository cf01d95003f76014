"""Where hunks begin, and the rename detection that `capture` and `revert` share."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchkit.linediff import find_renames, unified_diff

TEXT = b"a\nb\nc\nd\n"


@pytest.mark.parametrize(
    ("removed", "added", "renames"),
    [
        ({"old": TEXT}, {"new": b"a\nb\nc\nX\n"}, {"new": "old"}),
        ({"old": TEXT}, {"new": b"a\nb\nX\nY\n"}, {}),
        ({"old": b"a\n\n\n\n"}, {"new": b"b\n\n\n\n"}, {}),
        ({"old": b""}, {"new": b""}, {"new": "old"}),
        ({"x/one": TEXT, "x/two": TEXT}, {"y/two": TEXT}, {"y/two": "x/two"}),
        ({"one": TEXT, "two": TEXT}, {"new": TEXT}, {}),
        ({"old": TEXT}, {"edited": TEXT + b"e\n", "same": TEXT}, {"same": "old"}),
    ],
    ids=["most lines", "half", "blank lines", "empty", "same name", "a tie", "two copies"],
)
def test_renames(removed, added, renames):
    assert find_renames(removed, added) == renames


SIMILAR_BLOCKS = [
    '    parser.add_argument(\n        "--flag-{}",\n        type=int,\n    )\n',
    "    @property\n    def value_{}(self):\n        return None\n\n",
]


@given(st.sampled_from(SIMILAR_BLOCKS), st.sampled_from([6, 80]), st.data())
@settings(max_examples=200)
def test_a_diff_shows_whole_statements_among_similar_ones(block, size, data):
    changed = sorted(data.draw(st.sets(st.integers(0, size - 1), min_size=1, max_size=3)))
    full = "".join(map(block.format, range(size))).encode()
    less = "".join(block.format(number) for number in range(size) if number not in changed).encode()

    for sign, diff in ("+", unified_diff("f", less, full)), ("-", unified_diff("f", full, less)):
        lines = diff.decode().splitlines(keepends=True)[3:]
        shown = "".join(line[1:] for line in lines if line[0] in "+-")
        assert shown == "".join(map(block.format, changed))
        assert {line[0] for line in lines} <= {sign, " ", "@"}
