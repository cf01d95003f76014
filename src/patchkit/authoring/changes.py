"""What a diff and a hand edit both come down to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileChange:
    """One file before and after. None stands for a file that does not exist.

    A path inside the package begins with the package's name, wherever the tree keeps that folder.
    Any other is relative to the repository's top.
    """

    path: str
    old: bytes | None
    new: bytes | None
    moved_from: str | None = None
    executable: bool = False
    """Of a new file."""

    @property
    def fate(self) -> str:
        if self.moved_from:
            return "moved"
        return "added" if self.old is None else "removed" if self.new is None else "changed"
