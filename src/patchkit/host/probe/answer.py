"""The result of looking up one name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Answer:
    """What `probe` found for one name. `type` and `default` are source code."""

    name: str
    """The name as the user wrote it."""
    state: Literal["found", "missing", "unknown"]
    kind: str | None = None
    defined_as: str | None = None
    """The address of the definition itself, or a flag's first spelling."""
    place: str | None = None
    type: str | None = None
    """The annotation, or a function's signature."""
    default: str | None = None
    help: str | None = None
    aliases: Sequence[str] = ()
    remark: str | None = None
    near: Sequence[str] = ()
    patch: str | None = None
    """The catalogue's patch that adds a missing flag."""
