"""The cache: for each release a zip of its RECORD and its `.py` files.

A zip is named by its own hash, so damage anywhere shows, and it gets that name only when whole.
"""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from patchkit.host.folders import user_cache
from patchkit.snapshots.lock import Pin
from patchkit.snapshots.manifest import Corrupt, Manifest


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
