"""The ledger as `state.json`, which names file contents by the hashes of their backups."""

import json
from collections.abc import Callable
from pathlib import PurePosixPath

from patchkit.agent.store import digest
from patchkit.errors import refusal
from patchkit.state.ledger import Change, Ledger, Record

FORMAT = 1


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
                path: {"before": digest(change.before), "after": digest(change.after)}
                for path, change in record.changes.items()
            },
        }
        for record in ledger.records
    ]
    document = {"format": FORMAT, "python": ledger.python, "patches": patches}
    return json.dumps(document, indent=2).encode() + b"\n"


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
                {
                    _relative(path): Change(
                        None if hashes["before"] is None else backup(hashes["before"]),
                        backup(hashes["after"]),
                    )
                    for path, hashes in patch["files"].items()
                },
                patch["release"],
            )
            for patch in document["patches"]
        )
        return Ledger(records, document["python"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise refusal(
            f"the state file is damaged: {type(error).__name__}: {error}",
            "restore the package (git checkout, or reinstall), then delete the state's folder",
            place=place,
        ) from error


def _relative(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts or "\0" in path:
        raise ValueError(f"{path!r} is not a path inside the tree")
    return path
