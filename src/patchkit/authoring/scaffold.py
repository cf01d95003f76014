"""The text of a first patch and of its test. It fits any release of any package."""

from patchkit.authoring.literals import quoted


def patch_source(name: str, package: str) -> str:
    notice = f"print('{package} is patched with {name}', file=sys.stderr)".replace("'", '"')
    return f"""\
from patchkit import AddImport, Insert, Patch

# An address is `package.module`, or `package.module:Class.method`.
MODULE = {quoted(package)}

PATCH = Patch(
    {quoted(name)},
    {quoted(f"Say at import that {package} is patched")},
    edits=[
        # Put your own edits here. They are listed in patchkit's docs/edits.md.
        AddImport(MODULE, "import sys"),
        Insert(
            MODULE,
            {quoted(notice)},
            at="end",
        ),
    ],
)
"""


def test_source(file_name: str, releases: str) -> str:
    return f"""\
from pathlib import Path

from patchkit.testing import assert_applies

PATCH = Path(__file__).with_name({quoted(file_name)})


def test_it_applies_and_reverts():
    assert_applies(PATCH, releases={quoted(releases)})
"""
