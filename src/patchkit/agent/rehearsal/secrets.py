"""Keeping the keys in a command's words out of what is reported. `redaction` knows variables."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from patchkit.redaction import without_secrets

MASK = "***"
_NAME = r"(?:keys?|token|secret|password|passwd|credentials?|authorization)"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_IN_TEXT = (
    # As JSON, YAML or a query has it, whole or with its quotes gone.
    re.compile(rf"""{_NAME}\\?["']?\s*[:=]\s*\[?\\?["']([^"']+?)\\?["']""", re.IGNORECASE),
    re.compile(rf"""{_NAME}\\?["']?[:=] ?\[?(?:Bearer )?([^\s"',&\\\]}}]+)""", re.IGNORECASE),
    re.compile(rf"""{_NAME}: ?([^"',{{}}\[\]]+)[,}}]""", re.IGNORECASE),
    re.compile(r"://[^/\s:@]*:([^/\s]+)@"),
)


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.rstrip("\"':=+")))


def _is_long(value: str) -> bool:
    """A key as short as `1` would take pieces out of other words."""
    return len(value) > 5


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, values: Iterable[str]) -> None:
        for value in filter(str.strip, values):
            self._values |= {value, repr(value)[1:-1], json.dumps(value)[1:-1]}

    def learn_words(self, words: Sequence[str]) -> None:
        text = " ".join(words)
        self.add(value for pattern in _IN_TEXT for value in pattern.findall(text))
        for name, value in pairwise(words):
            if name.startswith("-") and is_secret(name) and not value.startswith("--"):
                self.add([value])

    def hidden(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            pattern = "{}" if _is_long(value) else r"(?<![\w/.-]){}(?![\w/-])"
            text = re.sub(pattern.format(re.escape(value)), MASK, text)
        return without_secrets(text)
