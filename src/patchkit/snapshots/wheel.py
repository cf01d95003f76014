"""Reading a release's `.py` files from its wheel on the index.

Range requests download only the parts that are read. Members are read with size limits, because a
small zip can expand to any size.
"""

import io
import re
import tempfile
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import IO, TypeVar

import httpx2
from unearth import Link

from patchkit.host.errors import PatchkitError, refusal
from patchkit.host.progress import Progress, Step
from patchkit.host.tree.distribution import canonicalize_name
from patchkit.snapshots import cache
from patchkit.snapshots.cache import Corrupt, Manifest
from patchkit.snapshots.index import CHECK_THE_NETWORK, Index
from patchkit.snapshots.lock import Pin, pin_named, project_of

_PAUSES_SECONDS = (0.1, 1.0)

# What zipfile raises for an invalid zip or a missing member.
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)
_Result = TypeVar("_Result")
_Prefetch = Callable[[set[str]], None]
"""Downloads the named members in a few requests instead of one each."""

Span = tuple[int, int]
_TAIL = 2**16  # the end of a zip, which has its directory
_GAP = 2**17  # downloading a smaller gap is cheaper than another request
_RANGES_REFUSED = (400, 405, 416, 501)

MAX_BYTES = 2**30
MAX_MEMBER_BYTES = 64 * 2**20


def download(
    index: Index, package: str, version: str, wheel: str, pinned: Pin | None, progress: Progress
) -> tuple[Pin, int]:
    """Cache a release, and return its pin and the number of bytes downloaded."""

    def read(archive: zipfile.ZipFile, prefetch: _Prefetch) -> Pin:
        record = _read_member(archive, _record_name(archive))
        name = pinned.package if pinned else _package_in(archive, package)
        manifest, project = Manifest(name, record), project_of(package)
        distribution = None if canonicalize_name(project) == canonicalize_name(name) else project
        pin = pinned or Pin(name, version, manifest.sha256, wheel, distribution=distribution)
        cache.require_pinned(pin, manifest)
        if not cache.intact_file(pin):
            prefetch(set(manifest.sources))
            cache.store(pin, manifest, partial(_read_member, archive))
        return pin

    return _from_wheel(index, index.link(package, wheel), f"{package}=={version}", read, progress)


def read_members(
    index: Index, package: str, version: str, paths: Iterable[str], progress: Progress
) -> dict[str, bytes]:
    """Return those of the files that the release's wheel has, without caching or checking them."""
    if (wheel := index.releases(package).get(version)) is None:
        raise index.not_found_error(f"wheel of {package}=={version}")
    wanted = set(paths)

    def read(archive: zipfile.ZipFile, prefetch: _Prefetch) -> dict[str, bytes]:
        prefetch(wanted)
        return {
            path: _read_member(archive, path) for path in wanted.intersection(archive.namelist())
        }

    return _from_wheel(index, wheel.link, f"{package}=={version}", read, progress)[0]


def merge_spans(spans: Iterable[Span], gap: int) -> list[Span]:
    """Merge byte spans that overlap or are at most `gap` apart."""
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start - merged[-1][1] <= gap:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged


def _from_wheel(
    index: Index,
    link: Link,
    release: str,
    read: Callable[[zipfile.ZipFile, _Prefetch], _Result],
    progress: Progress,
) -> tuple[_Result, int]:
    def report(done: int, total: int | None) -> None:
        progress(Step(f"downloading {release}", done, total))

    def open_and_read(file: IO[bytes]) -> _Result:
        def prefetch(names: set[str]) -> None:
            _require_small_members(archive, names)
            if isinstance(file, _RemoteFile):
                file.load(_spans(archive, names))

        with zipfile.ZipFile(file) as archive:
            # zipfile would seek to a negative offset.
            if any(member.header_offset < 0 for member in archive.infolist()):
                raise Corrupt("a member lies before the start of the wheel")
            return read(archive, prefetch)

    pauses = list(_PAUSES_SECONDS)
    while True:
        try:
            if link.is_file:
                with link.file_path.open("rb") as local:
                    return open_and_read(local), 0
            with _RemoteFile(index.client, link.url_without_fragment, report) as remote:
                return open_and_read(remote), remote.transferred  # type: ignore[arg-type]
        except _DownloadError as error:
            if not (error.is_temporary and pauses):
                cause = f"could not download {release}"
                raise refusal(cause, CHECK_THE_NETWORK, str(error)) from None
            time.sleep(pauses.pop(0))
        except _TooLarge as error:
            cause = f"the wheel of {release} is too large, or corrupt: {error}"
            raise refusal(cause, "install it, and pass that environment as --target") from None
        except (Corrupt, *_BAD_ZIP) as error:
            raise _corrupt_download_error(release, error) from error


