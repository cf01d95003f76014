"""The lock files of pinned releases: the one that patchkit ships, and the user's own."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.host.files import locked
from patchkit.host.folders import bundled, user_state
from patchkit.host.tree.distribution import canonicalize_name

_FOLDER_NAME = re.compile(r"\w+-\d[\w.+!]*")


@dataclass(frozen=True)
class Pin:
    """A release, from a `wheel` on the index or from a `commit` of a `checkout`.

    `record_sha256` is the hash of its RECORD. That lists the hash of every file, so each file can
    be checked without the others.
    """

    package: str
    version: str
    record_sha256: str
    wheel: str | None = None
    checkout: str | None = None
    commit: str | None = None
    distribution: str | None = None
    """The project's name on the index, if it differs from the package's."""

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    @property
    def folder_name(self) -> str:
        return f"{self.package}-{self.version}"


def shipped_lock() -> Path:
    return bundled("vendor_snapshots") / "lock.json"


def user_lock() -> Path:
    """Return the user's lock file. It is separate because an upgrade replaces the shipped one."""
    return user_state() / "snapshots.json"


def pins() -> list[Pin]:
    """Return all pins. A shipped pin overrides the user's pin of the same release."""
    return list({str(pin): pin for pin in (*read(user_lock()), *read(shipped_lock()))}.values())


def pin_named(name: str) -> Pin | None:
    """Return any pin whose import name or project name is `name`."""
    wanted = canonicalize_name(name)
    return next(
        (
            pin
            for pin in pins()
            if wanted in map(canonicalize_name, (pin.package, pin.distribution or ""))
        ),
        None,
    )


def project_of(package: str) -> str:
    """Return the package's project name on the index."""
    pin = pin_named(package)
    return (pin and pin.distribution) or package


def read(lock: Path) -> list[Pin]:
    try:
        document = json.loads(files.read(lock) or b"{}")
        return [
            _validated(Pin(package, version, **entry))
            for package, versions in document.items()
            for version, entry in versions.items()
        ]
    except (ValueError, TypeError, AttributeError) as error:
        raise refusal(
            f"the lock file is damaged: {error}",
            "correct it, or delete it and add its releases again",
            place=str(lock),
        ) from error


def update(lock: Path, add: Iterable[Pin] = (), remove: Sequence[Pin] = ()) -> None:
    lock.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock.parent):
        document: dict[str, dict[str, object]] = {}
        for pin in in_order(entry for entry in (*read(lock), *add) if entry not in remove):
            entry = {key: value for key, value in asdict(pin).items() if value}
            document.setdefault(entry.pop("package"), {})[entry.pop("version")] = entry
        files.write(lock, json.dumps(document, indent=2).encode() + b"\n", files.Access.of(lock))


def in_order(releases: Iterable[Pin]) -> list[Pin]:
    from packaging.version import InvalidVersion, Version  # slow to import, and rarely needed

    try:
        return sorted(releases, key=lambda pin: (pin.package, Version(pin.version)))
    except InvalidVersion as error:
        raise refusal(f"a lock file is damaged: {error}", "correct or remove that entry") from error


def _validated(pin: Pin) -> Pin:
    has_source = all(isinstance(value, str) for value in (pin.checkout, pin.commit)) or pin.wheel
    is_hash = re.fullmatch("[0-9a-f]{64}", pin.record_sha256)
    if not (has_source and is_hash and _FOLDER_NAME.fullmatch(pin.folder_name)):
        raise ValueError(f"the entry of {pin} is not valid")
    return pin
