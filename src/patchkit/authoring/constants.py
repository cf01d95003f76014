"""Names for the addresses and paths that a patch would otherwise repeat."""

import re
from collections import Counter
from collections.abc import Sequence

from patchkit.authoring.literals import quoted
from patchkit.edits.base import Edit, SyntaxEdit

_RESERVED = ("PATCH", "FILES")


class Constants:
    """One for a class or function that several edits address, else for their module or file."""

    def __init__(self, edits: Sequence[Edit] = ()) -> None:
        scopes = Counter(map(_outermost_scope, edits))
        stems = Counter(
            _outermost_scope(it) if scopes[_outermost_scope(it)] > 1 else it.subject for it in edits
        )
        self.names: dict[str, str] = {}
        taken = set(_RESERVED)
        repeated = [it for it, count in stems.items() if count > 1]
        # A class is often named after its module, and has the first choice.
        for stem in sorted(repeated, key=lambda it: ":" not in it):
            self.names[stem] = _name(stem, taken)
            taken.add(self.names[stem])
        self.names = {stem: self.names[stem] for stem in repeated}

    def address(self, edit: Edit) -> str:
        """The code for an edit's first argument."""
        for stem in (_outermost_scope(edit), edit.subject):
            if name := self.names.get(stem):
                rest = edit.address.removeprefix(stem)
                return f'f"{{{name}}}{rest}"' if rest else name
        return quoted(edit.address)


def _outermost_scope(edit: Edit) -> str:
    if isinstance(edit, SyntaxEdit) and edit.where.names:
        return f"{edit.where.module}:{edit.where.names[0]}"
    return edit.subject


def _name(stem: str, taken: set[str]) -> str:
    """From as few of the last parts as tell it from the others, with no word said twice."""
    parts = stem.split("/") if "/" in stem else re.split("[.:]", stem)
    words: list[str] = []
    for part in reversed(parts):
        words = [it for it in _words(part) if it not in words] + words
        if (name := "_".join(words)).isidentifier() and name not in taken:
            return name
    return f"PLACE_{len(taken)}"


def _words(part: str) -> list[str]:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", " ", part)
    return re.findall("[A-Z0-9]+", spaced.upper())
