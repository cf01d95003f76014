"""All the names of one `probe`, in one round trip."""

from collections.abc import Sequence

from patchkit.find.trees import any_tree
from patchkit.lookup.answer import Answer
from patchkit.lookup.definitions import find_definition
from patchkit.lookup.flags import find_flag, server_flags
from patchkit.lookup.modules import Modules
from patchkit.lookup.names import Names
from patchkit.progress import Progress
from patchkit.target.host import Where, on_host
from patchkit.target.layout import FRAMEWORKS
from patchkit.target.tree import Tree


def is_flag(name: str) -> bool:
    return name.startswith("-")


@on_host
def ask(where: Where, asked: Sequence[str], progress: Progress) -> tuple[Tree, list[Answer]]:
    packages = [it.replace(":", ".").partition(".")[0] for it in asked if not is_flag(it)]
    has_flags = len(packages) < len(asked)
    frameworks = [it for it in packages if it in FRAMEWORKS]
    tree = any_tree(where, progress, frameworks if frameworks or has_flags else packages)
    modules = Modules(tree, where)
    if where.target and where.python:
        _ = modules.interpreter  # which refuses one that imports another copy
    names = Names(modules)
    flags = server_flags(names) if has_flags else {}
    return tree, [
        find_flag(it, flags, tree.package) if is_flag(it) else find_definition(it, names)
        for it in asked
    ]
