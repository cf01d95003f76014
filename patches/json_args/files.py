"""Reads the JSON or YAML file that a flag names.

Added by patchkit's json-args patch; `patchkit revert` removes it.
"""

import json
import math
import os
import re
from collections.abc import Callable
from typing import Any

import yaml

SUFFIXES = (".json", ".yaml", ".yml")
LIMIT = 1 << 20

TAG = "tag:yaml.org,2002:"
# A commit such as 1234567 or 123e456, and a tag such as 1.10, look like numbers.
TEXT_KEY = re.compile(r"(^|[_-])(revision|name|model|tokenizer|path|dir)$")
NOT_A_NUMBER = re.compile(r"^[-+]?0[\d_]|:|^0b")
EXPONENT = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)[eE][-+]?\d+")


def read(path: str, loads: Callable[[str], Any]) -> Any:
    """Return the file's object or list. Raise ValueError with the cause and the next step."""
    path = os.path.abspath(os.path.expanduser(path))
    try:
        with open(path, "rb") as file:
            data = file.read(LIMIT + 1)
    except OSError as error:
        raise ValueError(
            f"cannot read {path}: {error.strerror}.\nGive JSON, or the path of a JSON or YAML file."
        ) from error
    if len(data) > LIMIT:
        raise ValueError(f"{path} is larger than 1 MiB.\nName a file of settings.")
    try:
        content = _parsed(data.decode(json.detect_encoding(data)), path, loads)
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise ValueError(f"{path} does not parse: {error}\nCorrect the file.") from error
    if not isinstance(content, dict | list):
        raise ValueError(f"{path} holds no settings.\nWrite them as JSON, or as `name: value`.")
    return content


def _parsed(text: str, path: str, loads: Callable[[str], Any]) -> Any:
    try:
        return loads(text)
    except ValueError:
        if path.lower().endswith(".json"):  # YAML would silently accept a JSON typo
            raise
    return json.loads(json.dumps(_from_yaml(text), default=str))


def _from_yaml(text: str) -> Any:
    loader = yaml.SafeLoader(text)
    if (root := loader.get_single_node()) is None:
        return None
    _retag(root, "", text, set())
    return loader.construct_document(root)


def _retag(node: Any, key: str, text: str, seen: set[int]) -> None:
    """Give each unquoted value the type that its author meant.

    PyYAML follows YAML 1.1, where 0123456 is octal, 12:30 is 750, and 1e-6 is text.
    """
    if isinstance(node, yaml.ScalarNode):
        written = text[node.start_mark.index : node.end_mark.index]
        if node.style is None and not re.match(r"(&\S+\s+)?!", written):  # as in `!!int 010`
            node.tag = TAG + _type_of(node.value, node.tag.removeprefix(TAG), key)
    elif id(node) not in seen:  # an alias may lead back here
        seen.add(id(node))
        for item in node.value:
            name, value = item if isinstance(node, yaml.MappingNode) else (None, item)
            if name:
                _retag(name, "", text, seen)
            _retag(value, str(name.value) if name else key, text, seen)


def _type_of(value: str, guess: str, key: str) -> str:
    if guess in ("null", "merge"):
        return guess
    if TEXT_KEY.search(key) and guess != "bool":
        return "str"
    if guess == "timestamp" or (guess in ("int", "float") and NOT_A_NUMBER.search(value)):
        return "str"
    return "float" if EXPONENT.fullmatch(value) and math.isfinite(float(value)) else guess
