"""The parts of a launch command, as a shell, `env`, the kernel and Python read them."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress

from patchkit.host.errors import refusal

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_UNSET = re.compile(r"(?:-u|--unset=?)(.*)")
_WITH_VALUE = re.compile(r"(-[A-Za-z]*?)([cmWX])(.*)", re.DOTALL)
# pip and uv write this second line where the interpreter's path is long or has a space.
_TRAMPOLINE = re.compile(r"""'''exec' (.+) "\$0" "\$@"\s*""")
# uv writes this in a relocatable environment.
_OWN_FOLDER = '"$(dirname -- "$(realpath -- "$0")")"'


def without_prefix(command: Sequence[str]) -> tuple[dict[str, str | None], list[str]]:
    """The variables at the start of a command, with or without `env`, and the rest."""
    variables: dict[str, str | None] = {}
    words, after_env = list(command), False
    while words:
        word = words.pop(0)
        if assignment := _ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = assignment[2]
        elif os.path.basename(word) == "env":
            after_env = True
        elif not (after_env and word.startswith("-")):
            return variables, [word, *words]
        elif word in ("-", "-i", "--ignore-environment"):
            variables = dict.fromkeys(os.environ)
        elif (unset := _UNSET.fullmatch(word)) and (unset[1] or words):
            variables[unset[1] or words.pop(0)] = None
        elif word != "--":
            option = word.partition("=")[0] if word.startswith("--") else word[:2]
            raise refusal(
                f"patchkit does not support env's option {option}",
                "put that env before patchkit, or use only NAME=value, -u and -i",
            )
    return variables, []


def script_line(program: str) -> list[str]:
    """The interpreter that a script names, with its options. Empty for a binary."""
    with suppress(OSError, ValueError), open(program, "rb") as file:
        first, second = (os.fsdecode(file.readline(8192)) for _ in range(2))
        if not first.startswith("#!"):
            return []
        if trampoline := _TRAMPOLINE.fullmatch(second):
            folder = shlex.quote(os.path.dirname(os.path.realpath(program)))
            return shlex.split(trampoline[1].replace(_OWN_FOLDER, folder))
        words = first[2:].split()
        if words and os.path.basename(words[0]) == "env":
            return words[2:] if words[1:2] == ["-S"] else words[1:]
        return words
    return []


def python_line(words: Sequence[str]) -> tuple[list[str], str | None, str | None, list[str]]:
    """Python's own options, the module or the script (neither, for `-c`), and the arguments."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if not (valued := _WITH_VALUE.fullmatch(word)):
            takes_value = word == "--check-hash-based-pycs" and rest
            options += [word, rest.pop(0)] if takes_value else [word]
            continue
        switches, letter, value = valued.groups()
        value = value or (rest.pop(0) if rest else "")
        if switches != "-":
            options.append(switches)
        if letter in "cm":
            return options, value if letter == "m" else None, None, rest
        options += [f"-{letter}", value]
    return options, None, rest[0] if rest and rest[0] != "-" else None, rest[1:]
