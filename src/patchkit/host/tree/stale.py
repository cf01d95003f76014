"""Notes on what still has a tree's code as it was before a change: servers, and vLLM's cache."""

import os
from collections.abc import Sequence
from pathlib import Path

from patchkit.host.dispatch import on_host
from patchkit.host.tree.running import running
from patchkit.host.tree.tree import Tree

_MOST_NAMED = 8
# What a compiled graph is made of. vLLM's cache notices a change only in a file that it traced.
_IN_GRAPHS = ("compilation/", "model_executor/", "ir/", "kernels/", "_custom_ops.py")


@on_host
def made_stale(tree: Tree, changed: Sequence[str]) -> list[str]:
    """By a change of these files. Ask just before the commit, as nothing may fail after it."""
    return [*_restart(tree, running(tree)), *_compile_cache(tree, changed)] if changed else []


@on_host
def still_stale(tree: Tree, patched: Sequence[str]) -> list[str]:
    """Some time after: the last change is that of the state, or of one of these files."""
    files = (tree.store.ledger, *(tree.root / path for path in patched))
    times = [it.stat().st_mtime for it in files if it.exists()]
    return _restart(tree, running(tree, before=max(times))) if times else []


def _restart(tree: Tree, pids: Sequence[int]) -> list[str]:
    if not pids:
        return []
    named = ", ".join(map(str, pids[:_MOST_NAMED]))
    more = f" and {len(pids) - _MOST_NAMED} more" if len(pids) > _MOST_NAMED else ""
    return [
        f"restart the server: {tree.package} has been running since before the last change to "
        f"this tree (pid {named}{more})"
    ]


def _compile_cache(tree: Tree, changed: Sequence[str]) -> list[str]:
    in_graphs = tuple(f"{tree.path_of('vllm')}/{it}" for it in _IN_GRAPHS)
    if tree.package != "vllm" or not any(path.startswith(in_graphs) for path in changed):
        return []
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "vllm")
    cache = os.path.expanduser(
        Path(os.environ.get("VLLM_CACHE_ROOT", default), "torch_compile_cache")
    )
    note = (
        f"vLLM may reuse graphs that it compiled before this change; move {cache} away, or "
        "launch with VLLM_DISABLE_COMPILE_CACHE=1"
    )
    return [note] if os.path.isdir(cache) else []
