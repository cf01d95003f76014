"""Finds the JSON flags on a command line, and replaces each file's path with its content.

Added by patchkit's json-args patch; `patchkit revert` removes it.
"""

import inspect
import json
import os
from argparse import Action, ArgumentParser, _SubParsersAction
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from vllm.utils import json_args_files as files
from vllm.utils import json_args_mangled as mangled

Dotted = dict[str, dict[str, Any]]
"""What flags such as `--a.b 1` have set: {"--a": {"b": 1}}."""

OBJECT_OR_TEXT, DATACLASS, LORA = "union_dict_and_str", "parse_dataclass", "LoRAParserAction"


def expand(parser: ArgumentParser, words: list[str], dotted: Dotted) -> list[str]:
    """Return the arguments with files replaced by their JSON, and merge the files into `dotted`.

    Bad input is reported through the parser's own `error`.
    """
    expanded: list[str] = []
    contents: dict[Action | None, Any] = {}
    remaining = list(words)
    try:
        while remaining and remaining[0] != "--":
            word = remaining.pop(0)
            flag, equals, attached = word.partition("=")
            action = _action(parser, flag)
            if action is None or (kind := _kind(action)) is None:
                parser = _commands(parser).get(word, parser)
                expanded.append(word)
                continue
            if equals:
                remaining.insert(0, attached)
                following = [attached, *takewhile(_is_value, remaining[1:])]
            else:
                following = list(takewhile(_is_value, remaining))
            values = following if kind == LORA and not equals else following[:1]
            del remaining[: len(values)]
            expanded.append(flag)
            for index in range(len(values)):
                content = contents[action] = _content(flag, kind, following[index:])
                items = content if kind == LORA and isinstance(content, list) else [content]
                expanded += [values[index]] if content is None else map(json.dumps, items)
            if equals and content is None:
                expanded[-2:] = [word]
        for flag, settings in dotted.items():
            mangled.check_dotted(flag, settings)
            action = _action(parser, flag)
            if isinstance(contents.get(action), dict):
                dotted[flag] = contents[action] = _merged(contents[action], settings)
    except ValueError as error:
        parser.error(f"argument {flag}: {error}")
    return expanded + remaining


def _content(flag: str, kind: str, words: list[str]) -> Any:
    """Return the content of the file that the first word names, or None if it is not a file."""
    value, loads = words[0], _loader(kind)
    with suppress(ValueError):
        loads(value)
        return None
    if value in ("", "None") or (kind == LORA and "=" in value and "{" not in value):
        return None
    is_file = os.path.exists(value) and not os.path.isdir(value)
    if mangled.was_json(words) and not is_file:
        raise ValueError(mangled.explain(flag, words, takes_dotted=kind != LORA))
    is_path = value.lower().endswith(files.SUFFIXES) or (is_file and "/" in value)
    if kind == OBJECT_OR_TEXT and not is_path:  # as in --pt-load-map-location cuda:0
        return None
    return files.read(value, loads)


def _kind(action: Action) -> str | None:
    """Return how vLLM converts a flag's JSON, or None if the flag does not take JSON."""
    if type(action).__name__ == LORA:
        return LORA
    convert: Any = action.type
    while (name := getattr(convert, "__name__", None)) in ("_optional_type", "_parse_type"):
        convert = inspect.getclosurevars(convert).nonlocals["return_type"]
    return name if convert is json.loads or name in (OBJECT_OR_TEXT, DATACLASS) else None


def _loader(kind: str) -> Callable[[str], Any]:
    if kind != DATACLASS:
        return json.loads
    # These flags take numbers such as 80m. That module imports this one.
    from vllm.engine.arg_utils import _expand_json_human_readable_numbers

    return lambda text: json.loads(_expand_json_human_readable_numbers(text))


def _action(parser: ArgumentParser, flag: str) -> Action | None:
    """Find a flag as argparse does: by its name, or by an unambiguous prefix."""
    known = parser._option_string_actions
    if flag in known or not (flag.startswith("--") and parser.allow_abbrev):
        return known.get(flag)
    matches = {action for name, action in known.items() if name.startswith(flag)}
    return matches.pop() if len(matches) == 1 else None


def _commands(parser: ArgumentParser) -> dict[str, ArgumentParser]:
    return next(
        (action.choices for action in parser._actions if isinstance(action, _SubParsersAction)), {}
    )


def _is_value(word: str) -> bool:
    return not (word.startswith("--") or (word.startswith("-") and word[1:2].isalpha()))


def _merged(base: Any, update: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(update, dict)):
        return update
    return base | {key: _merged(base.get(key), value) for key, value in update.items()}
