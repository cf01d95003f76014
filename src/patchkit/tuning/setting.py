"""Converting a threshold between the user's form and the value that the server stores."""

from typing import Literal

from patchkit.host.errors import refusal

# Speculate up to this batch size, at every size, at none, or wherever the server finds it faster.
Setting = int | Literal["always", "never", "auto"]


def to_wire(setting: Setting) -> int | Literal["auto"]:
    if setting == "always":
        return 0
    if setting == "never":
        return -1
    if setting == "auto":
        return "auto"
    if type(setting) is int and setting > 0:
        return setting
    raise refusal(
        f"{setting!r} is not a threshold",
        "give a batch size above 0, `auto`, `always` (speculation on) or `never` (speculation off)",
    )


def from_wire(value: int | Literal["auto"]) -> Setting:
    if value == "auto" or value > 0:
        return value
    return "always" if value == 0 else "never"
