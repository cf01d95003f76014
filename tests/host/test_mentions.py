import random
import re

from patchkit.host.tree.mentions import word_finder


def test_words_that_start_alike_are_found_as_by_one_pattern():
    rng = random.Random(0)
    parts = ["spec_disable", "spec_dis", "_gate", "_args", "gate", "x"]
    found = 0
    for _ in range(500):
        words = {"".join(rng.choices(parts, k=rng.randint(1, 2))) for _ in range(4)}
        text = "".join(rng.choices([*parts, " ", "."], k=6))
        expected = bool(re.search(rf"(?:{'|'.join(words)})\b", text))
        assert word_finder(words)(text.encode()) == expected, (words, text)
        found += expected
    assert 0 < found < 500
