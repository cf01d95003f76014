"""The pinned releases."""

import json
from dataclasses import dataclass

from patchkit.errors import refusal
from patchkit.folders import bundled


@dataclass(frozen=True)
class Pin:
    package: str
    version: str
    wheel: str
    sha256: str

    def __str__(self) -> str:
        return f"{self.package}=={self.version}"


def pin(package: str, version: str) -> Pin:
    lock = json.loads((bundled("vendor_snapshots") / "lock.json").read_bytes())
    if entry := lock.get(package, {}).get(version):
        return Pin(package, version, **entry)
    raise refusal(
        f"{package}=={version} is not a pinned release",
        "use a pinned one, or install that release and point --target at it",
        "pinned: " + ", ".join(f"{name}=={it}" for name in lock for it in lock[name]),
    )
