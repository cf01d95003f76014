"""How json-args reads a YAML file. tests/engines/vllm has the patch on the real command line."""

import json
import runpy

import pytest

from support import CHECKOUT

read = runpy.run_path(str(CHECKOUT / "patches/json_args/files.py"))["read"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("revision: 0123456", {"revision": "0123456"}),
        ("revision: 1234567", {"revision": "1234567"}),
        ("code_revision: 12345e6", {"code_revision": "12345e6"}),
        ("revision: &pinned 1.10", {"revision": "1.10"}),
        ("revision: null", {"revision": None}),
        ("- {name: 2024, path: 007}", [{"name": "2024", "path": "007"}]),
        ("[0123456, 0b10101, 012e345, 123e456]", ["0123456", "0b10101", "012e345", "123e456"]),
        ("a: [12:30, 2024-01-02T03:04:05Z]", {"a": ["12:30", "2024-01-02T03:04:05Z"]}),
        ("010: 1", {"010": 1}),
        ("a: [0, -3, 0.5, 1_000, 1e-6, .5e3]", {"a": [0, -3, 0.5, 1000, 1e-6, 500.0]}),
        ("a: [true, no, '1e3', !!int 010, !!str 5]", {"a": [True, False, "1e3", 8, "5"]}),
        ("a: &a {n: 01}\nb: {<<: *a, m: 2}", {"a": {"n": "01"}, "b": {"n": "01", "m": 2}}),
    ],
)
def test_a_value_has_the_type_that_its_author_meant(tmp_path, text, expected):
    (file := tmp_path / "settings.yaml").write_text(text)

    assert repr(read(str(file), json.loads)) == repr(expected)


@pytest.mark.parametrize("text", ["", "a: [", "a: &a [*a]"])
def test_a_file_without_usable_settings_is_refused(tmp_path, text):
    (file := tmp_path / "settings.yaml").write_text(text)

    with pytest.raises(ValueError, match=r"settings\.yaml (holds no settings|does not parse)"):
        read(str(file), json.loads)
