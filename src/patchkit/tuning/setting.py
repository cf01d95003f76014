"""Converting a threshold between the user's form and the integer that the server stores."""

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
    if value > 0:
        return value
    return "always" if value == 0 else "never"
