"""An HTTP client for one server. Failures become errors that never contain an API key."""

import asyncio
import json
import os
import resource
import ssl
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import cycle
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2

from patchkit.host.errors import PatchkitError, Problem, refusal

_STREAM_TIMEOUT = httpx2.Timeout(600, connect=30)
_TIMEOUTS = (httpx2.TimeoutException, asyncio.TimeoutError)
T = TypeVar("T")
Json = dict[str, Any]
Headers = dict[str, str]

# When an event arrived, and the field of it that was asked for.
Event = tuple[float, Json]

SGLANG_KEY, SGLANG_ADMIN_KEY = "SGLANG_API_KEY", "SGLANG_ADMIN_API_KEY"
VLLM_KEY, VLLM_ADMIN_KEY = "VLLM_API_KEY", "PATCHKIT_ADMIN_KEY"
# For each variable, where the server got the same key.
_KEY_SOURCES = {
    SGLANG_KEY: "--api-key",
    SGLANG_ADMIN_KEY: "--admin-api-key",
    VLLM_KEY: "--api-key",
    VLLM_ADMIN_KEY: "value of that variable",
}


class TimedOut(PatchkitError):
    """The server gave no answer in time."""


class ServerFailed(PatchkitError):
    """The server answered with a status of 500 or above."""


