import re
from dataclasses import dataclass

from patchkit.edits.files import FileEdit
from patchkit.host.errors import refusal


@dataclass(frozen=True)
class RemoveFile(FileEdit):
    """Remove a file, if it has the content that the patch's author saw."""

    sha256: str

    def validate(self) -> None:
        if not (isinstance(self.sha256, str) and re.fullmatch("[0-9a-f]{64}", self.sha256)):
            raise refusal(
                f"{self.sha256!r} is not a SHA-256", f"give what `sha256sum` says of {self.path}"
            )

    def describe(self) -> str:
        return f"remove {self.path}"
