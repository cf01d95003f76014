"""A text file's changes as `ReplaceText` edits."""

from difflib import SequenceMatcher

from hypothesis import given, settings
from hypothesis import strategies as st

import patchkit
from patchkit import ReplaceText
from patchkit.authoring import changes as module
from support import write

LINES = [b"a\n", b"a\r\n", b"ba\n", b"\n", b"a", *(b"%d\n" % number for number in range(12))]
FILES = st.lists(st.sampled_from(LINES), max_size=40)


@settings(max_examples=300)
@given(FILES, st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3), FILES), max_size=4))
def test_the_edits_give_the_new_file(lines, changes):
    content = b"".join(lines)
    for at, count, put in changes:
        lines[at : at + count] = put[:8]

    if (edits := module.text_edits("pkg/a", content, b"".join(lines))) is not None:
        for edit in edits:
            content = edit.replaced(content)
        assert content == b"".join(lines)


def test_the_work_of_converting_grows_with_the_size(tmp_path, monkeypatch):
    old = "".join(f"row {number}\n" for number in range(3000))
    write(tmp_path, {"pkg/__init__.py": "", "pkg/table.txt": old})
    body = "".join(
        f"-{row}\n+{row}!\n" if row.endswith("5") else f" {row}\n" for row in old.splitlines()
    )
    diff = tmp_path / "rows.patch"
    diff.write_text(f"--- a/pkg/table.txt\n+++ b/pkg/table.txt\n@@ -1,3000 +1,3000 @@\n{body}")
    searched, compared = [], []
    replaced = ReplaceText.replaced
    monkeypatch.setattr(
        ReplaceText,
        "replaced",
        lambda edit, content: searched.append(len(content)) or replaced(edit, content),
    )
    monkeypatch.setattr(
        "patchkit.linediff.SequenceMatcher",
        lambda junk, a, b: compared.append(len(a)) or SequenceMatcher(junk, a, b),
    )

    [patch] = patchkit.load_patches(diff, base=tmp_path / "pkg")

    assert len(patch.edits) == 300
    assert sum(searched) < 5 * len(old)
    assert max(compared) < 10
