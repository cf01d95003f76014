"""The API keys: taking them from the environment, and copies of settings without them.

Added by patchkit's hide-api-key patch; `patchkit revert` removes it.
"""

import dataclasses
import os
import re
from types import SimpleNamespace
from typing import Any

REDACTED = "<redacted>"
FLAGS = {"api_key": "--api-key", "admin_api_key": "--admin-api-key"}
KEYWORD = re.compile(r"""\b((?:admin_)?api_key)=(['"])(?:\\.|(?!\2).)*\2""")


def take_from_environment(args: Any, *names: str) -> None:
    """A flag wins. What would leave the server open, or locked for all, stops the launch."""
    for name in (it for it in names if hasattr(args, it)):  # the admin key came with 0.5.8
        variable = f"SGLANG_{name.upper()}"
        if getattr(args, name) in (None, "") and variable in os.environ:
            key = os.environ[variable].strip()  # secrets from files end in a newline
            if not key:
                raise ValueError(f"{variable} is empty. Set a key, or unset it to need none.")
            if not (key.isascii() and key.isprintable()):
                raise ValueError(f"{variable} has characters that a key cannot have. Set it again.")
            setattr(args, name, key)
        if getattr(args, name) == REDACTED:
            raise ValueError(f"{FLAGS[name]} is {REDACTED}, as copied from a report. Give the key.")


def hidden(settings: dict[Any, Any]) -> dict[Any, Any]:
    """A copy. An unset key stays as it is, so that a reader can tell whether there is one."""
    return {name: _hidden(name, value) for name, value in settings.items()}


def hidden_text(text: str | None) -> str | None:
    """A command line, or keywords as in `Engine(api_key='...')`, without the keys."""
    if not text:
        return text
    options = re.split(r" (?=--)", KEYWORD.sub(rf"\1='{REDACTED}'", text))
    return " ".join(map(_hidden_option, options))


def describe(args: Any) -> str:
    settings = ", ".join(f"{name}={value!r}" for name, value in hidden(_fields(args)).items())
    return f"{type(args).__name__}({settings})"


def _hidden(name: object, value: Any) -> Any:
    if name in FLAGS and value:
        return REDACTED
    if type(value) is dict:
        return hidden(value)
    if name == "launch_command":
        return hidden_text(value)
    if name == "server_args" and hasattr(value, "api_key"):
        return SimpleNamespace(**hidden(_fields(value)))
    return value


def _hidden_option(option: str) -> str:
    """argparse takes any beginning of a flag, and a key may hold spaces."""
    given = re.match(r"(--[\w-]+)[ =]", option)
    if given and any(flag.startswith(given[1]) for flag in FLAGS.values()):
        return given[0] + REDACTED
    return option


def _fields(args: Any) -> dict[str, Any]:
    """ServerArgs is a dataclass up to 0.5.19, and then a msgspec Struct."""
    names = getattr(args, "__struct_fields__", None) or [it.name for it in dataclasses.fields(args)]
    return {name: getattr(args, name) for name in names}
