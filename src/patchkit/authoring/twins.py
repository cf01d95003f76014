"""Which names more than one module of a tree defines."""

import re
from collections import defaultdict
from functools import cached_property

from patchkit.edits.base import SyntaxEdit
from patchkit.host.tree.listing import definitions
from patchkit.host.tree.tree import Tree
from patchkit.syntax.resemblance import words_of


class Twins:
    """Reads the tree when it is first asked."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._named: dict[tuple[str, bytes], list[str]] = {}

    def _defined_beside(self, path: str, name: str) -> bool:
        """Whether a module other than the one at `path` has a class or function of that name."""
        return any(it != path for it in self._homes.get(name, ()))

    def has_lookalike(self, path: str, text: bytes, edit: SyntaxEdit) -> bool:
        """Whether other code of the tree would pass for the edit's, if that were gone.

        That is a definition with the same name, or such a method in a class that `text` names.
        """
        names = edit.where.names
        if not names or self._defined_beside(path, names[0]):
            return bool(names)
        if len(names) == 1:
            return False
        words = words_of(edit.sought()) - words_of(edit.new_code()) - {"None", "True", "False", "0"}
        method = re.compile(
            rf"\n +(?:async +)?def {names[1]}\(.*?(?=\n {{,4}}(?:async|def|class) |\Z)", re.S
        )
        others = self._modules_named_in(path, text)
        return any(words <= words_of(found) for other in others for found in method.findall(other))

    def _modules_named_in(self, path: str, text: bytes) -> list[str]:
        if (path, text) not in self._named:
            names = (word for word in words_of(text.decode(errors="replace")) if word[0].isupper())
            homes = {home for name in names for home in self._homes.get(name, ())} - {path}
            located = [*filter(None, map(self._tree.locate, homes))]
            self._tree.expect((), located)
            contents = (self._tree.read(home) or b"" for home in located)
            self._named = {(path, text): [data.decode(errors="replace") for data in contents]}
        return self._named[path, text]

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes = defaultdict(list)
        for path, names in definitions(self._tree).items():
            for name in names:
                homes[name].append(path)
        return homes
