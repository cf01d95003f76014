"""Commands that a message suggests reach the same tree as the one that the user gave."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from patchkit.host.dispatch import Location, Where
from patchkit.host.errors import PatchkitError
from patchkit.host.tree.tree import Tree

_COMMAND = re.compile(
    r"`(patchkit (?:apply|revert|status|diff)\b(?![^`]*--(?:host|target) )[^`]*)`"
)


def with_options(text: str, target: Location, python: Location, host: str | None) -> str:
    given = {"--host": host, "--target": target, "--python": python}
    words = [it for name, value in given.items() if value for it in (name, os.fspath(value))]
    return _COMMAND.sub(lambda it: f"`{it[1]} {shlex.join(words)}`", text) if words else text


@contextmanager
def repeating(where: Where) -> Iterator[Where]:
    try:
        yield where
    except PatchkitError as error:
        if not isinstance(where.target, Tree):  # nobody typed that
            given = where.target, where.python, where.host.name if where.host else None
            error.args = error.problems = tuple(
                replace(it, next_step=with_options(it.next_step, *given)) for it in error.problems
            )
        raise
