"""The ledger as `state.json`, which names file contents by the hashes of their backups."""

import json
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from patchkit.agent.store import digest
from patchkit.errors import refusal
from patchkit.state.ledger import Change, Ledger, Record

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
        }
        for record in ledger.records
    ]
    document = {
        "format": FORMAT if ledger.folders or any(map(_is_newer, ledger.records)) else 1,
        "python": ledger.python,
        "patches": patches,
        **_set(folders=sorted(ledger.folders)),
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def _set(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value}


def _is_newer(record: Record) -> bool:
    """What format 1 can say is written as that, so that an older patchkit can still revert it."""
    removes = any(change.after is None for change in record.changes.values())
    return bool(removes or record.requires or record.conflicts or record.partial)


def decode(data: bytes | None, backup: Callable[[str], bytes], place: str) -> Ledger:
    if data is None:
        return Ledger()
    try:
        document = json.loads(data)
        if document["format"] > FORMAT:
            raise refusal(
                f"the state has format {document['format']}, and this patchkit reads {FORMAT}",
                "upgrade patchkit",
                place=place,
            )
        records = tuple(
            Record(
                str(patch["name"]),
                str(patch["variant"]),
                {_relative(path): _change(entry, backup) for path, entry in patch["files"].items()},
                patch["release"],
                tuple(map(str, patch.get("requires", ()))),
                tuple(map(str, patch.get("conflicts", ()))),
                bool(patch.get("partial")),
                str(patch["commit"]) if "commit" in patch else None,
                bool(patch.get("own")),
            )
            for patch in document["patches"]
        )
        folders = frozenset(map(_relative, document.get("folders", ())))
        return Ledger(records, document["python"], folders)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise refusal(
            f"the state file is damaged: {type(error).__name__}: {error}",
            "restore the package (git checkout, or reinstall), then delete the state's folder",
            place=place,
        ) from error


def _change(entry: dict[str, Any], backup: Callable[[str], bytes]) -> Change:
    before, after = (None if entry[it] is None else backup(entry[it]) for it in ("before", "after"))
    return Change(before, after, int(entry["mode"]) & 0o7777 if "mode" in entry else None)


def _relative(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts or "\0" in path:
        raise ValueError(f"{path!r} is not a path inside the tree")
    return path
