"""Making text safe to show: secrets are hidden, and control characters are escaped."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote

MASK = "***"

# The end of a secret's name. A variable may go on after it, as HF_TOKEN_2 does. A flag may not:
# --max-total-tokens and --speculative-token-map are no secrets.
_NAME = (
    r"(?:(?i:keys?|token|secrets?|passw(?:or)?ds?|passphrase|credentials?|authorization"
    r"|(?<![a-z])(?:pass|auth))"
    r"|(?:KEY|TOKEN|SECRET|PASS(?:W(?:OR)?D)?|CREDENTIAL|AUTH)S?(?:[_\d][A-Z\d_]{0,60})?)"
)

# Patterns are compiled on first use: most commands print no error.
_IN_A_COMMAND = (
    # As JSON, YAML or a query has it, whole or with its quotes gone.
    rf"""{_NAME}\\?["']?\s*[:=]\s*\[?\\?["']([^"']+?)\\?["']""",
    rf"""{_NAME}\\?["']?[:=] ?\[?(?:Bearer )?([^\s"',&\\\]}}]+)""",
    rf"""{_NAME}: ?([^"',{{}}\[\]]+)[,}}]""",
    r"://[^/\s:@]*:([^/\s]+)@",
)

# A message may quote source code too, where `key=name` and `token: int` are no secrets.
_IN_ANY_TEXT = (
    rf"""{_NAME}\\?["']?\]? ?[:=] ?\[?\\?["']([^"'\s]+?)\\?["']""",
    rf"""(?<![\w-])--[\w.-]{{0,80}}?{_NAME}(?:[ =]["']?|["'], ["'])([^\s"'-][^\s"']*)""",
    rf"""(?:(?<!\w)(?=[A-Z\d_]+=)|[?&])\w{{0,80}}?{_NAME}=([^\s"'&]+)""",
    r"\bBearer ([\w.~+/=-]+)",
    r"(?<![\w/.-])(hf_[A-Za-z\d]{30,}|sk-[\w-]{20,}|gh[pousr]_[A-Za-z\d]{30,})",
)
_LOGIN = r"(?<=://)(?!\*\*\*@)[^/\s]+(?=@)"

# Shorter ones, such as "1" or "true", are in any text by chance.
_SHORTEST_SECRET, _SHORTEST_VALUE = 6, 8

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def is_secret(name: str) -> bool:
    """Whether a flag, a variable or a setting of this name holds a secret."""
    return bool(re.search(f"{_NAME}$", name.rstrip("\"':=+")))


class Secrets:
    """Values that are known to be secret, and are hidden however a text quotes them."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for value in filter(str.strip, values):
            self._values |= {value, repr(value)[1:-1], json.dumps(value)[1:-1]}

    def learn_words(self, words: Sequence[str]) -> None:
        """Those of a launch command."""
        text = " ".join(words)
        self.add(value for pattern in _IN_A_COMMAND for value in re.findall(pattern, text))
        self.add(_secret_arguments(words))

    def hidden(self, text: str) -> str:
        return without_secrets(self._masked(text))

    def _masked(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            # A key as short as `1` would take pieces out of other words.
            pattern = "{}" if len(value) >= _SHORTEST_SECRET else r"(?<![\w/.-]){}(?![\w/-])"
            text = re.sub(pattern.format(re.escape(value)), MASK, text)
        return text


def without_secrets(text: str) -> str:
    """Hide this process's secret variables and arguments, and what the text itself calls a key."""
    variables = {name: value for name, value in os.environ.items() if is_secret(name.upper())}
    text = _with_variable_names(text, variables)
    named = (value for pattern in _IN_ANY_TEXT for value in re.findall(pattern, text))
    return Secrets([*_secret_arguments(sys.argv), *filter(_could_be_a_key, named)])._masked(text)


def without_values(text: str, environment: Mapping[str, str]) -> str:
    """Hide secrets, and every other variable too. For text that another program wrote."""
    return without_secrets(_with_variable_names(text, environment))


def printable(text: str) -> str:
    """The text with escapes for what a terminal would obey, or XML refuse."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _with_variable_names(text: str, environment: Mapping[str, str]) -> str:
    """Put `$NAME` for each variable's value. A path that exists stays: it says where to look."""
    names: dict[str, str] = {}
    for name, value in environment.items():
        shortest = _SHORTEST_SECRET if is_secret(name.upper()) else _SHORTEST_VALUE
        passwords = [login.rpartition(":")[2] for login in re.findall(_LOGIN, value)]
        for part in (value.strip(), *passwords, *map(unquote, passwords)):
            if len(part) >= shortest and not (os.path.isabs(part) and os.path.exists(part)):
                names |= dict.fromkeys((part, repr(part)[1:-1]), f"${name}")
    if found := sorted((value for value in names if value in text), key=len, reverse=True):
        text = re.sub("|".join(map(re.escape, found)), lambda match: names[match[0]], text)
    return re.sub(_LOGIN, MASK, text)


def _secret_arguments(words: Sequence[str]) -> Iterator[str]:
    """The values in `--api-key VALUE`, `--api-key=VALUE` and `HF_TOKEN=VALUE`."""
    for word, following in pairwise([*words, "--"]):
        name, equals, value = word.partition("=")
        if equals and re.fullmatch(r"[\w.-]+", name) and is_secret(name):
            yield value
        if re.fullmatch(r"-\S+", word) and is_secret(word) and not following.startswith("--"):
            yield following
        if " " in word:  # a whole command, as `sh -c` takes it
            inner = word.split()
            with suppress(ValueError):
                inner = shlex.split(word)
            if inner != [word]:
                yield from _secret_arguments(inner)


def _could_be_a_key(value: str) -> bool:
    """As opposed to a word of the sentence, or a name in code."""
    is_plain = re.fullmatch(r"[^A-Z\d]{0,19}|[a-z_]+|\$\w+", value)
    return len(value) >= _SHORTEST_SECRET and not is_plain and not os.path.exists(value)
