"""What the last patchkit that wrote no checksums left on disk, also when it was killed."""

import json
import os

import pytest

import patchkit
from support import CHECKOUT, contents, refused

TREES = json.loads((CHECKOUT / "tests" / "data" / "state_format_2.json").read_text())


def laid_out(name, folder):
    for path, text in TREES[name].items():
        if path.endswith("journal.json"):  # root wrote it
            journal = json.loads(text)
            for entry in journal["files"]:
                entry["access"][1:] = os.geteuid(), os.getegid()
            text = json.dumps(journal)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
        (folder / path).chmod(0o644)
    return folder


@pytest.mark.parametrize(
    ("moment", "names"), [("patched", "ab"), ("in apply", ""), ("in revert", "ab")]
)
def test_state_of_format_2_opens_whole(tmp_path, moment, names):
    root = laid_out(moment, tmp_path / "site")

    found = patchkit.status(target=root)

    assert {patch.name: patch.state for patch in found.patches} == dict.fromkeys(names, "applied")
    assert any("undone" in note for note in found.notes) == (moment != "patched")
    if names:
        assert "b requires a" in refused(patchkit.revert, "a", target=root)
        patchkit.revert(target=root)
    assert contents(root) == contents(laid_out("pristine", tmp_path / "pristine"))
