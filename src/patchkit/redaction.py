"""Keeping the environment's values out of text that other programs wrote."""

import os
import re
from collections.abc import Mapping
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(W(OR)?D)?|CREDENTIAL|AUTH)S?(_|\d|$)", re.I)
_LOGIN = re.compile(r"(?<=://)(?!\*\*\*@)[^/\s]+(?=@)")
# Shorter ones, such as "1" or "true", are in any text by chance.
_SHORTEST_SECRET, _SHORTEST_VALUE = 6, 8


def without_secrets(text: str) -> str:
    """Less the logins in URLs, and the variables that are named like secrets."""
    secrets = {name: os.environ[name] for name in os.environ if _SECRET_NAME.search(name)}
    return without_values(text, secrets)


def without_values(text: str, environment: Mapping[str, str]) -> str:
    """With `$NAME` for each variable's value. A path that exists stays: it says where to look."""
    names: dict[str, str] = {}
    for name, value in environment.items():
        shortest = _SHORTEST_SECRET if _SECRET_NAME.search(name) else _SHORTEST_VALUE
        passwords = [login.rpartition(":")[2] for login in _LOGIN.findall(value)]
        for part in (value.strip(), *passwords, *map(unquote, passwords)):
            if len(part) >= shortest and not (os.path.isabs(part) and os.path.exists(part)):
                names |= dict.fromkeys((part, repr(part)[1:-1]), f"${name}")
    if found := sorted((it for it in names if it in text), key=len, reverse=True):
        text = re.sub("|".join(map(re.escape, found)), lambda match: names[match[0]], text)
    return _LOGIN.sub("***", text)
