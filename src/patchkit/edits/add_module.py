from dataclasses import dataclass
from pathlib import Path

from patchkit.edits.base import Edit
from patchkit.edits.files import require_plain
from patchkit.edits.script import read_script
from patchkit.host.errors import refusal


@dataclass(frozen=True)
class AddModule(Edit):
    """Add a module, and its folders. `source` is a file's path, or the code itself."""

    source: Path | str | bytes

    def validate(self) -> None:
        if self.where.names or "." not in self.where.module:
            raise refusal(f"{self.address!r} is not a module's name", "write it as package.module")
        require_plain(f"{self.address.replace('.', '/')}.py")
        self.content()

    def describe(self) -> str:
        return "add the module"

    def content(self) -> bytes:
        return read_script(self.source)
