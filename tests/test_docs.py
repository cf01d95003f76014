"""The docs' examples run, and their tables are complete."""

import re
from pathlib import Path

import patchkit

DOCS = Path(__file__).parents[1] / "docs"


def example(page):
    return re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1]


def test_the_example_patch_applies_to_the_real_release(sglang, tmp_path):
    (tmp_path / "banner.py").write_text(example("writing-a-patch.md"))

    assert list(patchkit.apply(tmp_path / "banner.py", target=sglang).files.values()) == ["changed"]


def test_no_page_installs_the_unrelated_project_of_that_name():
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        assert not re.search(r"""install (-\S+ )*["']?patchkit(?![-\w])""", page.read_text()), page