class Connection:
    """A blocking client. Its event loop has its own thread, so Ctrl-C reaches the caller."""

    def __init__(self, url: str, loop: asyncio.AbstractEventLoop) -> None:
        self.url, self._loop = _base_url(url), loop
        self._keys = {name: key for name in _KEY_SOURCES if (key := _read_key(name))}
        # Loading the certificates is slow, so it is done once, and only where they are needed.
        self._tls = (
            ssl.create_default_context()
            if self.url.startswith("https:")
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    def call(
        self,
        path: str,
        body: Json | None = None,
        *,
        key_name: str = SGLANG_KEY,
        seconds: float = 60,
        must_succeed: bool = False,
    ) -> Any:
        """GET the path, or POST `body` to it. Return the JSON reply, or None if there is none.

        With `must_succeed`, a request that the server rejects raises an error with its reason.
        """
        return self._wait_for(self._call(path, body, key_name, seconds, must_succeed))

    def stream_all(
        self,
        path: str,
        bodies: Sequence[Json],
        field: str,
        *,
        key_name: str = SGLANG_KEY,
        headers: Sequence[Headers] = (),
    ) -> list[list[Event]]:
        """Send all the requests at once, and time the events of each. Keep `field` of an event.

        The requests take the entries of `headers` in turn.
        """
        _allow_open_files(len(bodies) + 256)
        requests = list(zip(bodies, cycle(headers or [{}]), strict=False))
        return self._wait_for(self._stream_all(path, requests, field, key_name))

    def _wait_for(self, work: Coroutine[None, None, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # hanging up makes the server drop the requests

    async def _call(
        self, path: str, body: Json | None, key_name: str, seconds: float, must_succeed: bool
    ) -> Any:
        timeout = httpx2.Timeout(seconds, connect=10)
        async with self._request(path, body, key_name, timeout) as reply:
            if reply.is_server_error:
                cause = f"the server answered {reply.status_code} {reply.reason_phrase}"
                next_step = "wait until it is ready, or read its log"
                raise ServerFailed(Problem(cause, next_step, place=self.url + path))
            content = await asyncio.wait_for(reply.aread(), seconds)
            if must_succeed and not reply.is_success:
                reason = self._message_in(content.decode(errors="replace"))
                raise refusal(f"the server refused: {reason}", "give another value", place=self.url)
            with suppress(ValueError):
                return json.loads(content) if reply.is_success else None
            return None

    async def _stream_all(
        self, path: str, requests: Sequence[tuple[Json, Headers]], field: str, key_name: str
    ) -> list[list[Event]]:
        streams = [
            asyncio.create_task(self._stream(path, body, headers, field, key_name))
            for body, headers in requests
        ]
        try:
            return await asyncio.gather(*streams)
        finally:
            for stream in streams:
                stream.cancel()
            await asyncio.gather(*streams, return_exceptions=True)

    async def _stream(
        self, path: str, body: Json, headers: Headers, field: str, key_name: str
    ) -> list[Event]:
        events: list[Event] = []
        async with self._request(path, body, key_name, _STREAM_TIMEOUT, headers) as reply:
            if not reply.is_success:
                answer = (await reply.aread()).decode(errors="replace")
                raise self.rejection(f"{reply.status_code} {answer}")
            # Not `aiter_lines`, which also splits at separators that a JSON string may hold.
            unfinished = b""
            async for chunk in reply.aiter_bytes():
                arrived = time.perf_counter()
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                events += [(arrived, self._field(line, field)) for line in lines if _is_event(line)]
            if _is_event(unfinished):
                events.append((time.perf_counter(), self._field(unfinished, field)))
        return events

    def _field(self, line: bytes, field: str) -> Json:
        data = line.removeprefix(b"data: ")
        try:
            return dict(json.loads(data)[field])
        except (KeyError, TypeError, ValueError):
            raise self.rejection(data.decode(errors="replace")) from None

    def rejection(self, answer: str) -> PatchkitError:
        """The error for a request that the server would not finish."""
        return refusal(
            "the server did not complete a request",
            "if it is too long, lower --tokens or shorten the prompts; else read the server's log",
            self._message_in(answer),
            place=self.url,
        )

    def _message_in(self, answer: str) -> str:
        """The server's error message, on one short line and without any key."""
        with suppress(ValueError, LookupError, TypeError):
            answer = str(json.loads(answer)["error"]["message"])
        for key in self._keys.values():
            answer = answer.replace(key, "***")
        return " ".join(answer.split())[:400]

    @asynccontextmanager
    async def _request(
        self,
        path: str,
        body: Json | None,
        key_name: str,
        timeout: httpx2.Timeout,
        headers: Headers | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """Send a request without following redirects or using a proxy, which would see the key."""
        key = self._keys.get(key_name)
        if key_name == SGLANG_ADMIN_KEY:  # a server without one takes its clients' key
            key = key or self._keys.get(SGLANG_KEY)
        try:
            # Use a new client for each request: a shared pool slows down quadratically with its
            # size.
            async with (
                httpx2.AsyncClient(verify=self._tls, timeout=timeout, trust_env=False) as client,
                client.stream(
                    "GET" if body is None else "POST",
                    self.url + path,
                    content=None if body is None else json.dumps(body),
                    headers={"Content-Type": "application/json", **(headers or {})}
                    | ({"Authorization": f"Bearer {key}"} if key else {}),
                ) as reply,
            ):
                _check_status(reply.status_code, key_name, bool(key), self.url + path)
                yield reply
        except (httpx2.RequestError, httpx2.InvalidURL, OSError, *_TIMEOUTS) as error:
            problem = Problem(
                f"no answer from the server: {_reason(error)}",
                "check the URL, and that the server is running and has finished loading",
                place=self.url,
            )
            kind = TimedOut if isinstance(error, _TIMEOUTS) else PatchkitError
            raise kind(problem) from None  # httpx2's errors carry the request's headers


@contextmanager
def connect(url: str) -> Iterator[Connection]:
    with _background_loop() as loop:
        yield Connection(url, loop)


def _is_event(line: bytes) -> bool:
    return line.startswith(b"data: {")


def _reason(error: BaseException) -> str:
    if isinstance(error, _TIMEOUTS):
        return "it timed out"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    # The OS error is a few causes deep, inside a group if the host has several addresses.
    causes = [*getattr(error, "exceptions", ()), error.__cause__, error.__context__]
    cause = next(filter(None, causes), None)
    return _reason(cause) if cause else "the reply was cut off, or is not HTTP"


def _allow_open_files(count: int) -> None:
    """Raise the limit on open files if needed: each request uses a socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
        except ValueError:
            raise refusal(
                f"this batch needs {count} open files, and the limit is {hard}",
                "raise `ulimit -Hn`, or lower --max-batch",
            ) from None


def _base_url(url: str) -> str:
    """Return the server's base URL. Also accepts `host:port` and an OpenAI-style `/v1` URL."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        extras = parts.username or parts.password or parts.query or parts.fragment
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0 and not extras:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"
    raise refusal(  # not quoted, since it may hold a password
        "the server's URL is not valid",
        f"write it as http://HOST:PORT; a key goes in the variable {SGLANG_KEY} or {VLLM_KEY}",
    )


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise refusal(f"{variable} has characters that a key cannot have", "set it again")
    return key


def _check_status(status: int, key_name: str, has_key: bool, url: str) -> None:
    if status == 403 and key_name == SGLANG_ADMIN_KEY:
        raise refusal(
            "the server forbids changes, as SGLang 1.0.1 does if it has no admin key",
            f"launch it with --admin-api-key, and put that key in {SGLANG_ADMIN_KEY}",
            place=url,
        )
    if status in (401, 403):
        raise refusal(
            "the server refused the key" if has_key else "the server requires a key",
            f"set {key_name} here to the server's {_KEY_SOURCES[key_name]}",
            place=url,
        )
    if 300 <= status < 400:
        raise refusal(
            "the server answered with a redirect, which patchkit does not follow",
            "give the server's own URL, and check http:// against https://",
            place=url,
        )


@contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """An event loop in a thread of its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        asyncio.run_coroutine_threadsafe(_drain(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _drain() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    await asyncio.gather(*others, return_exceptions=True)
