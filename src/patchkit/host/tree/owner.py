"""Whose a tree is."""

import os

from patchkit.host.dispatch import on_host
from patchkit.host.files import Access
from patchkit.host.tree.tree import Tree


@on_host
def is_anothers(tree: Tree) -> bool:
    """Whether a user other than this one and root could have put a program into it."""
    return any(Access.of(it).owner not in (0, os.geteuid()) for it in (tree.root, tree.folder))
