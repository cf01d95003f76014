"""Keeping added files in a wheel's RECORD, so that `pip uninstall` removes them too."""

import csv
import io
from collections.abc import Iterator, Sequence

from patchkit.host.store.writes import Write
from patchkit.host.tree.tree import Tree


def record_writes(tree: Tree, were_added: Sequence[str], added: Sequence[str]) -> Iterator[Write]:
    """From rows for the files that patches had added to rows for those that they add now."""
    stale = {_row(tree, path) for path in were_added if tree.in_package(path)}
    for distribution in tree.distributions:
        path = (distribution.folder / "RECORD").relative_to(tree.root).as_posix()
        old = tree.read(path) or b""
        kept = [line for line in old.splitlines(keepends=True) if line not in stale]
        ours = [
            _row(tree, it)
            for it in added
            if tree.owner(it) == distribution and not distribution.has_file(tree.as_installed(it))
        ]
        # At the top, where they can be taken out exactly however the file ends.
        if (new := b"".join([*ours, *kept])) != old:
            yield Write(path, old, new)


def _row(tree: Tree, path: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow([tree.as_installed(path), "", ""])
    return text.getvalue().encode()
