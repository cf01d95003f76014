"""The record of a tree's patches: each file's bytes before and after each patch, never code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Change:
    """`before` is None for a file that the patch added, and `after` for one that it removed."""

    before: bytes | None
    after: bytes | None
    mode: int | None = field(default=None, compare=False)
    """A removed file's."""


@dataclass(frozen=True)
class Source:
    """The file that a patch was applied from, by hashes: it can be recognised, but not found."""

    path: str
    content: str


@dataclass(frozen=True)
class Record:
    name: str
    variant: str
    changes: Mapping[str, Change]
    release: str | None = None
    """The installed release that was patched. None for source trees, whose versions drift."""
    requires: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    partial: bool = False
    """Whether only the edits that fit went in."""
    commit: str | None = None
    """A checkout's HEAD when it was patched."""
    own: bool = False
    """Whether it came from outside the catalogue, whatever its name."""
    source: Source | None = None

    @property
    def base(self) -> tuple[str | None, str | None]:
        return self.release, self.commit


@dataclass(frozen=True)
class Ledger:
    """Records stand in the order in which their patches were applied."""

    records: tuple[Record, ...] = ()
    python: str | None = None
    """The interpreter of the last apply. It is shown, and never run."""
    folders: frozenset[str] = frozenset()
    """Those that were made for added files."""

    def get(self, name: str) -> Record | None:
        return next((record for record in self.records if record.name == name), None)

    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for record in self.records for path in record.changes))

    def stack(self, path: str) -> list[Record]:
        """The patches that changed one file."""
        return [record for record in self.records if path in record.changes]

    def added(self) -> list[str]:
        """The files that are there only because of the patches."""
        stacks = {path: changes_to(path, self.records) for path in self.paths()}
        return [
            path for path, it in stacks.items() if it[0].before is None and it[-1].after is not None
        ]

    def after(self, name: str) -> tuple[Record, ...]:
        return self.records[[record.name for record in self.records].index(name) + 1 :]


def changes_to(path: str, records: Iterable[Record]) -> list[Change]:
    """One file's stack of changes, in the order of the records."""
    return [record.changes[path] for record in records if path in record.changes]
