"""A wheel's RECORD: the name and the hash of each of its files."""

import csv
import hashlib
import io
from collections.abc import Iterable
from functools import cached_property

from patchkit.host.tree.distribution import has_hash, record_hash

_LONGEST_PATH = 1024


class Corrupt(Exception):
    """Bytes are not what their hash says, or a name is not one that a wheel may have."""


class Manifest:
    def __init__(self, package: str, content: bytes) -> None:
        self.package, self.content = package, content
        self.sha256 = hashlib.sha256(content).hexdigest()

    @classmethod
    def of(cls, package: str, sources: Iterable[tuple[str, bytes]]) -> "Manifest":
        """From paths and contents, of which one at a time is held."""
        text = io.StringIO()
        rows = sorted((path, record_hash(it), len(it)) for path, it in sources)
        csv.writer(text, lineterminator="\n").writerows(rows)
        return cls(package, text.getvalue().encode(errors="surrogateescape"))

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Every file in the package's folder, by its path."""
        try:
            rows = csv.reader(io.StringIO(self.content.decode(), newline=""))
            hashes = {it[0]: it[1] for it in rows if it and it[0].startswith(f"{self.package}/")}
        except (ValueError, IndexError, csv.Error) as error:
            raise Corrupt(f"RECORD cannot be read: {error}") from error
        for path in hashes:
            if len(path) > _LONGEST_PATH:
                raise Corrupt(f"the path {path[:60]!r}... is too long")
            if "\0" in path or not {"", ".", ".."}.isdisjoint(path.removesuffix("/").split("/")):
                raise Corrupt(f"the path {path!r} does not stay in the package")
        if not any(path.endswith(".py") for path in hashes):
            raise Corrupt(f"there is no module in {self.package}/")
        return hashes

    @property
    def sources(self) -> list[str]:
        return [path for path in self.hashes if path.endswith(".py")]

    @cached_property
    def folders(self) -> set[str]:
        """Those without a `.py` file too: each can be imported, as a namespace package."""
        deepest = {path.rpartition("/")[0] for path in self.hashes}
        return {it.rsplit("/", up)[0] for it in deepest for up in range(it.count("/") + 1)}

    def checked(self, path: str, content: bytes) -> bytes:
        if not has_hash(content, self.hashes.get(path)):
            raise Corrupt(f"{path} does not have the hash that RECORD gives it")
        return content
