"""What the ledger and the journal share: a checksum, and distrust of every value."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from patchkit.host.errors import PatchkitError, refusal

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udc7f\udd00-\udfff]")
_DEEPEST = 200
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def sealed(document: dict[str, Any]) -> bytes:
    return json.dumps({**document, "checksum": _checksum(document)}, indent=2).encode() + b"\n"


@contextmanager
def reading(data: bytes, what: str, newest: int, place: str) -> Iterator[dict[str, Any]]:
    """What the block cannot make sense of is damage. Earlier releases wrote no checksum."""
    try:
        document = json.loads(data)
        if (number := document.get("format", 1)) > newest:
            raise refusal(
                f"{what} has format {number!s:.20}, and this patchkit reads {newest}",
                "upgrade patchkit",
                place=place,
            )
        yield document
        if "checksum" in document and document.pop("checksum") != _checksum(document):
            raise ValueError("it does not have its checksum")
    except _MALFORMED as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise damaged(f"{what} is damaged: {reason:.200}", place) from error


def damaged(cause: str, place: object) -> PatchkitError:
    return refusal(
        cause,
        "put that file back from a copy; or restore the package (git checkout, or reinstall) "
        "and move the state folder away",
        place=str(place),
    )


def is_foreign(path: PurePosixPath) -> bool:
    """Whether a path is git's or patchkit's own, where a file could be run or be believed."""
    return any(part.lower() in (".git", ".patchkit") for part in path.parts)


def tree_path(value: str) -> str:
    parts = value.split("/")
    if {"", ".", ".."} & {*parts} or len(parts) > _DEEPEST or _CONTROL.search(value):
        raise ValueError(f"{value!r} is not a path inside the tree")
    if is_foreign(PurePosixPath(value)):
        raise ValueError(f"{value!r} belongs to git or to patchkit")
    return value


def hash_or_none(value: str | None) -> str | None:
    if value is not None and not re.fullmatch("[0-9a-f]{64}", value):
        raise ValueError(f"{value!r} is not a hash")
    return value


def name(value: str) -> str:
    if not value or _CONTROL.search(value):
        raise ValueError(f"{value!r} is not a name")
    return value


def label(value: str) -> str:
    """Text that is only shown. It cannot begin a line of its own."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], value)


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
