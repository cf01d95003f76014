"""A wheel on a server, as a file of which only the parts that are read get downloaded."""

import io
import re
import tempfile
from collections.abc import Callable, Iterable

import httpx2

Span = tuple[int, int]

_TAIL = 2**16  # where a zip says what it holds
_GAP = 2**17  # less than this between two members costs less than another request
_RANGES_REFUSED = (400, 405, 416, 501)


class DownloadError(Exception):
    """The message has no URL, as that may hold a password."""

    def __init__(self, message: str, *, may_pass: bool = True) -> None:
        super().__init__(message)
        self.may_pass = may_pass


class RemoteFile(io.RawIOBase):
    """Where the server has no ranges, the first request downloads all of it."""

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
        runs = [run for run in merged(spans, _GAP) if not self._has(run)]
        self._expected = self.transferred + sum(stop - start for start, stop in runs)
        for run in runs:
            if not self._has(run):
                self._request(run)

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
            raise DownloadError(str(error) or type(error).__name__) from None

    def _receive(self, response: httpx2.Response, span: Span | None) -> None:
        if not response.is_success:
            status = f"{response.status_code} {response.reason_phrase}"
            message = f"{response.url.host} answered {status}"
            raise DownloadError(message, may_pass=response.is_server_error)
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if not part and (length := response.headers.get("Content-Length")):
            self._expected = self.transferred + int(length)
        start = self._copy.seek(int(part[1]) if part else 0)
        for chunk in response.iter_bytes():
            self.transferred += self._copy.write(chunk)
            self._report(self.transferred, self._expected)
        self._size = int(part[2]) if part else self._copy.tell()
        self._loaded = merged([*self._loaded, (start, self._copy.tell())], 0)
        if part and span and not self._has(span):
            raise DownloadError("the server did not send all that was asked for")


def merged(spans: Iterable[Span], gap: int) -> list[Span]:
    """The fewest runs that cover the spans and bridge nothing wider than `gap`."""
    runs: list[Span] = []
    for start, stop in sorted(spans):
        if runs and start - runs[-1][1] <= gap:
            runs[-1] = runs[-1][0], max(runs[-1][1], stop)
        else:
            runs.append((start, stop))
    return runs
