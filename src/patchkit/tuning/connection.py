"""HTTP to one server, with its keys. Every failure becomes a refusal that holds no key."""

import asyncio
import json
import os
import resource
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp

from patchkit.host.errors import PatchkitError, Problem, refusal

_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=600)
_LONGEST_EVENT = 2**22  # each event repeats the whole answer so far
T = TypeVar("T")
Json = dict[str, Any]

# When an event arrived, and its `meta_info`.
Event = tuple[float, Json]

API_KEY, ADMIN_KEY = "SGLANG_API_KEY", "SGLANG_ADMIN_API_KEY"


class TimedOut(PatchkitError):
    """The server gave no answer in time."""


class Connection:
    """Blocking calls. Their event loop has a thread of its own, so Ctrl-C stays the caller's."""

    def __init__(self, url: str, loop: asyncio.AbstractEventLoop) -> None:
        self.url, self._loop = _root_of(url), loop
        self._keys = {name: key for name in (API_KEY, ADMIN_KEY) if (key := _key_in(name))}

    def call(
        self, path: str, body: Json | None = None, *, admin: bool = False, seconds: float = 60
    ) -> Any:
        """The JSON reply to a GET, or to a POST of `body`. None if that path has no such reply."""
        return self._wait_for(self._call(path, body, ADMIN_KEY if admin else API_KEY, seconds))

    def stream_all(self, path: str, bodies: Sequence[Json]) -> list[list[Event]]:
        """Send all the requests at once, and time the events of each."""
        _allow_open_files(len(bodies) + 256)
        return self._wait_for(self._stream_all(path, bodies))

    def _wait_for(self, work: Coroutine[None, None, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # hanging up makes the server drop the requests

    async def _call(self, path: str, body: Json | None, key_name: str, seconds: float) -> Any:
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=10)
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            self._request(session, path, body, key_name) as reply,
        ):
            if reply.status >= 500:
                raise refusal(
                    f"the server answered {reply.status} {reply.reason}",
                    "wait until it is ready, or read its log",
                    place=self.url + path,
                )
            with suppress(ValueError):
                return json.loads(await reply.read()) if reply.ok else None
            return None

    async def _stream_all(self, path: str, bodies: Sequence[Json]) -> list[list[Event]]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=_STREAM_TIMEOUT,
            read_bufsize=_LONGEST_EVENT,
        ) as session:
            streams = [asyncio.create_task(self._stream(session, path, it)) for it in bodies]
            try:
                return await asyncio.gather(*streams)
            finally:
                for stream in streams:
                    stream.cancel()
                await asyncio.gather(*streams, return_exceptions=True)

    async def _stream(self, session: aiohttp.ClientSession, path: str, body: Json) -> list[Event]:
        events: list[Event] = []
        async with self._request(session, path, body, API_KEY) as reply:
            if not reply.ok:
                raise self.rejection(f"{reply.status} {await reply.text(errors='replace')}")
            async for line in reply.content:
                if line.startswith(b"data: {"):
                    try:
                        events.append((time.perf_counter(), json.loads(line[6:])["meta_info"]))
                    except (KeyError, ValueError):
                        raise self.rejection(line[6:].decode(errors="replace")) from None
        return events

    def rejection(self, answer: str) -> PatchkitError:
        """The error for a request that the server would not finish."""
        with suppress(ValueError, LookupError, TypeError):
            answer = str(json.loads(answer)["error"]["message"])
        for key in self._keys.values():
            answer = answer.replace(key, "***")
        return refusal(
            "the server did not complete a request",
            "if it is too long, lower --tokens or shorten the prompts; else read the server's log",
            " ".join(answer.split())[:400],
            place=self.url,
        )

    @asynccontextmanager
    async def _request(
        self, session: aiohttp.ClientSession, path: str, body: Json | None, key_name: str
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        key = self._keys.get(key_name) or self._keys.get(API_KEY)
        try:
            async with session.request(
                "GET" if body is None else "POST",
                self.url + path,
                json=body,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                allow_redirects=False,
            ) as reply:
                _require_admitted(reply.status, key_name, bool(key), self.url + path)
                yield reply
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            problem = Problem(
                f"no answer from the server: {_reason(error)}",
                "check the URL, and that the server is running and has finished loading",
                place=self.url,
            )
            kind = TimedOut if isinstance(error, asyncio.TimeoutError) else PatchkitError
            raise kind(problem) from None  # aiohttp's errors carry the request's headers


@contextmanager
def connect(url: str) -> Iterator[Connection]:
    with _background_loop() as loop:
        yield Connection(url, loop)


def _reason(error: Exception) -> str:
    if isinstance(error, asyncio.TimeoutError):
        return "it timed out"
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS failed: {error.os_error}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return "the reply was cut off, or is not HTTP"


def _allow_open_files(count: int) -> None:
    """Each request is a socket, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
        except ValueError:
            raise refusal(
                f"this batch needs {count} open files, and the limit is {hard}",
                "raise `ulimit -Hn`, or lower --max-batch",
            ) from None


def _root_of(url: str) -> str:
    """Takes `host:port` too, and the `/v1` address that OpenAI clients are given."""
    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        extras = parts.username or parts.password or parts.query or parts.fragment
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0 and not extras:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"
    raise refusal(  # not quoted, since it may hold a password
        "that is not a server's URL",
        f"write it as http://HOST:PORT; a key goes in the environment variable {API_KEY}",
    )


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise refusal(f"{variable} has characters that a key cannot have", "set it again")
    return key


def _require_admitted(status: int, key_name: str, has_key: bool, url: str) -> None:
    if status == 403 and key_name == ADMIN_KEY:
        raise refusal(
            "the server forbids changes, as SGLang 1.0.1 does if it has no admin key",
            f"launch it with --admin-api-key, and put that key in {ADMIN_KEY}",
            place=url,
        )
    if status in (401, 403):
        flag = "--admin-api-key" if key_name == ADMIN_KEY else "--api-key"
        raise refusal(
            "the server refused the key" if has_key else "the server wants a key",
            f"put the value of its {flag} in the environment variable {key_name}",
            place=url,
        )
    if 300 <= status < 400:
        raise refusal(
            "the server answered with a redirect, which patchkit does not follow",
            "give the SGLang server's own URL, and check http:// against https://",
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
