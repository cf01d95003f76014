"""Which names more than one module of a tree defines."""

from collections import defaultdict
from functools import cached_property

from patchkit.target.listing import definitions
from patchkit.target.tree import Tree


class Twins:
    """Reads the tree when it is first asked."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def defined_beside(self, path: str, name: str) -> bool:
        """Whether a module other than the one at `path` has a class or function of that name."""
        return any(it != path for it in self._homes.get(name, ()))

    @cached_property
    def _homes(self) -> dict[str, list[str]]:
        homes = defaultdict(list)
        for path, names in definitions(self._tree).items():
            for name in names:
                homes[name].append(path)
        return homes
