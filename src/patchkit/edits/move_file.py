from dataclasses import dataclass

from patchkit.edits.files import FileEdit, require_plain
from patchkit.host.errors import refusal


@dataclass(frozen=True)
class MoveFile(FileEdit):
    """Give a file another path. Later edits address it there."""

    to: str

    def validate(self) -> None:
        require_plain(self.to)
        if self.to == self.path:
            raise refusal(f"{self.path} is moved to itself", "give it another path")

    def describe(self) -> str:
        return f"move {self.path} to {self.to}"
