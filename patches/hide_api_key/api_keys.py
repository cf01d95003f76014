"""The API keys: reading them from the environment, hiding them, and refusing to ignore them.

Added by patchkit's hide-api-key patch; `patchkit revert` removes it.
"""

import dataclasses
import os
import re
import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

REDACTED = "<redacted>"
FLAGS = {"api_key": "--api-key", "admin_api_key": "--admin-api-key"}
KEYWORD = re.compile(r"""\b((?:admin_)?api_key)=(['"])(?:\\.|(?!\2).)*\2""")


def take_from_environment(args: Any, *names: str) -> None:
    """Set each key that no flag gave from its variable. Raise if the key is unusable."""
    for name in names:
        if not hasattr(args, name):  # the admin key was added in 0.5.8
            continue
        variable = f"SGLANG_{name.upper()}"
        if getattr(args, name) in (None, "") and variable in os.environ:
            key = os.environ[variable].strip()  # secrets from files end in a newline
            if not key:
                raise ValueError(f"{variable} is empty. Set a key, or unset the variable.")
            if not (key.isascii() and key.isprintable()):
                raise ValueError(f"{variable} has characters that a key cannot have. Set it again.")
            setattr(args, name, key)
        if getattr(args, name) == REDACTED:
            raise ValueError(f"{FLAGS[name]} is {REDACTED}, as copied from a report. Give the key.")


def refuse_open_server(args: Any, *options: str, keys: Iterable[str] = FLAGS) -> None:
    """Stop the launch if it has a key, and one of these options starts a server that ignores it."""
    given = [name for name in keys if getattr(args, name, None)]
    for option in options:
        if given and _is_on(option, args):
            raise ValueError(
                f"With {option}, this SGLang's server checks no key, and would be open to all. "
                f"Leave out {option}; or, to serve with no key, leave out {FLAGS[given[0]]} and "
                f"unset SGLANG_{given[0].upper()}."
            )


def refuse_open_backend(backend: str, *protected: str) -> None:
    """Stop `sglang serve` if a key is set, and the backend is not one that is known to check it."""
    if backend in protected:
        return
    for name, flag in FLAGS.items():
        variable = f"SGLANG_{name.upper()}"
        # A plugin's backend may have such a flag of its own.
        has_flag = backend == "diffusion" and any(word.startswith(flag) for word in sys.argv)
        if has_flag or variable in os.environ:
            raise ValueError(
                f"The {backend} server does not take {flag if has_flag else variable}, and would "
                "be open to all. To serve with no key, launch without it."
            )


def _is_on(option: str, args: Any) -> bool:
    if not option.startswith("--"):
        return os.environ.get(option, "").lower() in ("true", "1", "yes", "y")
    value = getattr(args, option[2:].replace("-", "_"), None) or 0  # older releases lack some
    return value is True or value > 1  # a switch, or a number of workers


def hidden(settings: dict[Any, Any]) -> dict[Any, Any]:
    """Return a copy with the keys redacted. An unset key stays unset, to show there is none."""
    return {name: _hidden(name, value) for name, value in settings.items()}


def hidden_text(text: str | None) -> str | None:
    """Redact the keys in a command line, or in keywords such as `Engine(api_key='...')`."""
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
    """Redact one option. argparse accepts any prefix of a flag, and a key may contain spaces."""
    given = re.match(r"(--[\w-]+)[ =]", option)
    if given and any(flag.startswith(given[1]) for flag in FLAGS.values()):
        return given[0] + REDACTED
    return option


def _fields(args: Any) -> dict[str, Any]:
    """ServerArgs is a dataclass up to 0.5.19, and then a msgspec Struct."""
    names = getattr(args, "__struct_fields__", None) or [
        field.name for field in dataclasses.fields(args)
    ]
    return {name: getattr(args, name) for name in names}
