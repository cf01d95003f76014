"""The ledger as `state.json`, which names file contents by the hashes of their backups."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

from patchkit.host.store import documents
from patchkit.host.store.documents import hash_or_none, label, name, tree_path
from patchkit.host.store.ledger import Change, Ledger, Record, Source
from patchkit.host.store.state_dir import digest

FORMAT = 2
"""It adds removed files, made folders, requirements, conflicts and partial patches to format 1."""


def encode(ledger: Ledger) -> bytes | None:
    """None for an empty ledger: a tree without patches keeps no state."""
    if not ledger.records:
        return None
    patches = [
        {
            "name": record.name,
            "variant": record.variant,
            "release": record.release,
            "files": {
                path: {"before": digest(it.before), "after": digest(it.after), **_set(mode=it.mode)}
                for path, it in record.changes.items()
            },
            **_set(requires=record.requires, conflicts=record.conflicts, partial=record.partial),
            **_set(commit=record.commit, own=record.own),
            **_set(source=record.source and asdict(record.source)),
        }
        for record in ledger.records
    ]
    document = {
        "format": FORMAT if ledger.folders or any(map(_is_newer, ledger.records)) else 1,
        "python": ledger.python,
        "patches": patches,
        **_set(folders=sorted(ledger.folders)),
    }
    return documents.sealed(document)


def _set(**values: object) -> dict[str, object]:
    return {key: value for key, value in values.items() if value}


def _is_newer(record: Record) -> bool:
    """What format 1 can say is written as that, so that an older patchkit can still revert it."""
    removes = any(change.after is None for change in record.changes.values())
    return bool(removes or record.requires or record.conflicts or record.partial)


def decode(data: bytes | None, backup: Callable[[str], bytes], place: str) -> Ledger:
    if data is None:
        return Ledger()
    with documents.reading(data, "the state file", FORMAT, place) as document:
        _ledger(document, str.encode)  # so that a damaged hash is not taken for a missing backup
    return _ledger(document, cache(backup))


def _ledger(document: dict[str, Any], backup: Callable[[str], bytes]) -> Ledger:
    records = tuple(
        Record(
            name(patch["name"]),
            label(patch["variant"]),
            {tree_path(path): _change(entry, backup) for path, entry in patch["files"].items()},
            None if patch["release"] is None else label(patch["release"]),
            tuple(map(name, patch.get("requires", ()))),
            tuple(map(name, patch.get("conflicts", ()))),
            bool(patch.get("partial")),
            name(patch["commit"]) if "commit" in patch else None,
            bool(patch.get("own")),
            _source(patch["source"]) if "source" in patch else None,
        )
        for patch in document["patches"]
    )
    if not records or len({it.name for it in records}) < len(records):
        raise ValueError("it has no patch, or the same one twice")
    python = None if document["python"] is None else label(document["python"])
    return Ledger(records, python, frozenset(map(tree_path, document.get("folders", ()))))


def _source(entry: dict[str, Any]) -> Source:
    return Source(name(entry["path"]), name(entry["content"]))


def _change(entry: dict[str, Any], backup: Callable[[str], bytes]) -> Change:
    hashes = (hash_or_none(entry[it]) for it in ("before", "after"))
    before, after = (None if it is None else backup(it) for it in hashes)
    return Change(before, after, int(entry["mode"]) & 0o777 if "mode" in entry else None)
