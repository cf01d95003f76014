"""Which names more than one module of a tree defines."""

import re
from collections import defaultdict
from functools import cached_property

from patchkit.target.tree import Tree

_DEFINITION = re.compile(rb"\n(?:class|def|async def) +(\w+)")


class Twins:
    """Reads the tree when it is first asked."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def defined_beside(self, path: str, name: str) -> bool:
        """Whether a module other than the one at `path` has a class or function of that name."""
        return any(it != path for it in self._homes.get(name.encode(), ()))

    @cached_property
    def _homes(self) -> dict[bytes, list[str]]:
        homes, start = defaultdict(list), len(str(self._tree.folder)) - len(self._tree.package)
        for file in self._tree.folder.rglob("*.py"):
            for name in _DEFINITION.findall(b"\n" + file.read_bytes()) if file.is_file() else ():
                homes[name].append(str(file)[start:])
        return homes
