"""What the edits that take a path have in common."""

import os
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchkit.edits.base import Edit
from patchkit.host.errors import refusal
from patchkit.host.files import STAGED
from patchkit.host.store.documents import is_foreign

_NOT_A_NAME = {"", ".", ".."}
_LONGEST_NAME = 240  # bytes: a staged copy's name is longer, and must fit in 255


@dataclass(frozen=True)
class FileEdit(Edit):
    """Its address is a path.

    One inside the package begins with the package's name, wherever the tree keeps that folder. Any
    other is relative to the repository's top.
    """

    def __post_init__(self) -> None:
        require_plain(self.address)
        self.validate()

    @property
    def path(self) -> str:
        return self.address

    @property
    def package(self) -> None:
        """A path alone cannot tell a package from another folder."""

    @property
    def subject(self) -> str:
        return self.address


def require_plain(path: object) -> None:
    if not (
        isinstance(path, str) and path.isprintable() and _NOT_A_NAME.isdisjoint(path.split("/"))
    ):
        raise refusal(
            f"{path!r} is not a path inside the tree",
            'write it as a string such as "package/data/table.json", with no "/" in front or ".."',
        )
    for name in path.lower().split("/"):
        if is_foreign(PurePosixPath(name)) or name.endswith(STAGED):
            raise refusal(f"{path!r} belongs to git or to patchkit", "leave that file out")
        if len(os.fsencode(name)) > _LONGEST_NAME:
            raise refusal(f"a name in {path!r} is too long", f"keep it to {_LONGEST_NAME} bytes")


def encoded(text: str) -> bytes:
    """UTF-8, in which a lone surrogate stands for a byte of another encoding."""
    return text.encode(errors="surrogateescape")
