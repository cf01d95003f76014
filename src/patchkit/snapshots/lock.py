"""The pinned releases: those that patchkit ships, and those that the user added."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.host.files import locked
from patchkit.host.folders import bundled, user_state
from patchkit.host.tree.distribution import canonical

_FOLDER_NAME = re.compile(r"\w+-\d[\w.+!]*")


@dataclass(frozen=True)
class Pin:
    """A release, from a `wheel` of the index or from a `commit` of a `checkout`.

    The hash is of its RECORD, which has the hash of every file, so a part can be checked alone.
    """

    package: str
    version: str
    record_sha256: str
    wheel: str | None = None
    checkout: str | None = None
    commit: str | None = None
    distribution: str | None = None
    """The name on the index, where that is not the package's."""

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"

    @property
    def folder_name(self) -> str:
        return f"{self.package}-{self.version}"


def shipped_lock() -> Path:
    return bundled("vendor_snapshots") / "lock.json"


def user_lock() -> Path:
    """Apart from the shipped one, which an installer owns and an upgrade replaces."""
    return user_state() / "snapshots.json"


def pins() -> list[Pin]:
    return list({str(it): it for it in (*read(user_lock()), *read(shipped_lock()))}.values())


def pin_named(name: str) -> Pin | None:
    """Any pin of the package that has this name in Python, or on the index."""
    wanted = canonical(name)
    return next(
        (it for it in pins() if wanted in map(canonical, (it.package, it.distribution or ""))), None
    )


def project_of(package: str) -> str:
    """What to ask the index for."""
    pin = pin_named(package)
    return (pin and pin.distribution) or package


def read(lock: Path) -> list[Pin]:
    try:
        document = json.loads(files.read(lock) or b"{}")
        return [
            _checked(Pin(package, version, **entry))
            for package, versions in document.items()
            for version, entry in versions.items()
        ]
    except (ValueError, TypeError, AttributeError) as error:
        raise refusal(
            f"the lock is damaged: {error}",
            "correct it, or delete it and add its releases again",
            place=str(lock),
        ) from error


def update(lock: Path, add: Iterable[Pin] = (), remove: Sequence[Pin] = ()) -> None:
    lock.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock.parent):
        document: dict[str, dict[str, object]] = {}
        for pin in in_order(it for it in (*read(lock), *add) if it not in remove):
            entry = {key: value for key, value in asdict(pin).items() if value}
            document.setdefault(entry.pop("package"), {})[entry.pop("version")] = entry
        files.write(lock, json.dumps(document, indent=2).encode() + b"\n", files.Access.of(lock))


def in_order(releases: Iterable[Pin]) -> list[Pin]:
    from packaging.version import InvalidVersion, Version  # late: reading a lock needs no order

    try:
        return sorted(releases, key=lambda pin: (pin.package, Version(pin.version)))
    except InvalidVersion as error:
        raise refusal(f"a lock is damaged: {error}", "correct or remove that entry") from error


def _checked(pin: Pin) -> Pin:
    has_source = all(isinstance(it, str) for it in (pin.checkout, pin.commit)) or pin.wheel
    is_hash = re.fullmatch("[0-9a-f]{64}", pin.record_sha256)
    if not (has_source and is_hash and _FOLDER_NAME.fullmatch(pin.folder_name)):
        raise ValueError(f"the entry of {pin} is not valid")
    return pin
