"""The threshold as people name it, and as the server stores it."""

from typing import Literal

from patchkit.host.errors import refusal

# Speculate up to this batch size, at every size, or at none.
Setting = int | Literal["always", "never"]


def to_wire(setting: Setting) -> int:
    if setting == "always":
        return 0
    if setting == "never":
        return -1
    if type(setting) is int and setting > 0:
        return setting
    raise refusal(
        f"{setting!r} is not a threshold",
        "give a batch size above 0, `always` (speculation on) or `never` (speculation off)",
    )


def from_wire(value: int) -> Setting:
    return value if value > 0 else "always" if value == 0 else "never"
