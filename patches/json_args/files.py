"""Reads the JSON or YAML file that a flag names.

Added by patchkit's json-args patch; `patchkit revert` removes it.
"""

import json
import os
import re
from collections.abc import Callable
from typing import Any

import yaml

SUFFIXES = (".json", ".yaml", ".yml")
LIMIT = 1 << 20


def read(path: str, loads: Callable[[str], Any]) -> Any:
    """An object or a list. Raises ValueError with the cause and the next step."""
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
        if path.lower().endswith(".json"):  # YAML would make something else of a typing mistake
            raise
    return json.loads(json.dumps(yaml.load(text, _loader()), default=str))


def _loader() -> Any:
    """The safe loader takes 1e-6 for text, where JSON and its author mean a number."""
    loader: Any = type("Loader", (yaml.SafeLoader,), {})
    exponent = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$")
    loader.add_implicit_resolver("tag:yaml.org,2002:float", exponent, list("-+0123456789"))
    return loader
