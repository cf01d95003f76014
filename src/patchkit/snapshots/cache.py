"""The cache: for each release a zip of its RECORD and its `.py` files.

A zip is named by its own hash, so damage anywhere shows, and it gets that name only when whole.
"""

import csv
import hashlib
import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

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


def require_pinned(pin: Pin, manifest: Manifest) -> None:
    if manifest.sha256 != pin.record_sha256:
        raise Corrupt(f"RECORD does not have the pinned hash, but {manifest.sha256}")


def entries(pin: Pin) -> list[Path]:
    return sorted(_folder().glob(f"{_stem(pin)}.*.zip"))


def intact(pin: Pin) -> Path | None:
    return next((file for file in entries(pin) if file.name == _name(pin, file)), None)


def store(pin: Pin, manifest: Manifest, read: Callable[[str], bytes]) -> Path:
    """Raises `Corrupt`, and keeps nothing, unless every file is the pinned one."""
    require_pinned(pin, manifest)
    _folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=_folder()) as folder:
        partial = Path(folder, "zip")
        with zipfile.ZipFile(partial, "w") as archive:

            def add(path: str, content: bytes) -> None:
                # With no time stamp, two runs at once write the same file under the same name.
                archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED, 1)

            add(_record_path(pin), manifest.content)
            for path in manifest.sources:
                add(path, manifest.checked(path, read(path)))
        whole = partial.replace(_folder() / _name(pin, partial))
    for damaged in {*entries(pin)} - {whole}:
        damaged.unlink(missing_ok=True)
    return whole


class Corrupt(Exception):
    """Bytes are not what their hash says, or a name is not one that a wheel may have."""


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
