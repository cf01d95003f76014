"""Patches that git has staged or committed, whose lines a checkout can bring back."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from patchkit.host.store.ledger import Ledger, Record, changes_to
from patchkit.host.tree.history import INDEX, holdings
from patchkit.host.tree.tree import Tree
from patchkit.state.merge import is_intact
from patchkit.state.moves import former_path
from patchkit.state.traces import has_trace
from patchkit.workspace import Workspace


class InGit:
    """`records` are those of the `ledger` that are being reverted in the `workspace`."""

    def __init__(
        self, tree: Tree, ledger: Ledger, records: Sequence[Record], workspace: Workspace
    ) -> None:
        self._records, self._workspace = records, workspace
        paths = {path for record in records for path in record.changes}
        originals = {path: changes_to(path, ledger.records)[0].before for path in paths}
        since = {it.commit or "" for it in records}
        self._holdings = holdings(tree, originals, since) if tree.kind == "checkout" else {}

    def names(self) -> list[str]:
        """The patches whose revert git has yet to be given."""
        held, changed = (
            [self._holdings.get(it, {}) for it in (INDEX, "HEAD")],
            self._workspace.changed(),
        )
        return [
            record.name
            for record in self._records
            if any(
                path in changed and path in files and is_intact(change, files[path])
                for path, change in record.changes.items()
                for files in held
            )
        ]

    def spare_modules(self) -> list[str]:
        """Keep the added files that git's hooks would come back without. Gives notes."""
        notes = []
        for record in self._records:
            for holder, files in self._holdings.items():
                missing = [it for it in self._going(record) if it not in files]
                if any(_calls(record, it, files) for it in missing):
                    for path in missing:
                        self._workspace[path] = self._workspace.live(path)
                    notes.append(
                        f"{holder} has lines of {record.name} without the files that they need, so "
                        f"these stay; delete them once git has the revert: {shlex.join(missing)}"
                    )
        return notes

    def _going(self, record: Record) -> Iterator[str]:
        for path in self._workspace.changed():
            is_added = path in record.changes and self._workspace[path] is None
            if is_added and not former_path(record, path):
                yield path


def _calls(record: Record, added: str, files: Mapping[str, bytes]) -> bool:
    """Whether these files have lines of a patch that name a file which it added."""
    file = PurePosixPath(added)
    name = file.parent.name if file.stem == "__init__" else file.stem
    word = re.compile(rb"\b%s\b" % re.escape(name.encode(errors="replace")))
    return any(
        len(word.findall(change.after or b"")) > len(word.findall(change.before or b""))
        and has_trace(change, files.get(path))
        for path, change in record.changes.items()
    )
