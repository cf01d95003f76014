"""What counts as a secret, for messages and for `capture`, and making text safe to show."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import PurePosixPath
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
    # In JSON, YAML or a URL's query, with or without quotes.
    rf"""{_NAME}\\?["']?\s*[:=]\s*\[?\\?["']([^"']+?)\\?["']""",
    rf"""{_NAME}\\?["']?[:=] ?\[?(?:Bearer )?([^\s"',&\\\]}}]+)""",
    rf"""{_NAME}: ?([^"',{{}}\[\]]+)[,}}]""",
    r"://[^/\s:@]*:([^/\s]+)@",
)

# The patterns below capture a name and its value. They are strict enough for source code, where
# `key=name` and `token: int` are no secrets.
_FULL_NAME = rf"(?<![\w.-])([\w.-]{{0,80}}?{_NAME})"
_IN_ANY_TEXT = (
    rf"""{_FULL_NAME}\\?["']?\]?(?:: str)? ?[:=] ?\[?\\?["']([^"'\s]+?)\\?["']""",
    rf"""(?=--){_FULL_NAME}(?:[ =]["']?|["'], ["'])([^\s"'-][^\s"']*)""",
    rf"""(?<!\w)(?=[A-Z\d_]+=)(\w{{0,80}}?{_NAME})=([^\s"'&]+)""",
    rf"""([?&][\w-]{{0,80}}?(?:{_NAME}|(?i:sig|signature|hmac)))=([^\s"'&]+)""",
    r"\b(Bearer) ([\w.~+/=-]+)",
    r"://([^/\s:@]*):([^/\s]+)@",
)
# YAML, INI and dotenv files need no quotes.
_IN_SETTINGS = (
    rf"""(?m)^[ \t-]*(?:export )?{_FULL_NAME}[ \t]*[:=][ \t]*([^\s"'(),;]+)[ \t\r]*(?:#|$)"""
)
# These are secrets under any name.
_TOKENS = (
    r"(?<![\w.-])(?:hf_[A-Za-z\d]{30,}|gh[pousr]_[A-Za-z\d]{30,}|AKIA[A-Z\d]{16}"
    r"|(?:sk-|github_pat_|glpat-|xox[abp]-)(?=[a-z_-]*[A-Z\d])[\w-]{20,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)+[A-Za-z\d+/]{4}[A-Za-z\d+/=\s\\]*",
)
_LOGIN = r"(?<=://)(?!\*\*\*@)[^/\s]+(?=@)"

# Most keys in code are dictionary keys, and most tokens are a model's. These names are not.
_CREDENTIAL_NAME = (
    r"(?i)(?:(?:api|access|admin|auth|secret|private|hf|hub)[_-]?(?:keys?|token)"
    r"|secrets?|passw(?:or)?ds?|passphrase|credentials?)$"
)
# A variable, a template's field, a model's special token, or an example.
_PLACEHOLDER = r"[$<\[{%*].*|(?i:your|my[_-]|dummy|example|changeme|xxx).*"
# A name or an attribute in code, as in `kernel(NUM_TOKENS=batch.size, BLOCK_KEYS=BLOCK_SIZE)`.
_EXPRESSION = r"(?:[A-Z]+(?:_[A-Z\d]+)+|[a-z]+\d{0,2}(?:[_.]+[a-z]+\d{0,2})+)(?:[,)\[(].*)?"
_WORDS = r"[^A-Z\d]{0,19}|[a-z_]+|(?:[A-Z][a-z]{2,}\d?)+|[A-Za-z-]+-(?:Key|Token)"

_PRIVATE_FILES = (
    *(".env", ".env[._-]*", "*.env", ".envrc", ".flaskenv", ".*_history"),
    *(".netrc", "_netrc", ".pypirc", ".npmrc", ".pgpass", ".htpasswd", ".git-credentials"),
    *(".ssh", ".aws", ".azure", ".docker", ".gnupg", ".kube", "kubeconfig", ".s3cfg"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx", "*.jks", "*.keytab"),
)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template")

# Shorter values, such as "1" or "true", appear in any text by chance.
_SHORTEST_SECRET, _SHORTEST_VALUE = 6, 8

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def is_secret(name: str) -> bool:
    """Whether a flag, a variable or a setting of this name holds a secret."""
    return bool(re.search(f"{_NAME}$", name.rstrip("\"':=+")))


def is_secret_file(path: str) -> bool:
    """Whether files of this name are where people keep secrets, as `.env` is."""
    file = PurePosixPath(path.lower())
    if file.suffix in _TEMPLATE_SUFFIXES:
        return False
    stem = file.stem.lstrip(".")
    if file.suffix != ".py" and (stem == "token" or re.match(_CREDENTIAL_NAME, stem)):
        return True
    return any(fnmatchcase(part, name) for part in file.parts for name in _PRIVATE_FILES)


def secrets_in(text: str, *, may_be_code: bool = True) -> list[str]:
    """The secrets that a text holds: tokens of a known form, and values under a secret's name."""
    found = [token for pattern in _TOKENS for token in re.findall(pattern, text)]
    for pattern in _IN_ANY_TEXT if may_be_code else (*_IN_ANY_TEXT, _IN_SETTINGS):
        found += [value for name, value in re.findall(pattern, text) if _is_real(name, value)]
    return found


class Secrets:
    """Values that are known to be secret, and are hidden however a text quotes them."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        for value in filter(str.strip, values):
            self._values |= {value, repr(value)[1:-1], json.dumps(value)[1:-1]}

    def learn_words(self, words: Sequence[str]) -> None:
        """Add the secrets in a launch command."""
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
    """Hide this process's secret variables and arguments, and the secrets found in the text."""
    variables = {name: value for name, value in os.environ.items() if is_secret(name.upper())}
    text = _with_variable_names(text, variables)
    return Secrets([*_secret_arguments(sys.argv), *secrets_in(text)])._masked(text)


def without_values(text: str, environment: Mapping[str, str]) -> str:
    """Hide secrets, and every other variable too. For text that another program wrote."""
    return without_secrets(_with_variable_names(text, environment))


def printable(text: str) -> str:
    """Escape the characters that would control a terminal, or are invalid in XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _with_variable_names(text: str, environment: Mapping[str, str]) -> str:
    """Replace each variable's value with `$NAME`. Existing paths stay, since they help to debug."""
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


def _is_real(name: str, value: str) -> bool:
    """Whether the value under a secret's name is a secret, and not a word or a placeholder."""
    if len(value) < _SHORTEST_SECRET or re.fullmatch(_PLACEHOLDER, value) or os.path.exists(value):
        return False
    if re.fullmatch(_EXPRESSION, value):
        return False
    if re.search(_CREDENTIAL_NAME, name) and not name.startswith("--"):  # prose may follow a flag
        return True
    if not value.isascii() or re.fullmatch(_WORDS, value):
        return False
    if re.fullmatch(r"(?i)\w[\w.]*keys?|keys?", name):  # as in weight_key="model.layers.0"
        letters_in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{4,}", value)))
        return 2 * letters_in_words < len(value)
    return True
