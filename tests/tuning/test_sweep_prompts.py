import re

import pytest

from patchkit.tuning.prompts import builtin_prompts, question, read_prompts
from support import refused


def read(folder, data, name="prompts.txt"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return sorted(read_prompts(folder / name), key=str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "lines",
    [
        ["", "[draft] caf\xe9\u2028au lait", "  ", "{name} is late", ""],
        ["", '{"prompt": "[draft] caf\xe9\u2028au lait"}', "", '"{name} is late"'],
        ["[", '{"prompt": "[draft] caf\xe9\u2028au lait"},', '"{name} is late"', "]"],
    ],
)
def test_files_are_read_however_they_were_saved(tmp_path, lines, newline, encoding):
    found = read(tmp_path, newline.join(lines).encode(encoding))

    assert found == [question("[draft] caf\xe9\u2028au lait"), question("{name} is late")]


@pytest.mark.parametrize(
    ("line", "prompt"),
    [
        ('{"input_ids": [1, 2], "id": 7}', {"input_ids": [1, 2]}),
        ("[1, 2]", {"input_ids": [1, 2]}),
        ('{"text": "<s>Hi"}', {"text": "<s>Hi"}),
        (
            '{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant"}]}',
            question("Hi"),
        ),
    ],
)
def test_forms(tmp_path, line, prompt):
    assert read(tmp_path, line) == [prompt]


@pytest.mark.parametrize(
    ("data", "error"),
    [
        ("\n \n", "has no prompts"),
        (b"caf\xe9", "not UTF-8"),
        ('{"prompt": "a"}\n\n{"prompt": "b', "not JSON\n  at: .*:3"),
        ('{"prompt": "a"}\n{"question": "b"}', "no prompt\n  at: .*:2"),
        ('{"input_ids": [1, "2"]}', "no prompt"),
        ('{"messages": [{"role": "assistant"}]}', "no prompt"),
    ],
)
def test_bad_files_are_refused_with_the_place(tmp_path, data, error):
    assert re.search(error, refused(read, tmp_path, data))


def test_the_built_in_prompts_fill_the_largest_default_batch():
    assert len(set(builtin_prompts())) == 512
