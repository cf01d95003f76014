from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from patchkit.edits.files import FileEdit, encoded
from patchkit.host.errors import refusal


@dataclass(frozen=True)
class AddFile(FileEdit):
    """Add a file of any kind, and its folders. `source` is a file's path, or the exact content."""

    source: Path | str | bytes
    _: KW_ONLY
    executable: bool = False

    def validate(self) -> None:
        if not isinstance(self.source, Path | str | bytes):
            raise refusal(f"{self.path} has no content", "give it a Path, a string or bytes")
        self.content()

    def describe(self) -> str:
        return f"add {self.path}"

    def content(self) -> bytes:
        if isinstance(self.source, Path):
            return self.source.read_bytes()
        return encoded(self.source) if isinstance(self.source, str) else self.source
