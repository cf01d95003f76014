"""The record of a tree's patches: each file's bytes before and after each patch, never code.

It is stored as `state.json`, which names file contents by the hashes of their backups.

Format 2 is written, and format 1 is read too. `checksum` is optional, so someone who edits the file
by hand can delete it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from patchkit.host.store.state_dir import (
    checked_name,
    digest,
    hash_or_none,
    label,
    reading_document,
    tree_path,
    with_checksum,
)

FORMAT = 2
"""Format 1 is still read. It lacks removed files, new folders, relations and partial patches."""


@dataclass(frozen=True)
class Change:
    """`before` is None for a file that the patch added, and `after` for one that it removed."""

    before: bytes | None
    after: bytes | None
    mode: int | None = field(default=None, compare=False)
    """The file's old mode, if the patch removed the file or changed its mode."""
    shipped_hash: str | None = field(default=None, compare=False)
    """What RECORD listed for the file. It changes when another build of a version is installed."""


@dataclass(frozen=True)
class Source:
    """Hashes of the path and content of a patch's file: enough to recognise it, not to find it."""

    path: str
    content: str


@dataclass(frozen=True)
class Record:
    """One applied patch."""

    name: str
    variant: str
    changes: Mapping[str, Change]
    release: str | None = None
    """The installed release that was patched. None for source trees, whose versions drift."""
    requires: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    partial: bool = False
    """Whether only the edits that fit were applied, which patchkit 0.3.0 allowed."""
    commit: str | None = None
    """A checkout's HEAD when it was patched."""
    own: bool = False
    """Whether it came from outside the catalogue, whatever its name."""
    source: Source | None = None
    other_packages: tuple[str, ...] = ()
    """For a diff that changes several packages, those that have its other parts."""
    base_files: Mapping[str, bytes | None] = field(default_factory=dict)
    """For a diff that was applied again after an upgrade, the files that it first applied to."""

    def diff_base(self) -> Mapping[str, bytes | None]:
        """The files against which this patch, if it is a diff, can always be read."""
        return self.base_files or {path: change.before for path, change in self.changes.items()}

    @property
    def base(self) -> tuple[str | None, str | None]:
        return self.release, self.commit


@dataclass(frozen=True)
class Ledger:
    """A tree's applied patches, oldest first."""

    records: tuple[Record, ...] = ()
    python: str | None = None
    """The interpreter of the last apply. It is shown, and never run."""
    folders: frozenset[str] = frozenset()
    """The folders that were created for added files."""

    def get(self, name: str) -> Record | None:
        return next((record for record in self.records if record.name == name), None)

    def paths(self) -> list[str]:
        return list(dict.fromkeys(path for record in self.records for path in record.changes))

    def records_changing(self, path: str) -> list[Record]:
        """The patches that changed one file."""
        return [record for record in self.records if path in record.changes]

    def added(self) -> list[str]:
        """The files that are there only because of the patches."""
        stacks = {path: changes_to(path, self.records) for path in self.paths()}
        return [
            path
            for path, changes in stacks.items()
            if changes[0].before is None and changes[-1].after is not None
        ]

    def after(self, name: str) -> tuple[Record, ...]:
        """The patches that were applied after this one."""
        return self.records[[record.name for record in self.records].index(name) + 1 :]


def changes_to(path: str, records: Iterable[Record]) -> list[Change]:
    """One file's stack of changes, in the order of the records."""
    return [record.changes[path] for record in records if path in record.changes]


def encode_ledger(ledger: Ledger) -> bytes | None:
    """None for an empty ledger: a tree without patches keeps no state."""
    if not ledger.records:
        return None
    patches = [
        {
            "name": record.name,
            "variant": record.variant,
            "release": record.release,
            "files": {path: _encode_change(change) for path, change in record.changes.items()},
            **_non_empty(
                requires=record.requires, conflicts=record.conflicts, partial=record.partial
            ),
            **_non_empty(commit=record.commit, own=record.own),
            **_non_empty(source=record.source and asdict(record.source)),
            **_non_empty(other_packages=record.other_packages),
            **_non_empty(base_files={path: digest(old) for path, old in record.base_files.items()}),
        }
        for record in ledger.records
    ]
    document = {
        "format": FORMAT,
        "python": ledger.python,
        "patches": patches,
        **_non_empty(folders=sorted(ledger.folders)),
    }
    return with_checksum(document)


def decode_ledger(data: bytes | None, backup: Callable[[str], bytes], place: str) -> Ledger:
    if data is None:
        return Ledger()
    with reading_document(data, "the state file", FORMAT, place) as document:
        _ledger(document, str.encode)  # so that a damaged hash is not taken for a missing backup
    return _ledger(document, cache(backup))


def _non_empty(**values: object) -> dict[str, object]:
    """Keys with default values are not written."""
    return {key: value for key, value in values.items() if value}


def _encode_change(change: Change) -> dict[str, object]:
    entry = {"before": digest(change.before), "after": digest(change.after)}
    shipped = {} if change.shipped_hash is None else {"shipped": change.shipped_hash}
    return {**entry, **_non_empty(mode=change.mode), **shipped}


def _ledger(document: dict[str, Any], backup: Callable[[str], bytes]) -> Ledger:
    records = tuple(
        Record(
            checked_name(patch["name"]),
            label(patch["variant"]),
            {tree_path(path): _change(entry, backup) for path, entry in patch["files"].items()},
            None if patch["release"] is None else label(patch["release"]),
            tuple(map(checked_name, patch.get("requires", ()))),
            tuple(map(checked_name, patch.get("conflicts", ()))),
            bool(patch.get("partial")),
            checked_name(patch["commit"]) if "commit" in patch else None,
            bool(patch.get("own")),
            _source(patch["source"]) if "source" in patch else None,
            tuple(map(checked_name, patch.get("other_packages", ()))),
            {
                tree_path(path): _content(name, backup)
                for path, name in patch.get("base_files", {}).items()
            },
        )
        for patch in document["patches"]
    )
    if not records or len({record.name for record in records}) < len(records):
        raise ValueError("it has no patch, or the same one twice")
    python = None if document["python"] is None else label(document["python"])
    return Ledger(records, python, frozenset(map(tree_path, document.get("folders", ()))))


def _source(entry: dict[str, Any]) -> Source:
    return Source(checked_name(entry["path"]), checked_name(entry["content"]))


def _content(name: str | None, backup: Callable[[str], bytes]) -> bytes | None:
    checked = hash_or_none(name)
    return None if checked is None else backup(checked)


def _change(entry: dict[str, Any], backup: Callable[[str], bytes]) -> Change:
    before, after = _content(entry["before"], backup), _content(entry["after"], backup)
    mode = int(entry["mode"]) & 0o777 if "mode" in entry else None
    return Change(before, after, mode, label(entry["shipped"]) if "shipped" in entry else None)
