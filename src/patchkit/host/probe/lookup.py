"""All the names of one `probe`, in one round trip."""

from collections.abc import Sequence

from patchkit.host.dispatch import Where, on_host
from patchkit.host.probe.answer import Answer
from patchkit.host.probe.definitions import find_definition
from patchkit.host.probe.flags import find_flag, server_flags
from patchkit.host.probe.modules import Modules
from patchkit.host.probe.names import Names
from patchkit.host.progress import Progress
from patchkit.host.tree.find import any_tree
from patchkit.host.tree.layout import FRAMEWORKS
from patchkit.host.tree.tree import Tree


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
