"""Downloading a diff that is named by its URL. The result is never run as Python."""

import os
import re
from hashlib import sha256
from pathlib import Path, PurePosixPath

import httpx2

from patchkit.authoring.diffs.decoding import MAX_BYTES
from patchkit.host import files
from patchkit.host.errors import refusal
from patchkit.host.folders import user_state
from patchkit.patch.discovery import has_diff_suffix, name_from

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_TIMEOUT_SECONDS = 30
_MAX_NAME_LENGTH = 100
_DOWNLOAD_IT = "check the URL and the network, or download the diff and name the file"


def download_diff(address: str) -> Path:
    """Save the diff where `apply --lost` can find it again, and return the file.

    As in pip, a `#sha256=` fragment pins the content. A pinned diff is downloaded only once.
    """
    location, _, fragment = address.partition("#")
    try:
        url = httpx2.URL(location)
    except httpx2.InvalidURL:
        raise refusal("the URL of the diff is not valid", "correct it") from None
    if fragment and not re.fullmatch("sha256=[0-9a-fA-F]{64}", fragment):
        raise refusal(
            "the URL's fragment is not a SHA-256 hash",
            "write it as #sha256= and the 64 digits that `sha256sum` prints, or remove it",
            place=_without_credentials(url),
        )
    pinned = fragment.removeprefix("sha256=").lower()
    file = user_state() / "downloads" / sha256(os.fsencode(location)).hexdigest() / _file_name(url)
    saved = files.read(file)
    if saved is not None and sha256(saved).hexdigest() == pinned:
        return file
    content = _fetch(url, is_pinned=bool(pinned))
    if pinned and (actual := sha256(content).hexdigest()) != pinned:
        raise refusal(
            "the downloaded diff does not have the hash in its URL",
            "review the diff, which may have changed; if it is right, update the hash",
            f"expected: {pinned}",
            f"got: {actual}",
            place=_without_credentials(url),
        )
    if content != saved:
        file.parent.mkdir(parents=True, exist_ok=True)
        with files.locked(file.parent):
            files.write(file, content, files.Access(0o600, os.geteuid(), os.getegid()))
    return file


def _fetch(url: httpx2.URL, is_pinned: bool) -> bytes:
    place = _without_credentials(url)

    def require_https(request: httpx2.Request) -> None:
        is_local = url.host in _LOOPBACK and request.url.host in _LOOPBACK
        if not (is_pinned or is_local or request.url.scheme == "https"):
            raise refusal(
                "the diff would come over plain HTTP, so it could be changed on the way",
                "use https, or add #sha256=HASH to the URL",
                place=_without_credentials(request.url),
            )

    try:
        with (
            httpx2.Client(
                follow_redirects=True,
                timeout=_TIMEOUT_SECONDS,
                event_hooks={"request": [require_https]},
            ) as client,
            client.stream("GET", url) as response,
        ):
            if not response.is_success:
                cause = f"the server answered {response.status_code} {response.reason_phrase}"
                raise refusal(f"cannot download the diff: {cause}", _DOWNLOAD_IT, place=place)
            if response.headers.get("content-type", "").startswith("text/html"):
                raise refusal(
                    "the URL leads to a web page, not to a diff",
                    "use the raw file's URL; for a pull request or a commit, add .diff to it",
                    place=place,
                )
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    cause = f"the diff is larger than {MAX_BYTES // 2**20} MiB"
                    raise refusal(cause, "split it into smaller ones", place=place)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        cause = str(error) or type(error).__name__
        raise refusal(f"cannot download the diff: {cause}", _DOWNLOAD_IT, place=place) from None
    return bytes(content)


def _file_name(url: httpx2.URL) -> str:
    name = name_from(PurePosixPath(url.path).name[-_MAX_NAME_LENGTH:])
    return name if has_diff_suffix(Path(name)) else f"{name}.patch"


def _without_credentials(url: httpx2.URL) -> str:
    """Format a URL for a message. Its login and its query may have a token."""
    return str(url.copy_with(userinfo=b"", query=None))
