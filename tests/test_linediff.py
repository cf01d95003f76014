"""Rename detection, which `capture` and `revert` share."""

import pytest

from patchkit.linediff import find_renames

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
