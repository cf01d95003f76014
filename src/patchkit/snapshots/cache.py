"""The release cache: one zip per release, containing its RECORD and its `.py` files.

Each zip is named after its own hash, so damage is always detected. It gets that name only once it
is complete.
"""

import csv
import hashlib
import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from patchkit.host.caching import cached_property
from patchkit.host.folders import user_cache
from patchkit.host.tree.distribution import has_hash, record_hash
from patchkit.snapshots.lock import Pin

_LONGEST_PATH = 1024


class Snapshot:
    """A cached release, open for reading. Every file is checked against the pin as it is read."""

    def __init__(self, pin: Pin, file: Path) -> None:
        self._zip = zipfile.ZipFile(file)
        self.record_path = _record_path(pin)
        self.manifest = Manifest(pin.package, self._zip.read(self.record_path))
        require_pinned(pin, self.manifest)

    def read(self, path: str) -> bytes:
        if path == self.record_path:
            return self.manifest.content
        return self.manifest.checked(path, self._zip.read(path))

    def extract(self, path: str, root: Path) -> bytes:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content := self.read(path))
        return content

    def unpack(self, root: Path) -> None:
        for folder in self.manifest.folders:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for path in (self.record_path, *self.manifest.sources):
            self.extract(path, root)

    def close(self) -> None:
        self._zip.close()


class Manifest:
    """A release's RECORD, which lists its files and their hashes."""

    def __init__(self, package: str, content: bytes) -> None:
        self.package, self.content = package, content
        self.sha256 = hashlib.sha256(content).hexdigest()

    @classmethod
    def of(cls, package: str, sources: Iterable[tuple[str, bytes]]) -> "Manifest":
        """Build a manifest from (path, content) pairs."""
        text = io.StringIO()
        rows = sorted((path, record_hash(content), len(content)) for path, content in sources)
        csv.writer(text, lineterminator="\n").writerows(rows)
        return cls(package, text.getvalue().encode(errors="surrogateescape"))

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hash of every file in the package's folder, by path."""
        try:
            rows = filter(None, csv.reader(io.StringIO(self.content.decode(), newline="")))
            hashes = {row[0]: row[1] for row in rows if row[0].startswith(f"{self.package}/")}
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
        """All folders, including those without `.py` files, which import as namespace packages."""
        folders: set[str] = set()
        for path in self.hashes:
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        return folders

    def checked(self, path: str, content: bytes) -> bytes:
        """Return the content, or raise `Corrupt` if it does not match the recorded hash."""
        if not has_hash(content, self.hashes.get(path)):
            raise Corrupt(f"{path} does not have the hash that RECORD gives it")
        return content


def require_pinned(pin: Pin, manifest: Manifest) -> None:
    if manifest.sha256 != pin.record_sha256:
        raise Corrupt(f"RECORD does not have the pinned hash, but {manifest.sha256}")


def entries(pin: Pin) -> list[Path]:
    """Return the release's files in the cache, damaged or not."""
    return sorted(_folder().glob(f"{_stem(pin)}.*.zip"))


def intact_file(pin: Pin) -> Path | None:
    """Return the release's file in the cache, if it has an undamaged one."""
    return next((file for file in entries(pin) if file.name == _name(pin, file)), None)


def store(pin: Pin, manifest: Manifest, read: Callable[[str], bytes]) -> Path:
    """Cache a release. Raise `Corrupt` and store nothing if a file does not match the pin."""
    require_pinned(pin, manifest)
    _folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=_folder()) as folder:
        partial = Path(folder, "zip")
        with zipfile.ZipFile(partial, "w") as archive:

            def add(path: str, content: bytes) -> None:
                # Without timestamps, concurrent runs write identical files with the same name.
                archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED, 1)

            add(_record_path(pin), manifest.content)
            for path in manifest.sources:
                add(path, manifest.checked(path, read(path)))
        complete = partial.replace(_folder() / _name(pin, partial))
    for damaged in {*entries(pin)} - {complete}:
        damaged.unlink(missing_ok=True)
    return complete


class Corrupt(Exception):
    """Content does not match its hash, or a path is not allowed in a wheel."""


def _folder() -> Path:
    return user_cache() / "snapshots"


def _record_path(pin: Pin) -> str:
    return f"{pin.folder_name}.dist-info/RECORD"


def _stem(pin: Pin) -> str:
    return f"{pin.folder_name}-{pin.record_sha256[:12]}"


def _name(pin: Pin, file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(2**18):
            digest.update(chunk)
    return f"{_stem(pin)}.{digest.hexdigest()}.zip"
