"""The error message for JSON arguments mangled by shell quoting.

Added by patchkit's json-args patch; `patchkit revert` removes it.
"""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

QUOTES_LOST = "The shell ate the quotes: each shell on the way (ssh, sh -c) takes one layer."
BARE_KEY = re.compile(r"(?<=[{,])\s*([\w.-]+)\s*:(?!//)")
BARE_VALUE = re.compile(r'(?<=[:\[,])\s*([^\s{}\[\],"][^{}\[\],"]*)')


def was_json(words: list[str]) -> bool:
    return bool(re.match(r"""[\s'"\\]*[{\[]""", words[0])) or _lost_its_braces(words)


def explain(flag: str, words: list[str], takes_dotted: bool = True) -> str:
    """Return the error message. `words` run up to the next flag, since the shell splits them."""
    arrived = " ".join(words)
    meant = _guess(words)
    lines = ["this is not JSON. What arrived:", f"    {arrived}"]
    if meant is None and re.search("['\"]", arrived):
        lines.append(_syntax_error(words[0]))
    else:
        lines.append(QUOTES_LOST)
    if takes_dotted and isinstance(meant, dict) and (settings := list(_dotted(flag, meant))):
        lines += ["Give the settings one by one:", "    " + " \\\n    ".join(settings)]
    elif meant is not None:
        lines += ["Quote it once more for each shell:", f"    {flag} {_word(meant)}"]
    lines += ["A JSON or YAML file needs no quotes:", f"    {flag.partition('.')[0]} settings.json"]
    return "\n".join(lines)


def check_dotted(flag: str, value: Any) -> None:
    """Reject mangled JSON in a dotted flag, which vLLM would silently read as a string."""
    if isinstance(value, dict):
        for key, inner in value.items():
            check_dotted(f"{flag}.{key}", inner)
    elif isinstance(value, str) and re.fullmatch(r"\{\s*[\w.-]+:(.*\})?", value):
        raise ValueError(explain(flag, [value]))


def _lost_its_braces(words: list[str]) -> bool:
    """Detect brace expansion: bash turns {"a":1,"b":2} into `a:1 b:2`."""
    return len(words) > 1 and bool(re.match(r"[\w.-]+:(\[|\S* [\w.-]+:)", " ".join(words)))


def _guess(words: list[str]) -> Any:
    """Return the value that was probably meant, or None if it is ambiguous."""
    if _lost_its_braces(words):
        keys = [word.partition(":")[0] for word in words if ":" in word]
        if len(set(keys)) < len(keys):  # nested braces cannot be recovered
            return None
        text = "{" + ",".join(words) + "}"
    else:
        text = " ".join(words).strip("'")
    if not re.search("['\"]", text):
        text = BARE_VALUE.sub(_quoted, BARE_KEY.sub(r'"\1":', text))
    with suppress(ValueError):
        return json.loads(text)
    return None


def _quoted(match: re.Match[str]) -> str:
    value = match[1].strip()
    with suppress(ValueError):
        return json.dumps(json.loads(value))
    return value if ": " in value else json.dumps(value)  # that colon may have ended a key


def _syntax_error(text: str) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"{error.msg}, at character {error.pos + 1}."
    return QUOTES_LOST


def _dotted(flag: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value and not any("." in key for key in value):
        for key, inner in value.items():
            yield from _dotted(f"{flag}.{key}", inner)
    else:
        yield f"{shlex.quote(flag)} {_word(value)}"


def _word(value: Any) -> str:
    return shlex.quote(value if isinstance(value, str) else json.dumps(value))