def _package_in(archive: zipfile.ZipFile, name: str) -> str:
    """Return the wheel's package of that name, or else its largest (`yaml` for PyYAML)."""
    folders = (path.partition("/")[0] for path in archive.namelist() if path.endswith(".py"))
    packages = [folder for folder, _ in Counter(folders).most_common() if folder.isidentifier()]
    if not packages:
        raise refusal(
            f"the wheel of {name} has no package, only single modules or compiled code",
            "patchkit patches packages: folders of .py files",
        )
    wanted = canonicalize_name(name)
    package = next((found for found in packages if canonicalize_name(found) == wanted), packages[0])
    projects = {canonicalize_name(project_of(package)), canonicalize_name(project_of(name))}
    if pin_named(package) and len(projects) > 1:
        raise refusal(
            f"{name} contains the package {package}, "
            f"which is already pinned as part of {project_of(package)}",
            "install it, and pass that environment as --target",
        )
    return package


def _record_name(archive: zipfile.ZipFile) -> str:
    for name in archive.namelist():
        if re.fullmatch(r"[^/]+\.dist-info/RECORD", name):
            return name
    raise Corrupt("the wheel has no RECORD")


def _spans(archive: zipfile.ZipFile, names: set[str]) -> list[tuple[int, int]]:
    """Return the byte span of each member: up to the next member, or to the zip's directory."""
    starts = sorted((member.header_offset, member.filename) for member in archive.infolist())
    pairs = pairwise([*starts, (archive.start_dir, "")])
    return [(start, stop) for (start, name), (stop, _) in pairs if name in names]


def _corrupt_download_error(release: str, error: Exception) -> PatchkitError:
    return refusal(
        f"the download of {release} is corrupt or a different build, and was discarded",
        "check which index pip uses (`pip config list`), then try again",
        str(error) or type(error).__name__,
    )


class _DownloadError(Exception):
    """A failed download. The message omits the URL, which may contain a password.

    The client has already retried failed requests. Only an interrupted body `is_temporary`.
    """

    def __init__(self, message: str, *, is_temporary: bool = False) -> None:
        super().__init__(message)
        self.is_temporary = is_temporary


class _RemoteFile(io.RawIOBase):
    """A seekable file read by HTTP range requests, or whole if the server does not support them."""

    def __init__(
        self, client: httpx2.Client, url: str, report: Callable[[int, int | None], None]
    ) -> None:
        self._client, self._url, self._report = client, url, report
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115 - sparse; `close` closes it
        self._loaded: list[Span] = []
        self._position = self._size = self.transferred = 0
        self._expected: int | None = None
        self._request((0, 1))  # not "the last N bytes", which some servers refuse
        self.load([(max(self._size - _TAIL, 0), self._size)])

    def load(self, spans: Iterable[Span]) -> None:
        merged = [span for span in merge_spans(spans, _GAP) if not self._has(span)]
        self._expected = self.transferred + sum(stop - start for start, stop in merged)
        for span in merged:
            if not self._has(span):
                self._request(span)

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = self._size if size < 0 else min(start + size, self._size)
        if start >= self._position:
            return b""
        self.load([(start, self._position)])
        self._copy.seek(start)
        return self._copy.read(self._position - start)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError("seeking before the start")
        self._position = position
        return position

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._copy.close()
        super().close()

    def _has(self, span: Span) -> bool:
        return any(start <= span[0] and span[1] <= stop for start, stop in self._loaded)

    def _request(self, span: Span | None) -> None:
        headers = {"Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        try:
            with self._client.stream("GET", self._url, headers=headers) as response:
                if span and response.status_code in _RANGES_REFUSED:
                    self._request(None)
                else:
                    self._receive(response, span)
        except httpx2.RequestError as error:
            raise _DownloadError(str(error) or type(error).__name__) from None

    def _receive(self, response: httpx2.Response, span: Span | None) -> None:
        if not response.is_success:
            status = f"{response.status_code} {response.reason_phrase}"
            message = f"{response.url.host} answered {status}"
            raise _DownloadError(message)
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if not part and (length := response.headers.get("Content-Length")):
            self._expected = self.transferred + int(length)
        start = self._copy.seek(int(part[1]) if part else 0)
        try:
            for chunk in response.iter_bytes():
                self.transferred += self._copy.write(chunk)
                self._report(self.transferred, self._expected)
        except httpx2.RequestError as error:
            raise _DownloadError(str(error) or type(error).__name__, is_temporary=True) from None
        self._size = int(part[2]) if part else self._copy.tell()
        self._loaded = merge_spans([*self._loaded, (start, self._copy.tell())], 0)
        if part and span and not self._has(span):
            raise _DownloadError("the server sent an incomplete response", is_temporary=True)


class _TooLarge(Exception):
    """A member is too large, or its size cannot be known before it is unpacked."""


def _require_small_members(archive: zipfile.ZipFile, names: set[str]) -> None:
    members = [member for member in archive.infolist() if member.filename in names]
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise _TooLarge(f"its files unpack to more than {MAX_BYTES // 2**20} MiB")


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read at most the declared size. `ZipFile.read` would unpack any amount of data."""
    member = archive.getinfo(name)
    if member.file_size > MAX_MEMBER_BYTES:
        raise _TooLarge(f"{name} unpacks to more than {MAX_MEMBER_BYTES // 2**20} MiB")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _TooLarge(f"{name} is compressed with a method other than deflate")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)
