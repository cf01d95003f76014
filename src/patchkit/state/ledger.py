"""The record of a tree's patches: each file's bytes before and after each patch, never code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    """`before` is None for a file that the patch added."""

    before: bytes | None
    after: bytes


@dataclass(frozen=True)
class Record:
    name: str
    variant: str
    changes: Mapping[str, Change]
    release: str | None = None
    """The installed release that was patched. None for source trees, whose versions drift."""


@dataclass(frozen=True)
class Ledger:
    """Records stand in the order in which their patches were applied."""

    records: tuple[Record, ...] = ()
    python: str | None = None
    """The interpreter of the last apply. It is shown, and never run."""

    def get(self, name: str) -> Record | None:
        return next((record for record in self.records if record.name == name), None)

    def after(self, name: str) -> tuple[Record, ...]:
        return self.records[[record.name for record in self.records].index(name) + 1 :]


def changes_to(path: str, records: Iterable[Record]) -> list[Change]:
    """One file's stack of changes, in the order of the records."""
    return [record.changes[path] for record in records if path in record.changes]
