from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Answer:
    """What a tree says of one name. `type` and `default` are code, as the source has them."""

    name: str
    """As it was asked."""
    state: Literal["found", "missing", "unknown"]
    kind: str | None = None
    defined_as: str | None = None
    """A definition's address where it is written, or a flag's first spelling."""
    place: str | None = None
    type: str | None = None
    """A function's is its signature."""
    default: str | None = None
    help: str | None = None
    aliases: Sequence[str] = ()
    remark: str | None = None
    near: Sequence[str] = ()
    patch: str | None = None
    """The catalogue's patch that adds a missing flag."""
